//! Counts and times of calls, per action.

use std::time::Duration;

use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry};

use super::{Action, Error, stock_metrics::StockMetrics};
use crate::cloud;

/// Up to the default attempt timeout.
const SECONDS: &[f64] = &[0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30.];

/// The `provisioner_aws_*` metrics, and the [`cloud::Metrics`] that go with them.
#[derive(Clone, Debug)]
pub struct Metrics {
    calls: IntCounterVec,
    throttles: IntCounterVec,
    errors: IntCounterVec,
    seconds: HistogramVec,
    cloud: cloud::Metrics,
    stock: Option<StockMetrics>,
}

impl Metrics {
    /// Adds both sets of metrics to `registry`.
    ///
    /// # Errors
    /// If the registry has either already: clone the first `Metrics` instead.
    pub fn register(registry: &Registry) -> prometheus::Result<Self> {
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("provisioner_aws");
        let counter = |name, help, labels: &[&str]| {
            let counter = IntCounterVec::new(opts(name, help), labels)?;
            registry.register(Box::new(counter.clone())).map(|()| counter)
        };
        let seconds = opts("call_duration_seconds", "Time from sending a call to its outcome.");
        let seconds = HistogramOpts::from(seconds).buckets(SECONDS.to_vec());
        let seconds = HistogramVec::new(seconds, &["action"])?;
        registry.register(Box::new(seconds.clone()))?;
        Ok(Self {
            calls: counter("calls_total", "Calls to AWS, each attempt counted.", &["action"])?,
            throttles: counter("throttles_total", "Calls that AWS throttled.", &["action"])?,
            errors: counter(
                "errors_total",
                "Calls that failed other than by throttling.",
                &["action", "class", "code"],
            )?,
            seconds,
            cloud: cloud::Metrics::register(registry)?,
            stock: None,
        })
    }

    /// Also counts calls as a stock driver does, in the three series `PREFIX_api_request_*`.
    ///
    /// # Errors
    /// If the registry has them already.
    pub fn with_stock_series(self, registry: &Registry, prefix: &str) -> prometheus::Result<Self> {
        Ok(Self { stock: Some(StockMetrics::register(registry, prefix)?), ..self })
    }

    /// For the backend's waiters, batchers and inventories.
    pub fn cloud(&self) -> &cloud::Metrics {
        &self.cloud
    }

    pub(super) fn sent(&self, action: Action) {
        self.calls.with_label_values(&[action.name()]).inc();
        // A series that starts at zero lets `rate()` see the first throttle.
        self.throttles.with_label_values(&[action.name()]);
    }

    pub(super) fn ended(&self, action: Action, took: Duration, is_success: bool) {
        self.stock.iter().filter(|_| is_success).for_each(|stock| stock.succeeded(action, took));
        self.seconds.with_label_values(&[action.name()]).observe(took.as_secs_f64());
    }

    pub(super) fn throttled(&self, action: Action) {
        self.stock.iter().for_each(|stock| stock.throttled(action));
        self.throttles.with_label_values(&[action.name()]).inc();
    }

    pub(super) fn failed(&self, error: &Error) {
        self.stock.iter().for_each(|stock| stock.failed(error));
        let labels = [error.action(), error.class().label(), error.code().unwrap_or("none")];
        self.errors.with_label_values(&labels).inc();
    }
}
