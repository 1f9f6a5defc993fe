//! A StorageClass's parameters, read once and without calling anything.

mod network;
mod reader;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use aws_sdk_fsx::types::{
    AutoImportPolicyType, DataCompressionType, DriveCacheType, LustreDeploymentType,
    MetadataConfigurationMode, StorageType,
};
use provisioner_lib::aws::Tags;

use crate::{capacity::Tier, tags};
use network::Network;
use reader::Reader;

/// What a class asks for. Whatever is `None` is left out of the request, for AWS to choose.
#[derive(Clone, Debug)]
pub struct Parameters {
    pub network: Network,
    pub deployment: Option<LustreDeploymentType>,
    pub storage: Option<StorageType>,
    pub drive_cache: Option<DriveCacheType>,
    pub throughput: Option<i32>,
    pub kms_key: Option<String>,
    pub import_path: Option<String>,
    pub export_path: Option<String>,
    pub auto_import: Option<AutoImportPolicyType>,
    pub backup_retention_days: Option<i32>,
    pub backup_time: Option<String>,
    pub copies_tags_to_backups: bool,
    pub compression: Option<DataCompressionType>,
    pub maintenance_time: Option<String>,
    pub version: Option<String>,
    pub metadata_mode: Option<MetadataConfigurationMode>,
    pub metadata_iops: Option<i32>,
    pub has_efa: bool,
    pub tags: Tags,
}

/// The outcome of reading a class.
pub struct Reading {
    /// The parameters, or all that is wrong with them.
    pub parameters: Result<Parameters, String>,
    /// What is ignored. A mistyped key is often the cause of the error beside it.
    pub warnings: Vec<String>,
}

impl Parameters {
    pub fn read(class: &BTreeMap<String, String>) -> Reading {
        let mut reader = Reader::new(class);
        let mut parameters = Self::read_values(&mut reader);
        let mut warnings = reader.unknown_keys();
        let mut problems = reader.into_problems();
        // A value that could not be read would break rules that the class keeps.
        if problems.is_empty() {
            warnings.extend(parameters.drop_idle_values());
            problems = rules::broken(&parameters);
        }
        let parameters =
            if problems.is_empty() { Ok(parameters) } else { Err(problems.join("; ")) };
        Reading { parameters, warnings }
    }

    pub fn tier(&self) -> Tier {
        Tier {
            deployment: self.deployment.clone().unwrap_or(LustreDeploymentType::Scratch1),
            storage: self.storage.clone().unwrap_or(StorageType::Ssd),
            throughput: self.throughput,
            has_efa: self.has_efa,
        }
    }

    fn read_values(reader: &mut Reader) -> Self {
        Self {
            network: Network::read(reader),
            deployment: reader.choice("deploymentType", LustreDeploymentType::values()),
            storage: reader.choice("storageType", StorageType::values()),
            drive_cache: reader.choice("driveCacheType", DriveCacheType::values()),
            throughput: reader.number("perUnitStorageThroughput"),
            kms_key: reader.text("kmsKeyId"),
            import_path: reader.read("s3ImportPath", s3_path),
            export_path: reader.read("s3ExportPath", s3_path),
            auto_import: reader.choice("autoImportPolicy", AutoImportPolicyType::values()),
            backup_retention_days: reader.number("automaticBackupRetentionDays"),
            backup_time: reader.text("dailyAutomaticBackupStartTime"),
            copies_tags_to_backups: reader.flag("copyTagsToBackups"),
            compression: reader.choice("dataCompressionType", DataCompressionType::values()),
            maintenance_time: reader.read("weeklyMaintenanceStartTime", time_of_week),
            version: reader.text("fileSystemTypeVersion"),
            metadata_mode: reader
                .choice("metadataConfigurationMode", MetadataConfigurationMode::values()),
            metadata_iops: reader.number("metadataIops"),
            has_efa: reader.flag("efaEnabled"),
            tags: reader.read("extraTags", tags::parse).unwrap_or_default(),
        }
    }

    /// The stock driver drops these too, so a class that has them must go on working.
    fn drop_idle_values(&mut self) -> Option<String> {
        self.backup_time.take_if(|_| self.backup_retention_days.is_none());
        let iops = self.metadata_iops.take_if(|_| self.metadata_mode.is_none());
        iops.map(|_| "metadataIops is ignored without a metadataConfigurationMode".into())
    }
}

/// Whether `text` has the form of an AWS id, such as `fs-0123456789abcdef0`.
pub fn is_id(prefix: &str, text: &str) -> bool {
    let digits = text.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('-'));
    digits.is_some_and(|digits| {
        (8..=17).contains(&digits.len())
            && digits.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f'))
    })
}

fn s3_path(path: &str) -> Result<String, String> {
    match path.split_once("://") {
        Some((scheme, rest))
            if scheme.eq_ignore_ascii_case("s3") && !rest.is_empty() && !rest.starts_with('/') =>
        {
            Ok(format!("s3://{rest}"))
        }
        _ => Err(format!("{path:?} is not of the form s3://bucket or s3://bucket/prefix")),
    }
}

fn time_of_week(text: &str) -> Result<String, String> {
    match text.split_once(':') {
        Some((day, time)) if matches!(day.as_bytes(), [b'1'..=b'7']) && is_time_of_day(time) => {
            Ok(text.into())
        }
        _ => Err(format!("{text:?} is not of the form d:HH:MM, where d is 1 (Monday) to 7")),
    }
}

fn is_time_of_day(time: &str) -> bool {
    let is_below = |part: &str, limit| {
        part.len() == 2 && part.bytes().all(|digit| digit.is_ascii_digit()) && part < limit
    };
    time.split_once(':')
        .is_some_and(|(hour, minute)| is_below(hour, "24") && is_below(minute, "60"))
}
