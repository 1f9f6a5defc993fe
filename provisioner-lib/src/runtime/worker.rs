//! Runs one reconciler's jobs for one term.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::{
    task::{JoinError, JoinSet},
    time::{Instant, MissedTickBehavior::Delay, interval_at, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    failure::Reason,
    handles::Runtime,
    job::Job,
    progress::{Dependency, Progress},
    reconciler::{Reconciler, Wake, Work},
    terms::Terms,
    workers::AnyWorker,
};
use crate::{
    Role,
    backoff::Backoff,
    metrics::status::{JobStatus, MAX_JOBS},
    queue::{Needs, Next, Queue, Run},
    trail::Trail,
};

const REMINDER_INTERVAL: Duration = Duration::from_secs(1);
/// At each interval. More would overflow the queue of events.
const MAX_REMINDERS: usize = 100;
const SHORTEST_SWEEP_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Record<S> {
    state: Mutex<S>,
    progress: Arc<Mutex<Progress>>,
}

pub(crate) struct Worker<R: Reconciler> {
    reconciler: R,
    role: Role,
    runtime: Arc<Runtime>,
    terms: Terms,
    queue: Arc<Queue<R::Key, Record<R::State>>>,
}

impl<R: Reconciler> Worker<R> {
    pub(crate) fn new(reconciler: R, role: Role, runtime: Arc<Runtime>, terms: Terms) -> Arc<Self> {
        let options = &runtime.options;
        let backoff =
            Backoff { start: options.retry_interval_start, max: options.retry_interval_max };
        let queue = Queue::new(options.worker_threads.get(), backoff, runtime.locks.clone());
        runtime.reporter.metrics.missed_wakeups.with_label_values(&[role.to_string()]);
        Arc::new(Self { reconciler, role, runtime, terms, queue })
    }

    /// Returns once `stop` has fired and running jobs have had their time. Dropping it stops them.
    pub(crate) async fn serve(self: Arc<Self>, stop: CancellationToken) -> Result<(), JoinError> {
        let options = &self.runtime.options;
        let sweep_interval = options.retry_interval_max.max(SHORTEST_SWEEP_INTERVAL);
        let [mut reminders, mut sweeps] = [REMINDER_INTERVAL, sweep_interval].map(|period| {
            let mut ticks = interval_at(Instant::now() + period, period);
            ticks.set_missed_tick_behavior(Delay);
            ticks
        });
        self.reconciler.backlog().iter().for_each(|key| self.enqueue(key, false));
        let mut jobs = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                () = stop.cancelled() => break,
                // A job catches its own panics, so one here has left it neither running nor queued.
                Some(job) = jobs.join_next() => job?,
                _ = reminders.tick() => self.remind(),
                _ = sweeps.tick() => self.sweep(),
                run = self.queue.next() => drop(jobs.spawn(self.terms.confine(self.clone().run(run)))),
            }
        }
        let drained = async { while jobs.join_next().await.is_some() {} };
        if timeout(options.shutdown_timeout, drained).await.is_err() {
            tracing::info!(
                operations = jobs.len(),
                "leaving unfinished operations to the next leader"
            );
        }
        Ok(())
    }

    fn enqueue(&self, key: &R::Key, is_swept: bool) {
        let mut work = self.reconciler.work(key);
        if work.is_none() && self.queue.withdraw(key) {
            // Another thread may have woken the job since that look.
            work = self.reconciler.work(key);
        }
        let (about, needs) = Option::unzip(work.map(|work| {
            let Work { subject, operation, class, lock } = work;
            ((subject, operation), Needs { class, lock, operation: operation.name })
        }));
        if let Some(record) = self.queue.wake(key, needs) {
            let mut progress = record.progress.lock();
            // The sweep can come just after a wake-up, and must not take the credit.
            progress.is_woken |= !is_swept;
            if progress.trail.is_none() && about.is_some() {
                progress.about = about;
            }
        }
    }

    /// A net under the wake-ups.
    fn sweep(&self) {
        let backlog = self.reconciler.backlog();
        backlog
            .iter()
            .filter(|key| self.queue.get(key).is_none())
            .for_each(|key| self.enqueue(key, true));
    }

    fn remind(&self) {
        let overdue = self.queue.select(|record| record.progress.lock().is_overdue());
        let reminders = overdue.iter().filter_map(|(key, record)| {
            let (standing, queued) = self.queue.standing(key)?;
            let mut progress = record.progress.lock();
            progress.remind(&standing, queued).zip(progress.about.clone())
        });
        for ((severity, message), (subject, operation)) in reminders.take(MAX_REMINDERS) {
            self.runtime.reporter.announce(&subject, severity, operation.waiting, &message);
        }
    }

    async fn run(self: Arc<Self>, run: Run<R::Key, Record<R::State>>) {
        let key = run.key.clone();
        let span = tracing::error_span!("job", name = %key);
        let next = match self.reconciler.work(&key) {
            Some(work) => self.attempt(run, work).instrument(span).await,
            None => {
                drop(run);
                Next::Done
            }
        };
        let is_done = next == Next::Done || self.reconciler.work(&key).is_none();
        if self.queue.finish(&key, if is_done { Next::Done } else { next }) {
            self.enqueue(&key, false);
        }
    }

    async fn attempt(&self, run: Run<R::Key, Record<R::State>>, work: Work) -> Next {
        let Run { key, data: record, turn, woken, must_yield, hold } = run;
        let (trail, Work { subject, operation, .. }) = (Trail::new(turn), work);
        {
            let mut progress = record.progress.lock();
            progress.attempts = progress.attempts.saturating_add(1);
            (progress.trail, progress.about) =
                (Some(trail.clone()), Some((subject.clone(), operation)));
            progress.dependencies.clear();
            tracing::debug!(
                operation = operation.name,
                attempt = progress.attempts,
                "starting a run"
            );
            progress.earlier_pauses = std::mem::take(&mut progress.pauses);
        }
        let job = Job {
            terms: self.terms.clone(),
            woken,
            runtime: self.runtime.clone(),
            progress: record.progress.clone(),
            about: Mutex::new((subject, operation)),
            hold: Mutex::new(Some(hold)),
        };
        let mut state = std::mem::take(&mut *record.state.lock());
        let reconciling = Box::pin(self.reconciler.reconcile(&key, &job, &mut state));
        let reconciling = trail.follow(AssertUnwindSafe(reconciling).catch_unwind());
        let outcome = match must_yield.run_until_cancelled(reconciling).await {
            Some(Ok(outcome)) => outcome,
            Some(Err(_)) => Err(Reason::Panic.because("the provisioner panicked; see its log")),
            None => Err(Reason::Pending.because("giving way to another operation on the volume")),
        };
        let next = outcome.unwrap_or_else(|failure| job.report(&failure));
        tracing::debug!(?next, "ending a run");
        *record.state.lock() = state;
        let mut progress = record.progress.lock();
        (progress.trail, progress.earlier_pauses) = (None, Vec::new());
        if !std::mem::replace(&mut progress.is_woken, true) && trail.has_acted() {
            tracing::warn!("the sweep found work that nothing had woken this job for");
            self.runtime
                .reporter
                .metrics
                .missed_wakeups
                .with_label_values(&[self.role.to_string()])
                .inc();
        }
        drop(progress);
        next
    }
}

impl<R: Reconciler> Wake<R::Key> for Worker<R> {
    fn wake(&self, key: &R::Key, dependency: Option<&Dependency>) {
        let depends =
            |on| self.queue.get(key).is_some_and(|it| it.progress.lock().dependencies.contains(on));
        if dependency.is_none_or(depends) {
            self.enqueue(key, false);
        }
    }
}

impl<R: Reconciler> AnyWorker for Worker<R> {
    fn role(&self) -> Option<Role> {
        self.terms.are_current().then_some(self.role)
    }

    fn wake_dependants(&self, dependency: &Dependency) {
        let dependants =
            self.queue.select(|record| record.progress.lock().dependencies.contains(dependency));
        dependants.iter().for_each(|(key, _)| self.enqueue(key, false));
    }

    fn wake_all(&self) {
        self.queue.select(|_| true).iter().for_each(|(key, _)| self.enqueue(key, false));
    }

    fn unfinished(&self) -> (usize, Vec<JobStatus>) {
        let mut jobs = self.queue.select(|_| true);
        jobs.sort_by_cached_key(|(_, record)| record.progress.lock().began);
        let oldest = jobs.iter().take(MAX_JOBS).filter_map(|(key, record)| {
            let (standing, queued) = self.queue.standing(key)?;
            record.progress.lock().status(self.role, &standing, queued)
        });
        (jobs.len(), oldest.collect())
    }
}
