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
    events::Subject,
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
            Ok(Outcome::LookAgainIn(delay)) => return Some(Next::After(delay)),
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
        if let Some(doubt) = self.doubt(entry).await? {
            return Ok(Outcome::Kept(doubt.into()));
        }
        if !entry.abandoning {
            entry.abandoning = true;
            leader.journal.amend(address, |entry| entry.abandoning = true).durable().await;
        }
        let secret = self.secret(&entry.request).await?;
        let host = self.host(Some(address), entry);
        if let Some(pv) = self.memory.unsaved.clone() {
            let volume = ProvisionedVolume {
                pv: *pv,
                class: Some(entry.request.class.clone()),
                secret,
                host,
            };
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
    async fn doubt(&self, entry: &Open) -> Result<Option<&'static str>, Failure> {
        let (leader, volume) = (self.leader, self.ticket.name());
        if !self.memory.is_own {
            if entry.era != leader.term.era() {
                return Ok(Some(
                    "another controller may have held the Lease, and finished and used the volume",
                ));
            }
            if entry.request.class.reclaim_policy != ReclaimPolicy::Delete && !entry.abandoning {
                return Ok(Some(
                    "its class retains volumes, and it may have been used before this leader began",
                ));
            }
        }
        let is_held = if self.memory.unsaved.is_some() {
            // A duplicate shares its name with a volume that is rightly held and attached.
            false
        } else {
            leader.caches.is_attached(volume) || leader.holders.mention(volume).await?
        };
        let is_held = match self.known_storage(entry) {
            Some(storage) if !is_held => leader.holders.hold(&storage).await?,
            _ => is_held,
        };
        Ok(is_held.then_some("a PV or a VolumeAttachment refers to it"))
    }

    fn known_storage(&self, entry: &Open) -> Option<String> {
        let returned = self.memory.unsaved.as_ref().and_then(|pv| storage_id(pv.spec.as_ref()?));
        returned.or(entry.checkpoint.storage_id.as_deref()).map(Into::into)
    }

    pub(super) async fn give_up(&mut self, address: &Address, entry: &Open, reason: &str) {
        let (leader, volume) = (self.leader, self.ticket.name());
        let reason = crate::text::truncate(reason, 1024);
        let returned = self.memory.unsaved.as_ref().and_then(|_| self.known_storage(entry));
        leader.journal.give_up(address, reason.into(), returned).durable().await;
        // The claim's namespace may be gone, and an event on the PV's name does not need it.
        for subject in [&self.subject, &Subject::volume(volume, None)] {
            leader.announce_unresolved(subject, volume, address, reason);
        }
        self.closed(&entry.request, true);
    }
}
