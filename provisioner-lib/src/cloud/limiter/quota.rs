//! What a server is said to allow.

use std::{fmt, ops::RangeInclusive, str::FromStr};

/// Wide enough for any API, and narrow enough that no wait or rate can overflow.
const RATES: RangeInclusive<f64> = 1e-6..=1e9;

/// A token bucket: `burst` calls at once, then `rate` calls a second.
///
/// As text it is `RATE:BURST`, or `RATE:BURST:CEILING`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quota {
    pub(super) rate: f64,
    pub(super) burst: u32,
    pub(super) ceiling: Option<f64>,
}

/// Why numbers or text make no [`Quota`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidQuota(String);

impl Quota {
    /// The quota that a limiter starts from.
    ///
    /// # Errors
    /// If `rate` is not between 0.000001 and a billion, or `burst` is zero.
    pub fn new(rate: f64, burst: u32) -> Result<Self, InvalidQuota> {
        if !RATES.contains(&rate) {
            return Err(InvalidQuota(format!(
                "the rate must be from 0.000001 to 1000000000 calls a second, not {rate}"
            )));
        }
        if burst == 0 {
            return Err(InvalidQuota("the burst must be at least 1".into()));
        }
        Ok(Self { rate, burst, ceiling: None })
    }

    /// A quota of whole numbers, for constants. Zero is read as one.
    pub const fn per_second(rate: u16, burst: u16) -> Self {
        Self {
            rate: if rate == 0 { 1. } else { rate as f64 },
            burst: if burst == 0 { 1 } else { burst as u32 },
            ceiling: None,
        }
    }

    /// Forbids probing above `ceiling` calls a second, which leaves the rest to other clients.
    ///
    /// # Errors
    /// If `ceiling` is below the rate.
    pub fn with_ceiling(self, ceiling: f64) -> Result<Self, InvalidQuota> {
        if ceiling.is_nan() || ceiling < self.rate {
            return Err(InvalidQuota(format!(
                "the ceiling must be at least the rate of {}, not {ceiling}",
                self.rate
            )));
        }
        Ok(Self { ceiling: Some(ceiling), ..self })
    }
}

impl FromStr for Quota {
    type Err = InvalidQuota;

    fn from_str(text: &str) -> Result<Self, InvalidQuota> {
        fn field<T: FromStr>(text: &str, rule: &str) -> Result<T, InvalidQuota> {
            text.parse().map_err(|_| InvalidQuota(format!("{rule}, not {text:?}")))
        }
        let fields: Vec<_> = text.split(':').map(str::trim).collect();
        let (&[rate, burst] | &[rate, burst, _]) = fields.as_slice() else {
            return Err(InvalidQuota(format!(
                "expected RATE:BURST or RATE:BURST:CEILING, such as 5:100, not {text:?}"
            )));
        };
        let quota = Self::new(
            field(rate, "the rate must be a number")?,
            field(burst, "the burst must be a whole number")?,
        )?;
        match fields.get(2) {
            Some(ceiling) => quota.with_ceiling(field(ceiling, "the ceiling must be a number")?),
            None => Ok(quota),
        }
    }
}

impl fmt::Display for Quota {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.rate, self.burst)?;
        self.ceiling.map_or(Ok(()), |ceiling| write!(f, ":{ceiling}"))
    }
}
