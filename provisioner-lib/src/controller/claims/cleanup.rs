//! Ending a request that will never have a PV: remove its storage if that is provably safe, and
//! otherwise leave it on record.

use std::time::Duration;

use tokio::time::Instant;

use super::Provisioning;
use crate::{
    Abandoned, ProvisionedVolume, ReclaimPolicy,
    controller::{
        failure::{Failure, Reason},
        journal::{Address, Open},
        queue::Next,
        report::Attempt,
    },
    events::{Severity, Subject},
    provisioner::storage_id,
};

/// With the default retry intervals, these take about eight minutes.
const MAX_FAILURES: u32 = 10;

enum Outcome {
    Gone,
    /// Nothing was found, but it is too early to believe that.
    LookAgainIn(Duration),
    Kept(String),
}

impl Provisioning<'_> {
    /// Returns when to carry on, or `None` if the entry is no longer open.
    pub(super) async fn clean_up(&mut self, address: &Address, mut entry: Open) -> Option<Next> {
        let leader = self.leader;
        let reason = match self.remove_storage(address, &mut entry).await {
            Ok(Outcome::Gone) => {
                leader.journal.clear(address).durable().await;
                tracing::info!("nothing is left of an unfinished provision");
                self.closed(&entry.request, true);
                return None;
            }
            Ok(Outcome::LookAgainIn(delay)) => {
                let message = format!(
                    "Waiting {}s to be sure that an earlier attempt left nothing behind",
                    delay.as_secs_f64().ceil()
                );
                leader.announce(&self.subject, Severity::Normal, "ProvisioningWaiting", &message);
                return Some(Next::After(delay));
            }
            Ok(Outcome::Kept(reason)) => reason,
            Err(failure) => {
                let attempt = Attempt {
                    operation: "abandon",
                    subject: &self.subject,
                    event_reasons: ["ProvisioningCleanupFailed", "ProvisioningWaiting"],
                    standard: None,
                };
                let next = leader.report(&attempt, &failure);
                // Neither a wait nor trouble with the API server says anything about the storage.
                if matches!(failure.reason, Reason::Waiting | Reason::Kubernetes) {
                    return Some(next);
                }
                self.memory.cleanup_failures += 1;
                if self.memory.cleanup_failures < MAX_FAILURES {
                    return Some(Next::Backoff);
                }
                format!("cleaning up failed {MAX_FAILURES} times, last with: {}", failure.message)
            }
        };
        self.give_up(address, &entry, &reason).await;
        None
    }

    async fn remove_storage(
        &mut self,
        address: &Address,
        entry: &mut Open,
    ) -> Result<Outcome, Failure> {
        let leader = self.leader;
        entry.checkpoint.storage_id =
            self.returned_storage().or(entry.checkpoint.storage_id.take());
        if let Some(doubt) = self.doubt(entry).await {
            return Ok(Outcome::Kept(doubt.into()));
        }
        if !entry.abandoning {
            entry.abandoning = true;
            leader.journal.amend(address, |stored| stored.clone_from(entry)).durable().await;
        }
        let secret = self.secret(&entry.request).await?;
        let host = self.host(Some(address), entry);
        // A look-up by name would find the volume in use too, so a duplicate is deleted by its id.
        if let Some(pv) = self.memory.unsaved.clone().filter(|_| self.memory.is_duplicate) {
            let volume = ProvisionedVolume {
                attributes_class: None,
                pv: *pv,
                class: Some(entry.request.class.clone()),
                secret,
                host,
            };
            if !leader.backend.should_delete(&volume).await? {
                return Ok(Outcome::Kept(
                    "it is a duplicate that the backend declines to delete".into(),
                ));
            }
            return leader.backend.delete(&volume).await.map(|()| Outcome::Gone);
        }
        let asked = Instant::now();
        let lag = leader.capabilities.visibility_lag;
        let remaining =
            self.memory.last_send.map_or(Duration::ZERO, |sent| lag.saturating_sub(asked - sent));
        Ok(match leader.backend.abandon(&self.backend_request(host, entry, secret)).await? {
            Abandoned::Absent if !remaining.is_zero() => Outcome::LookAgainIn(remaining),
            Abandoned::Absent | Abandoned::Removed => Outcome::Gone,
            Abandoned::CannotTell(reason) => Outcome::Kept(reason),
        })
    }

    /// Why the storage may have been used, or be in use. These checks hold even for a backend
    /// that makes none of its own.
    async fn doubt(&self, entry: &Open) -> Option<&'static str> {
        let (leader, volume) = (self.leader, self.ticket.name());
        if !self.memory.is_own {
            if entry.era != leader.term.era() {
                return Some(
                    "another controller may have held the Lease, and finished and used the volume",
                );
            }
            if entry.request.class.reclaim_policy != ReclaimPolicy::Delete && !entry.abandoning {
                return Some(
                    "its class retains volumes, and it may have been used before this leader began",
                );
            }
        }
        // A duplicate shares its name with a volume that is rightly held and attached.
        let mut is_held = !self.memory.is_duplicate
            && (leader.caches.is_attached(volume) || leader.holders.mention(volume).await);
        if !is_held && let Some(storage) = &entry.checkpoint.storage_id {
            is_held = leader.holders.hold(storage).await;
        }
        is_held.then_some("a PV or a VolumeAttachment refers to it")
    }

    /// The id of the storage that the backend has returned, until its PV is saved.
    pub(super) fn returned_storage(&self) -> Option<String> {
        storage_id(self.memory.unsaved.as_ref()?.spec.as_ref()?).map(Into::into)
    }

    pub(super) async fn give_up(&mut self, address: &Address, entry: &Open, reason: &str) {
        let (leader, volume) = (self.leader, self.ticket.name());
        let reason = crate::text::truncate(reason, 1024);

        leader.journal.give_up(address, reason.into(), self.returned_storage()).durable().await;
        // The claim's namespace may be gone, and an event on the PV's name does not need it.
        for subject in [&self.subject, &Subject::volume(volume, None)] {
            leader.announce_unresolved(subject, volume, address, reason);
        }
        self.closed(&entry.request, true);
    }
}
