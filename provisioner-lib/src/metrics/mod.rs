//! The metric set, and the server that shows it.

mod publish;
mod readings;
mod server;
mod sidecar;
pub(crate) mod status;

use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, Opts, Registry,
    core::Collector,
};

pub(crate) use publish::publish;
pub(crate) use readings::{Reader, Readings};
pub use server::Server;
pub(crate) use sidecar::{Rpc, SidecarSeries};

/// The Go library's buckets, which end at 10 s, continued to an hour.
const BUCKETS: [f64; 19] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 600.0,
    1200.0, 1800.0, 3600.0,
];

/// The three standard series of one operation.
#[derive(Clone)]
pub(crate) struct Standard {
    pub succeeded: IntCounterVec,
    pub failed: IntCounterVec,
    pub duration: HistogramVec,
}

impl Standard {
    fn register(
        registry: &Registry,
        prefix: &str,
        what: &str,
        labels: &[&str],
    ) -> prometheus::Result<Self> {
        let counter = |suffix, help| {
            add(registry, IntCounterVec::new(Opts::new(format!("{prefix}_{suffix}"), help), labels))
        };
        Ok(Self {
            succeeded: counter("total", format!("Attempts to {what} that succeeded."))?,
            failed: counter("failed_total", format!("Attempts to {what} that failed."))?,
            duration: histogram(
                registry,
                &format!("{prefix}_duration_seconds"),
                &format!("Duration of the attempts to {what} that succeeded."),
                labels,
            )?,
        })
    }

    pub(crate) fn succeed(&self, labels: &[&str], duration: std::time::Duration) {
        self.succeeded.with_label_values(labels).inc();
        self.duration.with_label_values(labels).observe(duration.as_secs_f64());
    }

    /// Shows the series at zero, without which `rate()` would miss their first step.
    fn show(&self, labels: &[&str]) {
        self.succeeded.with_label_values(labels);
        self.failed.with_label_values(labels);
        self.duration.with_label_values(labels);
    }
}

#[derive(Clone)]
pub(crate) struct Metrics {
    pub provision: Standard,
    pub delete: Standard,
    pub handoff_to_volume: HistogramVec,
    pub in_flight: IntGaugeVec,
    pub call_duration: HistogramVec,
    pub failures: IntCounterVec,
    pub leader: IntGaugeVec,
    pub foreign_holder: IntGaugeVec,
    pub events_dropped: IntCounter,
    pub missed_wakeups: IntCounterVec,
    /// With `--stock-metrics`.
    pub sidecar: Option<SidecarSeries>,
}

impl Metrics {
    pub(crate) fn register(registry: &Registry) -> prometheus::Result<Self> {
        let gauges =
            |name, help, labels| add(registry, IntGaugeVec::new(Opts::new(name, help), labels));
        let failures =
            Opts::new("provisioner_failures_total", "Failed attempts, by operation and reason.");
        let dropped = IntCounter::new(
            "provisioner_events_dropped_total",
            "Kubernetes events that could not be written.",
        );
        let missed = Opts::new(
            "provisioner_missed_wakeups_total",
            "Work that only the periodic sweep found. Any is a fault in this program.",
        );
        Ok(Self {
            sidecar: None,
            missed_wakeups: add(registry, IntCounterVec::new(missed, &["role"]))?,
            provision: Standard::register(
                registry,
                "controller_persistentvolumeclaim_provision",
                "provision a volume",
                &["class", "source"],
            )?,
            delete: Standard::register(
                registry,
                "controller_persistentvolume_delete",
                "delete a volume",
                &["class"],
            )?,
            handoff_to_volume: histogram(
                registry,
                "provisioner_handoff_to_volume_seconds",
                "Time from a claim's hand-off to this provisioner until its PV exists, retries included.",
                &["class"],
            )?,
            in_flight: gauges(
                "provisioner_operations_in_flight",
                "Backend calls under way.",
                &["operation"],
            )?,
            call_duration: histogram(
                registry,
                "provisioner_operation_duration_seconds",
                "Duration of the backend calls that succeeded.",
                &["operation"],
            )?,
            failures: add(registry, IntCounterVec::new(failures, &["operation", "reason"]))?,
            leader: gauges(
                "provisioner_leader",
                "Whether this replica does the role's work.",
                &["role"],
            )?,
            foreign_holder: gauges(
                "provisioner_lease_foreign_holder",
                "Whether another implementation holds the role's Lease.",
                &["role"],
            )?,
            events_dropped: add(registry, dropped)?,
        })
    }

    pub(crate) fn show_class(&self, class: &str) {
        self.provision.show(&[class, ""]);
        self.delete.show(&[class]);
        self.handoff_to_volume.with_label_values(&[class]);
    }
}

/// Adds one to a gauge for as long as it lives.
pub(crate) struct Raised<'a>(&'a IntGauge);

impl<'a> Raised<'a> {
    pub(crate) fn new(gauge: &'a IntGauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Raised<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

fn histogram(
    registry: &Registry,
    name: &str,
    help: &str,
    labels: &[&str],
) -> prometheus::Result<HistogramVec> {
    add(registry, HistogramVec::new(HistogramOpts::new(name, help).buckets(BUCKETS.into()), labels))
}

fn add<M: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<M>,
) -> prometheus::Result<M> {
    let metric = metric?;
    registry.register(Box::new(metric.clone()))?;
    Ok(metric)
}
