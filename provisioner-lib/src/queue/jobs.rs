//! The jobs of one kind, each in line, blocked, running or parked.

use std::{
    collections::{BTreeSet, HashMap},
    fmt::Display,
    hash::Hash,
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{
    locks::{Guard, Lock, Locks},
    next::Next,
};
use crate::{
    backoff::Backoff,
    turns::{Places, Position, Ticket, Turn},
};

pub(crate) trait Key: Clone + Ord + Hash + Display + Send + Sync + 'static {}
impl<K: Clone + Ord + Hash + Display + Send + Sync + 'static> Key for K {}

/// What a job must have before it runs.
#[derive(Clone)]
pub(crate) struct Needs {
    /// The class whose line and places it uses.
    pub class: Arc<str>,
    pub lock: Option<Lock>,
    /// What jobs that wait for the lock are told.
    pub operation: &'static str,
}

/// What an unfinished job is doing.
pub(crate) enum Standing {
    InLine(Position),
    /// This operation has its lock.
    Blocked(&'static str),
    Running,
    Parked(Instant),
}

enum Stage {
    InLine,
    Blocked(&'static str),
    Running { again: bool, woken: Arc<Notify> },
    Parked(Instant),
}

struct Slot<D> {
    needs: Needs,
    stage: Stage,
    /// These two are of the latest attempt.
    ticket: Ticket,
    queued: Instant,
    failures: u32,
    data: Arc<D>,
}

struct State<K, D> {
    slots: HashMap<K, Slot<D>>,
    places: Places<K>,
    timers: BTreeSet<(Instant, K)>,
}

/// Each job has a `D`, which lasts until it is done.
pub(crate) struct Queue<K, D> {
    state: Mutex<State<K, D>>,
    changed: Notify,
    locks: Locks,
    backoff: Backoff,
}

/// The right to run a job once. Drop `hold`, and then tell the queue to [`finish`](Queue::finish).
pub(crate) struct Run<K, D> {
    pub key: K,
    pub data: Arc<D>,
    pub turn: Turn,
    /// Notified each time the job is woken while it runs.
    pub woken: Arc<Notify>,
    /// Fires if the job's lock is one that it must give up for another.
    pub must_yield: CancellationToken,
    /// The job's place and its lock.
    pub hold: Box<dyn Send>,
}

impl<K: Key, D: Default + Send + Sync + 'static> Queue<K, D> {
    pub(crate) fn new(limit: usize, backoff: Backoff, locks: Locks) -> Arc<Self> {
        let (slots, timers) = Default::default();
        let state = Mutex::new(State { slots, places: Places::per_class(limit), timers });
        Arc::new(Self { state, changed: Notify::new(), locks, backoff })
    }

    /// Runs the job as soon as possible, or once more if it is running. Without `needs`, only a
    /// job that is unfinished is woken.
    pub(crate) fn wake(&self, key: &K, needs: Option<Needs>) -> Option<Arc<D>> {
        let state = &mut *self.state.lock();
        match (state.slots.get_mut(key), needs) {
            (Some(slot), needs) => {
                needs.into_iter().for_each(|needs| slot.needs = needs);
                match &mut slot.stage {
                    Stage::InLine | Stage::Blocked(_) => {}
                    Stage::Running { again, woken } => {
                        *again = true;
                        woken.notify_waiters();
                    }
                    Stage::Parked(due) => {
                        state.timers.remove(&(*due, key.clone()));
                        state.line_up(key, false);
                    }
                }
            }
            (None, Some(needs)) => {
                let turn = Turn { class: needs.class.clone(), is_retry: false };
                let (ticket, queued) = (state.places.ticket(turn), Instant::now());
                state.places.join(&ticket, key.clone());
                let (stage, data) = (Stage::InLine, Arc::default());
                state
                    .slots
                    .insert(key.clone(), Slot { needs, stage, ticket, queued, failures: 0, data });
            }
            (None, None) => return None,
        }
        self.changed.notify_one();
        state.slots.get(key).map(|slot| slot.data.clone())
    }

    /// Forgets a job unless it is running, and says whether it has.
    pub(crate) fn withdraw(&self, key: &K) -> bool {
        let state = &mut *self.state.lock();
        let Some(slot) = state.slots.get(key) else { return false };
        match slot.stage {
            Stage::Running { .. } => return false,
            Stage::InLine => state.places.leave(&slot.ticket),
            Stage::Parked(due) => _ = state.timers.remove(&(due, key.clone())),
            Stage::Blocked(_) => {}
        }
        state.slots.remove(key).is_some()
    }

    /// Waits for a job that may run. There must be only one caller.
    pub(crate) async fn next(self: &Arc<Self>) -> Run<K, D> {
        loop {
            let next_look = {
                let mut state = self.state.lock();
                state.fire_timers();
                while let Some(key) = state.places.admit() {
                    if let Some(run) = self.start(&mut state, key) {
                        return run;
                    }
                }
                let timer = state.timers.first().map(|(due, _)| *due);
                timer.into_iter().chain(state.places.next_look()).min()
            };
            match next_look {
                Some(time) => drop(timeout_at(time, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    /// True if the job is done but was woken while it ran. What it needed then may no longer hold,
    /// so the caller must look again and [`wake`](Self::wake) it as a new job.
    #[must_use]
    pub(crate) fn finish(&self, key: &K, next: Next) -> bool {
        let state = &mut *self.state.lock();
        let Some(slot) = state.slots.get_mut(key) else { return false };
        let again = matches!(slot.stage, Stage::Running { again: true, .. });
        match next.delay(self.backoff, &mut slot.failures) {
            None => {
                state.slots.remove(key);
                return again;
            }
            Some(_) if again => state.line_up(key, false),
            Some(delay) => {
                let due = Instant::now() + delay;
                slot.stage = Stage::Parked(due);
                state.timers.insert((due, key.clone()));
            }
        }
        self.changed.notify_one();
        false
    }

    pub(crate) fn get(&self, key: &K) -> Option<Arc<D>> {
        self.state.lock().slots.get(key).map(|slot| slot.data.clone())
    }

    /// The unfinished jobs that `pick` wants. It must not use the queue.
    pub(crate) fn select(&self, pick: impl Fn(&D) -> bool) -> Vec<(K, Arc<D>)> {
        let state = self.state.lock();
        let picked = state.slots.iter().filter(|(_, slot)| pick(&slot.data));
        picked.map(|(key, slot)| (key.clone(), slot.data.clone())).collect()
    }

    /// What the job is doing, and when its latest attempt was queued.
    pub(crate) fn standing(&self, key: &K) -> Option<(Standing, Instant)> {
        let state = self.state.lock();
        let slot = state.slots.get(key)?;
        let standing = match slot.stage {
            Stage::InLine => Standing::InLine(state.places.position(&slot.ticket)?),
            Stage::Blocked(by) => Standing::Blocked(by),
            Stage::Running { .. } => Standing::Running,
            Stage::Parked(due) => Standing::Parked(due),
        };
        Some((standing, slot.queued))
    }

    /// A job whose lock is taken gives its place back, and keeps its ticket.
    fn start(self: &Arc<Self>, state: &mut State<K, D>, key: K) -> Option<Run<K, D>> {
        let slot = state.slots.get_mut(&key)?;
        let lock = slot.needs.lock.as_ref().map(|lock| {
            let (queue, key) = (Arc::downgrade(self), key.clone());
            let unblock = move || _ = queue.upgrade().inspect(|queue| queue.unblock(&key));
            self.locks.take(lock, slot.needs.operation, unblock)
        });
        let lock = match lock.transpose() {
            Ok(lock) => lock,
            Err(by) => {
                state.places.leave(&slot.ticket);
                slot.stage = Stage::Blocked(by);
                return None;
            }
        };
        let (woken, ticket) = (Arc::new(Notify::new()), slot.ticket.clone());
        slot.stage = Stage::Running { again: false, woken: woken.clone() };
        Some(Run {
            key,
            data: slot.data.clone(),
            turn: ticket.turn.clone(),
            woken,
            must_yield: lock.as_ref().map(|lock| lock.wanted.clone()).unwrap_or_default(),
            hold: Box::new(Hold { queue: self.clone(), ticket, _lock: lock }),
        })
    }

    fn unblock(&self, key: &K) {
        let state = &mut *self.state.lock();
        // The job that was blocked may have been withdrawn, and another have its key.
        if let Some(slot) = state.slots.get_mut(key)
            && matches!(slot.stage, Stage::Blocked(_))
        {
            slot.stage = Stage::InLine;
            state.places.join(&slot.ticket, key.clone());
        }
        self.changed.notify_one();
    }
}

impl<K: Key, D> State<K, D> {
    fn line_up(&mut self, key: &K, is_retry: bool) {
        if let Some(slot) = self.slots.get_mut(key) {
            slot.ticket = self.places.ticket(Turn { class: slot.needs.class.clone(), is_retry });
            (slot.stage, slot.queued) = (Stage::InLine, Instant::now());
            self.places.join(&slot.ticket, key.clone());
        }
    }

    fn fire_timers(&mut self) {
        let now = Instant::now();
        while self.timers.first().is_some_and(|(due, _)| *due <= now)
            && let Some((_, key)) = self.timers.pop_first()
        {
            self.line_up(&key, true);
        }
    }
}

struct Hold<K, D> {
    queue: Arc<Queue<K, D>>,
    ticket: Ticket,
    _lock: Option<Guard>,
}

impl<K, D> Drop for Hold<K, D> {
    fn drop(&mut self) {
        self.queue.state.lock().places.leave(&self.ticket);
        self.queue.changed.notify_one();
    }
}
