//! What the running job waits for, at whatever depth.
//!
//! A job can be held up far below the code that knows its object: in a limiter, a poll or a request.
//! Each such place says so with [`waiting`], which finds the job through a task-local. So the cloud
//! helpers know nothing of Kubernetes, and a backend passes nothing along.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::turns::Turn;

/// A shorter wait is a step of the one around it, and no sign of trouble.
pub(crate) const LASTING: Duration = Duration::from_secs(10);

tokio::task_local! {
    static TRAIL: Arc<Trail>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Delay {
    /// In a line that is moving.
    Paced,
    Ordinary,
    Trouble,
}

#[derive(Clone, Debug)]
pub(crate) struct Holdup {
    pub since: Instant,
    pub delay: Delay,
    pub text: String,
}

type Explain = dyn Fn() -> (Delay, String) + Send + Sync;

/// One run of a job, or of a task that works for several.
#[derive(Default)]
pub(crate) struct Trail {
    turn: Turn,
    /// Outermost first.
    waits: Mutex<Vec<(Instant, Arc<Explain>)>>,
    has_acted: AtomicBool,
}

impl Trail {
    pub(crate) fn new(turn: Turn) -> Arc<Self> {
        Arc::new(Self { turn, ..Self::default() })
    }

    pub(crate) fn follow<F: Future>(
        self: &Arc<Self>,
        work: F,
    ) -> impl Future<Output = F::Output> + use<F> {
        TRAIL.scope(self.clone(), work)
    }

    /// The innermost wait that has lasted, or else the innermost of all.
    pub(crate) fn holdup(&self) -> Option<Holdup> {
        let has_lasted = |since: &Instant| since.elapsed() >= LASTING;
        let (since, explain) = {
            let waits = self.waits.lock();
            waits.iter().rfind(|(since, _)| has_lasted(since)).or(waits.last())?.clone()
        };
        let (delay, text) = explain();
        let is_early = delay == Delay::Trouble && !has_lasted(&since);
        Some(Holdup { since, delay: if is_early { Delay::Ordinary } else { delay }, text })
    }

    pub(crate) fn has_acted(&self) -> bool {
        self.has_acted.load(Ordering::Relaxed)
    }
}

/// The line that the running job stands in. Other callers share one.
pub(crate) fn turn() -> Turn {
    TRAIL.try_with(|trail| trail.turn.clone()).unwrap_or_default()
}

/// Notes that the running job does more than read.
pub(crate) fn act() {
    _ = TRAIL.try_with(|trail| trail.has_acted.store(true, Ordering::Relaxed));
}

/// Says what the running job waits for, until the result is dropped.
pub(crate) fn waiting(explain: impl Fn() -> (Delay, String) + Send + Sync + 'static) -> Waiting {
    let wait = TRAIL.try_with(|trail| {
        let explain: Arc<Explain> = Arc::new(explain);
        trail.waits.lock().push((Instant::now(), explain.clone()));
        (trail.clone(), explain)
    });
    Waiting(wait.ok())
}

/// Like [`waiting`], for work that another task does. What holds that task up is told too.
pub(crate) fn waiting_on(
    task: &Arc<Trail>,
    what: impl Fn() -> String + Send + Sync + 'static,
) -> Waiting {
    let task = task.clone();
    waiting(move || match task.holdup().filter(|behind| behind.since.elapsed() >= LASTING) {
        Some(behind) => (behind.delay, format!("{}, and {}", what(), behind.text)),
        None => (Delay::Ordinary, what()),
    })
}

#[must_use]
pub(crate) struct Waiting(Option<(Arc<Trail>, Arc<Explain>)>);

impl Drop for Waiting {
    fn drop(&mut self) {
        if let Some((trail, explain)) = &self.0 {
            trail.waits.lock().retain(|(_, other)| !Arc::ptr_eq(other, explain));
        }
    }
}
