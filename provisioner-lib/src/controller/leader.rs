//! The work of one term: jobs from the queue, for each role that this process holds.

use std::{collections::HashMap, ops::Deref, panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::{sync::RwLock, task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    Context, RunError, attachments, claims,
    journal::Journal,
    queue::{Lane, Next, Queue, Ticket},
    refresh, resize, sources, volumes,
};
use crate::{Error, Role, backoff::Backoff, election::Term};

pub struct Leader {
    context: Arc<Context>,
    /// The term of the first role, with which all work ends.
    pub term: Term,
    roles: Mutex<HashMap<Role, Term>>,
    pub journal: Journal,
    pub queue: Arc<Queue>,
    /// Shared to put a finalizer on a data source, exclusive to decide that it can come off.
    pub source_finalizers: RwLock<()>,
}

impl Deref for Leader {
    type Target = Context;

    fn deref(&self) -> &Context {
        &self.context
    }
}

impl Leader {
    pub async fn begin(context: &Arc<Context>, term: &Term) -> Arc<Self> {
        let journal = Journal::new(&context.cluster, context.journal_location.clone());
        if context.runs(Role::Provision) {
            journal.load().await;
        }
        let options = &context.options;
        let backoff =
            Backoff { start: options.retry_interval_start, max: options.retry_interval_max };
        let leader = Arc::new(Self {
            context: context.clone(),
            term: term.clone(),
            roles: Mutex::default(),
            journal,
            queue: Queue::new(options.worker_threads.get(), backoff),
            source_finalizers: RwLock::new(()),
        });
        *context.leader.lock() = Arc::downgrade(&leader);
        leader
    }

    /// Starts on a role's work, and queues all that may be waiting for it.
    pub fn take_up(&self, role: Role, term: Term) {
        self.roles.lock().insert(role, term);
        let wake = |lane: Lane, name: &str| {
            if lane.role() == role {
                self.queue.wake(lane, name);
            }
        };
        for volume in self.journal.select_open(|entry| Some(entry.request.volume_name.clone())) {
            wake(Lane::Claims, &volume);
        }
        self.caches.each_job(wake);
    }

    /// The role's term, if it is current.
    pub fn term_of(&self, role: Role) -> Option<Term> {
        self.roles
            .lock()
            .get(&role)
            .filter(|term| term.is_current() && self.term.is_current())
            .cloned()
    }

    pub fn confirm(&self, role: Role) -> Result<(), Error> {
        self.term_of(role).map(drop).ok_or_else(|| Error::wait("this process no longer leads"))
    }

    /// Returns once `stop` has fired and running jobs have had their time. Dropping it stops them.
    ///
    /// Fails if a chore dies: with no journal writer, say, the Lease would be held for nothing.
    pub async fn work(self: &Arc<Self>, stop: &CancellationToken) -> Result<(), RunError> {
        let mut chores = JoinSet::new();
        self.spawn(&mut chores, |leader| async move { leader.backend.while_leading().await });
        if self.runs(Role::Provision) {
            self.spawn(&mut chores, |leader| async move {
                let changed = |volume: &str| {
                    leader.wake(Lane::Claims, volume);
                    leader.wake(Lane::Volumes, volume);
                };
                leader.journal.run(changed).await
            });
            self.spawn(
                &mut chores,
                |leader| async move { sources::sweep_snapshots(&leader).await },
            );
        }

        let mut jobs = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                Some(chore) = chores.join_next() => chore.map_err(|_| RunError::died("a task of the leader"))?,
                // A job catches its own panics, so one here has left its volume locked.
                Some(job) = jobs.join_next() => job.map_err(|_| RunError::died("a task of the queue"))?,
                ticket = self.queue.next() => self.spawn(&mut jobs, |leader| leader.run(ticket)),
            }
        }
        let drained = async { while jobs.join_next().await.is_some() {} };
        if timeout(self.options.shutdown_timeout, drained).await.is_err() {
            tracing::info!(
                operations = jobs.len(),
                "leaving unfinished operations to the next leader"
            );
        }
        Ok(())
    }

    fn spawn<F>(self: &Arc<Self>, tasks: &mut JoinSet<()>, work: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (term, work) = (self.term.clone(), Box::pin(work(self.clone())));
        tasks.spawn(async move { term.confine(work).await });
    }

    async fn run(self: Arc<Self>, ticket: Ticket) {
        let Some(term) = self.term_of(ticket.lane().role()) else {
            return ticket.finish(Next::Done);
        };
        let job = match ticket.lane() {
            Lane::Claims => claims::reconcile(&self, &ticket).boxed(),
            Lane::Volumes => volumes::reconcile(&self, &ticket).boxed(),
            Lane::Sources => sources::reconcile(&self, &ticket).boxed(),
            Lane::Refresh => refresh::reconcile(&self, &ticket).boxed(),
            Lane::Attachments => attachments::reconcile(&self, &ticket).boxed(),
            Lane::Resizes => resize::reconcile(&self, &ticket).boxed(),
        };
        let job = AssertUnwindSafe(job)
            .catch_unwind()
            .instrument(tracing::error_span!("job", name = ticket.name()));
        let next = tokio::select! {
            next = term.confine(job) => next.unwrap_or(Next::Backoff),
            () = term.lapsed() => Next::Done,
        };
        ticket.finish(next);
    }
}
