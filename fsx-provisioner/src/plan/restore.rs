//! What a backup decides about the file system that is restored from it.

use std::collections::BTreeMap;

use provisioner_lib::{Claim, DataSource, ProvisionRequest, aws::is_id, parameters::Mistake};

use super::parameters::links;
use crate::model::{Backup, Origin, USER_PROVISIONED, tier::HDD};

type Class = BTreeMap<String, String>;

/// The backup that the claim restores, if it does.
pub fn backup_id(request: &ProvisionRequest) -> Result<Option<&str>, Mistake> {
    let Some(DataSource::Snapshot { name, handle, .. }) = request.source() else { return Ok(None) };
    if !is_id("backup", handle) {
        return Err(format!(
            "VolumeSnapshot {name} has the handle {handle:?}, which is no backup's id"
        )
        .into());
    }
    let class = request.class();
    match [links::KEY, "s3ImportPath"]
        .into_iter()
        .find(|key| given(&class.parameters, key).is_some())
    {
        Some(key) => {
            Err(format!("StorageClass {}: {key} does not work with a restore", class.name).into())
        }
        None => Ok(Some(handle)),
    }
}

pub fn origin(backup: &Backup) -> Result<&Origin, Mistake> {
    let other = || format!("{} is not of a Lustre file system", backup.id).into();
    backup.origin.as_ref().ok_or_else(other)
}

/// The class's parameters, with the backup's value for each that it leaves out.
pub fn parameters(class: &Class, origin: Option<&Origin>) -> Result<Class, Mistake> {
    let Some(origin) = origin else { return Ok(class.clone()) };
    let (tier, text) = (&origin.tier, |number: Option<i32>| number.map(|it| it.to_string()));
    let fixed = [
        ("deploymentType", Some(tier.deployment.clone())),
        ("storageType", Some(tier.storage.clone())),
        ("perUnitStorageThroughput", text(tier.throughput)),
        ("throughputCapacity", text(origin.throughput_capacity)),
        ("dataCompressionType", origin.compression.clone()),
    ];
    let clash = |(key, value): &(&str, Option<String>)| {
        let (asked, has) = (given(class, key)?, value.as_deref()?);
        (!asked.eq_ignore_ascii_case(has))
            .then(|| format!("{key} is {asked}, but a restore must have its backup's, {has}"))
    };
    let mut clashes: Vec<_> = fixed.iter().filter_map(clash).collect();
    if let (Some(asked), Some(has)) = (given(class, "fileSystemTypeVersion"), &origin.version)
        && asked < has.as_str()
    {
        clashes.push(format!("fileSystemTypeVersion {asked} is older than the backup's, {has}"));
    }
    if !clashes.is_empty() {
        return Err(clashes.join("; ").into());
    }

    // FSx also describes the amounts that it chose itself, and refuses to be told those.
    let chosen = |key, mode: &Option<String>, amount| {
        let is_by_hand = |mode: &str| mode.eq_ignore_ascii_case(USER_PROVISIONED);
        text(amount).filter(|_| given(class, key).or(mode.as_deref()).is_some_and(is_by_hand))
    };
    let (cache, metadata) = ("dataReadCacheSizingMode", "metadataConfigurationMode");
    let free = [
        ("fileSystemTypeVersion", origin.version.clone()),
        ("kmsKeyId", origin.kms_key.clone()),
        ("driveCacheType", origin.drive_cache.clone().filter(|_| tier.storage == HDD)),
        ("efaEnabled", tier.has_efa.then(|| "true".into())),
        (cache, origin.read_cache_mode.clone()),
        ("dataReadCacheSizeGiB", chosen(cache, &origin.read_cache_mode, origin.read_cache_gib)),
        (metadata, origin.metadata_mode.clone()),
        ("metadataIops", chosen(metadata, &origin.metadata_mode, origin.metadata_iops)),
    ];
    let left_out = fixed.into_iter().chain(free).filter(|(key, _)| given(class, key).is_none());
    let mut all = class.clone();
    all.extend(left_out.filter_map(|(key, value)| Some((key.to_owned(), value?))));
    Ok(all)
}

/// The GiB that the claim will have. It may ask for less than the backup's if it rounds up to that.
pub fn size(claim: &Claim, origin: &Origin) -> Result<i32, Mistake> {
    let gib = origin.tier.round_up(claim.bytes, claim.limit_bytes)?;
    match origin.gib.filter(|has| *has > gib.unsigned_abs().into()) {
        Some(has) => Err(format!(
            "the backup has {has} GiB, and the request rounds up to only {gib}; ask for {has}Gi"
        )
        .into()),
        None => Ok(gib),
    }
}

/// An empty value and 0 are unset.
fn given<'a>(class: &'a Class, key: &str) -> Option<&'a str> {
    class.get(key).map(|value| value.trim()).filter(|value| !matches!(*value, "" | "0"))
}
