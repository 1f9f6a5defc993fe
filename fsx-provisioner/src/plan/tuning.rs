//! What a VolumeAttributesClass makes of a file system's settings, and whether FSx allows that.

use provisioner_lib::{AttributesClass, parameters::Mistake};

use super::{
    metadata::automatic_iops,
    parameters::{attributes, broken_settings},
};
use crate::model::{AUTOMATIC, Kind, Settings, USER_PROVISIONED, tier::*};

/// `now` with the settings that `new` names, in one form for comparing: what is off says so, and
/// an amount that FSx chooses is left out.
pub fn overlay(now: &Settings, new: &Settings) -> Settings {
    let (now, new) = (now.clone(), new.clone());
    let by_hand = |mode, amount: Option<i32>| amount.filter(|_| mode == Some(USER_PROVISIONED));
    let metadata_mode = new.metadata_mode.or(now.metadata_mode);
    let read_cache_mode = new.read_cache_mode.or(now.read_cache_mode);
    let days = new.backup_retention_days.or(now.backup_retention_days).unwrap_or(0);
    Settings {
        throughput: new.throughput.or(now.throughput),
        throughput_capacity: new.throughput_capacity.or(now.throughput_capacity),
        metadata_mode,
        metadata_iops: by_hand(metadata_mode, new.metadata_iops.or(now.metadata_iops)),
        read_cache_mode,
        read_cache_gib: by_hand(read_cache_mode, new.read_cache_gib.or(now.read_cache_gib)),
        compression: new.compression.or(now.compression).or(Some("NONE")),
        maintenance_time: new.maintenance_time.or(now.maintenance_time),
        backup_retention_days: Some(days),
        backup_time: new.backup_time.or(now.backup_time).filter(|_| days > 0),
        auto_import: new.auto_import.or(now.auto_import).or(Some("NONE")),
        ..now
    }
}

/// The settings of one kind that must be sent to meet `wish`.
pub fn lacking(kind: Kind, now: &Settings, wish: &Settings) -> Option<Settings> {
    fn differing<T: PartialEq>(old: Option<T>, new: Option<T>) -> Option<T> {
        new.filter(|new| old.as_ref() != Some(new))
    }
    let (none, old, new) =
        (Settings::default(), overlay(now, &Settings::default()), overlay(now, wish));
    let lacking = match kind {
        Kind::Upkeep => Settings {
            compression: differing(old.compression, new.compression),
            maintenance_time: differing(old.maintenance_time, new.maintenance_time),
            backup_retention_days: differing(old.backup_retention_days, new.backup_retention_days),
            backup_time: differing(
                old.backup_time,
                new.backup_time.filter(|_| wish.backup_time.is_some()),
            ),
            auto_import: differing(old.auto_import, new.auto_import),
            ..none
        },
        Kind::Throughput => Settings {
            throughput: differing(old.throughput, new.throughput),
            throughput_capacity: differing(old.throughput_capacity, new.throughput_capacity),
            ..none
        },
        Kind::Metadata if metadata(&old) != metadata(&new) => {
            Settings { metadata_mode: new.metadata_mode, metadata_iops: new.metadata_iops, ..none }
        }
        Kind::ReadCache if cache(&old) != cache(&new) => Settings {
            read_cache_mode: new.read_cache_mode,
            read_cache_gib: new.read_cache_gib,
            ..none
        },
        Kind::Metadata | Kind::ReadCache | Kind::Capacity => none,
    };
    (lacking != Settings::default()).then_some(lacking)
}

/// Every rule that the change would break, on a file system of this size.
pub fn broken(now: &Settings, gib: Option<i32>, wish: &Settings) -> Vec<String> {
    let (old, new) = (overlay(now, &Settings::default()), overlay(now, wish));
    let [before, mut broken] = [&old, &new].map(|settings| {
        let backup_retention_days = settings.backup_retention_days.filter(|days| *days > 0);
        broken_settings(&Settings { backup_retention_days, ..settings.clone() })
    });
    // FSx has accepted whatever the file system is now.
    broken.retain(|rule| !before.contains(rule));
    if wish.backup_time.is_some() && new.backup_time.is_none() {
        broken.push("dailyAutomaticBackupStartTime needs automaticBackupRetentionDays".into());
    }
    if !broken.is_empty() {
        return broken;
    }
    if old.throughput != new.throughput && (now.has_efa || now.storage == Some(HDD)) {
        broken.push("perUnitStorageThroughput cannot change with efaEnabled or on HDD".into());
    }
    if let Some(had) = old.throughput_capacity.filter(|had| new.throughput_capacity < Some(*had)) {
        broken.push(format!("throughputCapacity is {had}, and FSx cannot lower it"));
    }
    if metadata(&old) != metadata(&new) {
        broken.extend(metadata_fault(now, gib, &new));
    }
    if let (Some(had), Some(size)) = (old.read_cache_gib, new.read_cache_gib)
        && size != had
        && had.abs_diff(size) < had.unsigned_abs().div_ceil(10)
    {
        broken.push(format!("dataReadCacheSizeGiB is {had}, and must change by 10% or more"));
    }
    broken
}

fn metadata_fault(now: &Settings, gib: Option<i32>, new: &Settings) -> Option<String> {
    if now.metadata_mode.is_none() {
        let fault = "metadataIops and metadataConfigurationMode can change only on a file system \
                     that was made with a metadataConfigurationMode";
        return Some(fault.into());
    }
    let automatic = gib.map(automatic_iops);
    let (had, iops) = (now.metadata_iops.or(automatic)?, new.metadata_iops.or(automatic)?);
    let asked = match new.metadata_mode {
        Some(AUTOMATIC) => format!("the {iops} of metadataConfigurationMode AUTOMATIC"),
        _ => iops.to_string(),
    };
    (iops < had).then(|| format!("metadataIops is {had}, and FSx cannot lower it to {asked}"))
}

fn metadata(settings: &Settings) -> (Option<&str>, Option<i32>) {
    (settings.metadata_mode, settings.metadata_iops)
}

fn cache(settings: &Settings) -> (Option<&str>, Option<i32>) {
    (settings.read_cache_mode, settings.read_cache_gib)
}

/// With no file system to hold it against, a class is sound if it suits some kind of them.
pub fn preview_attributes(class: &AttributesClass) -> Result<Vec<String>, Mistake> {
    let wish = attributes::read(class)?;
    let faults = samples(&wish).map(|(name, now)| (name, broken(&now, None, &wish)));
    let suited = faults.iter().filter(|(_, faults)| faults.is_empty()).map(|(name, _)| *name);
    let suited = Vec::from_iter(suited).join(", ");
    if suited.is_empty() {
        let on = |(name, faults): (&str, Vec<String>)| format!("on {name}, {}", faults.join(", "));
        attributes::refuse(&class.name, faults.map(on).into())?;
    }
    let facts = class.parameters.iter().filter(|(key, value)| attributes::is_set(key, value));
    let facts = facts.map(|(key, value)| format!("{key} {}", value.trim()));
    Ok(facts.chain([format!("if it is of one of these types: {suited}")]).collect())
}

/// The least of each type, so that nothing is lowered.
fn samples(wish: &Settings) -> [(&'static str, Settings); 4] {
    let base = |deployment, throughput| Settings {
        deployment: Some(deployment),
        throughput,
        backup_retention_days: wish
            .backup_time
            .as_ref()
            .filter(|_| deployment != SCRATCH_2)
            .map(|_| 1),
        ..Settings::default()
    };
    let older = |deployment, throughput| Settings {
        import_path: wish.auto_import.filter(|it| *it != "NONE").map(|_| "s3://bucket".into()),
        ..base(deployment, throughput)
    };
    let newer = |throughput, iops| Settings {
        metadata_mode: Some(USER_PROVISIONED),
        metadata_iops: Some(iops),
        ..base(PERSISTENT_2, throughput)
    };
    // A class that names only a cache is for as many servers as that needs.
    let servers = wish.read_cache_gib.map_or(1, |gib| (gib - 1) / 131_072 + 1);
    let elastic = Settings {
        storage: Some(INTELLIGENT_TIERING),
        throughput_capacity: Some(wish.throughput_capacity.map_or(servers.min(500), |_| 1) * 4000),
        read_cache_mode: Some("NO_CACHE"),
        // A size that suits, for a class that gives only the mode.
        read_cache_gib: wish.throughput_capacity.or(Some(4000)),
        ..newer(None, 6000)
    };
    [
        ("SCRATCH", older(SCRATCH_2, None)),
        (PERSISTENT_1, older(PERSISTENT_1, Some(50))),
        (PERSISTENT_2, newer(Some(125), 1500)),
        (INTELLIGENT_TIERING, elastic),
    ]
}
