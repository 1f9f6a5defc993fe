//! The one retry policy: doubling, capped, jittered and endless.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    pub start: Duration,
    pub max: Duration,
}

impl Backoff {
    /// For the controller's own plumbing, which should recover soon after the API server does.
    pub(crate) const PLUMBING: Self =
        Self { start: Duration::from_millis(250), max: Duration::from_secs(10) };

    /// The delay after a failure that followed `earlier_failures` others.
    pub(crate) fn delay(&self, earlier_failures: u32) -> Duration {
        jitter(self.start.saturating_mul(2_u32.saturating_pow(earlier_failures)).min(self.max))
    }

    /// For `backon`.
    pub(crate) fn delays(self) -> impl Iterator<Item = Duration> {
        (0..u32::MAX).map(move |earlier_failures| self.delay(earlier_failures))
    }
}

/// Takes off up to a quarter, so that a cap stays a cap.
pub(crate) fn jitter(delay: Duration) -> Duration {
    delay.saturating_sub(delay.mul_f64(fastrand::f64() / 4.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_cap_and_differ() {
        let backoff = Backoff { start: Duration::from_secs(1), max: Duration::from_secs(300) };
        for (failures, nominal) in [(0, 1.0), (3, 8.0), (9, 300.0), (u32::MAX, 300.0)] {
            let delays: Vec<f64> = (0..50).map(|_| backoff.delay(failures).as_secs_f64()).collect();
            assert!(delays.iter().all(|delay| (nominal * 0.75..=nominal).contains(delay)));
            assert!(delays.iter().any(|delay| *delay != delays[0]));
        }
    }
}
