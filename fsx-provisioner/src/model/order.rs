//! What a create call asks for.

use provisioner_lib::aws::Tags;

use super::tier::{SCRATCH_1, SSD, Tier};

// Modes of metadata. A read cache can have the second too.
pub const AUTOMATIC: &str = "AUTOMATIC";
pub const USER_PROVISIONED: &str = "USER_PROVISIONED";

/// All but the subnet, which may depend on the node, and the token.
pub struct Order {
    /// Intelligent-Tiering has none.
    pub gib: Option<i32>,
    /// The backup to restore.
    pub backup_id: Option<String>,
    /// Whether links follow the create.
    pub has_links: bool,
    pub security_groups: Vec<String>,
    pub tags: Tags,
    pub settings: Settings,
}

/// Whatever is `None` is left out of the request, for AWS to choose.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub deployment: Option<&'static str>,
    pub storage: Option<&'static str>,
    pub drive_cache: Option<&'static str>,
    pub throughput: Option<i32>,
    /// In MB/s, for Intelligent-Tiering, as is the read cache.
    pub throughput_capacity: Option<i32>,
    pub read_cache_mode: Option<&'static str>,
    pub read_cache_gib: Option<i32>,
    pub kms_key: Option<String>,
    pub import_path: Option<String>,
    pub export_path: Option<String>,
    pub auto_import: Option<&'static str>,
    pub backup_retention_days: Option<i32>,
    pub backup_time: Option<String>,
    pub copies_tags_to_backups: bool,
    pub compression: Option<&'static str>,
    pub maintenance_time: Option<String>,
    pub version: Option<String>,
    pub metadata_mode: Option<&'static str>,
    pub metadata_iops: Option<i32>,
    pub has_efa: bool,
}

impl Settings {
    pub fn tier(&self) -> Tier {
        Tier {
            deployment: self.deployment.unwrap_or(SCRATCH_1).into(),
            storage: self.storage.unwrap_or(SSD).into(),
            throughput: self.throughput,
            has_efa: self.has_efa,
        }
    }
}
