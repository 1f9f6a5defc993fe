//! Handles such as `local-ebs://dev/xvdf`, which stand for whatever volume each node has there.

use std::collections::BTreeMap;

use provisioner_lib::{Error, ProvisionedVolume};

use super::DEVICE_PATH;
use crate::model::Instance;

/// The device that a node-local PV names.
pub fn device(volume: &ProvisionedVolume) -> Option<String> {
    // An inline volume has no name. Its id is a tenant's to write, and must not reach a node's disks.
    let csi = volume.pv().spec.as_ref()?.csi.as_ref().filter(|_| !volume.name().is_empty())?;
    let path = csi.volume_handle.strip_prefix("local-ebs://")?;
    Some(format!("/{}", path.trim_start_matches('/')))
}

pub fn find(instance: &Instance, device: &str) -> Result<BTreeMap<String, String>, Error> {
    let id = &instance.id;
    if instance.root_device.as_deref() == Some(device) {
        return Err(Error::invalid(format!("{device} is the root device of {id}")));
    }
    let attachment = instance.attachments.iter().find(|it| it.device == device);
    let volume =
        attachment.ok_or_else(|| Error::retry(format!("{id} has no volume at {device}")))?;
    Ok([(DEVICE_PATH.into(), device.into()), ("volumeID".into(), volume.volume_id.clone())].into())
}
