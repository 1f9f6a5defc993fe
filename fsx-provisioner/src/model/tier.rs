//! The sizes that FSx offers.

use provisioner_lib::parameters::Mistake;

pub const GIB: u64 = 1 << 30;

// Deployment types.
pub const PERSISTENT_1: &str = "PERSISTENT_1";
pub const PERSISTENT_2: &str = "PERSISTENT_2";
pub const SCRATCH_1: &str = "SCRATCH_1";
pub const SCRATCH_2: &str = "SCRATCH_2";
// Storage types.
pub const HDD: &str = "HDD";
pub const INTELLIGENT_TIERING: &str = "INTELLIGENT_TIERING";
pub const SSD: &str = "SSD";

/// What decides the sizes that a file system can have.
#[derive(Clone, Debug)]
pub struct Tier {
    pub deployment: String,
    pub storage: String,
    /// In MB/s for each TiB. Scratch file systems have none.
    pub throughput: Option<i32>,
    pub has_efa: bool,
}

impl Tier {
    /// Intelligent-Tiering has no size, and holds whatever is written to it.
    pub fn is_elastic(&self) -> bool {
        self.storage == INTELLIGENT_TIERING
    }

    /// The smallest size, in GiB, that holds `bytes`, unless that is over `limit_bytes`.
    pub fn round_up(&self, bytes: u64, limit_bytes: Option<u64>) -> Result<i32, Mistake> {
        let wanted = bytes.div_ceil(GIB).max(1);
        let (small, step) = self.steps();
        let gib = small.iter().copied().find(|size| wanted <= *size);
        let gib = gib.unwrap_or_else(|| wanted.next_multiple_of(step));
        if limit_bytes.is_some_and(|limit| limit > 0 && limit / GIB < gib) {
            return Err(format!(
                "the smallest file system that holds the request has {gib} GiB, which is over the \
                 claim's storage limit"
            )
            .into());
        }
        gib.try_into()
            .map_err(|_| format!("{gib} GiB is more than any file system can have").into())
    }

    /// A few small sizes, and the step of which all others are multiples.
    fn steps(&self) -> (&'static [u64], u64) {
        match (self.storage.as_str(), self.throughput) {
            (HDD, Some(12)) => (&[], 6000),
            (HDD, _) => (&[], 1800),
            (_, Some(125)) if self.has_efa => (&[], 38_400),
            (_, Some(250)) if self.has_efa => (&[], 19_200),
            (_, Some(500)) if self.has_efa => (&[], 9600),
            (_, Some(1000)) if self.has_efa => (&[], 4800),
            _ if self.deployment == SCRATCH_1 => (&[1200, 2400], 3600),
            _ => (&[1200], 2400),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tier(deployment: &str, storage: &str, throughput: Option<i32>, has_efa: bool) -> Tier {
        Tier { deployment: deployment.into(), storage: storage.into(), throughput, has_efa }
    }

    #[test]
    fn each_tier_has_its_steps() {
        for (tier, sizes) in [
            (tier("SCRATCH_1", "SSD", None, false), [1200, 2400, 3600, 7200]),
            (tier("SCRATCH_2", "SSD", None, false), [1200, 2400, 4800, 7200]),
            (tier("PERSISTENT_1", "SSD", Some(50), false), [1200, 2400, 4800, 7200]),
            (tier("PERSISTENT_1", "HDD", Some(12), false), [6000, 12_000, 18_000, 24_000]),
            (tier("PERSISTENT_1", "HDD", Some(40), false), [1800, 3600, 5400, 7200]),
            (tier("PERSISTENT_2", "SSD", Some(125), false), [1200, 2400, 4800, 7200]),
            (tier("PERSISTENT_2", "SSD", Some(125), true), [38_400, 76_800, 115_200, 153_600]),
            (tier("PERSISTENT_2", "SSD", Some(250), true), [19_200, 38_400, 57_600, 76_800]),
            (tier("PERSISTENT_2", "SSD", Some(500), true), [9600, 19_200, 28_800, 38_400]),
            (tier("PERSISTENT_2", "SSD", Some(1000), true), [4800, 9600, 14_400, 19_200]),
        ] {
            let mut least = 0;
            for size in sizes {
                let most = size as u64 * GIB;
                let rounded = [least, most].map(|bytes| tier.round_up(bytes, None));
                assert_eq!(rounded, [Ok(size), Ok(size)], "{tier:?}");
                least = most + 1;
            }
        }
    }

    #[test]
    fn rounding_respects_the_claims_limit_and_never_overflows() {
        let scratch = tier("SCRATCH_2", "SSD", None, false);
        assert_eq!(scratch.round_up(GIB, Some(1200 * GIB)), Ok(1200));
        assert!(
            scratch.round_up(GIB, Some(1200 * GIB - 1)).unwrap_err().to_string().contains("limit")
        );
        assert!(
            scratch.round_up(u64::MAX, None).unwrap_err().to_string().contains("more than any")
        );
    }
}
