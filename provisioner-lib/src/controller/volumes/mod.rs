//! The end of a volume's life: the PV finalizer, and deletion.

mod sharing;
mod summary;

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use k8s_openapi::{api::core::v1::PersistentVolume, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::api::Preconditions;
use tokio::time::Instant;

use super::{
    claims::LeanClaim,
    failure::{Failure, Reason},
    gate::{Condition, Ground, Pass},
    handover::class_name,
    journal::Tenure,
    leader::Leader,
    queue::{Cause, Next, Ticket},
    report::Attempt,
};
use crate::{
    Error, Place, Role,
    cluster::unless_gone,
    events::{Severity, Subject},
    keys,
    provisioner::{Callbacks, storage_id},
};
pub use sharing::{Fingerprint, Folders};
use summary::Step;
pub use summary::{LeanStatus, VolumeSummary};

/// The PV controller writes to a new PV several times in quick succession.
const AFTER_CONFLICT: Next = Next::After(Duration::from_millis(100));

/// The UID of a PV whose storage is gone, so that a retry doesn't ask the backend again.
#[derive(Default)]
struct StorageDeleted(Option<String>);

pub async fn reconcile(leader: &Arc<Leader>, ticket: &Ticket) -> Next {
    let name = ticket.name();
    let step = leader.caches.volumes.get(name).and_then(|volume| volume.step());
    if step.is_none_or(|step| awaits_journal(leader, name, step)) {
        return Next::Done;
    }
    let (pv, outcome) = match leader.cluster.get::<PersistentVolume>(None, name).await {
        Ok(None) => return Next::Done,
        Ok(Some(pv)) => {
            let outcome = Reclaim { leader, ticket, pv: &pv }.take_step().await;
            (Some(pv), outcome)
        }
        Err(error) => (None, Err(error.into())),
    };
    outcome.unwrap_or_else(|failure| {
        let subject = Subject::volume(name, pv.as_ref().and_then(|pv| pv.metadata.uid.as_deref()));
        let deleting = pv
            .as_ref()
            .filter(|pv| VolumeSummary::of(&leader.identity, pv).step() == Some(Step::Delete));
        let labels = deleting.map(|pv| [class_name(pv)]);
        let attempt = Attempt {
            operation: "delete",
            subject: &subject,
            event_reasons: ["VolumeFailedDelete", "VolumeDeleteWaiting"],
            standard: labels.as_ref().map(|labels| (&leader.metrics.delete, &labels[..])),
        };
        leader.report(&attempt, &failure)
    })
}

/// An open entry keeps the finalizer on, and closing it wakes this job. But an instance that may
/// never return must not hold up the deletion of another's volume.
fn awaits_journal(leader: &Leader, name: &str, step: Step) -> bool {
    let is_no_concern = |tenure| tenure == Tenure::Declined && step == Step::Delete;
    !leader.journal.tenures(name).into_iter().all(is_no_concern)
}

struct Reclaim<'a> {
    leader: &'a Arc<Leader>,
    ticket: &'a Ticket,
    /// As a live read just showed it.
    pv: &'a PersistentVolume,
}

impl Reclaim<'_> {
    async fn take_step(&self) -> Result<Next, Failure> {
        let summary = VolumeSummary::of(&self.leader.identity, self.pv);
        match summary.step() {
            None => Ok(Next::Done),
            Some(step) if awaits_journal(self.leader, self.ticket.name(), step) => Ok(Next::Done),
            Some(Step::AddFinalizer) => self.set_finalizer(true).await,
            Some(Step::RemoveFinalizer) => self.set_finalizer(false).await,
            Some(Step::Delete) => self.delete().await,
            Some(Step::LetGo) if !summary.has_failed() && self.awaits_binder().await? => {
                Ok(Next::Backoff)
            }
            Some(Step::LetGo) => self.let_go().await,
        }
    }

    async fn set_finalizer(&self, present: bool) -> Result<Next, Failure> {
        let cluster = &self.leader.cluster;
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
            Err(error) if error.is_conflict() => Ok(AFTER_CONFLICT),
            Err(error) => Err(error.into()),
        }
    }

    async fn delete(&self) -> Result<Next, Failure> {
        let Self { leader, ticket, pv } = *self;
        let started = Instant::now();
        let uid = &pv.metadata.uid;
        if ticket.recall::<StorageDeleted>().0 != *uid {
            if leader.caches.is_attached(ticket.name()) {
                let message =
                    "The volume is still attached, and will be deleted once it is detached";
                leader.announce(&self.subject(), Severity::Normal, "VolumeDeleteWaiting", message);
                return Ok(Next::Slow);
            }
            if let Some(keeper) = self.delete_storage().await? {
                return self.leave_storage_to(&keeper).await;
            }
        }
        ticket.remember(StorageDeleted(uid.clone()));
        self.mark_deleted().await?;
        self.drop_finalizer().await?;
        leader.metrics.delete.succeed(&[class_name(pv)], started.elapsed());
        tracing::info!("deleted the volume");
        Ok(Next::Done)
    }

    /// Returns the name of the PV that keeps the storage, if one does.
    async fn delete_storage(&self) -> Result<Option<String>, Failure> {
        let Self { leader, ticket, pv } = *self;
        ticket.depend_on(Cause::Class(class_name(pv).into()));
        let host = DeletionHost {
            leader: leader.clone(),
            subject: self.subject(),
            metadata: pv.metadata.clone(),
        };
        let volume = leader.hand_over(pv.clone(), &[], host.clone()).await?;
        if !leader.backend.should_delete(&volume).await? {
            return Err(Reason::NotMine.because("the backend declines to delete the volume"));
        }
        match host.ask_gate().await? {
            Ruling::Delete(pass) => leader.backend.delete(volume, pass).await.map(|()| None),
            Ruling::KeptBy(keeper) => Ok(Some(keeper)),
        }
    }

    /// The keeper may be leaving the storage to this PV just now. So this one is marked first, and
    /// goes only if a look after that still finds a keeper.
    async fn leave_storage_to(&self, keeper: &str) -> Result<Next, Failure> {
        if self.pv.metadata.deletion_timestamp.is_none() {
            return self.mark_deleted().await.map(|()| AFTER_CONFLICT);
        }
        let storage = self.pv.spec.as_ref().and_then(storage_id).unwrap_or_default();
        let message =
            format!("The PV goes, but {storage} stays, since the PV {keeper} names it too");
        self.leader.announce(&self.subject(), Severity::Normal, "StorageKept", &message);
        self.drop_finalizer().await.map(|()| Next::Done)
    }

    async fn mark_deleted(&self) -> Result<(), Failure> {
        let metadata = &self.pv.metadata;
        if metadata.deletion_timestamp.is_none() {
            let same_pv = Preconditions { uid: metadata.uid.clone(), resource_version: None };
            self.leader.cluster.delete::<PersistentVolume>(metadata, same_pv).await?;
        }
        Ok(())
    }

    async fn drop_finalizer(&self) -> Result<(), Failure> {
        let (cluster, metadata) = (&self.leader.cluster, &self.pv.metadata);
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
            self.leader.cluster.get(reference.namespace.as_deref(), name).await?;
        let claim = claim.filter(|claim| claim.metadata.uid == reference.uid);
        Ok(claim.is_none_or(|claim| claim.spec.volume_name.is_some_and(|name| !name.is_empty())))
    }

    /// Lets a PV go that was never Released. Its storage is kept, and put on record.
    async fn let_go(&self) -> Result<Next, Failure> {
        let Self { leader, ticket, pv } = self;
        let storage_id = pv.spec.as_ref().and_then(storage_id);
        let reason = "its PV was deleted without having been Released";
        let recorded = leader
            .put_on_record(&self.subject(), ticket.name(), storage_id, Place::of(pv), reason)
            .await;
        recorded.map_err(|error| Reason::Journal.because(error))?;
        self.set_finalizer(false).await
    }

    fn subject(&self) -> Subject {
        Subject::volume(self.ticket.name(), self.pv.metadata.uid.as_deref())
    }
}

#[derive(Clone)]
struct DeletionHost {
    leader: Arc<Leader>,
    subject: Subject,
    metadata: ObjectMeta,
}

enum Ruling {
    Delete(Pass),
    /// By the PV of this name.
    KeptBy(String),
}

impl DeletionHost {
    async fn ask_gate(&self) -> Result<Ruling, Error> {
        let Self { leader, metadata, .. } = self;
        let kept = |doubt| Error::wait(format!("{doubt}, so its storage is kept"));
        let name = metadata.name.as_deref().unwrap_or_default();
        let pv = leader.cluster.get::<PersistentVolume>(None, name).await.map_err(Error::retry)?;
        let pv = pv.filter(|pv| pv.metadata.uid == metadata.uid).map(Box::new);
        let pv = pv.ok_or_else(|| kept(Condition::Released))?;
        let keeper = Box::pin(leader.keeper_of(&pv)).await?;
        let is_inline = pv
            .spec
            .as_ref()
            .and_then(storage_id)
            .is_some_and(|id| leader.caches.is_attached_inline(id));
        let evidence = VolumeSummary::of(&leader.identity, &pv)
            .evidence()
            .with(Condition::Unshared, keeper.is_none())
            .with(Condition::Unattached, !leader.caches.is_attached(name) && !is_inline);
        leader.confirm(Role::Provision)?;
        match (evidence.judge(Ground::Released), keeper) {
            (Ok(pass), _) => Ok(Ruling::Delete(pass)),
            (Err(Condition::Unshared), Some(keeper)) => Ok(Ruling::KeptBy(keeper)),
            (Err(doubt), _) => Err(kept(doubt)),
        }
    }
}

impl Callbacks for DeletionHost {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async {
            match self.ask_gate().await? {
                Ruling::Delete(_) => Ok(()),
                Ruling::KeptBy(keeper) => {
                    Err(Error::wait(format!("the PV {keeper} has come to name the storage too")))
                }
            }
        })
    }

    fn report(&self, severity: Severity, reason: &str, message: &str) {
        self.leader.announce(&self.subject, severity, reason, message);
    }
}
