//! A volume as a PersistentVolume names it.

use provisioner_lib::{
    aws::is_id,
    k8s_openapi::api::core::v1::{
        AWSElasticBlockStoreVolumeSource, CSIPersistentVolumeSource, PersistentVolume,
    },
    parameters::Mistake,
};

use super::{
    DRIVER,
    spec::{BLOCK_UNTIL_INITIALIZED, Spec},
};
use crate::model::{
    GIB, Volume,
    place::{self, ZONE, ZONE_KEYS},
    zone,
};

const REGION: &str = "topology.kubernetes.io/region";

pub fn describe(volume: &Volume, spec: &Spec) -> provisioner_lib::Volume {
    let fs_type = spec.fs_type.clone().filter(|fs_type| !fs_type.is_empty());
    let described = if spec.is_in_tree {
        in_tree_form(volume, fs_type)
    } else {
        let source = CSIPersistentVolumeSource {
            driver: DRIVER.into(),
            volume_handle: volume.id.clone(),
            fs_type,
            volume_attributes: Some(spec.volume_attributes.clone()),
            ..Default::default()
        };
        provisioner_lib::Volume::new(source).reachable_from(place::topology(volume, spec.zone_key))
    };
    described.bytes(u64::from(volume.gib.unsigned_abs()) * GIB)
}

/// It has the zone and region both as labels and as node affinity.
fn in_tree_form(volume: &Volume, fs_type: Option<String>) -> provisioner_lib::Volume {
    let volume_id = volume.id.clone();
    let source = AWSElasticBlockStoreVolumeSource { volume_id, fs_type, ..Default::default() };
    let region = zone::region_of(&volume.zone);
    let mut topology = place::topology(volume, ZONE);
    topology.insert(REGION.into(), region.into());
    provisioner_lib::Volume::new(source)
        .reachable_from(topology)
        .label(ZONE, &volume.zone)
        .label(REGION, region)
}

/// The volume of a CSI PV, or of an in-tree one, whose id may read `aws://us-east-1a/vol-1`.
pub fn volume_id(pv: &PersistentVolume) -> Result<&str, Mistake> {
    let spec = pv.spec.as_ref();
    let csi = spec.and_then(|spec| spec.csi.as_ref()).filter(|csi| csi.driver == DRIVER);
    let in_tree = spec.and_then(|spec| spec.aws_elastic_block_store.as_ref());
    let id = match (csi, in_tree) {
        (Some(csi), _) => &csi.volume_handle,
        (_, Some(ebs)) => ebs.volume_id.rsplit('/').next().unwrap_or_default(),
        _ => {
            return Err(format!("the PV is neither of {DRIVER} nor an awsElasticBlockStore").into());
        }
    };
    if is_id("vol", id) { Ok(id) } else { Err(format!("{id:?} is not an EBS volume's id").into()) }
}

/// Every zone that the PV names: in its node affinity, its labels or an in-tree id.
pub fn zones(pv: &PersistentVolume) -> impl Iterator<Item = &str> {
    let spec = pv.spec.as_ref();
    let required = spec.and_then(|spec| spec.node_affinity.as_ref()?.required.as_ref());
    let required = (required.into_iter().flat_map(|selector| &selector.node_selector_terms))
        .flat_map(|term| term.match_expressions.iter().flatten())
        .filter(|rule| rule.operator == "In" && ZONE_KEYS.contains(&rule.key.as_str()))
        .flat_map(|rule| rule.values.iter().flatten());
    let labelled = ZONE_KEYS.iter().filter_map(|key| pv.metadata.labels.as_ref()?.get(*key));
    let url = spec.and_then(|spec| spec.aws_elastic_block_store.as_ref());
    let in_url = url.and_then(|ebs| ebs.volume_id.strip_prefix("aws://")?.split('/').next());
    required.chain(labelled).map(String::as_str).chain(in_url)
}

pub fn blocks_until_initialized(pv: &PersistentVolume) -> bool {
    let attributes =
        pv.spec.as_ref().and_then(|spec| spec.csi.as_ref()?.volume_attributes.as_ref());
    attributes.into_iter().flatten().any(|(key, value)| {
        key.eq_ignore_ascii_case(BLOCK_UNTIL_INITIALIZED) && value.eq_ignore_ascii_case("true")
    })
}

/// Whether Kubernetes would let several nodes mount the PV's file system for writing.
pub fn shares_a_file_system(pv: &PersistentVolume) -> bool {
    pv.spec.as_ref().is_some_and(|spec| {
        spec.volume_mode.as_deref() != Some("Block")
            && spec.access_modes.iter().flatten().any(|mode| mode == "ReadWriteMany")
    })
}
