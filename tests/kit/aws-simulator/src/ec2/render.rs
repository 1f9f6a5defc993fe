//! EC2's replies, in XML.

use jiff::Timestamp;

use super::model::{Attachment, Instance, Snapshot, Volume, Zone};
use crate::{
    Action, REGION, Tags,
    wire::{REQUEST_ID, Xml},
    world::Call,
};

const NAMESPACE: &str = "http://ec2.amazonaws.com/doc/2016-11-15/";
pub(super) const ROOT_DEVICE: &str = "/dev/xvda";

pub(super) fn response(action: Action, content: impl FnOnce(&mut Xml)) -> String {
    Xml::document(&format!("{action:?}Response"), Some(NAMESPACE), |xml| {
        content(xml.text("requestId", REQUEST_ID))
    })
}

/// The reply of an action that returns nothing.
pub(super) fn done(action: Action) -> String {
    response(action, |xml| {
        xml.text("return", true);
    })
}

pub(super) fn time(time: Timestamp) -> String {
    format!("{time:.3}")
}

pub(super) fn volume(xml: &mut Xml, volume: &Volume, call: &Call) {
    xml.text("volumeId", &volume.id)
        .text("size", volume.size_gib)
        // EC2 sends an empty element where there is no snapshot.
        .text("snapshotId", volume.snapshot_id.as_deref().unwrap_or_default())
        .optional("sourceVolumeId", volume.source_volume_id.as_ref())
        .text("availabilityZone", &volume.zone)
        .optional("availabilityZoneId", volume.zone_id())
        .optional("outpostArn", volume.outpost_arn.as_ref())
        .text("status", volume.status(call.now))
        .text("createTime", time(volume.create_time))
        .text("volumeType", &volume.volume_type)
        .optional("iops", volume.iops)
        .optional("throughput", volume.throughput)
        .optional("volumeInitializationRate", volume.initialization_rate)
        .text("encrypted", volume.kms_key_arn.is_some())
        .optional("kmsKeyId", volume.kms_key_arn.as_ref())
        .text("multiAttachEnabled", volume.multi_attach)
        .items("attachmentSet", volume.attachments_seen(call.now), |xml, it| {
            attachment(xml, &volume.id, it)
        });
    tags(xml, &volume.tags);
}

pub(super) fn attachment(xml: &mut Xml, volume_id: &str, attachment: &Attachment) {
    xml.text("instanceId", &attachment.instance_id).text("device", &attachment.device);
    attachment_status(xml, volume_id, attachment);
}

/// CreateSnapshots has its own name for the `state` element.
pub(super) fn snapshot(xml: &mut Xml, snapshot: &Snapshot, state: &str, call: &Call) {
    xml.text("snapshotId", &snapshot.id)
        .text("volumeId", &snapshot.volume_id)
        .text("volumeSize", snapshot.size_gib)
        .text(state, snapshot.state.name())
        .optional("statusMessage", snapshot.state_message.as_ref())
        .text("progress", format!("{}%", snapshot.progress(call.now)))
        .text("startTime", time(snapshot.start_time))
        .text("description", &snapshot.description)
        .optional("outpostArn", snapshot.outpost_arn.as_ref())
        .text("storageTier", if snapshot.is_archived { "archive" } else { "standard" })
        .text("ownerId", snapshot.shared_by.as_ref().unwrap_or(&call.account.id))
        .text("encrypted", snapshot.kms_key_arn.is_some())
        .optional("kmsKeyId", snapshot.kms_key_arn.as_ref());
    tags(xml, &snapshot.tags);
}

pub(super) fn instance(xml: &mut Xml, instance: &Instance, attached: &[(&str, &Attachment)]) {
    let stale = instance.stale_devices.iter().map(|(device, id)| {
        (&**id, Attachment { device: device.clone(), ..Attachment::default() })
    });
    let attached = attached.iter().map(|&(id, attachment)| (id, attachment.clone())).chain(stale);
    let (code, name) = instance.state.code_and_name();
    xml.text("instanceId", &instance.id)
        .text("instanceType", &instance.instance_type)
        .text("rootDeviceName", ROOT_DEVICE)
        .element("instanceState", |xml| {
            xml.text("code", code).text("name", name);
        })
        .element("placement", |xml| {
            xml.text("availabilityZone", &instance.zone);
        })
        .items("blockDeviceMapping", attached, |xml, (volume_id, attachment)| {
            xml.text("deviceName", &attachment.device);
            xml.element("ebs", |xml| attachment_status(xml, volume_id, &attachment));
        });
    tags(xml, &instance.tags);
}

pub(super) fn zone(xml: &mut Xml, zone: Zone) {
    xml.text("zoneName", zone.name)
        .text("zoneId", zone.id)
        .text("zoneState", "available")
        .text("zoneType", "availability-zone")
        .text("optInStatus", "opt-in-not-required")
        .text("regionName", REGION);
}

fn attachment_status(xml: &mut Xml, volume_id: &str, attachment: &Attachment) {
    xml.text("volumeId", volume_id)
        .text("status", attachment.state.name())
        .text("attachTime", time(attachment.attach_time))
        .text("ebsCardIndex", attachment.card)
        .text("deleteOnTermination", false);
}

fn tags(xml: &mut Xml, tags: &Tags) {
    if !tags.is_empty() {
        xml.items("tagSet", tags, |xml, (key, value)| {
            xml.text("key", key).text("value", value);
        });
    }
}
