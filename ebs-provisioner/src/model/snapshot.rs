//! A snapshot as EC2 reports it, and as a class asks for it.

use std::time::SystemTime;

use provisioner_lib::aws::Tags;

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub id: String,
    pub volume_id: String,
    pub state: SnapshotState,
    pub started: SystemTime,
    pub gib: i32,
    pub tags: Tags,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SnapshotState {
    /// With its progress. It also stands for states that are new to us.
    Pending(String),
    Completed,
    /// For this reason.
    Unusable(String),
}

#[derive(Debug, Default, PartialEq)]
pub struct SnapshotOrder {
    pub tags: Tags,
    pub outpost_arn: Option<String>,
    pub fast_restore_zones: Vec<String>,
    pub lock: Option<Lock>,
}

#[derive(Debug, PartialEq)]
pub struct Lock {
    pub mode: String,
    pub end: LockEnd,
    pub cool_off_hours: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LockEnd {
    AfterDays(i32),
    At(SystemTime),
}

/// What one call snapshots at one moment: all the volumes of an instance but those left out.
#[derive(Debug, PartialEq)]
pub struct GroupCut {
    pub instance_id: String,
    pub excludes_boot_volume: bool,
    pub excluded_volumes: Vec<String>,
}
