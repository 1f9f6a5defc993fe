//! A volume as a PersistentVolume names it.

use provisioner_lib::{
    ProvisionedVolume,
    k8s_openapi::api::core::v1::{CSIPersistentVolumeSource, PersistentVolume},
};

use crate::{
    DRIVER,
    ec2::Volume,
    placement,
    spec::{GIB, Spec},
    template::Names,
};

pub fn describe(volume: &Volume, spec: &Spec) -> provisioner_lib::Volume {
    let source = CSIPersistentVolumeSource {
        driver: DRIVER.into(),
        volume_handle: volume.id.clone(),
        fs_type: spec.fs_type.clone().filter(|fs_type| !fs_type.is_empty()),
        volume_attributes: Some(spec.volume_attributes.clone()),
        ..Default::default()
    };
    provisioner_lib::Volume::new(source)
        .bytes(u64::from(volume.gib.unsigned_abs()) * GIB)
        .reachable_from(placement::topology(volume, spec.zone_key))
}

/// For templates. A PV without a claim has empty names for it.
pub fn names(volume: &ProvisionedVolume) -> Names<'_> {
    let claim = volume.pv().spec.as_ref().and_then(|spec| spec.claim_ref.as_ref());
    Names {
        claim: claim.and_then(|claim| claim.name.as_deref()).unwrap_or_default(),
        namespace: claim.and_then(|claim| claim.namespace.as_deref()).unwrap_or_default(),
        volume: volume.name(),
    }
}

/// The volume of a CSI PV, or of an in-tree one, whose id may read `aws://us-east-1a/vol-1`.
pub fn volume_id(pv: &PersistentVolume) -> Result<&str, String> {
    let spec = pv.spec.as_ref();
    let csi = spec.and_then(|spec| spec.csi.as_ref()).filter(|csi| csi.driver == DRIVER);
    let in_tree = spec.and_then(|spec| spec.aws_elastic_block_store.as_ref());
    let id = match (csi, in_tree) {
        (Some(csi), _) => &csi.volume_handle,
        (_, Some(ebs)) => ebs.volume_id.rsplit('/').next().unwrap_or_default(),
        _ => return Err(format!("the PV is neither of {DRIVER} nor an awsElasticBlockStore")),
    };
    if id.starts_with("vol-") { Ok(id) } else { Err(format!("{id:?} is not an EBS volume's id")) }
}
