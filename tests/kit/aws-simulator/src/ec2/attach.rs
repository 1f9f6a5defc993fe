//! AttachVolume and DetachVolume.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    INVALID_VALUE, lookup,
    model::{Attachment, AttachmentState, Instance, InstanceState, Volume, VolumeState},
    render, required,
};
use crate::{
    Action,
    timeline::Change,
    wire::{Result, ensure, refuse},
    world::Call,
};

const MAX_MULTI_ATTACHMENTS: usize = 16;

pub(super) fn attach(call: &mut Call) -> Result<String> {
    let id = required(call.params, "VolumeId")?;
    let instance_id = required(call.params, "InstanceId")?;
    let device = required(call.params, "Device")?;
    let instance = lookup::instance_mut(call, instance_id)?.clone();
    check_volume(lookup::volume_mut(call, id)?, &instance)?;
    check_instance(call, &instance, device)?;
    let card = call.params.number("EbsCardIndex", INVALID_VALUE)?.unwrap_or(0);
    ensure!(
        card < instance.cards,
        INVALID_VALUE,
        "Instance '{instance_id}' has no EBS card {card}."
    );
    let stale = &mut lookup::instance_mut(call, instance_id)?.stale_devices;
    stale.retain(|stale_device, stale_id| stale_device != device && stale_id != id);

    let attachment = Attachment {
        instance_id: instance.id.clone(),
        device: device.to_owned(),
        state: AttachmentState::Attaching,
        attach_time: Timestamp::now(),
        visible_at: call.now + call.config.timing.describe_lag,
        hidden_on_instance: false,
        card,
    };
    let volume = lookup::volume_mut(call, id)?;
    volume.state = VolumeState::InUse;
    volume.attachments.push(attachment.clone());
    let due = call.now + call.config.timing.attaching;
    call.account.timeline.schedule(due, id, Change::Attached { instance_id: instance.id });
    Ok(render::response(Action::AttachVolume, |xml| render::attachment(xml, id, &attachment)))
}

pub(super) fn detach(call: &mut Call) -> Result<String> {
    let id = required(call.params, "VolumeId")?;
    let (instance_id, device) = (call.params.get("InstanceId"), call.params.get("Device"));
    if let Some(instance_id) = instance_id {
        lookup::instance_mut(call, instance_id)?;
    }
    let volume = lookup::volume_mut(call, id)?;
    ensure!(
        volume.state == VolumeState::InUse,
        "IncorrectState",
        "Volume '{id}' is in the '{}' state.",
        volume.status(Duration::MAX)
    );
    ensure!(
        instance_id.is_some() || !volume.multi_attach,
        "MissingParameter",
        "A Multi-Attach volume needs the parameter InstanceId"
    );
    let Some(attachment) = volume.attachments.iter_mut().find(|attachment| {
        instance_id.is_none_or(|id| id == attachment.instance_id)
            && device.is_none_or(|device| device == attachment.device)
    }) else {
        refuse!(
            "InvalidAttachment.NotFound",
            "The volume {id} is not attached to instance {}",
            instance_id.unwrap_or_default()
        );
    };

    let before = std::mem::replace(&mut attachment.state, AttachmentState::Detaching);
    let attachment = attachment.clone();
    if before != AttachmentState::Detaching {
        let instance_id = attachment.instance_id.clone();
        // An attach that is still under way, or stuck, must not complete after all.
        call.account.timeline.take(|(volume_id, change)| {
            volume_id == id
                && matches!(change, Change::Attached { instance_id: it } if *it == instance_id)
        });
        let due = call.now + call.config.timing.attaching;
        call.account.timeline.schedule(due, id, Change::Detached { instance_id });
    }
    Ok(render::response(Action::DetachVolume, |xml| render::attachment(xml, id, &attachment)))
}

fn check_volume(volume: &Volume, instance: &Instance) -> Result<()> {
    let Volume { id, attachments, .. } = volume;
    ensure!(
        matches!(volume.state, VolumeState::Available | VolumeState::InUse),
        "IncorrectState",
        "{id} is not 'available'."
    );
    ensure!(
        volume.zone == instance.zone,
        "InvalidVolume.ZoneMismatch",
        "The volume '{id}' is not in the same availability zone as instance '{}'",
        instance.id
    );
    let shareable =
        volume.multi_attach && attachments.iter().all(|it| it.instance_id != instance.id);
    ensure!(
        volume.state == VolumeState::Available || shareable,
        "VolumeInUse",
        "{id} is already attached to an instance"
    );
    ensure!(
        attachments.len() < MAX_MULTI_ATTACHMENTS,
        "AttachmentLimitExceeded",
        "{id} is attached to {MAX_MULTI_ATTACHMENTS} instances already."
    );
    Ok(())
}

fn check_instance(call: &Call, instance: &Instance, device: &str) -> Result<()> {
    let id = &instance.id;
    ensure!(
        matches!(instance.state, InstanceState::Running | InstanceState::Stopped),
        "IncorrectState",
        "Instance '{id}' is not 'running'."
    );
    ensure!(is_device_name(device), INVALID_VALUE, "{device} is not a valid EBS device name.");
    let volumes = call.account.ec2.volumes.iter().filter(|volume| volume.exists());
    let attachments = volumes.flat_map(|volume| &volume.attachments);
    let taken: Vec<_> =
        attachments.filter(|it| it.instance_id == *id).map(|it| &*it.device).collect();
    ensure!(
        device != render::ROOT_DEVICE
            && !taken.contains(&device)
            && !instance.blocked_devices.contains(device),
        INVALID_VALUE,
        "Invalid value '{device}' for unixDevice. Attachment point {device} is already in use"
    );
    ensure!(
        taken.len() < instance.attachment_limit,
        "AttachmentLimitExceeded",
        "Instance '{id}' has its maximum of {} volumes.",
        instance.attachment_limit
    );
    Ok(())
}

fn is_device_name(device: &str) -> bool {
    let name = device.strip_prefix("/dev/").unwrap_or(device);
    let slot = name.strip_prefix("xvd").or_else(|| name.strip_prefix("sd"));
    matches!(
        slot.map(str::as_bytes),
        Some([b'a'..=b'z'] | [b'a'..=b'z', b'a'..=b'z' | b'1'..=b'9'])
    )
}
