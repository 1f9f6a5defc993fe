//! The step that a PV's state calls for.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use k8s_openapi::api::core::v1::PersistentVolume;
use kube::api::Preconditions;
use tokio::time::{Instant, timeout};

use super::deletion::{DeletionCallbacks, Ruling};
use crate::{
    Place,
    cluster::{Severity, Subject, unless_gone},
    journal::{Journal, Tenure},
    keys,
    provisioner::storage_id,
    queue::{Access, Lock, Next},
    roles::provision::{
        handles::Handles,
        volume::{Step, VolumeSummary},
    },
    runtime::{
        Dependency, Failure, Job, LeanClaim, Operation, Reason, Reconciler, Runtime, Work,
        class_name, until,
    },
};

const DELETE: &Operation = &Operation::new("delete", "VolumeFailedDelete", "VolumeDeleteWaiting");
/// The PV controller writes to a new PV several times in quick succession.
const AFTER_CONFLICT: Duration = Duration::from_millis(100);
/// A new read would itself be this old by the time that its answer came.
const JUST_READ: Duration = Duration::from_millis(2);
/// Time for the watch to show a write of ours.
const ECHO: Duration = Duration::from_secs(2);

pub(crate) struct Reclaim(pub Arc<Handles>);

impl Reconciler for Reclaim {
    type Key = Arc<str>;
    /// The UID of a PV whose storage is gone, so that a retry doesn't ask the backend again.
    type State = Option<String>;

    fn backlog(&self) -> Vec<Arc<str>> {
        self.0.summaries.volumes.keys()
    }

    fn work(&self, name: &Arc<str>) -> Option<Work> {
        let volume = self.0.summaries.volumes.get(name).filter(|it| it.summary.step().is_some())?;
        Some(Work {
            subject: volume.subject(name),
            operation: DELETE,
            class: self.0.runtime.stores.class_of(name),
            lock: Some(Lock { name: name.clone(), access: Access::Exclusive }),
        })
    }

    async fn reconcile(
        &self,
        name: &Arc<str>,
        job: &Job,
        deleted: &mut Option<String>,
    ) -> Result<Next, Failure> {
        let (handles, runtime) = (&*self.0, &self.0.runtime);
        // A journal that cannot be listed must not keep the volume from being attached.
        if handles.journal.loaded().now_or_never().is_none() {
            job.step_aside();
            handles.journal.loaded().await;
            return Ok(Next::After(Duration::ZERO));
        }
        if let Some(step) = handles.summaries.volumes.get(name).and_then(|it| it.summary.step()) {
            check_journal(&handles.journal, name, step)?;
            if step == Step::Delete && deleted.is_none() {
                check_detached(runtime, name)?;
            }
        }
        let Some(pv) = runtime.cluster.get::<PersistentVolume>(None, name).await? else {
            return Ok(Next::Done);
        };
        let read = Instant::now();
        job.turn_to(Subject::volume(name, pv.metadata.uid.as_deref()), DELETE);
        let summary = VolumeSummary::of(&runtime.identity, &pv);
        let Some(step) = summary.step() else { return Ok(Next::Done) };
        check_journal(&handles.journal, name, step)?;
        let volume = Reclaiming { handles, runtime, job, name, pv: &pv, read };
        match step {
            Step::AddFinalizer => volume.set_finalizer(true).await,
            Step::RemoveFinalizer => volume.set_finalizer(false).await,
            Step::Delete => volume.delete(deleted).await.inspect_err(|failure| {
                if failure.is_counted() {
                    runtime
                        .reporter
                        .metrics
                        .delete
                        .failed
                        .with_label_values(&[class_name(&pv)])
                        .inc();
                }
            }),
            Step::LetGo if !summary.has_failed() && volume.awaits_binder().await? => {
                Err(Reason::Pending.because("Kubernetes has yet to bind or release the PV"))
            }
            Step::LetGo => volume.let_go().await,
        }
    }
}

/// A PV keeps its finalizer while an entry for it may be stored, or a later leader could take kept
/// storage for unwanted. That is no reason to put a deletion off, and nor is the entry of an instance
/// that may never return. Closing an entry wakes the job.
fn check_journal(journal: &Journal, name: &str, step: Step) -> Result<(), Failure> {
    let deletes = step == Step::Delete;
    let is_open =
        journal.tenures(name).into_iter().any(|tenure| !deletes || tenure != Tenure::Declined);
    if is_open || (!deletes && journal.is_clearing(name)) {
        let namespace = &journal.location.namespace;
        return Err(Reason::Pending.because(format!(
            "the journal in namespace {namespace} still has the entry under which the volume was made"
        )));
    }
    Ok(())
}

fn check_detached(runtime: &Runtime, name: &str) -> Result<(), Failure> {
    if runtime.stores.is_attached(name) {
        let message = "The volume is still attached, and will be deleted once it is detached";
        return Err(Reason::Waiting
            .because(message)
            .retry_after(runtime.options.retry_interval_max));
    }
    Ok(())
}

struct Reclaiming<'a> {
    handles: &'a Handles,
    runtime: &'a Arc<Runtime>,
    job: &'a Job,
    name: &'a str,
    /// As a live read showed it at the time `read`.
    pv: &'a PersistentVolume,
    read: Instant,
}

impl Reclaiming<'_> {
    async fn set_finalizer(&self, present: bool) -> Result<Next, Failure> {
        let cluster = &self.runtime.cluster;
        match unless_gone(
            cluster
                .set_finalizer::<PersistentVolume>(
                    &self.pv.metadata,
                    keys::VOLUME_FINALIZER,
                    present,
                )
                .await,
        ) {
            Ok(_) => Ok(Next::Done),
            Err(error) if error.is_conflict() => {
                Err(Reason::Pending.because(error).retry_after(AFTER_CONFLICT))
            }
            Err(error) => Err(error.into()),
        }
    }

    async fn delete(&self, deleted: &mut Option<String>) -> Result<Next, Failure> {
        let Self { runtime, name, pv, .. } = *self;
        let started = Instant::now();
        if *deleted != pv.metadata.uid {
            check_detached(runtime, name)?;
            if let Some(keeper) = self.delete_storage().await? {
                return self.leave_storage_to(&keeper).await;
            }
        }
        deleted.clone_from(&pv.metadata.uid);
        self.mark_deleted().await?;
        self.drop_finalizer().await?;
        runtime.reporter.metrics.delete.succeed(&[class_name(pv)], started.elapsed());
        tracing::info!(storage = self.storage(), "deleted the volume");
        self.job.step_aside();
        // Between our two writes the PV still looks like work, which would cost a run and a read.
        let is_seen = || self.handles.summaries.volumes.get(self.name).is_none();
        _ = timeout(ECHO, until(&self.job.woken, is_seen)).await;
        Ok(Next::Done)
    }

    /// Returns the name of the PV that keeps the storage, if one does.
    async fn delete_storage(&self) -> Result<Option<String>, Failure> {
        let Self { runtime, job, pv, .. } = *self;
        job.depend_on(Dependency::Class(class_name(pv).into()));
        let callbacks = DeletionCallbacks {
            runtime: runtime.clone(),
            terms: job.terms.clone(),
            subject: job.subject(),
            name: self.name.into(),
            uid: pv.metadata.uid.clone(),
        };
        let volume = runtime.load_volume(pv.clone(), &[], callbacks.clone()).await?;
        if !runtime.backend.should_delete(&volume).await? {
            return Err(Reason::NotMine.because("the backend declines to delete the volume"));
        }
        let _deleting =
            self.storage().map(|id| self.handles.reservations.begin_deleting(self.name, id));
        self.await_reservation()?;
        let ruling = match self.read.elapsed() < JUST_READ {
            true => callbacks.ask_gate_about(pv).await,
            false => callbacks.ask_gate().await,
        };
        match ruling? {
            Ruling::Delete(pass) => runtime.backend.delete(volume, pass).await.map(|()| None),
            Ruling::KeptBy(keeper) => Ok(Some(keeper)),
        }
    }

    /// Another claim may have found the storage while this PV retained it, and have no PV yet.
    fn await_reservation(&self) -> Result<(), Failure> {
        let Handles { reservations, journal, .. } = self.handles;
        let holder = self.storage().and_then(|id| reservations.holder(journal, self.name, id));
        holder.map_or(Ok(()), |other| {
            Err(Reason::Waiting
                .because(format!("The unfinished volume {other} has reserved the storage")))
        })
    }

    /// The keeper may be leaving the storage to this PV just now. So this one is marked first, and
    /// goes only if a look after that still finds a keeper.
    async fn leave_storage_to(&self, keeper: &str) -> Result<Next, Failure> {
        if self.pv.metadata.deletion_timestamp.is_none() {
            return self.mark_deleted().await.map(|()| Next::After(AFTER_CONFLICT));
        }
        check_journal(&self.handles.journal, self.name, Step::RemoveFinalizer)?;
        let storage = self.storage().unwrap_or_default();
        let message =
            format!("The PV goes, but {storage} stays, since the PV {keeper} names it too");
        self.job.announce(Severity::Normal, "StorageKept", &message);
        self.drop_finalizer().await.map(|()| Next::Done)
    }

    async fn mark_deleted(&self) -> Result<(), Failure> {
        let metadata = &self.pv.metadata;
        if metadata.deletion_timestamp.is_none() {
            let same_pv = Preconditions { uid: metadata.uid.clone(), resource_version: None };
            self.runtime.cluster.delete::<PersistentVolume>(metadata, same_pv).await?;
        }
        Ok(())
    }

    async fn drop_finalizer(&self) -> Result<(), Failure> {
        let (cluster, metadata) = (&self.runtime.cluster, &self.pv.metadata);
        Ok(cluster.drop_finalizer::<PersistentVolume>(metadata, keys::VOLUME_FINALIZER).await?)
    }

    /// Whether the PV controller will yet make this terminating PV Bound or Released. It won't if
    /// the PV has no claim, or one that still waits.
    async fn awaits_binder(&self) -> Result<bool, Failure> {
        let Some(reference) = self
            .pv
            .spec
            .as_ref()
            .and_then(|spec| spec.claim_ref.as_ref())
            .filter(|claim| claim.uid.is_some())
        else {
            return Ok(false);
        };
        let name = reference.name.as_deref().unwrap_or_default();
        let claim: Option<LeanClaim> =
            self.runtime.cluster.get(reference.namespace.as_deref(), name).await?;
        let claim = claim.filter(|claim| claim.metadata.uid == reference.uid);
        Ok(claim.is_none_or(|claim| claim.spec.volume_name.is_some_and(|name| !name.is_empty())))
    }

    /// Lets a PV go that was never Released. Its storage is kept, and put on record.
    async fn let_go(&self) -> Result<Next, Failure> {
        let (subject, place) = (self.job.subject(), Place::of(self.pv));
        let reason = "its PV was deleted without having been Released";
        self.handles.put_on_record(&subject, self.name, self.storage(), place, reason).await?;
        self.set_finalizer(false).await
    }

    fn storage(&self) -> Option<&str> {
        self.pv.spec.as_ref().and_then(storage_id)
    }
}
