//! Putting the finalizer on a source, and taking it off.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::PersistentVolumeClaim;

use super::{
    snapshot::VolumeSnapshot,
    source::{Kind, Source},
};
use crate::{
    cluster::{
        ApiError, Cluster, Lean, Object, Subject, has_finalizer, retry_on_conflict, unless_gone,
    },
    keys,
    provisioner::Intent,
    queue::Next,
    roles::provision::handles::Handles,
    runtime::{Failure, Job, Operation, Reason, Reconciler, Work},
};

/// Snapshots are not watched, so finalizers that a crash left on them are found by listing.
const SWEEP_INTERVAL: Duration = Duration::from_secs(300);
const RELEASE: &Operation =
    &Operation::new("release", "SourceReleaseFailed", "SourceReleaseWaiting");

impl Source {
    /// Puts the finalizer on. The request must already be in the journal, which keeps it there.
    pub(crate) async fn protect(&self, handles: &Handles, request: &Intent) -> Result<(), Failure> {
        let lock = handles.source_locks.lock(self).await;
        match self.set_finalizer(&handles.runtime.cluster, true).await {
            Ok(true) => {}
            Ok(false) => return Err(self.fault(Reason::Blocked, "is being deleted")),
            // Roles written before snapshots had this finalizer don't allow it.
            Err(error) if error.is_forbidden() && self.kind == Kind::Snapshot => {
                tracing::warn!(%error, "restoring from a snapshot that is not protected from deletion");
            }
            Err(error) => return Err(error.into()),
        }
        drop(lock);
        // The name may have passed to another object since the request was planned.
        if request.source != Some(self.resolve(&handles.runtime, &request.claim).await?) {
            return Err(self.fault(Reason::Waiting, "has just been replaced"));
        }
        Ok(())
    }

    /// Whether the object now has the finalizer.
    async fn set_finalizer(&self, cluster: &Cluster, present: bool) -> Result<bool, ApiError> {
        retry_on_conflict(|_| async move {
            match self.kind {
                Kind::Snapshot => {
                    self.write::<VolumeSnapshot>(cluster, keys::SNAPSHOT_FINALIZER, present).await
                }
                Kind::Claim => {
                    self.write::<Lean<PersistentVolumeClaim>>(
                        cluster,
                        keys::CLONE_FINALIZER,
                        present,
                    )
                    .await
                }
            }
        })
        .await
    }

    async fn write<K: Object>(
        &self,
        cluster: &Cluster,
        finalizer: &str,
        present: bool,
    ) -> Result<bool, ApiError> {
        let Some(object) = cluster.get::<K>(Some(&self.namespace), &self.name).await? else {
            return Ok(false);
        };
        if present && object.meta().deletion_timestamp.is_some() {
            return Ok(has_finalizer(object.meta(), finalizer));
        }
        let written =
            unless_gone(cluster.set_finalizer::<K>(object.meta(), finalizer, present).await)?;
        Ok(present && written.is_some())
    }

    fn is_in_use(&self, Handles { summaries, journal, .. }: &Handles) -> bool {
        let is_this = |source: Option<&Source>| (source == Some(self)).then_some(());
        !summaries.claims.select(|_, claim| is_this(claim.reads.as_ref())).is_empty()
            || !journal.select_open(|entry| is_this(Self::of(&entry.request).as_ref())).is_empty()
    }
}

/// Takes the finalizer off a source that nothing reads. Each reader wakes this job as it ends.
pub(crate) struct Release(pub Arc<Handles>);

impl Reconciler for Release {
    type Key = Source;
    type State = ();

    fn backlog(&self) -> Vec<Source> {
        self.0.protected_claims()
    }

    fn work(&self, source: &Source) -> Option<Work> {
        let Source { namespace, name, kind } = source;
        let subject = match kind {
            Kind::Snapshot => Subject::snapshot(namespace, name),
            Kind::Claim => Subject::claim(namespace, name, ""),
        };
        Some(Work { subject, operation: RELEASE, class: namespace.as_str().into(), lock: None })
    }

    async fn reconcile(&self, source: &Source, _: &Job, (): &mut ()) -> Result<Next, Failure> {
        let handles = &*self.0;
        handles.journal.loaded().await;
        if !source.is_in_use(handles) {
            let _lock = handles.source_locks.lock(source).await;
            if !source.is_in_use(handles) {
                source.set_finalizer(&handles.runtime.cluster, false).await?;
            }
        }
        Ok(Next::Done)
    }
}

pub(crate) async fn sweep_snapshots(handles: Arc<Handles>) {
    if !handles.runtime.capabilities.snapshots {
        return;
    }
    loop {
        let visit = |snapshot: VolumeSnapshot| {
            if has_finalizer(&snapshot.metadata, keys::SNAPSHOT_FINALIZER) {
                handles.inboxes.release.wake(&Source::at(Kind::Snapshot, &snapshot.metadata));
            }
        };
        // Many clusters don't have the snapshot resources at all.
        if let Err(error) = unless_gone(handles.runtime.cluster.list(None, None, visit).await) {
            tracing::warn!(%error, "cannot look for finalizers left on snapshots");
        }
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}
