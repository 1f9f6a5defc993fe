//! A VolumeAttributesClass's parameters: those of a StorageClass that FSx can change later.

use std::collections::BTreeMap;

use provisioner_lib::{
    AttributesClass,
    parameters::{Mistake, Reader},
};

use super::{
    tiering::CACHE_MODES,
    values::{is_time_of_day, one_of, time_of_week},
};
use crate::model::{AUTOMATIC, Settings, USER_PROVISIONED};

const AUTO_IMPORT_POLICIES: [&str; 4] = ["NEW", "NEW_CHANGED", "NEW_CHANGED_DELETED", "NONE"];
/// Each a mode, and the amount that goes with it when it is `USER_PROVISIONED`.
const METADATA: [&str; 2] = ["metadataConfigurationMode", "metadataIops"];
const READ_CACHE: [&str; 2] = ["dataReadCacheSizingMode", "dataReadCacheSizeGiB"];

type Parameters = BTreeMap<String, String>;

/// A retention of 0 is kept, since it turns backups off.
pub(super) fn read_values(reader: &mut Reader) -> Settings {
    let days = |text: &str| match text.parse() {
        Ok(days @ 0..) => Ok(days),
        _ => Err(format!("{text:?} is not a whole number of days").into()),
    };
    Settings {
        throughput: reader.number("perUnitStorageThroughput"),
        throughput_capacity: reader.number("throughputCapacity"),
        metadata_mode: reader.read(METADATA[0], one_of(&[AUTOMATIC, USER_PROVISIONED])),
        metadata_iops: reader.number(METADATA[1]),
        read_cache_mode: reader.read(READ_CACHE[0], one_of(&CACHE_MODES)),
        read_cache_gib: reader.number(READ_CACHE[1]),
        compression: reader.read("dataCompressionType", one_of(&["LZ4", "NONE"])),
        maintenance_time: reader.read("weeklyMaintenanceStartTime", time_of_week),
        backup_retention_days: reader.read("automaticBackupRetentionDays", days),
        backup_time: reader.text("dailyAutomaticBackupStartTime"),
        auto_import: reader.read("autoImportPolicy", one_of(&AUTO_IMPORT_POLICIES)),
        ..Settings::default()
    }
}

/// The settings that the class names. A key that was ignored would make its change a false success.
pub fn read(class: &AttributesClass) -> Result<Settings, Mistake> {
    let mut reader = Reader::new(&class.parameters);
    let mut wish = read_values(&mut reader);
    for ([mode_key, amount_key], mode, amount) in [
        (METADATA, &mut wish.metadata_mode, wish.metadata_iops),
        (READ_CACHE, &mut wish.read_cache_mode, wish.read_cache_gib),
    ] {
        if amount.is_some() && *mode.get_or_insert(USER_PROVISIONED) != USER_PROVISIONED {
            reader.refuse(amount_key, format!("it needs {mode_key} {USER_PROVISIONED}"));
        }
    }
    if wish.backup_time.as_deref().is_some_and(|time| !is_time_of_day(time)) {
        reader.refuse("dailyAutomaticBackupStartTime", "it must be of the form HH:MM");
    }
    let unknown = |(key, hint)| format!("{key:?} is not a parameter that can be changed; {hint}");
    let mistakes = reader.mistakes().iter().map(Mistake::to_string);
    refuse(&class.name, mistakes.chain(reader.unknown().map(unknown)).collect()).map(|()| wish)
}

/// A StorageClass's parameters as they are for a new claim that names `attributes`.
pub fn override_class(
    class: &Parameters,
    attributes: Option<&AttributesClass>,
) -> Result<Parameters, Mistake> {
    let mut all = class.clone();
    let Some(attributes) = attributes else { return Ok(all) };
    let wish = read(attributes)?;
    all.extend(attributes.parameters.clone().into_iter().filter(|(key, it)| is_set(key, it)));
    for ([mode_key, amount_key], mode) in
        [(METADATA, wish.metadata_mode), (READ_CACHE, wish.read_cache_mode)]
    {
        all.extend(mode.map(|mode| (mode_key.into(), mode.into())));
        if mode.is_some_and(|mode| mode != USER_PROVISIONED) {
            all.remove(amount_key);
        }
    }
    Ok(all)
}

/// Whether a value asks for anything.
pub fn is_set(key: &str, value: &str) -> bool {
    match value.trim() {
        "0" => key == "automaticBackupRetentionDays",
        value => !value.is_empty(),
    }
}

/// Fails with all the problems, if there are any.
pub fn refuse(class: &str, problems: Vec<String>) -> Result<(), Mistake> {
    if problems.is_empty() {
        return Ok(());
    }
    Err(format!("VolumeAttributesClass {class}: {}", problems.join("; ")).into())
}
