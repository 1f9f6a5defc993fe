//! Snapshots and claims as the sources of new volumes, and the finalizers that keep them until
//! the copy is made.
//!
//! Every CSI sidecar in the cluster uses the same two finalizers, so one comes off only when no
//! unbound claim of any provisioner reads its object.

mod checks;
mod snapshot;

use std::{fmt, time::Duration};

use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use super::{
    failure::{Failure, Reason},
    leader::Leader,
    queue::{Lane, Next, Ticket},
};
use crate::{
    Capabilities, DataSource,
    cluster::{ApiError, Lean, Object, has_finalizer, unless_gone},
    keys,
    provisioner::Intent,
};
use snapshot::VolumeSnapshot;

/// Snapshots are not watched, so finalizers that a crash left on them are found by listing.
const SWEEP_INTERVAL: Duration = Duration::from_secs(300);
/// Clones of one source race to put the finalizer on it.
const CONFLICT_RETRIES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Snapshot,
    Claim,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Snapshot => "VolumeSnapshot",
            Self::Claim => "PersistentVolumeClaim",
        }
    }

    pub fn is_supported(self, capabilities: &Capabilities) -> bool {
        match self {
            Self::Snapshot => capabilities.snapshots,
            Self::Claim => capabilities.clones,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

/// Where a claim's contents are to come from.
pub enum Origin {
    Empty,
    Copy(Source),
    /// A volume populator's job, for this kind of object.
    Populator(String),
}

impl Origin {
    pub fn of(claim: &ObjectMeta, spec: &PersistentVolumeClaimSpec) -> Self {
        let (group, kind, name, namespace) = match (&spec.data_source, &spec.data_source_ref) {
            (Some(source), _) => (&source.api_group, &source.kind, &source.name, None),
            (None, Some(source)) => {
                (&source.api_group, &source.kind, &source.name, source.namespace.as_ref())
            }
            (None, None) => return Self::Empty,
        };
        let kind = match (group.as_deref().unwrap_or_default(), kind.as_str()) {
            (snapshot::GROUP, "VolumeSnapshot") => Kind::Snapshot,
            ("", "PersistentVolumeClaim") => Kind::Claim,
            _ => return Self::Populator(kind.clone()),
        };
        let namespace =
            namespace.filter(|namespace| !namespace.is_empty()).or(claim.namespace.as_ref());
        Self::Copy(Source {
            kind,
            namespace: namespace.cloned().unwrap_or_default(),
            name: name.clone(),
        })
    }
}

impl Source {
    pub fn of(intent: &Intent) -> Option<Self> {
        let (kind, name) = match intent.source.as_ref()? {
            DataSource::Snapshot { name, .. } => (Kind::Snapshot, name),
            DataSource::Clone { name, .. } => (Kind::Claim, name),
        };
        Some(Self { kind, namespace: intent.claim.namespace.clone(), name: name.clone() })
    }

    pub fn at(kind: Kind, object: &ObjectMeta) -> Self {
        Self {
            kind,
            namespace: object.namespace.clone().unwrap_or_default(),
            name: object.name.clone().unwrap_or_default(),
        }
    }

    /// The reverse of `Display`.
    fn parse(job: &str) -> Option<Self> {
        let (kind, rest) = job.split_once('/')?;
        let (namespace, name) = rest.split_once('/')?;
        let kind =
            [Kind::Snapshot, Kind::Claim].into_iter().find(|known| known.as_str() == kind)?;
        Some(Self { kind, namespace: namespace.into(), name: name.into() })
    }

    /// Puts the finalizer on. The request must already be in the journal, which keeps it there.
    pub async fn protect(&self, leader: &Leader, request: &Intent) -> Result<(), Failure> {
        self.add_finalizer(leader).await?;
        // The name may have passed to another object since the request was planned.
        if request.source != Some(self.resolve(leader, &request.claim).await?) {
            return Err(self.fault(Reason::Waiting, "has just been replaced"));
        }
        Ok(())
    }

    async fn add_finalizer(&self, leader: &Leader) -> Result<(), Failure> {
        let _shared = leader.source_finalizers.read().await;
        match self.set_finalizer(leader, true).await {
            Ok(true) => Ok(()),
            Ok(false) => Err(self.fault(Reason::Blocked, "is being deleted")),
            // Roles written before snapshots had this finalizer don't allow it.
            Err(error) if error.is_forbidden() && self.kind == Kind::Snapshot => {
                tracing::warn!(%error, "restoring from a snapshot that is not protected from deletion");
                Ok(())
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Whether the object now has the finalizer.
    async fn set_finalizer(&self, leader: &Leader, present: bool) -> Result<bool, ApiError> {
        let mut retries = 0..CONFLICT_RETRIES;
        loop {
            let outcome = match self.kind {
                Kind::Snapshot => {
                    self.write::<VolumeSnapshot>(leader, keys::SNAPSHOT_FINALIZER, present).await
                }
                Kind::Claim => {
                    self.write::<Lean<PersistentVolumeClaim>>(
                        leader,
                        keys::CLONE_FINALIZER,
                        present,
                    )
                    .await
                }
            };
            if !outcome.as_ref().is_err_and(ApiError::is_conflict) || retries.next().is_none() {
                return outcome;
            }
        }
    }

    async fn write<K: Object>(
        &self,
        leader: &Leader,
        finalizer: &str,
        present: bool,
    ) -> Result<bool, ApiError> {
        let Some(object) = leader.cluster.get::<K>(Some(&self.namespace), &self.name).await? else {
            return Ok(false);
        };
        if present && object.meta().deletion_timestamp.is_some() {
            return Ok(has_finalizer(object.meta(), finalizer));
        }
        let written = unless_gone(
            leader.cluster.set_finalizer::<K>(object.meta(), finalizer, present).await,
        )?;
        Ok(present && written.is_some())
    }

    fn is_in_use(&self, leader: &Leader) -> bool {
        let is_this = |source: Option<&Source>| (source == Some(self)).then_some(());
        !leader.caches.claims.select(|_, claim| is_this(claim.reads.as_ref())).is_empty()
            || !leader
                .journal
                .select_open(|entry| is_this(Self::of(&entry.request).as_ref()))
                .is_empty()
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}/{}", self.kind.as_str(), self.namespace, self.name)
    }
}

/// Takes the finalizer off a source that nothing reads. Each reader wakes this job as it ends.
pub async fn reconcile(leader: &Leader, ticket: &Ticket) -> Next {
    let Some(source) = Source::parse(ticket.name()).filter(|source| !source.is_in_use(leader))
    else {
        return Next::Done;
    };
    let _exclusive = leader.source_finalizers.write().await;
    if source.is_in_use(leader) {
        return Next::Done;
    }
    match source.set_finalizer(leader, false).await {
        Ok(_) => Next::Done,
        Err(error) => {
            tracing::warn!(%error, "cannot remove the finalizer from a data source");
            Next::Backoff
        }
    }
}

pub async fn sweep_snapshots(leader: &Leader) {
    if !leader.capabilities.snapshots {
        return;
    }
    loop {
        let visit = |snapshot: VolumeSnapshot| {
            if has_finalizer(&snapshot.metadata, keys::SNAPSHOT_FINALIZER) {
                leader.wake(
                    Lane::Sources,
                    &Source::at(Kind::Snapshot, &snapshot.metadata).to_string(),
                );
            }
        };
        // Many clusters don't have the snapshot resources at all.
        if let Err(error) = unless_gone(leader.cluster.list(None, None, visit).await) {
            tracing::warn!(%error, "cannot look for finalizers left on snapshots");
        }
        tokio::time::sleep(SWEEP_INTERVAL).await;
    }
}
