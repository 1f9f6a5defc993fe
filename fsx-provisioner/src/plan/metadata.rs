//! How metadata IOPS bear on a file system's size.

use provisioner_lib::parameters::Mistake;

use crate::model::{Settings, USER_PROVISIONED};

const MAX_IOPS: i32 = 192_000;

/// What FSx gives this size in its automatic mode.
pub fn automatic_iops(gib: i32) -> i32 {
    match gib {
        ..2400 => 1500,
        2400..4800 => 3000,
        4800..12_000 => 6000,
        _ => ((gib / 24_000).max(1) * 12_000).min(MAX_IOPS),
    }
}

/// FSx grows a file system only to a size for which it has at least those.
pub fn check_growth(settings: &Settings, gib: i32) -> Result<(), Mistake> {
    let needed = automatic_iops(gib);
    match settings.metadata_iops.filter(|_| settings.metadata_mode == Some(USER_PROVISIONED)) {
        Some(iops) if iops < needed => Err(format!(
            "to grow to {gib} GiB, FSx first needs metadataIops of at least {needed}, not {iops}; \
             give the claim a VolumeAttributesClass with that"
        )
        .into()),
        _ => Ok(()),
    }
}
