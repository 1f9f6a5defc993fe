//! What a backend can ask of the controller while it works on a request.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use futures::future::BoxFuture;
use tokio::sync::Notify;

use crate::{
    Checkpoint, Error, Role,
    controller::{journal::Address, leader::Leader},
    events::{Severity, Subject},
    provisioner::{Host, Intent, RequestHost},
};

pub struct ClaimHost {
    pub leader: Arc<Leader>,
    pub request: Arc<Intent>,
    pub subject: Subject,
    /// `None` before the request is journaled.
    pub address: Option<Address>,
    /// `None` during a clean-up, which goes on whatever becomes of the claim.
    pub woken: Option<Arc<Notify>>,
    pub has_saved: AtomicBool,
}

impl ClaimHost {
    pub fn is_withdrawn(&self) -> bool {
        let caches = &self.leader.caches;
        let claim = caches.claims.get(&self.request.volume_name);
        let demand = claim.as_ref().and_then(|claim| claim.demand.as_ref());
        self.woken.is_some() && !demand.is_some_and(|demand| demand.is_met_by(&self.request))
    }
}

impl Host for ClaimHost {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async {
            if self.is_withdrawn() {
                return Err(Error::not_mine("the claim no longer wants this volume"));
            }
            self.leader.confirm(Role::Provision)
        })
    }

    fn report(&self, severity: Severity, reason: &str, message: &str) {
        self.leader.announce(&self.subject, severity, reason, message);
    }
}

impl RequestHost for ClaimHost {
    fn save(&self, checkpoint: Checkpoint) -> BoxFuture<'_, Result<(), Error>> {
        let commit = self.address.as_ref().map(|address| {
            self.leader.journal.amend(address, |entry| entry.checkpoint = checkpoint)
        });
        self.has_saved.store(true, Ordering::Relaxed);
        Box::pin(async {
            commit
                .ok_or_else(|| Error::invalid("a veto cannot save a checkpoint"))?
                .durable()
                .await;
            Ok(())
        })
    }

    fn is_held<'a>(&'a self, storage_id: &'a str) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async { Ok(self.leader.holders.hold(storage_id).await) })
    }

    fn withdrawn(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            match &self.woken {
                Some(woken) => until(woken, || self.is_withdrawn()).await,
                None => std::future::pending().await,
            }
        })
    }

    fn leave_unresolved<'a>(
        &'a self,
        storage_id: &'a str,
        reason: &'a str,
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async {
            let (leader, volume) = (&self.leader, &self.request.volume_name);
            if leader.holders.hold(storage_id).await {
                return Ok(());
            }
            let subject = Subject::volume(volume, None);
            leader
                .put_on_record(&subject, volume, Some(storage_id), reason)
                .await
                .map_err(Error::unknown)
        })
    }
}

/// Waits for a condition whose every change wakes the job.
pub async fn until(woken: &Notify, condition: impl Fn() -> bool) {
    loop {
        let wake = woken.notified();
        if condition() {
            return;
        }
        wake.await;
    }
}
