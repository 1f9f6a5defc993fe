//! When a job runs again.

use std::time::Duration;

use crate::backoff::{Backoff, jitter};

/// A backend may ask for any delay, and the clock must not overflow.
const LONGEST_DELAY: Duration = Duration::from_secs(7 * 24 * 3600);

/// When a job should run again, unless it is woken first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Done,
    Backoff,
    /// Backoff with a lower cap, for waits that nothing will cut short.
    BackoffUpTo(Duration),
    /// After the longest retry interval.
    Slow,
    After(Duration),
}

impl Next {
    /// For a job with two parts: keeps to whichever is not content to wait long.
    pub(crate) fn or_sooner(self, other: Self) -> Self {
        if matches!(self, Self::Done | Self::Slow) { other } else { self }
    }

    pub(super) fn delay(self, backoff: Backoff, failures: &mut u32) -> Option<Duration> {
        let max = match self {
            Self::Done => return None,
            Self::After(delay) => return Some(delay.min(LONGEST_DELAY)),
            Self::Slow => return Some(jitter(backoff.max)),
            Self::Backoff => backoff.max,
            Self::BackoffUpTo(max) => max.min(backoff.max),
        };
        let earlier = std::mem::replace(failures, failures.saturating_add(1));
        Some(Backoff { max, ..backoff }.delay(earlier))
    }
}
