//! Keeping two claims from working on one piece of storage at a time.
//!
//! With paths from a pattern, a claim can find the folder of another, which is about to be abandoned or
//! deleted. The gate would allow that, since the finder has no PV yet. So a request reserves its storage
//! first. The reservation is part of its journal entry, and ends when the PV takes over.

use std::sync::Arc;

use parking_lot::Mutex;

use super::pv_references::PvReferences;
use crate::{Error, journal::Journal, runtime::overlap};

/// Storage by the name of the PV to be, from the look at the journal until the journal has it.
type Pending = Mutex<Vec<(String, String)>>;

#[derive(Default)]
pub(crate) struct Reservations {
    pending: Arc<Pending>,
    /// Storage that `delete` is at work on, by its PV, which may meanwhile be retained or forced away.
    deleting: Arc<Pending>,
    /// Set if there is an instance on each node, where the same path is other storage.
    own_node: Option<String>,
}

/// Holds the storage until it is dropped.
pub(crate) struct Provisional(Arc<Pending>, String);

impl Reservations {
    pub(crate) fn new(own_node: Option<String>) -> Self {
        Self { own_node, ..Self::default() }
    }

    /// A request hands over to its PV, so the requests are looked at first.
    pub(crate) async fn take(
        &self,
        journal: &Journal,
        references: &PvReferences,
        volume: &str,
        storage: &str,
    ) -> Result<Provisional, Error> {
        let busy = |by: String| Error::not_started(format!("Waiting for {storage}, which {by}"));
        let provisional = {
            let mut pending = self.pending.lock();
            if let Some(other) = self.holder_among(&pending, journal, volume, storage) {
                return Err(busy(format!(
                    "another claim's unfinished volume {other} has reserved"
                )));
            }
            pending.push((volume.into(), storage.into()));
            Provisional(self.pending.clone(), volume.into())
        };
        if let Some((pv, _)) = self.deleting.lock().iter().find(|(_, it)| overlap(it, storage)) {
            return Err(busy(format!("is being deleted with the PV {pv}")));
        }
        match references.user(storage).await {
            Some(pv) => Err(busy(format!(
                "the PV {pv} holds until it is deleted, or Released and retained"
            ))),
            None => Ok(provisional),
        }
    }

    /// Keeps requests off a PV's storage. Ask for its [`holder`](Self::holder) afterwards, so that of
    /// a deletion and a request at least one sees the other.
    pub(crate) fn begin_deleting(&self, volume: &str, storage: &str) -> Provisional {
        self.deleting.lock().push((volume.into(), storage.into()));
        Provisional(self.deleting.clone(), volume.into())
    }

    /// The PV to be, other than `volume`, whose request has reserved this storage.
    pub(crate) fn holder(&self, journal: &Journal, volume: &str, storage: &str) -> Option<String> {
        self.holder_among(&self.pending.lock(), journal, volume, storage)
    }

    fn holder_among(
        &self,
        pending: &[(String, String)],
        journal: &Journal,
        volume: &str,
        storage: &str,
    ) -> Option<String> {
        let rival = |other: &String, reserved: &str| {
            (other != volume && overlap(reserved, storage)).then(|| other.clone())
        };
        let journaled = journal.select_open(|entry| {
            let (request, reserved) = (&entry.request, entry.checkpoint.reserved.as_ref()?);
            let nodes = self.own_node.as_ref().zip(request.node.as_ref());
            let is_here = nodes.is_none_or(|(own, its)| *own == its.name);
            rival(&request.volume_name, reserved).filter(|_| is_here)
        });
        let pending = pending.iter().filter_map(|(other, reserved)| rival(other, reserved));
        pending.chain(journaled).next()
    }
}

impl Drop for Provisional {
    fn drop(&mut self) {
        self.0.lock().retain(|(volume, _)| *volume != self.1);
    }
}
