//! Telling the log, an object's events and the metrics what happened.

use crate::{
    cluster::{Events, Severity, Subject},
    metrics::Metrics,
    text,
};

/// A kind of work, as events, metrics and the status name it.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Operation {
    pub name: &'static str,
    /// The reason of its events for a failure, and for a wait.
    pub failed: &'static str,
    pub waiting: &'static str,
    /// Only a volume that is yet to be made can go to another node.
    pub can_reschedule: bool,
}

impl Operation {
    pub(crate) const fn new(
        name: &'static str,
        failed: &'static str,
        waiting: &'static str,
    ) -> Self {
        Self { name, failed, waiting, can_reschedule: false }
    }
}

pub(crate) struct Reporter {
    pub events: Events,
    pub metrics: Metrics,
}

impl Reporter {
    /// An event, and the same in the log.
    pub(crate) fn announce(
        &self,
        subject: &Subject,
        severity: Severity,
        reason: &str,
        message: &str,
    ) {
        let line = text::for_log(message);
        match severity {
            Severity::Normal => tracing::info!(object = %subject, reason, "{line}"),
            Severity::Warning => tracing::warn!(object = %subject, reason, "{line}"),
        }
        self.events.emit(subject, severity, reason, message);
    }
}
