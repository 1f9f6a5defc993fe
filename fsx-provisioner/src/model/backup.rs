//! What we keep of AWS's description of a backup.

use std::time::SystemTime;

use provisioner_lib::aws::Tags;

use super::Tier;

/// Holds the name of the request that a backup was taken for, as on EBS.
pub const SNAPSHOT_NAME: &str = "CSIVolumeSnapshotName";

#[derive(Clone, Debug)]
pub struct Backup {
    pub id: String,
    pub state: BackupState,
    pub created: SystemTime,
    /// A copy may have the tags of its original.
    pub is_copy: bool,
    pub tags: Tags,
    pub file_system_id: String,
    /// Set only for Lustre.
    pub origin: Option<Origin>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BackupState {
    /// It may yet take in what is written from now on.
    Starting,
    /// With its progress.
    Transferring(String),
    Available,
    Failed(String),
}

/// The file system as it was backed up.
#[derive(Clone, Debug)]
pub struct Origin {
    pub tier: Tier,
    pub gib: Option<u64>,
    pub version: Option<String>,
    pub kms_key: Option<String>,
    pub compression: Option<String>,
    pub drive_cache: Option<String>,
    pub throughput_capacity: Option<i32>,
    pub read_cache_mode: Option<String>,
    pub read_cache_gib: Option<i32>,
    pub metadata_mode: Option<String>,
    pub metadata_iops: Option<i32>,
}

impl Backup {
    pub fn request_name(&self) -> Option<&str> {
        self.tags.get(SNAPSHOT_NAME)
    }

    pub fn gib(&self) -> Option<u64> {
        self.origin.as_ref()?.gib
    }
}
