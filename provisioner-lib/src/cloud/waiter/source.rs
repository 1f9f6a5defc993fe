//! A waiter's settings, and its one way to ask.

use std::{collections::HashMap, hash::Hash, sync::Arc, time::Duration};

use futures::future::BoxFuture;

use crate::{
    cloud::{
        BatchError, CallError, Metrics, clock::SHORTEST_INTERVAL, error::Verdict, metrics::Meter,
    },
    trail::Waiting,
};

/// What one describe says about one id.
pub(super) type Sighting<V, E> = Result<Option<Arc<V>>, CallError<E>>;
pub(super) type Reply<K, V, E> = Result<HashMap<K, V>, BatchError<K, E>>;
pub(super) type Describe<K, V, E> =
    dyn Fn(Vec<K>) -> BoxFuture<'static, Reply<K, V, E>> + Send + Sync;

/// The settings of a [`Waiter`](super::Waiter).
#[derive(Clone, Debug)]
#[must_use]
pub struct WaiterOptions {
    pub(super) interval: Duration,
    pub(super) batch_size: usize,
    pub(super) patience: u32,
    pub(super) meter: Meter,
}

impl WaiterOptions {
    /// Describes begin `interval` apart.
    pub fn new(interval: Duration) -> Self {
        Self {
            interval: interval.max(SHORTEST_INTERVAL),
            batch_size: 100,
            patience: 5,
            meter: Meter::default(),
        }
    }

    /// The most ids in one describe: 100 by default, and at least 1.
    pub fn batch_size(mut self, ids: usize) -> Self {
        self.batch_size = ids.max(1);
        self
    }

    /// How many describes of an id must fail in a row to end a wait: 5 by default.
    pub fn patience(mut self, failures: u32) -> Self {
        self.patience = failures;
        self
    }

    /// Reports to `metrics` under `name`.
    pub fn metrics(mut self, metrics: &Metrics, name: &str) -> Self {
        self.meter = metrics.meter("waiter", name);
        self
    }
}

pub(super) struct Source<K, V, E> {
    pub(super) describe: Box<Describe<K, V, E>>,
    pub(super) options: WaiterOptions,
}

impl<K: Clone + Eq + Hash, V, E> Source<K, V, E> {
    /// `throttle` is kept for as long as describes are throttled.
    pub(super) async fn describe(
        &self,
        ids: &[K],
        throttle: &mut Option<Waiting>,
    ) -> Verdict<K, HashMap<K, V>, E> {
        let verdict = Verdict::of(ids, &self.describe).await;
        self.options.meter.batch(ids.len());
        self.options.meter.call(verdict.label());
        match verdict {
            Verdict::Throttled => {
                _ = throttle.get_or_insert_with(|| self.options.meter.throttled())
            }
            _ => *throttle = None,
        }
        verdict
    }
}
