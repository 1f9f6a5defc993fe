//! The work of one term: load the journal, then run jobs until the term or the process ends.

use std::{ops::Deref, panic::AssertUnwindSafe, sync::Arc};

use futures::FutureExt;
use tokio::{
    sync::RwLock,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    Context, claims,
    failure::Failure,
    journal::{Address, Journal},
    queue::{Lane, Next, Queue, Ticket},
    sources, volumes,
};
use crate::{
    Error,
    backoff::Backoff,
    election::Term,
    events::{Severity, Subject},
    metrics::Standard,
};

pub struct Leader {
    context: Arc<Context>,
    pub term: Term,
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

/// Returns once `stop` has fired and running jobs have had their time. Dropping it stops them all.
pub async fn lead(context: &Arc<Context>, term: &Term, stop: &CancellationToken) {
    let Some(journal) = stop.run_until_cancelled(load_journal(context)).await else { return };
    let options = &context.options;
    let backoff = Backoff { start: options.retry_interval_start, max: options.retry_interval_max };
    let queue = Queue::new(options.worker_threads.get(), backoff);
    let leader = Arc::new(Leader {
        context: context.clone(),
        term: term.clone(),
        journal,
        queue: queue.clone(),
        source_finalizers: RwLock::new(()),
    });
    *context.leader.lock() = Arc::downgrade(&leader);
    for volume in leader.journal.select_open(|entry| Some(entry.request.volume_name.clone())) {
        queue.wake(Lane::Claims, &volume);
    }
    context.wake_all();

    let mut chores = JoinSet::new();
    leader.spawn(&mut chores, |leader| async move {
        leader.journal.run(|volume| leader.wake(Lane::Claims, volume)).await
    });
    leader.spawn(&mut chores, |leader| async move { leader.backend.while_leading().await });
    leader.spawn(&mut chores, |leader| async move { sources::sweep_snapshots(&leader).await });

    let mut jobs = JoinSet::new();
    loop {
        tokio::select! {
            biased;
            () = stop.cancelled() => break,
            Some(_) = jobs.join_next() => {}
            ticket = queue.next() => leader.spawn(&mut jobs, |leader| leader.run(ticket)),
        }
    }
    if timeout(options.shutdown_timeout, async { while jobs.join_next().await.is_some() {} })
        .await
        .is_err()
    {
        tracing::info!(operations = jobs.len(), "leaving unfinished operations to the next leader");
    }
}

async fn load_journal(context: &Context) -> Journal {
    let mut failures = 0;
    loop {
        match Journal::load(&context.cluster, context.journal_location.clone()).await {
            Ok(journal) => return journal,
            Err(error) => tracing::warn!(%error, "cannot load the journal"),
        }
        sleep(Backoff::PLUMBING.delay(failures)).await;
        failures = failures.saturating_add(1);
    }
}

/// What a failed attempt was about, for its event and its metrics.
pub struct Attempt<'a> {
    pub operation: &'static str,
    pub subject: &'a Subject,
    /// The event's reason for a Warning, and for a Normal wait.
    pub event_reasons: [&'static str; 2],
    pub standard: Option<(&'a Standard, &'a [&'a str])>,
}

impl Leader {
    fn spawn<F>(self: &Arc<Self>, tasks: &mut JoinSet<()>, work: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (term, work) = (self.term.clone(), Box::pin(work(self.clone())));
        tasks.spawn(async move { term.confine(work).await });
    }

    async fn run(self: Arc<Self>, ticket: Ticket) {
        let (job, span) = match ticket.lane() {
            Lane::Claims => (
                claims::reconcile(&self, &ticket).boxed(),
                tracing::error_span!("provision", volume = ticket.name()),
            ),
            Lane::Volumes => (
                volumes::reconcile(&self, &ticket).boxed(),
                tracing::error_span!("reclaim", volume = ticket.name()),
            ),
            Lane::Sources => (
                sources::reconcile(&self, &ticket).boxed(),
                tracing::error_span!("release", source = ticket.name()),
            ),
        };
        let next = AssertUnwindSafe(job).catch_unwind().instrument(span).await;
        ticket.finish(next.unwrap_or(Next::Backoff));
    }

    pub fn confirm_term(&self) -> Result<(), Error> {
        if self.term.is_current() {
            Ok(())
        } else {
            Err(Error::wait("this process no longer leads"))
        }
    }

    /// Tells the log, the object's events and the metrics of a failure.
    pub fn report(&self, attempt: &Attempt<'_>, failure: &Failure) -> Next {
        let handling = failure.reason.handling();
        let [warning, waiting] = attempt.event_reasons;
        match handling.event {
            Some(Severity::Warning) => {
                self.announce(attempt.subject, Severity::Warning, warning, &failure.message)
            }
            Some(Severity::Normal) => {
                self.announce(attempt.subject, Severity::Normal, waiting, &failure.message)
            }
            None => tracing::debug!("{}", failure.message),
        }
        if let Some(reason) = handling.counted_as {
            self.metrics.failures.with_label_values(&[attempt.operation, reason]).inc();
            attempt
                .standard
                .inspect(|(standard, labels)| standard.failed.with_label_values(labels).inc());
        }
        handling.next
    }

    /// An event, and the same in the log.
    pub fn announce(&self, subject: &Subject, severity: Severity, reason: &str, message: &str) {
        match severity {
            Severity::Normal => tracing::info!(object = %subject, reason, "{message}"),
            Severity::Warning => tracing::warn!(object = %subject, reason, "{message}"),
        }
        self.events.emit(subject, severity, reason, message);
    }

    pub fn announce_unresolved(
        &self,
        subject: &Subject,
        volume: &str,
        address: &Address,
        reason: &str,
    ) {
        let (namespace, Address { segment, key }) = (&self.journal_location.namespace, address);
        let message = format!(
            "Storage for {volume} may exist without a PV, and is kept. Once you have dealt with it, remove the key \
             {key} from ConfigMap {namespace}/{segment}. Cause: {reason}"
        );
        self.announce(subject, Severity::Warning, "VolumeUnresolved", &message);
    }
}
