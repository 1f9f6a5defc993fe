//! Simulated time.

use std::time::{Duration, Instant};

/// Runs at a multiple of real time, and can be pushed forward.
pub(crate) struct Clock {
    started: Instant,
    scale: f64,
    skipped: Duration,
}

impl Clock {
    pub fn new(scale: f64) -> Self {
        Self { started: Instant::now(), scale, skipped: Duration::ZERO }
    }

    pub fn now(&self) -> Duration {
        self.started.elapsed().mul_f64(self.scale) + self.skipped
    }

    pub fn advance(&mut self, by: Duration) {
        self.skipped += by;
    }

    /// How long a simulated span really takes. A stopped clock leaves it as it is.
    pub fn real(&self, span: Duration) -> Duration {
        Duration::try_from_secs_f64(span.as_secs_f64() / self.scale).unwrap_or(span)
    }
}
