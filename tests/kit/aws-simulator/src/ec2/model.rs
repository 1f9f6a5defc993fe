//! EC2's resources. Each `Default` is a healthy resource to seed.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use jiff::Timestamp;
use serde::Serialize;

use crate::{Initialization, Modification, Tags};

/// An availability zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Zone {
    /// Such as `us-east-1a`.
    pub name: &'static str,
    /// Such as `use1-az6`.
    pub id: &'static str,
}

/// The region's zones. As in a real account, ids don't follow the order of names.
pub const ZONES: [Zone; 4] = [
    Zone { name: "us-east-1a", id: "use1-az6" },
    Zone { name: "us-east-1b", id: "use1-az1" },
    Zone { name: "us-east-1c", id: "use1-az2" },
    Zone { name: "us-east-1d", id: "use1-az4" },
];

/// An EBS volume.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Volume {
    /// Its id. Leave it empty when seeding to have one made up.
    pub id: String,
    /// Its true state, which describes may lag behind.
    pub state: VolumeState,
    /// The name of its zone.
    pub zone: String,
    /// Its size.
    pub size_gib: u32,
    /// Such as `gp3`.
    pub volume_type: String,
    /// Its IOPS, for the types that report them.
    pub iops: Option<u32>,
    /// In MiB/s, for the types that have it.
    pub throughput: Option<u32>,
    /// The ARN of its key, if it is encrypted.
    pub kms_key_arn: Option<String>,
    /// Whether several instances may attach it.
    pub multi_attach: bool,
    /// The snapshot that it was restored from.
    pub snapshot_id: Option<String>,
    /// In MiB/s, if one was asked for.
    pub initialization_rate: Option<u32>,
    /// The volume that it was copied from.
    pub source_volume_id: Option<String>,
    /// The outpost that it is on.
    pub outpost_arn: Option<String>,
    /// Its tags.
    pub tags: Tags,
    /// Its attachments.
    pub attachments: Vec<Attachment>,
    /// Its modifications, oldest first.
    pub modifications: Vec<Modification>,
    /// The fetching of its blocks, if it was restored or copied.
    pub initialization: Option<Initialization>,
    /// Whether it has ever been attached or [written to](crate::Account::write_to).
    pub holds_data: bool,
    /// The token that it was created under.
    pub client_token: Option<String>,
    /// The creation time that clients are told, by the real clock.
    pub create_time: Timestamp,
    /// When it was created.
    pub created_at: Duration,
    /// When describes begin to show it.
    pub visible_at: Duration,
    /// When it became available, if it ever did.
    pub available_at: Option<Duration>,
    /// When it ceased to exist.
    pub gone_at: Option<Duration>,
}

impl Default for Volume {
    fn default() -> Self {
        Self {
            id: String::new(),
            state: VolumeState::Available,
            zone: ZONES[0].name.to_owned(),
            size_gib: 1,
            volume_type: "gp3".to_owned(),
            iops: Some(3000),
            throughput: Some(125),
            kms_key_arn: None,
            multi_attach: false,
            snapshot_id: None,
            initialization_rate: None,
            source_volume_id: None,
            outpost_arn: None,
            tags: Tags::new(),
            attachments: Vec::new(),
            modifications: Vec::new(),
            initialization: None,
            holds_data: false,
            client_token: None,
            create_time: Timestamp::now(),
            created_at: Duration::ZERO,
            visible_at: Duration::ZERO,
            available_at: None,
            gone_at: None,
        }
    }
}

impl Volume {
    /// Whether it is still there; one that is `deleting` is.
    pub fn exists(&self) -> bool {
        !matches!(self.state, VolumeState::Deleted | VolumeState::Vanished)
    }

    /// The value of a tag.
    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tags.get(key).map(String::as_str)
    }

    pub(crate) fn zone_id(&self) -> Option<&'static str> {
        ZONES.iter().find(|zone| zone.name == self.zone).map(|zone| zone.id)
    }

    pub(crate) fn attachments_seen(&self, now: Duration) -> impl Iterator<Item = &Attachment> {
        self.attachments.iter().filter(move |attachment| attachment.visible_at <= now)
    }

    /// The state that a describe reports.
    pub(crate) fn status(&self, now: Duration) -> &'static str {
        let lagging = !self.attachments.is_empty() && self.attachments_seen(now).next().is_none();
        match self.state {
            VolumeState::Creating => "creating",
            VolumeState::Available => "available",
            VolumeState::InUse if lagging => "available",
            VolumeState::InUse => "in-use",
            VolumeState::Deleting => "deleting",
            VolumeState::Deleted | VolumeState::Vanished => "deleted",
            VolumeState::Error => "error",
        }
    }
}

/// Where a volume is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum VolumeState {
    Creating,
    Available,
    InUse,
    Deleting,
    Deleted,
    Error,
    /// EC2 rolled its creation back, because its KMS key could not be used.
    Vanished,
}

/// A volume's attachment to an instance.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Attachment {
    /// The instance.
    pub instance_id: String,
    /// Such as `/dev/xvdaa`.
    pub device: String,
    /// Its true state.
    pub state: AttachmentState,
    /// The time that clients are told, by the real clock.
    pub attach_time: Timestamp,
    /// When DescribeVolumes begins to show it. DescribeInstances does so at once.
    pub visible_at: Duration,
    /// Whether DescribeInstances leaves it out. Its device is taken all the same.
    pub hidden_on_instance: bool,
    /// The instance's EBS card that it uses.
    pub card: u32,
}

/// Where an attachment is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum AttachmentState {
    Attaching,
    #[default]
    Attached,
    Detaching,
}

impl AttachmentState {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Attaching => "attaching",
            Self::Attached => "attached",
            Self::Detaching => "detaching",
        }
    }
}

/// An EBS snapshot.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Snapshot {
    /// Its id. Leave it empty when seeding to have one made up.
    pub id: String,
    /// Only a completed one can be restored.
    pub state: SnapshotState,
    /// The volume that it was taken of.
    pub volume_id: String,
    /// That volume's size.
    pub size_gib: u32,
    /// The ARN of its key, if it is encrypted.
    pub kms_key_arn: Option<String>,
    /// Its tags.
    pub tags: Tags,
    /// What the call that took it said of it.
    pub description: String,
    /// Why it is in state `error`.
    pub state_message: Option<String>,
    /// The outpost that it is stored on.
    pub outpost_arn: Option<String>,
    /// Its owner, if that is another account.
    pub shared_by: Option<String>,
    /// The AMI that keeps it from being deleted.
    pub image_id: Option<String>,
    /// Whether it is in the archive tier.
    pub is_archived: bool,
    /// Its lock, which never expires by itself.
    pub lock: Option<SnapshotLock>,
    /// The zones in which fast restore was asked for.
    pub fast_restore_zones: BTreeSet<String>,
    /// The time that clients are told, by the real clock. The snapshots of one call share it.
    pub start_time: Timestamp,
    /// When it was cut.
    pub created_at: Duration,
    /// When describes begin to show it.
    pub visible_at: Duration,
    /// When it is due to stop being `pending`, if a call took it.
    pub due_at: Option<Duration>,
    /// When it became `completed`, if a call took it.
    pub completed_at: Option<Duration>,
    /// When a call deleted it. A pending one lasts until it would have completed.
    pub deleted_at: Option<Duration>,
}

/// A snapshot's lock, as it was asked for.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct SnapshotLock {
    pub mode: String,
    pub days: Option<u32>,
    pub expiration: Option<String>,
    pub cool_off_hours: Option<u64>,
    pub locked_at: Duration,
}

impl Snapshot {
    /// Whether calls still find it.
    pub fn exists(&self) -> bool {
        self.state != SnapshotState::Deleted
    }

    /// The value of a tag.
    pub fn tag(&self, key: &str) -> Option<&str> {
        self.tags.get(key).map(String::as_str)
    }

    /// In percent.
    pub(crate) fn progress(&self, now: Duration) -> u8 {
        match (self.state, self.due_at) {
            (SnapshotState::Pending, Some(due)) => {
                let share =
                    now.saturating_sub(self.created_at).div_duration_f64(due - self.created_at);
                (share * 100.0).min(99.0) as u8
            }
            (SnapshotState::Completed, _) => 100,
            _ => 0,
        }
    }
}

impl Default for Snapshot {
    fn default() -> Self {
        Self {
            id: String::new(),
            state: SnapshotState::Completed,
            volume_id: "vol-ffffffff".to_owned(),
            size_gib: 1,
            kms_key_arn: None,
            tags: Tags::new(),
            description: String::new(),
            state_message: None,
            outpost_arn: None,
            shared_by: None,
            image_id: None,
            is_archived: false,
            lock: None,
            fast_restore_zones: BTreeSet::new(),
            start_time: Timestamp::UNIX_EPOCH,
            created_at: Duration::ZERO,
            visible_at: Duration::ZERO,
            due_at: None,
            completed_at: None,
            deleted_at: None,
        }
    }
}

/// Where a snapshot is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum SnapshotState {
    Pending,
    Completed,
    Error,
    /// No call finds it any more.
    Deleted,
}

impl SnapshotState {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Completed => "completed",
            Self::Error => "error",
            Self::Deleted => "deleted",
        }
    }
}

/// An EC2 instance.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Instance {
    /// Its id. Leave it empty when seeding to have one made up.
    pub id: String,
    /// Only a running or stopped one takes volumes.
    pub state: InstanceState,
    /// The name of its zone.
    pub zone: String,
    /// Such as `m5.large`.
    pub instance_type: String,
    /// How many volumes can be attached to it.
    pub attachment_limit: usize,
    /// How many EBS cards it has.
    pub cards: u32,
    /// Devices that are "already in use", though no describe shows them.
    pub blocked_devices: BTreeSet<String>,
    /// Volume ids, by device, that DescribeInstances shows as attached though they are not. Attaching
    /// the volume here, or another at that device, ends it.
    pub stale_devices: BTreeMap<String, String>,
    /// Its tags.
    pub tags: Tags,
}

impl Default for Instance {
    fn default() -> Self {
        Self {
            id: String::new(),
            state: InstanceState::Running,
            zone: ZONES[0].name.to_owned(),
            instance_type: "m5.large".to_owned(),
            // Most Nitro types have 28 slots; the root volume and a network interface take two.
            attachment_limit: 26,
            cards: 1,
            blocked_devices: BTreeSet::new(),
            stale_devices: BTreeMap::new(),
            tags: Tags::new(),
        }
    }
}

/// Where an instance is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum InstanceState {
    Pending,
    Running,
    Stopped,
    Terminated,
    /// No call finds it: it is too young to be seen, or was terminated long ago.
    Unknown,
}

impl InstanceState {
    pub(crate) fn code_and_name(self) -> (u8, &'static str) {
        match self {
            Self::Pending => (0, "pending"),
            Self::Running => (16, "running"),
            Self::Stopped => (80, "stopped"),
            Self::Terminated | Self::Unknown => (48, "terminated"),
        }
    }
}
