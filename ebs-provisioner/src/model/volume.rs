//! A volume as EC2 reports it, without the SDK's layers of `Option`.

use std::time::SystemTime;

use provisioner_lib::aws::Tags;

use super::Attachment;

pub const GIB: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct Volume {
    pub id: String,
    pub state: State,
    /// EC2 says so itself, whereas [`State::Creating`] also stands for unknown states.
    pub is_creating: bool,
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

/// What a volume was filled from.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Blank,
    Snapshot(String),
    Volume(String),
}
