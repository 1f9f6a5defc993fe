//! The defaults and rules of Intelligent-Tiering.

use crate::model::{Settings, USER_PROVISIONED, tier::PERSISTENT_2};

const PROPORTIONAL: &str = "PROPORTIONAL_TO_THROUGHPUT_CAPACITY";
pub const CACHE_MODES: [&str; 3] = ["NO_CACHE", PROPORTIONAL, USER_PROVISIONED];

/// The MB/s of one file server.
const SERVER: i32 = 4000;
const MAX_THROUGHPUT: i32 = 2_000_000;
/// The least and the most GiB of read cache on one server.
const CACHE_GIB: [i32; 2] = [32, 131_072];
const METADATA_IOPS: [i32; 2] = [6000, 12_000];

/// Sets what FSx insists on being told. The throughput is the bulk of the bill, so it has no default.
pub fn fill_in(class: &mut Settings) {
    if class.tier().is_elastic() {
        class.read_cache_mode.get_or_insert(PROPORTIONAL);
        class.metadata_mode.get_or_insert(USER_PROVISIONED);
        class.metadata_iops.get_or_insert(METADATA_IOPS[0]);
    }
}

/// Every rule that the settings break.
pub fn broken(class: &Settings) -> Vec<String> {
    const TYPE: &str = "storageType INTELLIGENT_TIERING";
    if !class.tier().is_elastic() {
        let own = [
            ("throughputCapacity", class.throughput_capacity.is_some()),
            ("dataReadCacheSizingMode", class.read_cache_mode.is_some()),
            ("dataReadCacheSizeGiB", class.read_cache_gib.is_some()),
        ];
        let set = own.into_iter().filter(|(_, is_set)| *is_set);
        return set.map(|(key, _)| format!("{key} needs {TYPE}")).collect();
    }
    let throughput =
        class.throughput_capacity.filter(|it| it % SERVER == 0 && *it <= MAX_THROUGHPUT);
    let rules = [
        (
            class.deployment == Some(PERSISTENT_2),
            format!("{TYPE} needs deploymentType PERSISTENT_2"),
        ),
        (
            class.throughput.is_none(),
            format!("perUnitStorageThroughput does not work with {TYPE}; set throughputCapacity"),
        ),
        (
            throughput.is_some(),
            format!(
                "throughputCapacity must be a multiple of {SERVER} up to {MAX_THROUGHPUT} for {TYPE}"
            ),
        ),
        (
            class.metadata_mode == Some(USER_PROVISIONED),
            format!("metadataConfigurationMode must be USER_PROVISIONED for {TYPE}"),
        ),
        (
            class.metadata_iops.is_some_and(|iops| METADATA_IOPS.contains(&iops)),
            format!("metadataIops must be 6000 or 12000 for {TYPE}"),
        ),
    ];
    let broken = rules.into_iter().filter(|(holds, _)| !holds).map(|(_, rule)| rule);
    broken.chain(throughput.and_then(|throughput| cache_fault(class, throughput))).collect()
}

fn cache_fault(class: &Settings, throughput: i32) -> Option<String> {
    if class.read_cache_mode != Some(USER_PROVISIONED) {
        let rule = "dataReadCacheSizeGiB needs dataReadCacheSizingMode USER_PROVISIONED";
        return class.read_cache_gib.map(|_| rule.into());
    }
    let [least, most] = CACHE_GIB.map(|gib| gib * (throughput / SERVER));
    let fits = class.read_cache_gib.is_some_and(|gib| (least..=most).contains(&gib));
    (!fits).then(|| {
        format!(
            "dataReadCacheSizeGiB must be from {least} to {most} at throughputCapacity {throughput}"
        )
    })
}
