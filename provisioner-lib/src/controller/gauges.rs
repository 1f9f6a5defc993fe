//! Gauges that are read off the caches and the journal at each scrape.

use std::sync::Arc;

use jiff::Timestamp;
use prometheus::Registry;

use super::Context;
use crate::metrics::register_sampled;

pub fn register(registry: &Registry, context: &Arc<Context>) -> prometheus::Result<()> {
    let gauge = |name, help, sample: fn(&Context) -> f64| {
        // The registry may be the caller's, and outlive the controller.
        let context = Arc::downgrade(context);
        register_sampled(registry, name, help, move || {
            context.upgrade().map_or(0.0, |context| sample(&context))
        })
    };
    gauge(
        "provisioner_pending_claims",
        "Claims handed to this provisioner that have no PV yet.",
        |context| context.caches.pending_since().len() as f64,
    )?;
    gauge(
        "provisioner_oldest_pending_claim_age_seconds",
        "Time since the oldest pending claim was handed off.",
        |context| {
            let oldest = context.caches.pending_since().into_iter().min();
            oldest
                .map_or(0.0, |since| Timestamp::now().duration_since(since).as_secs_f64().max(0.0))
        },
    )?;
    gauge(
        "provisioner_journal_entries",
        "Journal entries, unresolved ones included; 0 on a standby.",
        |context| context.leader().map_or(0, |leader| leader.journal.counts().0) as f64,
    )?;
    gauge(
        "provisioner_journal_unresolved_entries",
        "Journal entries that wait for an operator; 0 on a standby.",
        |context| context.leader().map_or(0, |leader| leader.journal.counts().1) as f64,
    )
}
