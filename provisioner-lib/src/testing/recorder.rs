//! What stands in for the controller when a backend calls back.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use futures::future::{BoxFuture, ready};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::{
    Checkpoint, Clearance, Error, Provenance, Verdict,
    cluster::Severity,
    provisioner::{Callbacks, RequestCallbacks},
    runtime::{
        gate::{Condition, Evidence, Ground},
        is_within, overlap,
    },
};

/// An event that a backend has asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Otherwise it is Normal.
    pub is_warning: bool,
    /// Its reason.
    pub reason: String,
    /// Its message.
    pub message: String,
}

/// One for each harness.
#[derive(Default)]
pub(super) struct Recorder {
    pub events: Mutex<Vec<Event>>,
    pub checkpoints: Mutex<Vec<Checkpoint>>,
    pub unresolved: Mutex<Vec<String>>,
    pub held: Mutex<BTreeSet<String>>,
    /// What the backend has vouched for, by the request's volume name.
    pub vouched: Mutex<BTreeMap<String, BTreeMap<String, Provenance>>>,
    pub withdrawal: CancellationToken,
}

impl Recorder {
    fn holds(&self, storage_id: &str) -> bool {
        self.held.lock().iter().any(|held| is_within(held, storage_id))
    }
}

impl Callbacks for Recorder {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(ready(match self.withdrawal.is_cancelled() {
            true => Err(Error::not_mine("the work is no longer wanted")),
            false => Ok(()),
        }))
    }

    fn report(&self, severity: Severity, reason: &str, message: &str) {
        let is_warning = severity == Severity::Warning;
        self.events.lock().push(Event {
            is_warning,
            reason: reason.into(),
            message: message.into(),
        });
    }
}

/// One for each request.
pub(super) struct Entry {
    pub recorder: Arc<Recorder>,
    pub volume: String,
    /// Whether a former leader wrote it. Its claim is then taken to be gone.
    pub is_inherited: bool,
    pub class_deletes: bool,
    pub storage_id: Mutex<Option<String>>,
}

impl Callbacks for Entry {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        self.recorder.confirm()
    }

    fn report(&self, severity: Severity, reason: &str, message: &str) {
        self.recorder.report(severity, reason, message);
    }
}

impl RequestCallbacks for Entry {
    fn save(&self, checkpoint: Checkpoint, _: Duration) -> BoxFuture<'_, Result<(), Error>> {
        self.storage_id.lock().clone_from(&checkpoint.storage_id);
        self.recorder.checkpoints.lock().push(checkpoint);
        Box::pin(ready(Ok(())))
    }

    fn is_held<'a>(&'a self, storage_id: &'a str) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(ready(Ok(self.recorder.holds(storage_id))))
    }

    fn reserve<'a>(&'a self, storage_id: &'a str) -> BoxFuture<'a, Result<Box<dyn Send>, Error>> {
        let is_held = self.recorder.held.lock().iter().any(|held| overlap(held, storage_id));
        Box::pin(ready(match is_held {
            true => Err(Error::not_started(format!("Waiting for {storage_id}, which a PV holds"))),
            false => Ok(Box::new(()) as Box<dyn Send>),
        }))
    }

    fn withdrawn(&self) -> BoxFuture<'_, ()> {
        Box::pin(self.recorder.withdrawal.cancelled())
    }

    fn vouch(&self, storage_id: &str, provenance: Provenance) {
        let mut all = self.recorder.vouched.lock();
        let known = all.entry(self.volume.clone()).or_default();
        if known.get(storage_id) != Some(&Provenance::NeverUsable) {
            known.insert(storage_id.into(), provenance);
        }
    }

    fn may_remove(self: Arc<Self>, storage_id: &str) -> BoxFuture<'_, Result<Verdict, Error>> {
        let vouched = self
            .recorder
            .vouched
            .lock()
            .get(&self.volume)
            .and_then(|it| it.get(storage_id).copied());
        let evidence = Evidence::default()
            .with(Condition::Unshared, !self.recorder.holds(storage_id))
            .with(Condition::Unattached, true)
            .with(Condition::NoPvSent, true)
            .with(Condition::Unusable, vouched == Some(Provenance::NeverUsable))
            .with(Condition::Made, vouched == Some(Provenance::Made))
            .with(Condition::Named, self.storage_id.lock().as_deref() == Some(storage_id))
            .with(Condition::Written, !self.is_inherited)
            .with(Condition::SameEra, self.is_inherited)
            .with(Condition::ClaimGone, self.is_inherited)
            .with(Condition::ClassDeletes, self.class_deletes);
        let likeliest = if self.is_inherited { Ground::Unwanted } else { Ground::NeverPublished };
        // A claim that has gone is no reason to refuse the removal.
        let callbacks = Arc::new(crate::provisioner::Offline::default());
        Box::pin(ready(Ok(match evidence.judge(likeliest) {
            Ok(_) => Verdict::Remove(Clearance { storage_id: storage_id.into(), callbacks }),
            Err(doubt) => Verdict::Keep(doubt.to_string()),
        })))
    }

    fn leave_unresolved<'a>(
        &'a self,
        storage_id: &'a str,
        _: &'a str,
    ) -> BoxFuture<'a, Result<(), Error>> {
        if !self.recorder.holds(storage_id) {
            self.recorder.unresolved.lock().push(storage_id.into());
        }
        Box::pin(ready(Ok(())))
    }
}
