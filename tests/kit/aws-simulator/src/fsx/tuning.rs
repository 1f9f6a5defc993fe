//! Which changes of a Lustre configuration FSx accepts.

use serde_json::{Value, json};

use super::{
    BAD_REQUEST,
    lustre::Request,
    model::{FileSystem, without_nulls},
};
use crate::{
    wire::{Result, ensure},
    world::Call,
};

const METADATA: &str = "MetadataConfiguration";
const CACHE: &str = "DataReadCacheConfiguration";
/// The members that change only one at a time, with a pause and then a cool-down.
pub(super) const SCALED: [&str; 4] =
    ["PerUnitStorageThroughput", "ThroughputCapacity", METADATA, CACHE];
/// The others that are simulated.
pub(super) const PLAIN: [&str; 5] = [
    "DataCompressionType",
    "WeeklyMaintenanceStartTime",
    "AutomaticBackupRetentionDays",
    "DailyAutomaticBackupStartTime",
    "AutoImportPolicy",
];

/// The members of `LustreConfiguration` that the call changes, as describes will show them.
pub(super) fn asked(call: &Call, fs: &FileSystem) -> Result<Value> {
    let storage = fs.storage_type.as_deref().unwrap_or_default();
    let request = Request {
        params: call.params,
        deployment: fs.deployment_type().unwrap_or_default(),
        storage,
    };
    let now = fs.lustre.clone().unwrap_or_default();
    let mut repository = now["DataRepositoryConfiguration"].clone();
    let is_linked = !repository.is_null() || !call.account.fsx.links_of(&fs.id).is_empty();
    let (days, time) = request.backups(is_linked)?;
    let policy = request
        .choice("AutoImportPolicy", &["NONE", "NEW", "NEW_CHANGED", "NEW_CHANGED_DELETED"])?;
    if let Some(policy) = policy {
        ensure!(!repository.is_null(), BAD_REQUEST, "AutoImportPolicy needs an ImportPath.");
        repository["AutoImportPolicy"] = policy.into();
    }
    let window = request.get("WeeklyMaintenanceStartTime").map(|_| request.maintenance());
    Ok(without_nulls(json!({
        "PerUnitStorageThroughput": unit_throughput(&request, &now)?,
        "ThroughputCapacity": tiering_throughput(&request, &now)?,
        METADATA: metadata(&request, &now, fs.capacity_gib)?,
        CACHE: read_cache(&request, &now)?,
        "DataCompressionType": request.choice("DataCompressionType", &["NONE", "LZ4"])?,
        "WeeklyMaintenanceStartTime": window.transpose()?,
        "AutomaticBackupRetentionDays": days,
        "DailyAutomaticBackupStartTime": time,
        "DataRepositoryConfiguration": policy.map(|_| repository),
    })))
}

/// A file system grows only to a size for which it has the IOPS of the automatic mode.
pub(super) fn check_metadata_for(fs: &FileSystem, gib: u32) -> Result<()> {
    let metadata = fs.lustre.as_ref().map(|lustre| &lustre[METADATA]);
    let by_hand = metadata.filter(|it| it["Mode"] == "USER_PROVISIONED");
    let needed = automatic_iops(gib);
    ensure!(
        by_hand.and_then(|it| it["Iops"].as_u64()).is_none_or(|iops| iops >= needed),
        BAD_REQUEST,
        "A StorageCapacity of {gib} GiB needs at least {needed} metadata IOPS."
    );
    Ok(())
}

fn automatic_iops(gib: u32) -> u64 {
    let steps = [(1200, 1500), (2400, 3000), (9600, 6000), (45_600, 12_000)];
    let step = steps.into_iter().find(|(most, _)| gib <= *most);
    step.map_or((u64::from(gib) / 24_000 * 12_000).min(192_000), |(_, iops)| iops)
}

fn unit_throughput(request: &Request, now: &Value) -> Result<Option<u32>> {
    if request.get("PerUnitStorageThroughput").is_none() {
        return Ok(None);
    }
    ensure!(
        request.storage == "SSD" && now["EfaEnabled"] != true,
        BAD_REQUEST,
        "PerUnitStorageThroughput can be changed only on SSD storage without EFA."
    );
    let asked = request.throughput()?;
    ensure!(
        json!(asked) != now["PerUnitStorageThroughput"],
        BAD_REQUEST,
        "The file system already has that PerUnitStorageThroughput."
    );
    Ok(asked)
}

fn tiering_throughput(request: &Request, now: &Value) -> Result<Option<u32>> {
    let Some(asked) = request.number("ThroughputCapacity")? else { return Ok(None) };
    let is_more = now["ThroughputCapacity"].as_u64().is_some_and(|had| u64::from(asked) > had);
    ensure!(
        is_more && asked % 4000 == 0 && asked <= 2_000_000,
        BAD_REQUEST,
        "ThroughputCapacity can only be raised, on INTELLIGENT_TIERING, to a multiple of 4000."
    );
    Ok(Some(asked))
}

fn metadata(request: &Request, now: &Value, gib: Option<u32>) -> Result<Option<Value>> {
    let Some(asked) = request.metadata()? else { return Ok(None) };
    ensure!(!now[METADATA].is_null(), BAD_REQUEST, "The file system was made with no {METADATA}.");
    let iops = |metadata: &Value| metadata["Iops"].as_u64().or(gib.map(automatic_iops));
    ensure!(iops(&asked) >= iops(&now[METADATA]), BAD_REQUEST, "Metadata IOPS cannot be lowered.");
    Ok(Some(asked))
}

fn read_cache(request: &Request, now: &Value) -> Result<Option<Value>> {
    if ["SizingMode", "SizeGiB"].iter().all(|it| request.get(&format!("{CACHE}.{it}")).is_none()) {
        return Ok(None);
    }
    let throughput = now["ThroughputCapacity"].as_u64().and_then(|it| it.try_into().ok());
    ensure!(throughput.is_some(), BAD_REQUEST, "A {CACHE} needs INTELLIGENT_TIERING.");
    let asked = request.read_cache(throughput.unwrap_or_default())?;
    let sizes = asked["SizeGiB"].as_u64().zip(now[CACHE]["SizeGiB"].as_u64());
    ensure!(
        sizes.is_none_or(|(new, old)| new == old || new.abs_diff(old) * 10 >= old),
        BAD_REQUEST,
        "The read cache must change by at least 10%."
    );
    Ok(Some(asked))
}
