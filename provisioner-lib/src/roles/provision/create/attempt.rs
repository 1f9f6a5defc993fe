//! One call to `provision`, and the saving of its PV.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use tokio::time::timeout;

use super::{
    callbacks::{Errand, backend_request},
    driver::Driver,
    life::{Outcome, Pv, Step},
    pv,
    run::Provisioning,
};
use crate::{
    Place, ProvisionRequest, Volume,
    cluster::Severity,
    provisioner::{Places, Whereabouts},
    roles::provision::{data_source::Source, revisions},
    runtime::{Failure, Reason, until},
};

/// Until the watch shows a new PV, its entry is what stops a second request. A watch that takes
/// longer than this is broken, and the worst that follows is a repeated idempotent call.
const WATCH_PATIENCE: Duration = Duration::from_secs(30);

impl Driver<'_, '_> {
    pub(super) async fn call(&mut self) -> Outcome {
        let runtime = self.run.runtime;
        let callbacks = self.callbacks(Errand::Provision(self.run.job.woken.clone()));
        let request = backend_request(callbacks.clone(), &self.entry);
        let answer = self.provision(&request).await;
        self.entry.checkpoint = request.checkpoint();
        let may_have_made = self.entry.checkpoint.storage_id.is_some()
            || answer.as_ref().err().is_none_or(Failure::may_have_left_something);
        let place =
            if may_have_made { Box::pin(self.place_of_storage()).await } else { Place::default() };
        let mut failure = match answer.and_then(|volume| check(&request, volume)) {
            Ok(mut volume) => {
                volume.annotations.extend(revisions::of_new_volume(runtime, &request));
                runtime.identity.node.iter().for_each(|node| node.confine(&mut volume));
                let csi_identity = &self.run.handles.csi_identity;
                let pv = pv::build(
                    &self.entry.request,
                    volume,
                    place,
                    &runtime.capabilities,
                    csi_identity,
                );
                self.work.unsaved = Some(Box::new(pv));
                return Outcome::Made;
            }
            Err(failure) => failure,
        };
        // The cache only hints at this, and the next run reads the claim.
        let is_withdrawn = callbacks.is_withdrawn();
        // A request keeps its place, so that a replay makes no second volume. The next one moves on.
        let moves_on = failure.reason == Reason::Reschedule
            && request.node().is_none()
            && request.topologies().len() > 1;
        if moves_on {
            *self.run.skipped = request.intent.skipped.wrapping_add(1);
        }
        match failure.reason {
            _ if is_withdrawn => failure.reason = Reason::NotMine,
            Reason::NotMine if self.work.life.is_inherited() => return Outcome::Disowned,
            Reason::Reschedule if self.run.replaceable_node.is_none() => {
                failure.reason = Reason::Backend
            }
            _ => {}
        }
        let reason = failure.reason;
        self.retry = Some(self.run.report(failure).await);
        match reason {
            Reason::Elsewhere if request.is_replay() => {
                self.set_tenure(Step::Stall);
                Outcome::Interrupted
            }
            _ => Outcome::Failed {
                may_have_made,
                is_refused: (reason.is_final() || moves_on) && !is_withdrawn,
            },
        }
    }

    /// Where the call that has just ended left its storage, as far as that is certain.
    async fn place_of_storage(&self) -> Place {
        let now = self.run.runtime.backend.place(self.secret.as_ref()).await.unwrap_or_default();
        let moved = Places { made: self.places.current.clone(), current: now };
        if moved.whereabouts() == Whereabouts::Elsewhere {
            let message = format!(
                "Calls went first to {} and then to {}, so storage for {} may be in either",
                moved.made, moved.current, self.run.volume
            );
            self.run.job.announce(Severity::Warning, "PlaceChanged", &message);
        }
        self.places.found_in(&moved.current)
    }

    async fn provision(&self, request: &ProvisionRequest) -> Result<Volume, Failure> {
        let (run, claim) = (&*self.run, request.claim());
        if let Some(source) = Source::of(&request.intent) {
            let protected = Box::pin(source.protect(run.handles, &request.intent)).await;
            // A replay must get through even without its source, to find what it has made.
            if !request.is_replay() {
                protected?;
            }
        }
        if !request.is_replay() {
            request.confirm().await?;
        }
        let message = format!("Provisioning a volume for claim {}/{}", claim.namespace, claim.name);
        run.job.announcing("Provisioning", message, run.runtime.backend.provision(request)).await
    }

    pub(super) async fn publish(&mut self) -> Outcome {
        let Some(pv) = self.work.unsaved.as_deref() else { return Outcome::Interrupted };
        let Err(error) = self.run.runtime.cluster.create::<_, IgnoredAny>(pv).await else {
            return Outcome::Saved;
        };
        if error.is_conflict()
            && let Ok(existing) = Box::pin(self.read_pv()).await
            && existing != Pv::Absent
        {
            return Outcome::NameTaken(existing);
        }
        let is_refused = error.is_refusal();
        self.retry = Some(self.run.report_now(&error.into()));
        Outcome::NotSaved { is_refused }
    }

    /// Clears the entry of a request whose PV exists.
    pub(super) async fn finish(&mut self) {
        let Provisioning { handles, runtime, job, volume, .. } = *self.run;
        if self.work.unsaved.is_some() {
            self.announce_success();
        }
        // Storage that was put on record when an earlier PV went has a PV again.
        if let Some(storage) = self.work.returned_storage() {
            handles.journal.dismiss(volume, &storage);
        }
        self.work.unsaved = None;
        // Only a PV that the store shows can take over from a reservation.
        let has_reserved = self.entry.checkpoint.reserved.is_some();
        let is_seen = || {
            let claim = handles.summaries.claims.get(volume);
            runtime.stores.volumes.get(volume).is_some()
                || !has_reserved && claim.is_none_or(|claim| claim.demand.is_none())
        };
        let _ = timeout(WATCH_PATIENCE, until(&job.woken, is_seen)).await;
        let cleared = handles.journal.finish(&self.work.address);
        // Clears gather for a while, and the volume's attach need not wait for that.
        job.step_aside();
        handles.inboxes.reclaim.wake(volume);
        self.await_journal(cleared).await;
    }

    fn announce_success(&self) {
        let (run, metrics) = (&*self.run, &self.run.runtime.reporter.metrics);
        metrics.provision.succeed(&[&run.class, run.source_kind], run.started.elapsed());
        if let Some(handed_off) = run.handed_off {
            let seconds = Timestamp::now().duration_since(handed_off).as_secs_f64().max(0.0);
            metrics.handoff_to_volume.with_label_values(&[&run.class]).observe(seconds);
        }
        let message = format!("Successfully provisioned volume {}", run.volume);
        let _storage =
            tracing::error_span!("made", storage = self.work.returned_storage()).entered();
        run.job.announce(Severity::Normal, "ProvisioningSucceeded", &message);
    }
}

/// Refuses a volume whose PV could never bind.
fn check(request: &ProvisionRequest, volume: Volume) -> Result<Volume, Failure> {
    if request.attributes_class().is_some() && volume.source.0.csi.is_none() {
        return Err(Reason::Invalid.because("only a CSI volume can have a VolumeAttributesClass"));
    }
    let needed = request.claim().bytes;
    match volume.bytes {
        Some(bytes @ 1..) if bytes < needed => Err(Reason::Invalid
            .because(format!("the backend made {bytes} bytes, but the claim needs {needed}"))),
        _ => Ok(volume),
    }
}
