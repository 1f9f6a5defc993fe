//! The end of a volume's life: the PV finalizer, and deletion.

mod summary;

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use k8s_openapi::{api::core::v1::PersistentVolume, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::api::Preconditions;
use tokio::time::Instant;

use super::{
    claims::LeanClaim,
    failure::{Failure, Reason},
    handover::class_name,
    leader::Leader,
    queue::{Cause, Next, Ticket},
    report::Attempt,
};
use crate::{
    Error, Role,
    cluster::unless_gone,
    events::{Severity, Subject},
    keys,
    provisioner::{Host, storage_id},
};
use summary::Step;
pub use summary::{LeanSpec, LeanStatus, VolumeSummary};

/// The PV controller writes to a new PV several times in quick succession.
const AFTER_CONFLICT: Next = Next::After(Duration::from_millis(100));

/// The UID of a PV whose storage is gone, so that a retry doesn't ask the backend again.
#[derive(Default)]
struct StorageDeleted(Option<String>);

pub async fn reconcile(leader: &Arc<Leader>, ticket: &Ticket) -> Next {
    let name = ticket.name();
    // An open entry keeps the finalizer on. Closing it wakes this job.
    if !leader.caches.volumes.get(name).is_some_and(|volume| volume.needs_work())
        || leader.journal.open_entry(name).is_some()
    {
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
        let Self { leader, ticket, pv } = self;
        let started = Instant::now();
        let uid = &pv.metadata.uid;
        if ticket.recall::<StorageDeleted>().0 != *uid {
            if leader.caches.is_attached(ticket.name()) {
                let message =
                    "The volume is still attached, and will be deleted once it is detached";
                leader.announce(&self.subject(), Severity::Normal, "VolumeDeleteWaiting", message);
                return Ok(Next::Slow);
            }
            self.delete_storage().await?;
        }
        ticket.remember(StorageDeleted(uid.clone()));

        if pv.metadata.deletion_timestamp.is_none() {
            let same_pv = Preconditions { uid: uid.clone(), resource_version: None };
            leader.cluster.delete::<PersistentVolume>(&pv.metadata, same_pv).await?;
        }
        leader
            .cluster
            .drop_finalizer::<PersistentVolume>(&pv.metadata, keys::VOLUME_FINALIZER)
            .await?;
        leader.metrics.delete.succeed(&[class_name(pv)], started.elapsed());
        tracing::info!("deleted the volume");
        Ok(Next::Done)
    }

    async fn delete_storage(&self) -> Result<(), Failure> {
        let Self { leader, ticket, pv } = *self;
        ticket.depend_on(Cause::Class(class_name(pv).into()));
        let host = DeletionHost {
            leader: leader.clone(),
            subject: self.subject(),
            metadata: pv.metadata.clone(),
        };
        let volume = leader.hand_over(pv.clone(), &[], host).await?;
        if !leader.backend.should_delete(&volume).await? {
            return Err(Reason::NotMine.because("the backend declines to delete the volume"));
        }
        // The steps since the first read may have been slow.
        volume.confirm().await?;
        leader.backend.delete(&volume).await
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
        let recorded =
            leader.put_on_record(&self.subject(), ticket.name(), storage_id, reason).await;
        recorded.map_err(|error| Reason::Journal.because(error))?;
        self.set_finalizer(false).await
    }

    fn subject(&self) -> Subject {
        Subject::volume(self.ticket.name(), self.pv.metadata.uid.as_deref())
    }
}

struct DeletionHost {
    leader: Arc<Leader>,
    subject: Subject,
    metadata: ObjectMeta,
}

impl Host for DeletionHost {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async {
            let Self { leader, metadata, .. } = self;
            let name = metadata.name.as_deref().unwrap_or_default();
            let pv =
                leader.cluster.get::<PersistentVolume>(None, name).await.map_err(Error::retry)?;
            let step = pv
                .filter(|pv| pv.metadata.uid == metadata.uid)
                .and_then(|pv| VolumeSummary::of(&leader.identity, &pv).step());
            if step != Some(Step::Delete) {
                return Err(Error::wait(
                    "the PV is no longer Released under policy Delete, so its storage is kept",
                ));
            }
            if leader.caches.is_attached(name) {
                return Err(Error::wait("the volume has been attached again"));
            }
            leader.confirm(Role::Provision)
        })
    }

    fn report(&self, severity: Severity, reason: &str, message: &str) {
        self.leader.announce(&self.subject, severity, reason, message);
    }
}
