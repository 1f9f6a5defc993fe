//! From the SDK's replies to the model.

use aws_sdk_ec2::types::{
    self, InstanceStateName, VolumeModification, VolumeModificationState, VolumeState,
};

use crate::model::{
    Attachment, Instance, Modification, Phase, Progress, Settings, Source, State, Volume,
};

impl From<Option<VolumeState>> for State {
    fn from(state: Option<VolumeState>) -> Self {
        match state {
            Some(VolumeState::Available | VolumeState::InUse) => Self::Ready,
            Some(VolumeState::Error) => Self::Failed,
            Some(VolumeState::Deleting | VolumeState::Deleted) => Self::Gone,
            _ => Self::Creating,
        }
    }
}

/// The SDK has two types with these same fields.
macro_rules! volume_from {
    ($($reply:ty),*) => {$(
        impl From<$reply> for Volume {
            fn from(reply: $reply) -> Self {
                // EC2 writes some absent values as empty elements.
                let given = |text: Option<String>| text.filter(|text| !text.is_empty());
                let copied = given(reply.source_volume_id).map(Source::Volume);
                let restored = given(reply.snapshot_id).map(Source::Snapshot);
                Self {
                    id: reply.volume_id.unwrap_or_default(),
                    attachments: reply.attachments.iter().flatten().filter_map(Attachment::of_volume).collect(),
                    is_attached: reply.state == Some(VolumeState::InUse)
                        || reply.attachments.is_some_and(|all| !all.is_empty()),
                    is_creating: reply.state == Some(VolumeState::Creating),
                    state: reply.state.into(),
                    created: reply.create_time.and_then(|time| time.try_into().ok()),
                    source: copied.or(restored).unwrap_or(Source::Blank),
                    zone: reply.availability_zone.unwrap_or_default(),
                    zone_id: given(reply.availability_zone_id),
                    outpost_arn: given(reply.outpost_arn),
                    gib: reply.size.unwrap_or_default(),
                    volume_type: reply.volume_type.map(|it| it.to_string()).unwrap_or_default(),
                    iops: reply.iops,
                    throughput: reply.throughput,
                    multi_attach: reply.multi_attach_enabled == Some(true),
                    encrypted: reply.encrypted == Some(true),
                    kms_key: given(reply.kms_key_id),
                    tags: (reply.tags.into_iter().flatten())
                        .filter_map(|tag| Some((tag.key?, tag.value.unwrap_or_default())))
                        .collect(),
                }
            }
        }
    )*};
}

volume_from!(aws_sdk_ec2::types::Volume, aws_sdk_ec2::operation::create_volume::CreateVolumeOutput);

impl Phase {
    /// `None` for an attachment that is over.
    fn of(state: Option<&str>) -> Option<Self> {
        match state {
            Some("detached") => None,
            Some("attached") => Some(Self::Attached),
            // The second is a detach that the instance's operating system holds up.
            Some("detaching" | "busy") => Some(Self::Detaching),
            _ => Some(Self::Attaching),
        }
    }
}

impl Attachment {
    fn of_volume(reply: &types::VolumeAttachment) -> Option<Self> {
        Some(Self {
            volume_id: reply.volume_id().unwrap_or_default().into(),
            instance_id: reply.instance_id().unwrap_or_default().into(),
            device: reply.device().unwrap_or_default().into(),
            card: reply.ebs_card_index.unwrap_or_default(),
            phase: Phase::of(reply.state().map(|state| state.as_str()))?,
        })
    }
}

impl From<types::Instance> for Instance {
    fn from(reply: types::Instance) -> Self {
        let id = reply.instance_id().unwrap_or_default();
        let attachment = |mapping: &types::InstanceBlockDeviceMapping| {
            let ebs = mapping.ebs()?;
            Some(Attachment {
                volume_id: ebs.volume_id()?.into(),
                instance_id: id.into(),
                device: mapping.device_name()?.into(),
                card: ebs.ebs_card_index.unwrap_or_default(),
                phase: Phase::of(ebs.status().map(|status| status.as_str()))?,
            })
        };
        let state = reply.state().and_then(|state| state.name());
        Self {
            id: id.into(),
            instance_type: reply.instance_type().map(ToString::to_string).unwrap_or_default(),
            is_terminated: state == Some(&InstanceStateName::Terminated),
            root_device: reply.root_device_name.clone(),
            attachments: reply.block_device_mappings().iter().filter_map(attachment).collect(),
        }
    }
}

impl From<VolumeModification> for Modification {
    fn from(reply: VolumeModification) -> Self {
        Self {
            progress: match reply.modification_state {
                Some(VolumeModificationState::Optimizing) => Progress::Optimizing,
                Some(VolumeModificationState::Completed) => Progress::Completed,
                Some(VolumeModificationState::Failed) => {
                    Progress::Failed(reply.status_message.unwrap_or("no reason given".into()))
                }
                _ => Progress::Modifying,
            },
            target: Settings {
                gib: reply.target_size,
                volume_type: reply.target_volume_type.map(|it| it.to_string()),
                iops: reply.target_iops,
                throughput: reply.target_throughput,
            },
            started: reply.start_time.and_then(|time| time.try_into().ok()),
        }
    }
}
