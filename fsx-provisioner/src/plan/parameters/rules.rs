//! The combinations that AWS forbids, in the class's own words. AWS judges whatever passes.

use super::{network::Network, tiering, values::is_time_of_day};
use crate::model::{Settings, tier::*};

const MAX_RETENTION_DAYS: i32 = 90;

/// Every rule that the parameters break.
pub fn broken(network: &Network, class: &Settings) -> Vec<String> {
    let subnet = (!network.has_subnet()).then(|| "subnetId is required".into());
    subnet.into_iter().chain(broken_settings(class)).collect()
}

/// Those that hold for an existing file system too.
pub fn broken_settings(class: &Settings) -> Vec<String> {
    let mut rules = Rules { class, tier: class.tier(), broken: Vec::new() };
    rules.storage();
    rules.throughput();
    rules.s3();
    rules.protection();
    rules.metadata();
    [rules.broken, tiering::broken(class)].concat()
}

struct Rules<'a> {
    class: &'a Settings,
    tier: Tier,
    broken: Vec<String>,
}

impl Rules<'_> {
    fn storage(&mut self) {
        if self.tier.storage == HDD {
            self.require(
                self.tier.deployment == PERSISTENT_1,
                "storageType HDD needs deploymentType PERSISTENT_1",
            );
            self.require(
                self.class.drive_cache.is_some(),
                "storageType HDD needs a driveCacheType, NONE or READ",
            );
        } else {
            self.require(
                self.class.drive_cache != Some("READ"),
                "driveCacheType needs storageType HDD",
            );
        }
    }

    fn throughput(&mut self) {
        let Tier { deployment, storage, throughput, .. } = self.tier.clone();
        let offered: &[i32] = match (deployment.as_str(), storage.as_str()) {
            (_, INTELLIGENT_TIERING) => return,
            (PERSISTENT_1, SSD) => &[50, 100, 200],
            (PERSISTENT_1, HDD) => &[12, 40],
            (PERSISTENT_2, SSD) => &[125, 250, 500, 1000],
            _ => return self.persistent_only(throughput.is_some(), "perUnitStorageThroughput"),
        };
        self.require(
            throughput.is_some_and(|throughput| offered.contains(&throughput)),
            &format!(
                "perUnitStorageThroughput must be one of {offered:?} for {deployment} on {storage}"
            ),
        );
    }

    fn s3(&mut self) {
        let class = self.class;
        let Some(import) = &class.import_path else {
            self.require(class.export_path.is_none(), "s3ExportPath needs an s3ImportPath");
            return self.require(
                matches!(class.auto_import, None | Some("NONE")),
                "autoImportPolicy needs an s3ImportPath",
            );
        };
        self.require(
            self.tier.deployment != PERSISTENT_2,
            "s3ImportPath does not work with deploymentType PERSISTENT_2",
        );
        self.require(
            class.export_path.as_ref().is_none_or(|export| bucket(export) == bucket(import)),
            "s3ExportPath must be in the bucket of s3ImportPath",
        );
        self.require(
            class.backup_retention_days.is_none(),
            "automaticBackupRetentionDays does not work with s3ImportPath",
        );
    }

    fn protection(&mut self) {
        let days = self.class.backup_retention_days;
        self.persistent_only(self.class.kms_key.is_some(), "kmsKeyId");
        self.persistent_only(days.is_some(), "automaticBackupRetentionDays");
        self.require(
            days.is_none_or(|days| days <= MAX_RETENTION_DAYS),
            &format!("automaticBackupRetentionDays must be at most {MAX_RETENTION_DAYS}"),
        );
        self.require(
            self.class.backup_time.as_deref().is_none_or(is_time_of_day),
            "dailyAutomaticBackupStartTime must be of the form HH:MM",
        );
    }

    fn metadata(&mut self) {
        let Settings { metadata_mode, metadata_iops, version, .. } = self.class;
        let is_persistent_2 = self.tier.deployment == PERSISTENT_2;
        self.require(
            !is_persistent_2 || version.as_deref() != Some("2.10"),
            "fileSystemTypeVersion 2.10 does not work with deploymentType PERSISTENT_2",
        );
        let Some(mode) = metadata_mode else {
            return self
                .require(!self.tier.has_efa, "efaEnabled needs a metadataConfigurationMode");
        };
        self.require(
            is_persistent_2 || self.tier.is_elastic(),
            "metadataConfigurationMode needs deploymentType PERSISTENT_2",
        );
        self.require(
            !matches!(version.as_deref(), Some("2.10" | "2.12")),
            "metadataConfigurationMode needs fileSystemTypeVersion 2.15",
        );
        if self.tier.is_elastic() {
            return;
        }
        if *mode == "AUTOMATIC" {
            return self.require(
                metadata_iops.is_none(),
                "metadataIops needs metadataConfigurationMode USER_PROVISIONED",
            );
        }
        let is_offered =
            |iops| matches!(iops, 1500 | 3000 | 6000) || iops % 12_000 == 0 && iops <= 192_000;
        self.require(
            metadata_iops.is_some_and(is_offered),
            "metadataIops must be 1500, 3000, 6000 or a multiple of 12000 up to 192000",
        );
    }

    fn persistent_only(&mut self, is_set: bool, key: &str) {
        let is_scratch = matches!(self.tier.deployment.as_str(), SCRATCH_1 | SCRATCH_2);
        self.require(
            !(is_set && is_scratch),
            &format!("{key} needs deploymentType PERSISTENT_1 or PERSISTENT_2"),
        );
    }

    fn require(&mut self, holds: bool, rule: &str) {
        self.broken.extend((!holds).then(|| rule.into()));
    }
}

fn bucket(path: &str) -> Option<&str> {
    path.split('/').nth(2)
}
