//! The combinations that AWS forbids, in the class's own words. AWS judges whatever passes.

use aws_sdk_fsx::types::{
    AutoImportPolicyType, DriveCacheType, LustreDeploymentType as Deployment,
    MetadataConfigurationMode as MetadataMode, StorageType,
};

use super::Parameters;
use crate::capacity::Tier;

const MAX_RETENTION_DAYS: i32 = 90;

/// Every rule that the parameters break.
pub fn broken(parameters: &Parameters) -> Vec<String> {
    let mut rules = Rules { class: parameters, tier: parameters.tier(), broken: Vec::new() };
    rules.require(parameters.network.has_subnet(), "subnetId is required");
    rules.storage();
    rules.throughput();
    rules.s3();
    rules.protection();
    rules.metadata();
    rules.broken
}

struct Rules<'a> {
    class: &'a Parameters,
    tier: Tier,
    broken: Vec<String>,
}

impl Rules<'_> {
    fn storage(&mut self) {
        self.require(
            self.tier.storage != StorageType::IntelligentTiering,
            "storageType INTELLIGENT_TIERING is not supported: it needs settings that no parameter \
             gives",
        );
        if self.tier.storage == StorageType::Hdd {
            self.require(
                self.tier.deployment == Deployment::Persistent1,
                "storageType HDD needs deploymentType PERSISTENT_1",
            );
            self.require(
                self.class.drive_cache.is_some(),
                "storageType HDD needs a driveCacheType, NONE or READ",
            );
        } else {
            self.require(
                self.class.drive_cache != Some(DriveCacheType::Read),
                "driveCacheType needs storageType HDD",
            );
        }
    }

    fn throughput(&mut self) {
        let Tier { deployment, storage, throughput, .. } = self.tier.clone();
        let offered: &[i32] = match (&deployment, &storage) {
            (Deployment::Persistent1, StorageType::Ssd) => &[50, 100, 200],
            (Deployment::Persistent1, StorageType::Hdd) => &[12, 40],
            (Deployment::Persistent2, StorageType::Ssd) => &[125, 250, 500, 1000],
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
                matches!(class.auto_import, None | Some(AutoImportPolicyType::None)),
                "autoImportPolicy needs an s3ImportPath",
            );
        };
        self.require(
            self.tier.deployment != Deployment::Persistent2,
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
            self.class.backup_time.as_deref().is_none_or(super::is_time_of_day),
            "dailyAutomaticBackupStartTime must be of the form HH:MM",
        );
    }

    fn metadata(&mut self) {
        let Parameters { metadata_mode, metadata_iops, version, .. } = self.class;
        let is_persistent_2 = self.tier.deployment == Deployment::Persistent2;
        self.require(
            !is_persistent_2 || version.as_deref() != Some("2.10"),
            "fileSystemTypeVersion 2.10 does not work with deploymentType PERSISTENT_2",
        );
        let Some(mode) = metadata_mode else {
            return self
                .require(!self.tier.has_efa, "efaEnabled needs a metadataConfigurationMode");
        };
        self.require(
            is_persistent_2,
            "metadataConfigurationMode needs deploymentType PERSISTENT_2",
        );
        self.require(
            !matches!(version.as_deref(), Some("2.10" | "2.12")),
            "metadataConfigurationMode needs fileSystemTypeVersion 2.15",
        );
        if *mode == MetadataMode::Automatic {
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
        let is_scratch =
            matches!(self.tier.deployment, Deployment::Scratch1 | Deployment::Scratch2);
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
