//! Telling the log, an object's events and the metrics what happened.

use std::sync::Arc;

use futures::future::BoxFuture;
use jiff::Timestamp;

use super::{
    Context,
    failure::{Failure, Reason},
    journal::{Address, Record, TooLarge, Unresolved},
    leader::Leader,
    queue::Next,
};
use crate::{
    Checkpoint, Error, Place, Role,
    events::{Severity, Subject},
    metrics::Standard,
    provisioner::Callbacks,
    text,
};

/// What a failed attempt was about.
pub struct Attempt<'a> {
    pub operation: &'static str,
    pub subject: &'a Subject,
    /// The event's reason for a Warning, and for a Normal wait.
    pub event_reasons: [&'static str; 2],
    pub standard: Option<(&'a Standard, &'a [&'a str])>,
}

impl Context {
    /// Reports a failure, and says when to try again.
    pub fn report(&self, attempt: &Attempt<'_>, failure: &Failure) -> Next {
        let handling = match failure.reason {
            // Only a volume that is yet to be made can go elsewhere.
            Reason::Reschedule if attempt.operation != "provision" => Reason::Backend.handling(),
            reason => reason.handling(),
        };
        let [warning, waiting] = attempt.event_reasons;
        match handling.event {
            Some(severity) => {
                let reason = if severity == Severity::Warning { warning } else { waiting };
                self.announce(attempt.subject, severity, reason, &failure.message);
            }
            None => tracing::debug!("{}", failure.message),
        }
        if let Some(reason) = handling.counted_as {
            self.metrics.failures.with_label_values(&[attempt.operation, reason]).inc();
            attempt
                .standard
                .inspect(|(standard, labels)| standard.failed.with_label_values(labels).inc());
        }
        failure.next()
    }

    /// An event, and the same in the log.
    pub fn announce(&self, subject: &Subject, severity: Severity, reason: &str, message: &str) {
        match severity {
            Severity::Normal => tracing::info!(object = %subject, reason, "{message}"),
            Severity::Warning => tracing::warn!(object = %subject, reason, "{message}"),
        }
        self.events.emit(subject, severity, reason, message);
    }

    pub fn announce_unresolved(
        &self,
        subject: &Subject,
        volume: &str,
        address: &Address,
        reason: &str,
    ) {
        let (namespace, Address { segment, key }) = (&self.journal_location.namespace, address);
        let message = format!(
            "Storage for {volume} may exist without a PV, and is kept. Check that no PV uses it, deal with it, and remove the key \
             {key} from ConfigMap {namespace}/{segment}. Cause: {reason}"
        );
        self.announce(subject, Severity::Warning, "VolumeUnresolved", &message);
    }
}

impl Leader {
    /// Leaves storage that no open entry covers to an operator, unless it is on record already.
    pub async fn put_on_record(
        &self,
        subject: &Subject,
        volume: &str,
        storage_id: Option<&str>,
        place: Place,
        reason: &str,
    ) -> Result<(), TooLarge> {
        let checkpoint = Checkpoint { storage_id: storage_id.map(Into::into), data: None };
        let recorded = self.journal.unresolved_entries(volume);
        if recorded.iter().any(|(_, entry)| entry.checkpoint.storage_id == checkpoint.storage_id) {
            return Ok(());
        }
        let reason = text::truncate(reason, 1024);
        let (address, commit) = self.journal.add(Record::Unresolved(Unresolved {
            created: Timestamp::now(),
            volume: volume.into(),
            reason: reason.into(),
            place,
            request: None,
            checkpoint,
        }))?;
        commit.durable().await;
        self.announce_unresolved(subject, volume, &address, reason);
        Ok(())
    }
}

/// The host of a call that needs nothing but its role's Lease to go on.
pub struct RoleHost {
    pub leader: Arc<Leader>,
    pub role: Role,
    pub subject: Subject,
}

impl Callbacks for RoleHost {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async { self.leader.confirm(self.role) })
    }

    fn report(&self, severity: Severity, reason: &str, message: &str) {
        self.leader.announce(&self.subject, severity, reason, message);
    }
}
