//! What each type of volume lets one choose.

pub struct VolumeType {
    /// `None` if its IOPS cannot be chosen.
    pub iops: Option<IopsLimits>,
    pub needs_iops: bool,
    pub takes_throughput: bool,
}

#[derive(Clone, Copy)]
pub struct IopsLimits {
    pub least: i64,
    pub most: i64,
    pub most_per_gib: i64,
}

impl VolumeType {
    /// `None` for a type that is new to us.
    pub fn named(name: &str) -> Option<Self> {
        let limits = |least, most, most_per_gib| Some(IopsLimits { least, most, most_per_gib });
        let (iops, needs_iops, takes_throughput) = match name {
            "gp3" => (limits(3_000, 80_000, 500), false, true),
            "gp3a" => (limits(1_000, 80_000, 500), false, true),
            "io1" => (limits(100, 64_000, 50), true, false),
            "io2" | "io2a" => (limits(100, 256_000, 1_000), true, false),
            "gp2" | "sc1" | "st1" | "standard" => (None, false, false),
            _ => return None,
        };
        Some(Self { iops, needs_iops, takes_throughput })
    }
}
