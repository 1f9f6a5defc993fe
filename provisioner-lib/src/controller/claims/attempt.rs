//! One call to `provision`, and the saving of its PV.

use std::{sync::atomic::Ordering, time::Duration};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::PersistentVolume;
use serde::de::IgnoredAny;
use tokio::time::{Instant, timeout};

use super::{Provisioning, host::until, pv};
use crate::{
    ProvisionRequest, Secret, Volume,
    controller::{
        failure::{Failure, Reason},
        journal::{Address, Open},
        queue::Next,
        sources::Source,
        storage::is_within,
    },
    events::Severity,
    keys,
    provisioner::storage_id,
};

/// Until the watch shows a new PV, its entry is what stops a second request. A watch that takes
/// longer than this is broken, and the worst that follows is a repeated idempotent call.
const WATCH_PATIENCE: Duration = Duration::from_secs(30);

impl Provisioning<'_> {
    pub(super) async fn attempt(
        &mut self,
        address: &Address,
        mut entry: Open,
        secret: Option<Secret>,
    ) -> Result<Next, Failure> {
        let host = self.host(Some(address), &entry);
        let request = self.backend_request(host.clone(), &entry, secret);
        let outcome = self.provision(&request).await;
        entry.checkpoint = request.checkpoint();
        let mut failure = match outcome {
            Ok(mut volume) => {
                // A replay may have adopted storage that was made under an earlier revision.
                if let Some(revision) =
                    self.leader.identity.revision.as_ref().filter(|_| !request.is_replay())
                {
                    volume = volume.annotation(keys::REVISION, revision);
                }
                self.memory.unsaved =
                    Some(Box::new(pv::build(&entry.request, volume, self.leader)));
                return self.save(address, entry).await;
            }
            Err(failure) => failure,
        };
        self.memory.has_failed = true;
        if host.is_withdrawn() {
            failure.reason = Reason::NotMine;
        } else if failure.reason == Reason::Reschedule && self.replaceable_node.is_none() {
            failure.reason = Reason::Backend;
        }
        let is_final = failure.reason.is_final();
        let next = self.report(failure).await;
        if self.memory.last_send.is_none() {
            self.leader.journal.clear(address).durable().await;
            self.closed(&entry.request, host.has_saved.load(Ordering::Relaxed));
        } else if is_final && let Some(later) = Box::pin(self.clean_up(address, entry)).await {
            return Ok(later);
        }
        Ok(next)
    }

    async fn provision(&mut self, request: &ProvisionRequest) -> Result<Volume, Failure> {
        let (leader, claim) = (self.leader, request.claim());
        if let Some(source) = Source::of(&request.intent) {
            let protected = Box::pin(source.protect(leader, &request.intent)).await;
            // A replay must get through even without its source, to find what it has made.
            if !request.is_replay() {
                protected?;
            }
        }
        if !request.is_replay() {
            request.confirm().await?;
        }
        let message = format!("Provisioning a volume for claim {}/{}", claim.namespace, claim.name);
        let _step = leader.events.begin(&self.subject, "Provisioning", &message);
        let outcome = leader.backend.provision(request).await;
        let may_have_made =
            outcome.as_ref().err().is_none_or(|failure| failure.reason.may_have_made_something());
        if may_have_made || request.checkpoint().storage_id.is_some() {
            self.memory.last_send = Some(Instant::now());
        }
        let volume = outcome?;
        if request.attributes_class().is_some() && volume.source.0.csi.is_none() {
            return Err(
                Reason::Invalid.because("only a CSI volume can have a VolumeAttributesClass")
            );
        }
        match volume.bytes {
            Some(bytes @ 1..) if bytes < claim.bytes => Err(Reason::Invalid.because(format!(
                "the backend made {bytes} bytes, but the claim needs {}",
                claim.bytes
            ))),
            _ => Ok(volume),
        }
    }

    pub(super) async fn save(&mut self, address: &Address, entry: Open) -> Result<Next, Failure> {
        let cluster = &self.leader.cluster;
        let Some(pv) = self.memory.unsaved.as_deref() else { return Ok(Next::Backoff) };
        let Err(error) = cluster.create::<_, IgnoredAny>(pv).await else {
            return Ok(self.succeed(address, &entry).await);
        };
        self.memory.has_failed = true;
        self.memory.may_be_saved |= !error.is_refusal();
        if error.is_conflict()
            && let Some(existing) = cluster.get(None, self.ticket.name()).await?.map(Box::new)
        {
            return Box::pin(self.meet_pv(address, entry, &existing)).await;
        }
        Err(error.into())
    }

    /// Settles an open entry whose PV name is taken.
    pub(super) async fn meet_pv(
        &mut self,
        address: &Address,
        entry: Open,
        existing: &PersistentVolume,
    ) -> Result<Next, Failure> {
        let unsaved = self.memory.unsaved.as_ref().and_then(|pv| pv.spec.as_ref());
        let ours = unsaved.and_then(storage_id).or(entry.checkpoint.storage_id.as_deref());
        let ids = ours.zip(existing.spec.as_ref().and_then(storage_id));
        let is_same = ids.map_or_else(
            || pv::was_created_by_us(existing),
            |(ours, theirs)| is_within(theirs, ours),
        );
        let is_apart = ids.is_some_and(|(ours, theirs)| !is_within(ours, theirs));
        match (is_same, unsaved.map(|spec| is_apart && storage_id(spec).is_some())) {
            (true, Some(_)) => Ok(self.succeed(address, &entry).await),
            (true, None) => Ok(self.close_with_pv(address, &entry).await),
            (false, Some(true)) => {
                self.memory.is_duplicate = true;
                Ok(self.clean_up(address, entry).await.unwrap_or(Next::Done))
            }
            (false, _) => {
                self.give_up(
                    address,
                    &entry,
                    "another controller made the PV, perhaps for other storage",
                )
                .await;
                Ok(Next::Done)
            }
        }
    }

    async fn succeed(&mut self, address: &Address, entry: &Open) -> Next {
        let leader = self.leader;
        // Storage that was put on record when an earlier PV went has a PV again.
        if let Some(storage) = self.returned_storage() {
            leader.journal.dismiss(self.ticket.name(), &storage);
        }
        self.memory.unsaved = None;
        leader.metrics.provision.succeed(&[&self.class, self.source_kind], self.started.elapsed());
        if let Some(handed_off) = self.handed_off {
            let seconds = Timestamp::now().duration_since(handed_off).as_secs_f64().max(0.0);
            leader.metrics.handoff_to_volume.with_label_values(&[&self.class]).observe(seconds);
        }
        let message = format!("Successfully provisioned volume {}", self.ticket.name());
        leader.announce(&self.subject, Severity::Normal, "ProvisioningSucceeded", &message);
        self.close_with_pv(address, entry).await
    }

    async fn close_with_pv(&mut self, address: &Address, entry: &Open) -> Next {
        let (caches, volume) = (&self.leader.caches, self.ticket.name());
        let is_seen = || {
            caches.volumes.get(volume).is_some()
                || caches.claims.get(volume).is_none_or(|claim| claim.demand.is_none())
        };
        let _ = timeout(WATCH_PATIENCE, until(&self.ticket.woken(), is_seen)).await;
        self.leader.journal.clear(address).durable().await;
        self.closed(&entry.request, false);
        Next::Done
    }
}
