//! What each volume type allows.

use std::ops::RangeInclusive;

use super::{INVALID_COMBINATION, INVALID_VALUE, model::Volume, modify::VolumeSettings};
use crate::{
    Switch,
    wire::{Result, ensure, refuse},
    world::Call,
};

struct VolumeType {
    name: &'static str,
    size_gib: RangeInclusive<u32>,
    iops: Option<Iops>,
}

struct Iops {
    range: RangeInclusive<u32>,
    max_per_gib: u32,
}

/// What a general-purpose type gets by default, and may have at any size.
const BASELINE_IOPS: u32 = 3000;
const THROUGHPUT: RangeInclusive<u32> = 125..=2000;

static TYPES: [VolumeType; 9] = [
    provisioned("gp3", 1..=65_536, 3000..=80_000, 500),
    provisioned("gp3a", 1..=65_536, 1000..=80_000, 500),
    provisioned("io1", 4..=16_384, 100..=64_000, 50),
    provisioned("io2", 4..=65_536, 100..=256_000, 1000),
    provisioned("io2a", 4..=65_536, 100..=256_000, 1000),
    fixed("gp2", 1..=16_384),
    fixed("st1", 125..=16_384),
    fixed("sc1", 125..=16_384),
    fixed("standard", 1..=1024),
];

const fn provisioned(
    name: &'static str,
    size_gib: RangeInclusive<u32>,
    range: RangeInclusive<u32>,
    max_per_gib: u32,
) -> VolumeType {
    VolumeType { name, size_gib, iops: Some(Iops { range, max_per_gib }) }
}

const fn fixed(name: &'static str, size_gib: RangeInclusive<u32>) -> VolumeType {
    VolumeType { name, size_gib, iops: None }
}

/// A volume of this size, with the type and performance that the call asks for.
pub(super) fn configure(call: &Call, size_gib: u32) -> Result<Volume> {
    let asked = VolumeSettings {
        size_gib,
        volume_type: call.params.get("VolumeType").unwrap_or("gp2").to_owned(),
        iops: call.params.number("Iops", INVALID_VALUE)?,
        throughput: call.params.number("Throughput", INVALID_VALUE)?,
        multi_attach: call.params.flag("MultiAttachEnabled"),
    };
    let mut volume = Volume::default();
    settle(call, asked)?.apply_to(&mut volume);
    Ok(volume)
}

/// What a volume becomes under the changes that the call asks for.
pub(super) fn reconfigure(call: &Call, old: &VolumeSettings) -> Result<VolumeSettings> {
    let params = call.params;
    let kind = find(params.get("VolumeType").unwrap_or(&old.volume_type))?;
    let kept_iops = if kind.name == old.volume_type { old.iops } else { Some(BASELINE_IOPS) };
    let asked = VolumeSettings {
        size_gib: params.number("Size", INVALID_VALUE)?.unwrap_or(old.size_gib),
        volume_type: kind.name.to_owned(),
        iops: params.number("Iops", INVALID_VALUE)?.or(kept_iops.filter(|_| kind.iops.is_some())),
        throughput: params
            .number("Throughput", INVALID_VALUE)?
            .or(old.throughput.filter(|_| kind.has_baseline())),
        multi_attach: params
            .number("MultiAttachEnabled", INVALID_VALUE)?
            .unwrap_or(old.multi_attach),
    };
    ensure!(
        asked.size_gib >= old.size_gib,
        INVALID_VALUE,
        "New size cannot be smaller than existing size"
    );
    settle(call, asked)
}

fn find(name: &str) -> Result<&'static VolumeType> {
    match TYPES.iter().find(|kind| kind.name == name) {
        Some(kind) => Ok(kind),
        None => refuse!("UnknownVolumeType", "Unsupported volume type '{name}'."),
    }
}

/// Checks settings against their type, and fills in the performance that they leave out.
fn settle(call: &Call, asked: VolumeSettings) -> Result<VolumeSettings> {
    let kind = find(&asked.volume_type)?;
    let (name, size_gib) = (kind.name, asked.size_gib);
    let (min, max) = (*kind.size_gib.start(), *kind.size_gib.end());
    ensure!(
        size_gib >= min,
        INVALID_VALUE,
        "Volume of {size_gib}GiB is too small; minimum is {min}GiB."
    );
    ensure!(
        size_gib <= max,
        INVALID_VALUE,
        "Volume of {size_gib}GiB is too large; maximum is {max}GiB."
    );
    ensure!(
        !asked.multi_attach || name.starts_with("io"),
        INVALID_COMBINATION,
        "The parameter multiAttachEnabled is not supported for {name} volumes."
    );
    let iops = kind.iops(call, asked.iops, size_gib)?;
    Ok(VolumeSettings { iops, throughput: kind.throughput(asked.throughput, iops)?, ..asked })
}

impl VolumeType {
    fn has_baseline(&self) -> bool {
        self.name.starts_with("gp3")
    }

    fn iops(&self, call: &Call, asked: Option<u32>, size_gib: u32) -> Result<Option<u32>> {
        let name = self.name;
        let Some(Iops { range, max_per_gib }) = &self.iops else {
            ensure!(
                asked.is_none(),
                INVALID_COMBINATION,
                "The parameter iops is not supported for {name} volumes."
            );
            return Ok((name == "gp2").then(|| (size_gib * 3).clamp(100, 16_000)));
        };
        let (min, max) = (*range.start(), *range.end());
        let iops = match asked {
            Some(iops) if name == "gp3" && call.is_on(Switch::Gp3RaisesLowIops) => iops.max(min),
            Some(iops) => iops,
            None if self.has_baseline() => BASELINE_IOPS,
            None => refuse!(
                INVALID_COMBINATION,
                "The parameter iops must be specified for {name} volumes."
            ),
        };
        ensure!(iops >= min, INVALID_VALUE, "Volume iops of {iops} is too low; minimum is {min}.");
        ensure!(iops <= max, INVALID_VALUE, "Volume iops of {iops} is too high; maximum is {max}.");
        ensure!(
            iops <= size_gib * max_per_gib || self.has_baseline() && iops <= BASELINE_IOPS,
            INVALID_VALUE,
            "Iops to volume size ratio of {:.6} is too high; maximum is {max_per_gib}.",
            f64::from(iops) / f64::from(size_gib)
        );
        Ok(Some(iops))
    }

    fn throughput(&self, asked: Option<u32>, iops: Option<u32>) -> Result<Option<u32>> {
        let Some(iops) = iops.filter(|_| self.has_baseline()) else {
            ensure!(
                asked.is_none(),
                INVALID_COMBINATION,
                "The throughput parameter is not supported for {} volumes.",
                self.name
            );
            return Ok(None);
        };
        let (min, max) = THROUGHPUT.into_inner();
        let throughput = asked.unwrap_or(min);
        ensure!(
            throughput >= min,
            INVALID_VALUE,
            "Volume throughput of {throughput} is too low; minimum is {min}."
        );
        ensure!(
            throughput <= max,
            INVALID_VALUE,
            "Volume throughput of {throughput} is too high; maximum is {max}."
        );
        ensure!(
            throughput * 4 <= iops,
            INVALID_VALUE,
            "Throughput (MiBps) to iops ratio of {:.6} is too high; maximum is 0.250000 MiBps per iops.",
            f64::from(throughput) / f64::from(iops)
        );
        Ok(Some(throughput))
    }
}
