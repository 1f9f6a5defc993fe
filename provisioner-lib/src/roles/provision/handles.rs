//! What the role's reconcilers share during one term.

use std::{collections::HashSet, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec};

use super::{
    claim::ClaimSummary,
    data_source::{Source, SourceLocks},
    pv_references::PvReferences,
    reservations::Reservations,
    volume::PendingVolume,
};
use crate::{
    Checkpoint, Place,
    cluster::{Lean, Severity, SharedReads, Store, Subject},
    journal::{Address, Journal, NotAdded, Record, Unresolved},
    runtime::{Inbox, Runtime, Terms},
    text,
};

/// Both by the name of the PV, or of the PV to be.
#[derive(Clone)]
pub(crate) struct Summaries {
    pub claims: Arc<Store<Arc<ClaimSummary>>>,
    pub volumes: Arc<Store<PendingVolume>>,
}

#[derive(Clone, Default)]
pub(crate) struct Inboxes {
    pub create: Inbox<Arc<str>>,
    pub reclaim: Inbox<Arc<str>>,
    pub refresh: Inbox<Arc<str>>,
    pub release: Inbox<Source>,
}

pub(crate) struct Handles {
    pub runtime: Arc<Runtime>,
    pub terms: Terms,
    pub summaries: Summaries,
    pub inboxes: Inboxes,
    pub journal: Journal,
    pub live_claims: SharedReads<Lean<PersistentVolumeClaim, PersistentVolumeClaimSpec>>,
    pub references: PvReferences,
    pub reservations: Reservations,
    pub source_locks: SourceLocks,
    /// The claims that another leader may have worked on, by the names of their PVs.
    pub waiting_at_start: HashSet<Arc<str>>,
    /// Tells this process's CSI volumes from another's, as the sidecar's identity does.
    pub csi_identity: String,
}

impl Handles {
    /// For an entry that someone else wrote or removed.
    pub(crate) fn entry_changed(&self, volume: &str) {
        self.inboxes.create.wake(&volume.into());
        self.inboxes.reclaim.wake(&volume.into());
        if self.journal.tenures(volume).is_empty() {
            self.protected_claims().iter().for_each(|source| self.inboxes.release.wake(source));
        }
    }

    /// Outlasts the term. A successor's lag covers every call but one that a long freeze delayed.
    pub(crate) async fn hand_back_if_frozen(self: Arc<Self>) {
        if self.terms.own.final_stall().await >= self.runtime.options.leader_election_lease_duration
        {
            self.journal.hand_back().await;
        }
    }

    pub(crate) fn protected_claims(&self) -> Vec<Source> {
        self.summaries.claims.select(|_, claim| claim.protected_as.clone())
    }

    /// Leaves storage that no open entry covers to an operator, unless it is on record already.
    pub(crate) async fn put_on_record(
        &self,
        subject: &Subject,
        volume: &str,
        storage_id: Option<&str>,
        place: Place,
        reason: &str,
    ) -> Result<(), NotAdded> {
        let checkpoint =
            Checkpoint { storage_id: storage_id.map(Into::into), ..Checkpoint::default() };
        let recorded = self.journal.unresolved_entries(volume);
        if recorded.iter().any(|(_, entry)| entry.checkpoint.storage_id == checkpoint.storage_id) {
            return Ok(());
        }
        let reason = text::truncate(reason, 1024);
        let record = Record::Unresolved(Unresolved {
            created: Timestamp::now(),
            volume: volume.into(),
            reason: reason.into(),
            place,
            request: None,
            checkpoint,
        });
        let address = self.journal.add(record).await?;
        self.announce_unresolved(subject, volume, &address, reason);
        Ok(())
    }

    pub(crate) fn announce_unresolved(
        &self,
        subject: &Subject,
        volume: &str,
        address: &Address,
        reason: &str,
    ) {
        let (namespace, Address { segment, key }) = (&self.journal.location.namespace, address);
        let message = format!(
            "Storage for {volume} may exist without a PV, and is kept. Check that no PV uses it, deal with it, and remove the key \
             {key} from ConfigMap {namespace}/{segment}. Cause: {reason}"
        );
        self.runtime.reporter.announce(subject, Severity::Warning, "VolumeUnresolved", &message);
    }
}
