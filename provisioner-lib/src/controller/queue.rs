//! The work queue of one term.
//!
//! kube's `Controller` forgets deleted objects and lets any update cut a backoff short. Here a job
//! outlives its object, and runs early only when it is woken on purpose.

use std::{
    any::Any,
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use crate::{
    Role,
    backoff::{Backoff, jitter},
};

/// A backend may ask for any delay, and the clock must not overflow.
const LONGEST_DELAY: Duration = Duration::from_secs(7 * 24 * 3600);

/// A kind of work, with its own limit on operations in flight so that one cannot starve another.
/// Jobs of the same name never run at once, whatever their lanes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Lane {
    /// Provisioning, by the name of the PV to be.
    Claims,
    /// Deletion and the PV finalizer, by PV name.
    Volumes,
    /// Finalizers on snapshots and clone sources.
    Sources,
    /// The rest are by PV name too.
    Refresh,
    Attachments,
    Resizes,
}

impl Lane {
    pub fn role(self) -> Role {
        match self {
            Self::Claims | Self::Volumes | Self::Sources | Self::Refresh => Role::Provision,
            Self::Attachments => Role::Attach,
            Self::Resizes => Role::Resize,
        }
    }
}

/// Something whose change is worth an early retry.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Cause {
    Class(String),
    Node(String),
    AnyNode,
    /// A claim's labels or annotations, by the name of its PV to be.
    ClaimMetadata(String),
}

/// When a job should run again, unless it is woken first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Done,
    Backoff,
    /// Backoff with a lower cap, for waits that nothing will cut short.
    BackoffUpTo(Duration),
    /// After the longest retry interval.
    Slow,
    After(Duration),
}

impl Next {
    /// For a job with two parts: keeps to whichever is not content to wait long.
    pub fn or_sooner(self, other: Self) -> Self {
        if matches!(self, Self::Done | Self::Slow) { other } else { self }
    }
}

type Job = (Lane, Arc<str>);

#[derive(Default)]
struct Slot {
    status: Status,
    failures: u32,
    causes: Vec<Cause>,
    memory: Option<Box<dyn Any + Send>>,
}

#[derive(Default)]
enum Status {
    #[default]
    Ready,
    Running {
        again: bool,
        woken: Arc<Notify>,
    },
    Parked(Instant),
}

#[derive(Default)]
struct Line {
    fresh: VecDeque<Arc<str>>,
    retries: VecDeque<Arc<str>>,
    running: usize,
}

#[derive(Default)]
struct State {
    slots: HashMap<Job, Slot>,
    lines: HashMap<Lane, Line>,
    /// Names that are running, each with the lanes that wait for it.
    busy: HashMap<Arc<str>, Vec<Lane>>,
    timers: BTreeSet<(Instant, Job)>,
    dependants: HashMap<Cause, HashSet<Job>>,
}

pub struct Queue {
    state: Mutex<State>,
    changed: Notify,
    limit: usize,
    backoff: Backoff,
}

impl Queue {
    pub fn new(limit: usize, backoff: Backoff) -> Arc<Self> {
        Arc::new(Self { state: Mutex::default(), changed: Notify::new(), limit, backoff })
    }

    /// Runs the job as soon as possible, or once more if it is running.
    pub fn wake(&self, lane: Lane, name: &str) {
        self.state.lock().wake((lane, name.into()));
        self.changed.notify_one();
    }

    pub fn wake_dependants(&self, cause: &Cause) {
        let mut state = self.state.lock();
        for job in state.dependants.get(cause).cloned().unwrap_or_default() {
            state.wake(job);
        }
        self.changed.notify_one();
    }

    /// Waits for a job that may run. There must be only one caller.
    pub async fn next(self: &Arc<Self>) -> Ticket {
        loop {
            let next_timer = {
                let mut state = self.state.lock();
                state.fire_timers();
                if let Some((job, woken)) = state.start_one(self.limit) {
                    return Ticket { queue: self.clone(), job, woken };
                }
                state.timers.first().map(|(due, _)| *due)
            };
            match next_timer {
                Some(due) => drop(timeout_at(due, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    fn delay(&self, next: Next, failures: &mut u32) -> Option<Duration> {
        let max = match next {
            Next::Done => return None,
            Next::After(delay) => return Some(delay.min(LONGEST_DELAY)),
            Next::Slow => return Some(jitter(self.backoff.max)),
            Next::Backoff => self.backoff.max,
            Next::BackoffUpTo(max) => max.min(self.backoff.max),
        };
        let earlier = std::mem::replace(failures, failures.saturating_add(1));
        Some(Backoff { max, ..self.backoff }.delay(earlier))
    }
}

impl State {
    fn wake(&mut self, job: Job) {
        match self.slots.get_mut(&job).map(|slot| &mut slot.status) {
            Some(Status::Ready) => return,
            Some(Status::Running { again, woken }) => {
                *again = true;
                return woken.notify_waiters();
            }
            Some(Status::Parked(due)) => drop(self.timers.remove(&(*due, job.clone()))),
            None => {}
        }
        self.make_ready(&job).fresh.push_back(job.1);
    }

    fn make_ready(&mut self, job: &Job) -> &mut Line {
        self.slots.entry(job.clone()).or_default().status = Status::Ready;
        self.lines.entry(job.0).or_default()
    }

    fn fire_timers(&mut self) {
        let now = Instant::now();
        while self.timers.first().is_some_and(|(due, _)| *due <= now)
            && let Some((_, job)) = self.timers.pop_first()
        {
            self.make_ready(&job).retries.push_back(job.1);
        }
    }

    fn start_one(&mut self, limit: usize) -> Option<(Job, Arc<Notify>)> {
        let job = self.lines.iter_mut().filter(|(_, line)| line.running < limit).find_map(
            |(lane, line)| {
                while let Some(name) = line.fresh.pop_front().or_else(|| line.retries.pop_front()) {
                    if let Some(waiting) = self.busy.get_mut(&name) {
                        waiting.push(*lane);
                    } else {
                        line.running += 1;
                        return Some((*lane, name));
                    }
                }
                None
            },
        )?;
        self.busy.insert(job.1.clone(), Vec::new());
        self.forget_causes(&job);
        let woken = Arc::new(Notify::new());
        self.slot(&job).status = Status::Running { again: false, woken: woken.clone() };
        Some((job, woken))
    }

    fn forget_causes(&mut self, job: &Job) {
        for cause in std::mem::take(&mut self.slot(job).causes) {
            self.forget_cause(job, &cause);
        }
    }

    fn forget_cause(&mut self, job: &Job, cause: &Cause) {
        if let Some(jobs) = self.dependants.get_mut(cause)
            && jobs.remove(job)
            && jobs.is_empty()
        {
            self.dependants.remove(cause);
        }
    }

    fn slot(&mut self, job: &Job) -> &mut Slot {
        self.slots.entry(job.clone()).or_default()
    }
}

/// The right to work on one job, until it is handed back with [`finish`](Self::finish).
pub struct Ticket {
    queue: Arc<Queue>,
    job: Job,
    woken: Arc<Notify>,
}

impl Ticket {
    pub fn lane(&self) -> Lane {
        self.job.0
    }

    pub fn name(&self) -> &str {
        &self.job.1
    }

    /// Notified each time the job is woken while it runs.
    pub fn woken(&self) -> Arc<Notify> {
        self.woken.clone()
    }

    /// Has a change of `cause` wake the job. Call it before reading the thing, so that no change
    /// can fall in between.
    pub fn depend_on(&self, cause: Cause) {
        let mut state = self.queue.state.lock();
        state.dependants.entry(cause.clone()).or_default().insert(self.job.clone());
        state.slot(&self.job).causes.push(cause);
    }

    /// Undoes [`depend_on`](Self::depend_on).
    pub fn ignore(&self, cause: &Cause) {
        self.queue.state.lock().forget_cause(&self.job, cause);
    }

    /// Takes what the job's last run left with [`remember`](Self::remember).
    pub fn recall<T: Any + Default>(&self) -> T {
        let memory = self.queue.state.lock().slot(&self.job).memory.take();
        memory.and_then(|memory| memory.downcast().ok()).map_or_else(T::default, |memory| *memory)
    }

    /// Keeps something for the job's next run. It is dropped when the job is done.
    pub fn remember(&self, memory: impl Any + Send) {
        self.queue.state.lock().slot(&self.job).memory = Some(Box::new(memory));
    }

    pub fn finish(self, next: Next) {
        let Self { queue, job, .. } = self;
        let mut state = queue.state.lock();
        state.lines.entry(job.0).or_default().running -= 1;
        for lane in state.busy.remove(&job.1).unwrap_or_default() {
            state.lines.entry(lane).or_default().fresh.push_front(job.1.clone());
        }
        let slot = state.slot(&job);
        let again = matches!(slot.status, Status::Running { again: true, .. });
        if let Some(delay) = queue.delay(next, &mut slot.failures) {
            let due = Instant::now() + delay;
            slot.status = Status::Parked(due);
            state.timers.insert((due, job.clone()));
        } else {
            state.forget_causes(&job);
            state.slots.remove(&job);
        }
        if again {
            state.wake(job);
        }
        queue.changed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn queue(limit: usize, claims: &[&str]) -> Arc<Queue> {
        let queue = Queue::new(limit, Backoff { start: SECOND, max: 60 * SECOND });
        claims.iter().for_each(|name| queue.wake(Lane::Claims, name));
        queue
    }

    fn ready(queue: &Arc<Queue>) -> Option<Ticket> {
        queue.next().now_or_never()
    }

    async fn seconds_until_retry(queue: &Arc<Queue>, ticket: Ticket) -> (f64, Ticket) {
        let start = Instant::now();
        ticket.finish(Next::Backoff);
        let ticket = queue.next().await;
        (start.elapsed().as_secs_f64(), ticket)
    }

    #[tokio::test(start_paused = true)]
    async fn backoff_grows_to_its_cap_and_never_gives_up() {
        let queue = queue(1, &["a"]);
        let mut ticket = queue.next().await;
        for attempt in 0..100 {
            let (waited, next) = seconds_until_retry(&queue, ticket).await;
            let nominal = 2_f64.powi(attempt).min(60.0);
            assert!((nominal * 0.75..=nominal + 0.002).contains(&waited), "{attempt}: {waited}");
            ticket = next;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_changed_cause_cuts_a_backoff_short_without_resetting_it() {
        let queue = queue(1, &["a"]);
        let ticket = queue.next().await;
        ticket.depend_on(Cause::Class("fast".into()));
        ticket.finish(Next::Backoff);
        queue.wake_dependants(&Cause::Class("other".into()));
        assert!(ready(&queue).is_none());
        queue.wake_dependants(&Cause::Class("fast".into()));
        let (waited, _) = seconds_until_retry(&queue, ready(&queue).unwrap()).await;
        assert!(waited >= 1.5);
    }

    #[tokio::test(start_paused = true)]
    async fn wakes_during_a_run_earn_exactly_one_more() {
        let queue = queue(9, &["a"]);
        let ticket = queue.next().await;
        queue.wake(Lane::Claims, "a");
        queue.wake(Lane::Claims, "a");
        assert!(ready(&queue).is_none());
        ticket.finish(Next::Done);
        ready(&queue).unwrap().finish(Next::Done);
        assert!(ready(&queue).is_none());
        assert!(queue.state.lock().slots.is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn one_volume_has_one_operation_across_lanes() {
        let queue = queue(9, &["a"]);
        let provision = queue.next().await;
        queue.wake(Lane::Volumes, "a");
        assert!(ready(&queue).is_none());
        provision.finish(Next::Done);
        assert_eq!(ready(&queue).unwrap().lane(), Lane::Volumes);
    }

    #[tokio::test(start_paused = true)]
    async fn a_full_lane_does_not_hold_up_another() {
        let queue = queue(1, &["a", "b"]);
        let _hanging = queue.next().await;
        queue.wake(Lane::Volumes, "c");
        assert_eq!(ready(&queue).unwrap().name(), "c");
        assert!(ready(&queue).is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn fresh_work_goes_ahead_of_retries() {
        let queue = queue(1, &["failing", "slow"]);
        queue.next().await.finish(Next::Backoff);
        let slow = queue.next().await;
        tokio::time::advance(2 * SECOND).await;
        assert!(ready(&queue).is_none());
        queue.wake(Lane::Claims, "fresh");
        slow.finish(Next::Done);
        assert_eq!(ready(&queue).unwrap().name(), "fresh");
    }

    #[tokio::test(start_paused = true)]
    async fn memory_lasts_until_the_job_is_done() {
        let queue = queue(1, &["a"]);
        let ticket = queue.next().await;
        ticket.remember(7_u8);
        ticket.finish(Next::Slow);
        let ticket = queue.next().await;
        assert_eq!(ticket.recall::<u8>(), 7);
        ticket.remember(7_u8);
        ticket.finish(Next::Done);
        queue.wake(Lane::Claims, "a");
        assert_eq!(queue.next().await.recall::<u8>(), 0);
    }
}
