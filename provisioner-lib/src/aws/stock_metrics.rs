//! The series in which a stock CSI driver counts its calls.

use std::time::Duration;

use prometheus::{HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry};

use super::{Action, Error};

#[derive(Clone, Debug)]
pub(super) struct StockMetrics {
    seconds: HistogramVec,
    errors: IntCounterVec,
    throttles: IntCounterVec,
}

impl StockMetrics {
    pub(super) fn register(registry: &Registry, prefix: &str) -> prometheus::Result<Self> {
        let opts = |name: &str, what: &str| {
            Opts::new(format!("{prefix}_api_request_{name}"), format!("Calls to AWS {what}."))
        };
        let seconds = HistogramOpts::from(opts("duration_seconds", "that succeeded"));
        let all = Self {
            seconds: HistogramVec::new(seconds, &["request"])?,
            errors: IntCounterVec::new(opts("errors_total", "that failed"), &["request", "code"])?,
            throttles: IntCounterVec::new(
                opts("throttles_total", "that were throttled"),
                &["operation_name"],
            )?,
        };
        registry.register(Box::new(all.seconds.clone()))?;
        registry.register(Box::new(all.errors.clone()))?;
        registry.register(Box::new(all.throttles.clone()))?;
        Ok(all)
    }

    pub(super) fn succeeded(&self, action: Action, took: Duration) {
        self.seconds.with_label_values(&[action.name()]).observe(took.as_secs_f64());
    }

    pub(super) fn throttled(&self, action: Action) {
        self.throttles.with_label_values(&[action.name()]).inc();
    }

    pub(super) fn failed(&self, error: &Error) {
        self.errors.with_label_values(&[error.action(), error.code().unwrap_or("none")]).inc();
    }
}
