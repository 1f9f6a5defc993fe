//! What a backend can ask of the controller while it works on a request.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use backon::Retryable;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::life::{Leftover, Life};
use crate::{
    Checkpoint, Clearance, Error, Provenance, ProvisionRequest, Secret, Verdict,
    backoff::Backoff,
    cluster::{ApiError, Severity, Subject},
    journal::{Address, NotAdded, Open},
    provisioner::{Callbacks, Intent, Places, RequestCallbacks, Whereabouts},
    roles::provision::handles::Handles,
    runtime::{LeanClaim, until},
    trail::{self, Delay},
};

#[derive(Clone)]
pub(crate) struct ClaimCallbacks {
    pub handles: Arc<Handles>,
    pub request: Arc<Intent>,
    /// `None` for a veto, which is asked about a request that this process has not taken on.
    pub address: Option<Address>,
    /// As it stood when the call began.
    pub life: Life,
    pub secret: Option<Secret>,
    pub places: Places,
    pub notes: Arc<Mutex<Notes>>,
    pub errand: Errand,
}

/// What the backend has told this leader about a request.
#[derive(Default)]
pub(crate) struct Notes {
    vouched: BTreeMap<String, Provenance>,
    /// Storage that the backend has found, and asked to remove or to leave unresolved.
    found: BTreeSet<String>,
    pub has_saved: bool,
}

/// What a call is for, which decides what [`Callbacks::confirm`] checks.
#[derive(Clone)]
pub(crate) enum Errand {
    /// With the signal that the claim has changed.
    Provision(Arc<Notify>),
    /// A veto, or a gated backend's look for what was left.
    Ask,
    Remove(Target),
}

#[derive(Clone)]
pub(crate) enum Target {
    /// All that the request left, with its id if that is known.
    Request(Option<String>),
    Duplicate(String),
    /// One piece of storage that the backend asks about.
    Found(String),
}

impl ClaimCallbacks {
    pub(crate) fn is_withdrawn(&self) -> bool {
        let claim = self.handles.summaries.claims.get(&self.request.volume_name);
        let demand = claim.as_ref().and_then(|claim| claim.demand.as_ref());
        // An inherited request's storage is adopted for whichever node can reach it.
        let is_wanted = demand.is_some_and(|demand| match self.life.is_inherited() {
            true => demand.class == self.request.class.name,
            false => demand.is_met_by(&self.request),
        });
        matches!(self.errand, Errand::Provision(_)) && !is_wanted
    }

    /// Gathers, from live reads, what the gate needs to know.
    pub(crate) async fn inquire(&self, target: &Target) -> Result<Leftover, ApiError> {
        let (handles, volume) = (&self.handles, &self.request.volume_name);
        let (storage, is_found) = match target {
            Target::Request(id) => (id.as_deref(), false),
            Target::Duplicate(id) => (Some(id.as_str()), false),
            Target::Found(id) => (Some(id.as_str()), true),
        };
        let claim_is_gone = self.life.is_inherited() && self.claim_is_gone().await?;
        let mut is_held =
            matches!(target, Target::Request(_)) && handles.references.mention(volume).await;
        if let Some(storage) = storage.filter(|_| !is_held) {
            is_held = handles.reservations.holder(&handles.journal, volume, storage).is_some()
                || handles.references.hold(storage).await;
        }
        // A duplicate shares its name with a volume that is rightly attached.
        let stores = &handles.runtime.stores;
        let is_attached = !matches!(target, Target::Duplicate(_)) && stores.is_attached(volume)
            || storage.is_some_and(|id| stores.is_storage_attached(id));
        let vouched = storage.and_then(|id| self.notes.lock().vouched.get(id).copied());
        // A backend that does not ask the gate has promised to remove only what it made.
        let presumed = (!is_found && !self.life.rules.is_gated).then_some(Provenance::Made);
        Ok(Leftover {
            provenance: vouched.or(presumed),
            is_named: !is_found || self.recorded_storage().as_deref() == storage,
            is_held,
            is_attached,
            claim_is_gone,
        })
    }

    /// A deletion that has been asked for cannot be taken back, so it counts.
    async fn claim_is_gone(&self) -> Result<bool, ApiError> {
        let wanted = &self.request.claim;
        let claim: Option<LeanClaim> =
            self.handles.runtime.cluster.get(Some(&wanted.namespace), &wanted.name).await?;
        Ok(claim.is_none_or(|claim| {
            claim.metadata.uid.as_ref() != Some(&wanted.uid)
                || claim.metadata.deletion_timestamp.is_some()
        }))
    }

    /// The entry is the only record of its storage, which may be alive in a place that it lacks.
    fn warn_if_forgetting(&self, checkpoint: &Checkpoint) {
        if self.places.whereabouts() != Whereabouts::Unrecorded {
            return;
        }
        let replaced =
            self.recorded_storage().filter(|id| checkpoint.storage_id.as_ref() != Some(id));
        if let Some(id) = replaced.filter(|id| !self.notes.lock().found.contains(id)) {
            let message = format!(
                "An earlier attempt's {id} is given up. The journal does not record all of where it \
                 was made: if that was not {}, it is still there",
                self.places.current
            );
            self.report(Severity::Warning, "StorageNotFound", &message);
        }
    }

    fn recorded_storage(&self) -> Option<String> {
        let entries = self.handles.journal.open_entries(&self.request.volume_name);
        let is_ours = |(address, _): &(Address, _)| Some(address) == self.address.as_ref();
        entries.into_iter().find(is_ours)?.1.checkpoint.storage_id
    }
}

impl Callbacks for ClaimCallbacks {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async {
            if let Errand::Provision(_) = self.errand {
                self.handles
                    .runtime
                    .backend
                    .check_stayed(&self.places, self.secret.as_ref())
                    .await?;
            }
            match &self.errand {
                Errand::Provision(_) if self.is_withdrawn() => {
                    return Err(Error::not_mine("the claim no longer wants this volume"));
                }
                Errand::Provision(_) => self.places.check_absence()?,
                Errand::Ask => {}
                Errand::Remove(target) => {
                    let leftover = self.inquire(target).await.map_err(Error::retry)?;
                    if let Err(doubt) = self.life.judge(leftover) {
                        return Err(Error::wait(format!("the storage is kept, since {doubt}")));
                    }
                }
            }
            self.handles.terms.confirm()
        })
    }

    fn report(&self, severity: Severity, reason: &str, message: &str) {
        self.handles.runtime.reporter.announce(
            &self.request.claim.subject(),
            severity,
            reason,
            message,
        );
    }
}

impl RequestCallbacks for ClaimCallbacks {
    fn save(&self, checkpoint: Checkpoint, patience: Duration) -> BoxFuture<'_, Result<(), Error>> {
        self.warn_if_forgetting(&checkpoint);
        let commit = self.address.as_ref().map(|address| {
            self.handles
                .journal
                .amend_within(address, patience, |entry| entry.checkpoint = checkpoint)
        });
        self.notes.lock().has_saved = true;
        Box::pin(async {
            commit
                .ok_or_else(|| Error::invalid("a veto cannot save a checkpoint"))?
                .durable()
                .await;
            Ok(())
        })
    }

    fn is_held<'a>(&'a self, storage_id: &'a str) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async { Ok(self.handles.references.hold(storage_id).await) })
    }

    fn reserve<'a>(&'a self, storage_id: &'a str) -> BoxFuture<'a, Result<Box<dyn Send>, Error>> {
        let Handles { reservations, journal, references, .. } = &*self.handles;
        let taken = reservations.take(journal, references, &self.request.volume_name, storage_id);
        Box::pin(async { Ok(Box::new(taken.await?) as Box<dyn Send>) })
    }

    fn withdrawn(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            match &self.errand {
                Errand::Provision(woken) => until(woken, || self.is_withdrawn()).await,
                _ => std::future::pending().await,
            }
        })
    }

    fn vouch(&self, storage_id: &str, provenance: Provenance) {
        let mut notes = self.notes.lock();
        let known = notes.vouched.entry(storage_id.into()).or_insert(provenance);
        if provenance == Provenance::NeverUsable {
            *known = provenance;
        }
    }

    fn may_remove(self: Arc<Self>, storage_id: &str) -> BoxFuture<'_, Result<Verdict, Error>> {
        Box::pin(async move {
            self.notes.lock().found.insert(storage_id.into());
            let target = Target::Found(storage_id.into());
            let leftover = self.inquire(&target).await.map_err(Error::retry)?;
            Ok(match self.life.judge(leftover) {
                Ok(_) => Verdict::Remove(Clearance {
                    storage_id: storage_id.into(),
                    callbacks: Arc::new(Self { errand: Errand::Remove(target), ..(*self).clone() }),
                }),
                Err(doubt) => Verdict::Keep(doubt.to_string()),
            })
        })
    }

    fn leave_unresolved<'a>(
        &'a self,
        storage_id: &'a str,
        reason: &'a str,
    ) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async move {
            self.notes.lock().found.insert(storage_id.into());
            let (handles, volume) = (&self.handles, &self.request.volume_name);
            if handles.references.hold(storage_id).await {
                return Ok(());
            }
            let (subject, place) = (Subject::volume(volume, None), &self.places.current);
            let text = format!("the journal has yet to take the record of {storage_id}");
            let _waiting = trail::waiting(move || (Delay::Trouble, text.clone()));
            (|| handles.put_on_record(&subject, volume, Some(storage_id), place.clone(), reason))
                .retry(Backoff::PLUMBING.delays())
                .when(|error| matches!(error, NotAdded::Unwritten(_)))
                .await
                .map_err(Error::unknown)
        })
    }
}

pub(crate) fn backend_request(callbacks: Arc<ClaimCallbacks>, entry: &Open) -> ProvisionRequest {
    let is_replay = callbacks.life.last_send.is_some();
    let is_new = !callbacks.handles.waiting_at_start.contains(&*entry.request.volume_name);
    ProvisionRequest {
        intent: entry.request.clone(),
        created: entry.created.into(),
        is_replay,
        is_first: is_new && !is_replay && entry.request.generation == 0,
        secret: callbacks.secret.clone(),
        places: callbacks.places.clone(),
        checkpoint: Mutex::new(entry.checkpoint.clone()),
        callbacks,
    }
}
