//! Which Lustre configurations FSx accepts, and the defaults that it fills in.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    BAD_REQUEST,
    model::{FileSystem, without_nulls},
};
use crate::{
    Params, Switch,
    wire::{ApiError, Result, ensure, refuse},
    world::Call,
};

const TIERING: &str = "INTELLIGENT_TIERING";
const INVALID_THROUGHPUT: &str = "InvalidPerUnitStorageThroughput";

/// A file system with the storage and Lustre settings that the call asks for.
pub(super) fn configure(call: &mut Call) -> Result<FileSystem> {
    let request = Request::new(call.params)?;
    let throughput = request.throughput()?;
    let metadata = request.metadata()?;
    let efa = request.flag("EfaEnabled");
    ensure!(
        !efa || metadata.is_some(),
        BAD_REQUEST,
        "EfaEnabled needs PERSISTENT_2 with a MetadataConfiguration."
    );
    let capacity_gib = request.capacity(throughput, efa && call.is_on(Switch::FsxEfaSteps))?;
    let version = request.version(metadata.is_some())?;
    let repository = request.repository()?;
    let (retention_days, backup_time) = request.backups(repository.is_some())?;
    let kms_key_arn = request.key(call)?;
    let tiering_throughput = request.tiering_throughput()?;
    let mount_name = match request.deployment {
        "SCRATCH_1" => "fsx".to_owned(),
        _ => (0..8).map(|_| call.account.random.lowercase()).collect(),
    };
    let lustre = without_nulls(json!({
        "DeploymentType": request.deployment,
        "MountName": mount_name,
        "PerUnitStorageThroughput": throughput,
        "ThroughputCapacity": tiering_throughput,
        "DataReadCacheConfiguration": tiering_throughput.map(|it| request.read_cache(it)).transpose()?,
        "DriveCacheType": request.drive_cache()?,
        "DataCompressionType": request.choice("DataCompressionType", &["NONE", "LZ4"])?.unwrap_or("NONE"),
        "WeeklyMaintenanceStartTime": request.maintenance()?,
        "DataRepositoryConfiguration": repository,
        "AutomaticBackupRetentionDays": retention_days,
        "DailyAutomaticBackupStartTime": backup_time,
        "CopyTagsToBackups": request.flag("CopyTagsToBackups"),
        "MetadataConfiguration": metadata,
        "EfaEnabled": efa,
    }));
    Ok(FileSystem {
        capacity_gib,
        storage_type: Some(request.storage.to_owned()),
        version: Some(version.to_owned()),
        kms_key_arn,
        lustre: Some(lustre),
        ..FileSystem::bare("LUSTRE")
    })
}

pub(super) struct Request<'a> {
    pub params: &'a Params,
    pub deployment: &'a str,
    pub storage: &'a str,
}

impl<'a> Request<'a> {
    fn new(params: &'a Params) -> Result<Self> {
        let deployments = ["SCRATCH_1", "SCRATCH_2", "PERSISTENT_1", "PERSISTENT_2"];
        let deployment =
            choice(params, &member("DeploymentType"), &deployments)?.unwrap_or("SCRATCH_1");
        let storage = choice(params, "StorageType", &["SSD", "HDD", TIERING])?.unwrap_or("SSD");
        ensure!(
            matches!(
                (storage, deployment),
                ("SSD", _) | ("HDD", "PERSISTENT_1") | (TIERING, "PERSISTENT_2")
            ),
            BAD_REQUEST,
            "StorageType {storage} is not supported for DeploymentType {deployment}."
        );
        Ok(Self { params, deployment, storage })
    }

    pub fn throughput(&self) -> Result<Option<u32>> {
        let Self { deployment, storage, .. } = *self;
        let allowed: &[u32] = match (deployment, storage) {
            ("PERSISTENT_1", "SSD") => &[50, 100, 200],
            ("PERSISTENT_1", "HDD") => &[12, 40],
            ("PERSISTENT_2", "SSD") => &[125, 250, 500, 1000],
            _ => &[],
        };
        let asked = self.number("PerUnitStorageThroughput")?;
        if allowed.is_empty() {
            ensure!(
                asked.is_none(),
                BAD_REQUEST,
                "PerUnitStorageThroughput is not supported for {deployment} on {storage}."
            );
        } else {
            ensure!(
                asked.is_some_and(|asked| allowed.contains(&asked)),
                INVALID_THROUGHPUT,
                "PerUnitStorageThroughput must be one of {allowed:?} for {deployment} on {storage}."
            );
        }
        Ok(asked)
    }

    fn tiering_throughput(&self) -> Result<Option<u32>> {
        let asked = self.number("ThroughputCapacity")?;
        let has_cache = self.get("DataReadCacheConfiguration.SizingMode").is_some();
        if self.storage == TIERING {
            ensure!(
                asked.is_some_and(|asked| (1..=2_000_000).contains(&asked) && asked % 4000 == 0),
                BAD_REQUEST,
                "{TIERING} needs a ThroughputCapacity that is a multiple of 4000, up to 2000000."
            );
            ensure!(has_cache, BAD_REQUEST, "{TIERING} needs a DataReadCacheConfiguration.");
        } else {
            ensure!(
                asked.is_none() && !has_cache,
                BAD_REQUEST,
                "ThroughputCapacity and DataReadCacheConfiguration need {TIERING}."
            );
        }
        Ok(asked)
    }

    pub fn read_cache(&self, throughput: u32) -> Result<Value> {
        let mode = self.get("DataReadCacheConfiguration.SizingMode");
        let servers = throughput / 4000;
        let gib = match (mode, self.number("DataReadCacheConfiguration.SizeGiB")?) {
            (Some("NO_CACHE"), None) => None,
            (Some("PROPORTIONAL_TO_THROUGHPUT_CAPACITY"), None) => Some(5 * throughput),
            (Some("USER_PROVISIONED"), Some(gib))
                if (32 * servers..=131_072 * servers).contains(&gib) =>
            {
                Some(gib)
            }
            _ => refuse!(BAD_REQUEST, "The DataReadCacheConfiguration is not valid."),
        };
        Ok(without_nulls(json!({ "SizingMode": mode, "SizeGiB": gib })))
    }

    fn capacity(&self, throughput: Option<u32>, efa_steps: bool) -> Result<Option<u32>> {
        let asked: Option<u32> = self.params.number("StorageCapacity", BAD_REQUEST)?;
        let step = capacity_step(self.storage, throughput, efa_steps);
        let (small, step): (&[u32], u32) = match self.storage {
            TIERING => {
                ensure!(
                    asked.is_none(),
                    BAD_REQUEST,
                    "StorageCapacity is not supported for {TIERING}."
                );
                return Ok(None);
            }
            storage if storage == "HDD" || efa_steps => (&[], step),
            _ if self.deployment == "SCRATCH_1" => (&[1200, 2400], 3600),
            _ => (&[1200], step),
        };
        let gib = asked.unwrap_or(0);
        let small_ones: String = small.iter().map(|gib| format!("{gib} or ")).collect();
        ensure!(
            small.contains(&gib) || gib > 0 && gib.is_multiple_of(step),
            BAD_REQUEST,
            "StorageCapacity {gib} is not valid: it must be {small_ones}a multiple of {step}."
        );
        Ok(asked)
    }

    fn drive_cache(&self) -> Result<Option<&'a str>> {
        let cache = self.choice("DriveCacheType", &["NONE", "READ"])?;
        ensure!(
            cache.is_some() == (self.storage == "HDD"),
            BAD_REQUEST,
            "DriveCacheType is required for HDD storage, and supported for no other."
        );
        Ok(cache)
    }

    pub fn metadata(&self) -> Result<Option<Value>> {
        let mode = self.choice("MetadataConfiguration.Mode", &["AUTOMATIC", "USER_PROVISIONED"])?;
        let iops = self.number("MetadataConfiguration.Iops")?;
        let Some(mode) = mode else {
            ensure!(iops.is_none(), BAD_REQUEST, "A MetadataConfiguration needs a Mode.");
            return Ok(None);
        };
        ensure!(
            self.deployment == "PERSISTENT_2",
            BAD_REQUEST,
            "MetadataConfiguration is supported only for PERSISTENT_2."
        );
        let valid = match (mode, self.storage, iops) {
            ("AUTOMATIC", storage, iops) => storage == "SSD" && iops.is_none(),
            (_, TIERING, iops) => matches!(iops, Some(6000 | 12_000)),
            (_, _, Some(iops @ 12_000..=192_000)) => iops % 12_000 == 0,
            (_, _, iops) => matches!(iops, Some(1500 | 3000 | 6000)),
        };
        ensure!(
            valid,
            BAD_REQUEST,
            "The Iops of the MetadataConfiguration are not valid for mode {mode} on {}.",
            self.storage
        );
        Ok(Some(without_nulls(json!({ "Mode": mode, "Iops": iops }))))
    }

    fn version(&self, has_metadata: bool) -> Result<&'a str> {
        let supported: &[&str] = match self.deployment {
            _ if has_metadata => &["2.15"],
            "PERSISTENT_2" => &["2.12", "2.15"],
            _ => &["2.10", "2.12", "2.15"],
        };
        Ok(choice(self.params, "FileSystemTypeVersion", supported)?.unwrap_or(supported[0]))
    }

    fn repository(&self) -> Result<Option<Value>> {
        let policy = self
            .choice("AutoImportPolicy", &["NONE", "NEW", "NEW_CHANGED", "NEW_CHANGED_DELETED"])?;
        let export = self.get("ExportPath");
        let Some(import) = self.get("ImportPath") else {
            ensure!(export.is_none(), "InvalidExportPath", "ExportPath needs an ImportPath.");
            ensure!(policy.is_none(), BAD_REQUEST, "AutoImportPolicy needs an ImportPath.");
            return Ok(None);
        };
        if self.deployment == "PERSISTENT_2" {
            let message =
                "ImportPath is not supported for PERSISTENT_2; use a data repository association.";
            return Err(ApiError::new("IncompatibleParameterError", message)
                .with("Parameter", "ImportPath"));
        }
        let Some(name) = bucket(import) else {
            refuse!("InvalidImportPath", "ImportPath '{import}' is not a path in an S3 bucket.");
        };
        ensure!(
            export.is_none_or(|export| bucket(export) == Some(name)),
            "InvalidExportPath",
            "ExportPath must be in the bucket of ImportPath."
        );
        let default_export =
            format!("s3://{name}/FSxLustre{}", Timestamp::now().strftime("%Y%m%dT%H%M%SZ"));
        Ok(Some(json!({
            "Lifecycle": "AVAILABLE",
            "ImportPath": import,
            "ExportPath": export.unwrap_or(&default_export),
            "AutoImportPolicy": policy.unwrap_or("NONE"),
        })))
    }

    /// The days of retention and the daily start time.
    pub fn backups(&self, linked: bool) -> Result<(Option<u32>, Option<&'a str>)> {
        let days = self.number("AutomaticBackupRetentionDays")?;
        let time = self.get("DailyAutomaticBackupStartTime");
        ensure!(
            days.is_none_or(|days| days <= 90),
            BAD_REQUEST,
            "AutomaticBackupRetentionDays must be from 0 to 90."
        );
        ensure!(
            time.is_none_or(is_time_of_day),
            BAD_REQUEST,
            "DailyAutomaticBackupStartTime must be HH:MM."
        );
        let wanted =
            days.is_some_and(|days| days > 0) || time.is_some() || self.flag("CopyTagsToBackups");
        ensure!(
            !wanted || self.is_persistent() && !linked,
            BAD_REQUEST,
            "Backups need a persistent file system that is not linked to S3."
        );
        Ok((days, time))
    }

    pub fn maintenance(&self) -> Result<&'a str> {
        let window = self.get("WeeklyMaintenanceStartTime").unwrap_or("4:05:30");
        let valid = window.split_once(':').is_some_and(|(day, time)| {
            matches!(day.as_bytes(), [b'1'..=b'7']) && is_time_of_day(time)
        });
        ensure!(
            valid,
            BAD_REQUEST,
            "WeeklyMaintenanceStartTime must be d:HH:MM, with d from 1 to 7."
        );
        Ok(window)
    }

    fn key(&self, call: &Call) -> Result<Option<String>> {
        let asked = self.params.get("KmsKeyId");
        if !self.is_persistent() {
            ensure!(
                asked.is_none(),
                BAD_REQUEST,
                "KmsKeyId is not supported for {}.",
                self.deployment
            );
            return Ok(None);
        }
        let arn = call.account.kms_key_arn(asked.unwrap_or("alias/aws/fsx"));
        ensure!(
            !call.account.bad_kms_keys.contains(&arn),
            BAD_REQUEST,
            "The KMS key {arn} cannot be used."
        );
        Ok(Some(arn))
    }

    fn is_persistent(&self) -> bool {
        self.deployment.starts_with("PERSISTENT")
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.params.get(&member(name))
    }

    fn flag(&self, name: &str) -> bool {
        self.params.flag(&member(name))
    }

    pub fn number(&self, name: &str) -> Result<Option<u32>> {
        self.params.number(&member(name), BAD_REQUEST)
    }

    pub fn choice(&self, name: &str, allowed: &[&str]) -> Result<Option<&'a str>> {
        choice(self.params, &member(name), allowed)
    }
}

/// The GiB of which a capacity is a multiple, for all but SCRATCH_1 and the smallest size.
pub(super) fn capacity_step(storage: &str, throughput: Option<u32>, efa: bool) -> u32 {
    match (storage, throughput) {
        ("HDD", Some(12)) => 6000,
        ("HDD", _) => 1800,
        (_, Some(throughput @ 1..)) if efa => 4_800_000 / throughput,
        _ => 2400,
    }
}

fn member(name: &str) -> String {
    format!("LustreConfiguration.{name}")
}

fn choice<'a>(params: &'a Params, name: &str, allowed: &[&str]) -> Result<Option<&'a str>> {
    match params.get(name) {
        Some(value) if !allowed.contains(&value) => refuse!(
            BAD_REQUEST,
            "{name} '{value}' is not valid here: it must be one of {}.",
            allowed.join(", ")
        ),
        value => Ok(value),
    }
}

pub(super) fn bucket(path: &str) -> Option<&str> {
    path.strip_prefix("s3://")?.split('/').next().filter(|name| !name.is_empty())
}

fn is_time_of_day(time: &str) -> bool {
    matches!(
        time.as_bytes(),
        [b'0' | b'1', b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9']
            | [b'2', b'0'..=b'3', b':', b'0'..=b'5', b'0'..=b'9']
    )
}
