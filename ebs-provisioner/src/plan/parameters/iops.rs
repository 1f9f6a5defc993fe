//! How many IOPS a volume of a given size gets.

use provisioner_lib::parameters::{Mistake, Reader};

use crate::model::{IopsLimits, VolumeType};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Iops {
    Total(i32),
    PerGib(i32),
}

impl Iops {
    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        let (total, per_gib) = (reader.number("iops"), reader.number("iopsPerGB"));
        if total.is_some() && per_gib.is_some() {
            reader.refuse("iops", "iopsPerGB is set too; keep one");
        }
        total.map(Self::Total).or(per_gib.map(Self::PerGib))
    }

    pub fn asked(self, gib: i32) -> i64 {
        match self {
            Self::Total(iops) => iops.into(),
            Self::PerGib(iops) => i64::from(iops) * i64::from(gib),
        }
    }

    /// One class serves claims of every size, so stock classes rely on a figure that is too high
    /// being lowered. A type that is new to us is left to EC2.
    pub fn within_limits(
        self,
        volume_type: &str,
        gib: i32,
        raise_low: bool,
    ) -> Result<i32, Mistake> {
        let asked = self.asked(gib);
        let IopsLimits { least, most, most_per_gib } = VolumeType::named(volume_type)
            .and_then(|it| it.iops)
            .unwrap_or(IopsLimits { least: 0, most: i64::MAX, most_per_gib: i64::MAX });
        let iops = asked.min(most_per_gib.saturating_mul(gib.into()).clamp(least, most));
        let iops = if raise_low { iops.max(least) } else { iops };
        let overflow =
            |_| format!("parameter iopsPerGB gives {asked} IOPS for {gib} GiB; lower it").into();
        i32::try_from(iops).map_err(overflow)
    }
}

#[cfg(test)]
mod tests {
    use super::Iops::*;

    #[test]
    fn iops_are_kept_within_what_the_type_and_size_allow() {
        for (kind, asked, gib, raise, expected) in [
            ("io1", PerGib(10), 20, false, 200),
            ("io1", PerGib(10), 4, false, 40),
            ("io1", PerGib(10), 4, true, 100),
            ("io1", Total(1_000), 4, false, 200),
            ("io2", PerGib(i32::MAX), 1_000, false, 256_000),
            ("gp3", Total(16_000), 1, false, 3_000),
            ("gp3", Total(16_000), 10, false, 5_000),
            ("gp3a", Total(500), 10, true, 1_000),
            ("io2a", PerGib(2_000), 10, false, 10_000),
            ("gp9", Total(900_000), 1, true, 900_000),
        ] {
            assert_eq!(asked.within_limits(kind, gib, raise), Ok(expected), "{kind} {asked:?}");
        }
        assert!(
            PerGib(i32::MAX)
                .within_limits("gp9", 2, false)
                .unwrap_err()
                .to_string()
                .contains("iopsPerGB")
        );
    }
}
