//! The cloud helpers, through their public API and on a paused clock.

mod batcher;
mod inventory;
mod limiter;
mod metrics;
mod timeout;
mod waiter;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use proptest::test_runner::{Config, RngSeed};
use tokio::time::Instant;

fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

fn seeded() -> Config {
    Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

fn on_paused_clock<T>(test: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(test)
}

/// The calls that a callback received, each with its time since the log was made.
#[derive(Clone)]
struct Log<T> {
    start: Instant,
    calls: Arc<Mutex<Vec<(Duration, T)>>>,
}

impl<T: Clone> Log<T> {
    fn new() -> Self {
        Self { start: Instant::now(), calls: Arc::default() }
    }

    /// Returns how many calls came before.
    fn record(&self, call: T) -> usize {
        let mut calls = self.calls.lock();
        calls.push((self.start.elapsed(), call));
        calls.len() - 1
    }

    fn calls(&self) -> Vec<(Duration, T)> {
        self.calls.lock().clone()
    }

    fn times(&self) -> Vec<Duration> {
        self.calls().into_iter().map(|(time, _)| time).collect()
    }

    fn arguments(&self) -> Vec<T> {
        self.calls().into_iter().map(|(_, call)| call).collect()
    }
}
