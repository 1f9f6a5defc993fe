//! A volume as EC2 reports it, without the SDK's layers of `Option`.

use std::time::SystemTime;

use aws_sdk_ec2::types::VolumeState;
use provisioner_lib::aws::Tags;

use super::Attachment;
use crate::spec::Source;

#[derive(Clone, Debug)]
pub struct Volume {
    pub id: String,
    pub state: State,
    /// EC2 says that it is still being created, or that this failed.
    pub is_unusable: bool,
    pub is_attached: bool,
    pub attachments: Vec<Attachment>,
    pub created: Option<SystemTime>,
    pub source: Source,
    pub zone: String,
    pub zone_id: Option<String>,
    pub outpost_arn: Option<String>,
    pub gib: i32,
    pub volume_type: String,
    pub iops: Option<i32>,
    pub throughput: Option<i32>,
    pub multi_attach: bool,
    pub encrypted: bool,
    pub kms_key: Option<String>,
    pub tags: Tags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Or any state that is new to us, so that it is waited out.
    Creating,
    Ready,
    Failed,
    /// Deleted, or on its way.
    Gone,
}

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
                    is_unusable: matches!(reply.state, Some(VolumeState::Creating | VolumeState::Error)),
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
