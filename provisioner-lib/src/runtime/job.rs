//! One run of a job, as its reconciler sees it.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

use super::{
    failure::{Failure, Reason},
    handles::Runtime,
    progress::{Dependency, Pause, Progress},
    reporter::Operation,
    terms::Terms,
};
use crate::{
    Error,
    cluster::{Severity, Subject},
    provisioner::Callbacks,
    queue::Next,
    text::for_log,
    trail::Delay,
};

/// Time enough for a step to reach the line that it will stand in.
const OPENING: Duration = Duration::from_secs(1);

pub(crate) struct Job {
    pub terms: Terms,
    /// Notified each time the job is woken while it runs.
    pub woken: Arc<Notify>,
    pub(super) runtime: Arc<Runtime>,
    pub(super) progress: Arc<Mutex<Progress>>,
    pub(super) about: Mutex<(Subject, &'static Operation)>,
    pub(super) hold: Mutex<Option<Box<dyn Send>>>,
}

impl Job {
    pub(crate) fn subject(&self) -> Subject {
        self.about.lock().0.clone()
    }

    /// Says what the job is about from here on.
    pub(crate) fn turn_to(&self, subject: Subject, operation: &'static Operation) {
        self.progress.lock().about = Some((subject.clone(), operation));
        *self.about.lock() = (subject, operation);
    }

    /// Has a change wake the job. Call it before reading the thing, so that no change can fall in
    /// between.
    pub(crate) fn depend_on(&self, dependency: Dependency) {
        self.progress.lock().dependencies.push(dependency);
    }

    /// Undoes [`depend_on`](Self::depend_on).
    pub(crate) fn ignore(&self, dependency: &Dependency) {
        self.progress.lock().dependencies.retain(|other| other != dependency);
    }

    /// Gives up the job's place and its volume, for a last wait that need hold up no one else.
    pub(crate) fn step_aside(&self) {
        drop(self.hold.lock().take());
    }

    /// If so, any further step must wait for another run.
    pub(crate) fn has_stepped_aside(&self) -> bool {
        self.hold.lock().is_none()
    }

    pub(crate) fn announce(&self, severity: Severity, reason: &str, message: &str) {
        self.runtime.reporter.announce(&self.subject(), severity, reason, message);
    }

    /// Takes a step with an event at its start. One that has to stand in line gets none: either
    /// its outcome comes soon, or a reminder gives its place.
    pub(crate) async fn announcing<T>(
        &self,
        reason: &str,
        message: String,
        step: impl Future<Output = T>,
    ) -> T {
        let mut step = pin!(step);
        let early = timeout(OPENING, step.as_mut()).await;
        let trail = self.progress.lock().trail.clone();
        let is_in_line =
            trail.and_then(|trail| trail.holdup()).is_some_and(|it| it.delay == Delay::Paced);
        let events = &self.runtime.reporter.events;
        let _under_way = (!is_in_line).then(|| events.begin(&self.subject(), reason, &message));
        match early {
            Ok(outcome) => outcome,
            Err(_) => step.await,
        }
    }

    /// Reports a failure, and says when to try again.
    pub(crate) fn report(&self, failure: &Failure) -> Next {
        let operation = self.about.lock().1;
        self.report_as(operation, failure)
    }

    pub(crate) fn report_as(&self, operation: &'static Operation, failure: &Failure) -> Next {
        let (reason, text) = (failure.reason, &failure.message);
        let handling = match reason {
            Reason::Reschedule if !operation.can_reschedule => Reason::Backend.handling(),
            reason => reason.handling(),
        };
        let is_same = |pause: &&Pause| pause.operation == operation && pause.text == *text;
        // What the last run waited for need not be told again.
        let earlier = self.progress.lock().earlier_pauses.iter().find(is_same).map(|it| it.since);
        let event =
            handling.event.filter(|severity| *severity == Severity::Warning || earlier.is_none());
        {
            let mut progress = self.progress.lock();
            if handling.event == Some(Severity::Warning) {
                progress.last_error = Some(text.clone());
            } else {
                let since = earlier.unwrap_or_else(Instant::now);
                let is_silent = reason == Reason::NotMine;
                progress.pauses.push(Pause { operation, text: text.clone(), since, is_silent });
            }
            event.inspect(|_| progress.silent_since = Instant::now());
        }
        match event {
            Some(Severity::Warning) => self.announce(Severity::Warning, operation.failed, text),
            Some(Severity::Normal) => self.announce(Severity::Normal, operation.waiting, text),
            None => tracing::debug!("{}", for_log(text)),
        }
        if let Some(reason) = handling.counted_as {
            self.runtime
                .reporter
                .metrics
                .failures
                .with_label_values(&[operation.name, reason])
                .inc();
        }
        failure.next()
    }

    /// For a backend call that needs nothing but the role's Lease to go on.
    pub(crate) fn callbacks(&self) -> JobCallbacks {
        JobCallbacks {
            runtime: self.runtime.clone(),
            terms: self.terms.clone(),
            subject: self.subject(),
        }
    }
}

pub(crate) struct JobCallbacks {
    runtime: Arc<Runtime>,
    terms: Terms,
    subject: Subject,
}

impl Callbacks for JobCallbacks {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async { self.terms.confirm() })
    }

    fn report(&self, severity: Severity, reason: &str, message: &str) {
        self.runtime.reporter.announce(&self.subject, severity, reason, message);
    }
}

/// Waits for a condition whose every change wakes the job.
pub(crate) async fn until(woken: &Notify, condition: impl Fn() -> bool) {
    loop {
        let wake = woken.notified();
        if condition() {
            return;
        }
        wake.await;
    }
}
