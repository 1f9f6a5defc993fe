//! Gauges that are read off the roles' stores at each scrape.

use std::sync::Weak;

use jiff::Timestamp;
use prometheus::{
    Gauge, GaugeVec, Opts, Registry,
    core::{Collector, Desc},
    proto::MetricFamily,
};

/// Sets its role's gauges.
pub(crate) type Reader = Box<dyn Fn(&Readings) + Send + Sync>;

pub(crate) struct Readings {
    pending_claims: Gauge,
    oldest_claim: Gauge,
    pending_operations: GaugeVec,
    oldest_operation: GaugeVec,
    pub journal_entries: Gauge,
    pub unresolved_entries: Gauge,
}

impl Readings {
    /// The registry may be the caller's, and outlive the readers.
    pub(crate) fn register(registry: &Registry, readers: Weak<[Reader]>) -> prometheus::Result<()> {
        registry.register(Box::new(AtScrape { blank: Self::new()?, readers }))
    }

    /// Takes the time at which each was handed off.
    pub(crate) fn claims(&self, since: &[Timestamp]) {
        set(&self.pending_claims, &self.oldest_claim, since);
    }

    /// Takes the time at which each was asked for.
    pub(crate) fn operations(&self, operation: &str, since: &[Timestamp]) {
        let [pending, oldest] = [&self.pending_operations, &self.oldest_operation]
            .map(|gauges| gauges.with_label_values(&[operation]));
        set(&pending, &oldest, since);
    }

    fn new() -> prometheus::Result<Self> {
        let by_operation = |name, help| GaugeVec::new(Opts::new(name, help), &["operation"]);
        Ok(Self {
            pending_claims: Gauge::new(
                "provisioner_pending_claims",
                "Claims handed to this provisioner that have no PV yet.",
            )?,
            oldest_claim: Gauge::new(
                "provisioner_oldest_pending_claim_age_seconds",
                "Time since the oldest pending claim was handed off.",
            )?,
            pending_operations: by_operation(
                "provisioner_pending_operations",
                "Attaches, detaches, resizes, snapshots and deletes that are asked for and not yet done.",
            )?,
            oldest_operation: by_operation(
                "provisioner_oldest_pending_operation_age_seconds",
                "Time since the oldest pending operation was asked for.",
            )?,
            journal_entries: Gauge::new(
                "provisioner_journal_entries",
                "Journal entries, unresolved ones included; 0 on a standby.",
            )?,
            unresolved_entries: Gauge::new(
                "provisioner_journal_unresolved_entries",
                "Journal entries that wait for an operator; 0 on a standby.",
            )?,
        })
    }

    fn all(&self) -> [&dyn Collector; 6] {
        [
            &self.pending_claims,
            &self.oldest_claim,
            &self.pending_operations,
            &self.oldest_operation,
            &self.journal_entries,
            &self.unresolved_entries,
        ]
    }
}

fn set(pending: &Gauge, oldest: &Gauge, since: &[Timestamp]) {
    let age = since.iter().min().map(|since| Timestamp::now().duration_since(*since));
    pending.set(since.len() as f64);
    oldest.set(age.map_or(0.0, |age| age.as_secs_f64().max(0.0)));
}

struct AtScrape {
    blank: Readings,
    readers: Weak<[Reader]>,
}

impl Collector for AtScrape {
    fn desc(&self) -> Vec<&Desc> {
        self.blank.all().into_iter().flat_map(Collector::desc).collect()
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let Ok(readings) = Readings::new() else { return Vec::new() };
        self.readers.upgrade().iter().flat_map(|all| all.iter()).for_each(|read| read(&readings));
        readings.all().into_iter().flat_map(Collector::collect).collect()
    }
}
