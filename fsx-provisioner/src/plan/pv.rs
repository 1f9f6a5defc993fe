//! A file system as a PersistentVolume names it.

use provisioner_lib::{
    Error, ProvisionedVolume, Volume, aws::is_id,
    k8s_openapi::api::core::v1::CSIPersistentVolumeSource,
};

use crate::model::{FileSystem, GIB};

/// The stock CSI driver, whose node plugin mounts our volumes under any provisioner name.
pub const DRIVER: &str = "fsx.csi.aws.com";
/// The mount name of SCRATCH_1 file systems, for which AWS may give none.
const DEFAULT_MOUNT_NAME: &str = "fsx";

/// The volume as the stock node plugin needs it, which it cannot mount without a DNS name.
pub fn describe(fs: &FileSystem) -> Option<Volume> {
    let mount_name = fs.mount_name.as_deref().unwrap_or(DEFAULT_MOUNT_NAME);
    let attributes = [("dnsname", fs.dns_name.as_deref()?), ("mountname", mount_name)];
    let volume = Volume::new(CSIPersistentVolumeSource {
        driver: DRIVER.into(),
        volume_handle: fs.id.clone(),
        volume_attributes: Some(attributes.map(|(k, v)| (k.into(), v.into())).into()),
        ..Default::default()
    });
    Some(match fs.gib {
        Some(gib) => volume.bytes(gib * GIB),
        None => volume,
    })
}

/// A malformed id must get no further: it would fail every describe that it shared.
pub fn file_system_id(volume: &ProvisionedVolume) -> Result<&str, Error> {
    let source = volume.pv().spec.as_ref().and_then(|spec| spec.csi.as_ref());
    match source.filter(|csi| csi.driver == DRIVER).map(|csi| csi.volume_handle.as_str()) {
        Some(id) if is_id("fs", id) => Ok(id),
        Some(handle) => {
            Err(Error::invalid(format!("the volumeHandle {handle:?} is not a file system's id")))
        }
        None => Err(Error::invalid(format!("the PV is not a volume of the CSI driver {DRIVER}"))),
    }
}

/// From a DNS name such as `fs-1.fsx.us-east-1.amazonaws.com`.
pub fn region(volume: &ProvisionedVolume) -> Option<&str> {
    let attributes = volume.pv().spec.as_ref()?.csi.as_ref()?.volume_attributes.as_ref()?;
    match attributes.get("dnsname")?.split('.').collect::<Vec<_>>()[..] {
        [_, "fsx", region, "amazonaws", ..] => Some(region),
        _ => None,
    }
}
