//! The metrics of the four helpers.

use std::sync::Arc;

use prometheus::{
    Gauge, GaugeVec, Histogram, HistogramOpts, HistogramVec, IntCounterVec, Opts, Registry,
    core::Collector,
};

use crate::trail::{self, Delay};

/// From a call that hardly waits to one at the back of an hour's queue.
const SECONDS: &[f64] = &[0.01, 0.1, 0.5, 1., 2.5, 5., 15., 60., 180., 600., 1800., 3600.];
const ITEMS: &[f64] = &[1., 2., 5., 10., 20., 50., 100., 200., 500., 1000.];

/// The `provisioner_cloud_*` metrics, registered once and shared by any number of helpers.
///
/// Each helper reports under its kind and the name that it is given. Helpers of one kind and name,
/// such as one per account, add up.
///
/// ```
/// use provisioner_lib::cloud::{Limiter, Metrics};
///
/// let registry = prometheus::Registry::new();
/// let metrics = Metrics::register(&registry)?;
/// let creates = Limiter::with_metrics("5:100".parse()?, &metrics, "create");
/// let deletes = Limiter::with_metrics("5:100".parse()?, &metrics, "delete");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Metrics {
    calls: IntCounterVec,
    waiting: GaugeVec,
    wait_seconds: HistogramVec,
    batch_size: HistogramVec,
    rate: GaugeVec,
    resources: GaugeVec,
}

impl Metrics {
    /// Adds the metrics to `registry`.
    ///
    /// # Errors
    /// If the registry has them already: clone the first `Metrics` instead.
    pub fn register(registry: &Registry) -> prometheus::Result<Self> {
        let metrics = Self::new()?;
        let collectors: [Box<dyn Collector>; 6] = [
            Box::new(metrics.calls.clone()),
            Box::new(metrics.waiting.clone()),
            Box::new(metrics.wait_seconds.clone()),
            Box::new(metrics.batch_size.clone()),
            Box::new(metrics.rate.clone()),
            Box::new(metrics.resources.clone()),
        ];
        collectors.into_iter().try_for_each(|c| registry.register(c))?;
        Ok(metrics)
    }

    fn new() -> prometheus::Result<Self> {
        let opts = |name: &str, help: &str| Opts::new(name, help).namespace("provisioner_cloud");
        let histogram = |name, help, buckets: &[f64]| {
            let opts = HistogramOpts::from(opts(name, help)).buckets(buckets.to_vec());
            HistogramVec::new(opts, &["helper", "name"])
        };
        Ok(Self {
            calls: IntCounterVec::new(
                opts("calls_total", "Calls that a helper made or admitted, by outcome."),
                &["helper", "name", "outcome"],
            )?,
            waiting: GaugeVec::new(
                opts("waiting_callers", "Callers that are waiting in a helper."),
                &["helper", "name"],
            )?,
            wait_seconds: histogram(
                "wait_seconds",
                "Time that a caller spent in a helper.",
                SECONDS,
            )?,
            batch_size: histogram("batch_size", "Items in one call.", ITEMS)?,
            rate: GaugeVec::new(
                opts("limiter_calls_per_second", "The rate that a limiter allows."),
                &["name"],
            )?,
            resources: GaugeVec::new(
                opts("inventory_resources", "Resources in the last whole listing."),
                &["name"],
            )?,
        })
    }

    pub(super) fn meter(&self, helper: &'static str, name: &str) -> Meter {
        Meter(Some((self.clone(), helper, name.into())))
    }
}

/// One helper's view of the metrics. The default records nothing.
#[derive(Clone, Debug, Default)]
pub(super) struct Meter(Option<(Metrics, &'static str, Arc<str>)>);

impl Meter {
    /// What events call the helper's calls.
    pub(super) fn name(&self) -> Arc<str> {
        self.0.as_ref().map_or_else(|| "a cloud call".into(), |(.., name)| name.clone())
    }

    /// Tells the running job of a throttle, until the result is dropped.
    pub(super) fn throttled(&self) -> trail::Waiting {
        let name = self.name();
        trail::waiting(move || (Delay::Trouble, format!("{name} is being throttled")))
    }

    pub(super) fn call(&self, outcome: &str) {
        if let Some((metrics, helper, name)) = &self.0 {
            metrics.calls.with_label_values(&[helper, &**name, outcome]).inc();
        }
    }

    pub(super) fn batch(&self, size: usize) {
        if let Some((metrics, helper, name)) = &self.0 {
            let sizes = metrics.batch_size.with_label_values(&[helper, &**name]);
            sizes.observe(size as f64);
        }
    }

    /// Counts a caller as waiting until the guard is dropped.
    pub(super) fn wait(&self) -> Option<Waiting> {
        let (metrics, helper, name) = self.0.as_ref()?;
        let labels = [helper, &**name];
        let callers = metrics.waiting.with_label_values(&labels);
        callers.inc();
        Some(Waiting {
            callers,
            seconds: metrics.wait_seconds.with_label_values(&labels),
            since: tokio::time::Instant::now(),
        })
    }

    pub(super) fn rate(&self) -> Share {
        self.share_of(|metrics| &metrics.rate)
    }

    pub(super) fn resources(&self) -> Share {
        self.share_of(|metrics| &metrics.resources)
    }

    fn share_of(&self, gauges: fn(&Metrics) -> &GaugeVec) -> Share {
        let meter = self.0.as_ref();
        let gauge = meter.map(|(metrics, _, name)| gauges(metrics).with_label_values(&[&**name]));
        Share { gauge, value: 0. }
    }
}

pub(super) struct Waiting {
    callers: Gauge,
    seconds: Histogram,
    since: tokio::time::Instant,
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.callers.dec();
        self.seconds.observe(self.since.elapsed().as_secs_f64());
    }
}

/// One helper's part of a gauge that its namesakes also add to.
pub(super) struct Share {
    gauge: Option<Gauge>,
    value: f64,
}

impl Share {
    pub(super) fn set(&mut self, value: f64) {
        if let Some(gauge) = &self.gauge {
            gauge.add(value - self.value);
        }
        self.value = value;
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.set(0.);
    }
}
