//! Takes the steps that [`life`](super::life) decides on, for one run of one entry.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::PersistentVolume;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::{
    callbacks::{ClaimCallbacks, Errand, Notes},
    life::{Life, Outcome, Pause, Phase, Pv, Step, advance, decide},
    run::{PROVISION, Provisioning},
};
use crate::{
    Secret,
    cluster::Severity,
    journal::{Address, Commit, Open, Tenure},
    provisioner::{Places, storage_id},
    queue::Next,
    roles::provision::data_source::Source,
    runtime::{Dependency, Failure, Reason},
};

/// A write of the journal that takes longer may never succeed.
const JOURNAL_PATIENCE: Duration = Duration::from_secs(2);

/// What this term knows of an open entry beyond the journal.
pub(crate) struct Underway {
    pub address: Address,
    pub life: Life,
    met: Instant,
    notes: Arc<Mutex<Notes>>,
    /// The PV for storage that the backend has returned.
    pub unsaved: Option<Box<PersistentVolume>>,
    pub has_removed: bool,
}

impl Underway {
    pub(crate) fn new(address: Address, life: Life) -> Box<Self> {
        let (met, notes) = (Instant::now(), Arc::default());
        Box::new(Self { address, life, met, notes, unsaved: None, has_removed: false })
    }

    pub(crate) fn now(&self) -> Duration {
        self.met.elapsed()
    }

    pub(crate) fn returned_storage(&self) -> Option<String> {
        storage_id(self.unsaved.as_ref()?.spec.as_ref()?).map(Into::into)
    }
}

pub(crate) enum Ending {
    Open(Next),
    /// With `None` if the claim may start afresh at once.
    Closed(Option<Next>),
    Declined,
}

pub(crate) struct Driver<'a, 'b> {
    pub run: &'a mut Provisioning<'b>,
    pub work: Box<Underway>,
    pub entry: Open,
    /// This and the current place are read together, once a step needs them.
    pub secret: Option<Secret>,
    pub places: Places,
    /// What the last failure of `provision` or of the PV's create calls for.
    pub retry: Option<Next>,
    /// The same for the clean-up, with the failure's message or the backend's doubt.
    pub cleanup_trouble: Option<(Next, String)>,
}

impl<'a, 'b> Driver<'a, 'b> {
    pub(crate) fn begin(
        run: &'a mut Provisioning<'b>,
        work: Box<Underway>,
        entry: Open,
        secret: Option<Secret>,
    ) -> Self {
        let places = Places { made: entry.place.clone(), current: entry.place.clone() };
        Self { run, work, entry, secret, places, retry: None, cleanup_trouble: None }
    }

    pub(crate) fn resume(run: &'a mut Provisioning<'b>, work: Box<Underway>, entry: Open) -> Self {
        let request = &entry.request;
        let node = request.node.as_ref().map(|node| &*node.name);
        run.job.depend_on(Dependency::Class(request.class.name.clone()));
        run.describe(&request.class, node, Source::of(request).as_ref());
        let mut driver = Self::begin(run, work, entry, None);
        driver.take_in(Outcome::Woken);
        driver
    }

    /// An entry that stays open is left in `kept`.
    pub(crate) async fn run(mut self, kept: &mut Option<Box<Underway>>) -> Ending {
        let ending = loop {
            if self.run.job.has_stepped_aside() {
                break Ending::Open(Next::After(Duration::ZERO));
            }
            let step = decide(&self.work.life);
            tracing::debug!(?step);
            if !matches!(step, Step::Read(_) | Step::Wait(_)) {
                self.set_tenure(step);
            }
            let outcome = match step {
                Step::Read(fact) => match Box::pin(self.read(fact)).await {
                    Ok(()) => continue,
                    Err(failure) => self.unread(failure).await,
                },
                Step::Call => self.call().await,
                Step::Publish => self.publish().await,
                Step::Choose(by) => Box::pin(self.choose(by)).await,
                Step::Abandon(pass) => Box::pin(self.abandon(pass)).await,
                Step::DeleteDuplicate(pass) => Box::pin(self.delete_duplicate(pass)).await,
                Step::Wait(pause) => break Ending::Open(self.wait(pause)),
                Step::Stall => break Ending::Open(self.stall()),
                Step::Leave => break self.leave(),
                Step::Finish => {
                    self.finish().await;
                    break self.closed(false);
                }
                Step::Clear => {
                    self.await_journal(self.run.handles.journal.clear(&self.work.address)).await;
                    let has_sent = self.work.life.last_send.is_some();
                    if has_sent {
                        self.tell_of_absence();
                    }
                    let is_spent = has_sent || self.work.notes.lock().has_saved;
                    break self.closed(is_spent);
                }
                Step::Keep(doubt) => {
                    Box::pin(self.keep(doubt)).await;
                    break self.closed(true);
                }
            };
            self.take_in(outcome);
        };
        if matches!(ending, Ending::Open(_)) {
            *kept = Some(self.work);
        }
        ending
    }

    /// An entry that cannot be changed must hold up neither its volume nor its class.
    pub(super) async fn await_journal(&self, change: Commit) {
        let mut stored = Box::pin(change.durable());
        if timeout(JOURNAL_PATIENCE, &mut stored).await.is_err() {
            self.run.job.step_aside();
            self.wake_followers();
            stored.await;
        }
    }

    /// Wakes the jobs that wait for the entry to close.
    fn wake_followers(&self) {
        let inboxes = &self.run.handles.inboxes;
        inboxes.reclaim.wake(self.run.volume);
        Source::of(&self.entry.request).inspect(|source| inboxes.release.wake(source));
    }

    fn take_in(&mut self, outcome: Outcome) {
        self.work.life = advance(self.work.life, outcome, self.work.now());
    }

    /// A stalled entry is let go of, so that an operator can remove one of a closed account.
    pub(super) fn set_tenure(&self, step: Step) {
        let tenure = match step {
            Step::Leave => Tenure::Declined,
            Step::Stall => Tenure::Untaken,
            _ => Tenure::Taken,
        };
        self.run.handles.journal.set_tenure(&self.work.address, tenure);
    }

    pub(crate) fn callbacks(&self, errand: Errand) -> Arc<ClaimCallbacks> {
        Arc::new(ClaimCallbacks {
            handles: self.run.handles.clone(),
            request: self.entry.request.clone(),
            address: Some(self.work.address.clone()),
            life: self.work.life,
            secret: self.secret.clone(),
            places: self.places.clone(),
            notes: self.work.notes.clone(),
            errand,
        })
    }

    async fn unread(&mut self, failure: Failure) -> Outcome {
        // Trouble with the API server says nothing about the request.
        let counts = failure.reason != Reason::Kubernetes;
        self.report(&failure);
        if counts {
            Outcome::Failed { may_have_made: false, is_refused: false }
        } else {
            Outcome::Interrupted
        }
    }

    /// Reports a failure under the operation that is under way.
    fn report(&mut self, failure: &Failure) -> Next {
        match self.work.life.phase {
            Phase::Removing { .. } => self.report_cleanup(failure),
            _ => *self.retry.insert(self.run.report_now(failure)),
        }
    }

    fn wait(&mut self, pause: Pause) -> Next {
        match pause {
            Pause::LookAgainIn(delay) => {
                let lag = self.work.life.rules.visibility_lag.as_secs_f64().ceil();
                let message = format!(
                    "Waiting up to {lag}s to be sure that an earlier attempt left nothing behind"
                );
                self.run
                    .job
                    .report_as(PROVISION, &Reason::Waiting.because(message).retry_after(delay))
            }
            Pause::Retry => {
                let cleanup = self.cleanup_trouble.as_ref().map(|(next, _)| *next);
                cleanup.or(self.retry).unwrap_or(Next::Backoff)
            }
        }
    }

    fn stall(&mut self) -> Next {
        self.places
            .check_reach()
            .map_or_else(|error| self.report(&error.into()), |()| Next::Backoff)
    }

    fn leave(&self) -> Ending {
        let Provisioning { handles, runtime, job, volume, .. } = *self.run;
        handles.inboxes.reclaim.wake(volume);
        // With an election there is no other instance that could finish it.
        if runtime.options.leader_election {
            let Address { segment, key } = &self.work.address;
            let message = format!(
                "The backend declines an unfinished request, whose storage may exist. It stays open as the key {key} of ConfigMap {}/{segment}",
                handles.journal.location.namespace
            );
            job.announce(Severity::Warning, "ProvisioningFailed", &message);
        }
        Ending::Declined
    }

    /// Follows up on an entry that the journal has let go of.
    fn closed(&mut self, is_spent: bool) -> Ending {
        *self.run.generation = self.entry.request.generation.saturating_add(is_spent.into());
        self.wake_followers();
        let life = &self.work.life;
        let has_pv =
            life.phase == Phase::Published || life.seen.pv.is_some_and(|pv| pv != Pv::Absent);
        Ending::Closed(if has_pv { Some(Next::Done) } else { self.retry })
    }
}
