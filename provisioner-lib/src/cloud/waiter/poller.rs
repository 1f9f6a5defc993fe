//! The batched waiter's poller: whose turn it is, and who hears the answer.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, watch},
    task::AbortHandle,
    time::{Instant, sleep_until, timeout_at},
};

use super::source::{Sighting, Source};
use crate::{
    cloud::{CallError, clock::later, error::Verdict},
    trail::{self, Trail, Waiting},
};

type Outlet<V, E> = watch::Sender<Option<Sighting<V, E>>>;

pub(super) struct Poller<K, V, E> {
    source: Arc<Source<K, V, E>>,
    state: Mutex<State<K, V, E>>,
    joined: Notify,
    pub(super) trail: Arc<Trail>,
}

struct State<K, V, E> {
    entries: HashMap<K, Entry<V, E>>,
    /// Numbers both turns and subscriptions.
    counter: u64,
    /// Outlives the poller, so that callers who come one after another cannot raise the rate.
    next_describe: Instant,
    /// Runs only while someone waits.
    task: Option<AbortHandle>,
}

struct Entry<V, E> {
    /// The lowest goes first.
    turn: u64,
    /// Of the first caller.
    class: Arc<str>,
    callers: HashMap<u64, Caller<V, E>>,
}

struct Caller<V, E> {
    due: Instant,
    outlet: Outlet<V, E>,
}

impl<K, V, E> Poller<K, V, E>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Send + Sync + 'static,
    E: Send + Sync + 'static,
{
    pub(super) fn new(source: Arc<Source<K, V, E>>) -> Self {
        let state = State {
            entries: HashMap::new(),
            counter: 0,
            next_describe: Instant::now(),
            task: None,
        };
        Self { source, state: Mutex::new(state), joined: Notify::new(), trail: Arc::default() }
    }

    pub(super) fn join(self: &Arc<Self>, id: K, due: Instant) -> Subscription<K, V, E> {
        let (outlet, sightings) = watch::channel(None);
        let mut state = self.state.lock();
        state.counter += 1;
        let number = state.counter;
        let entry = state.entries.entry(id.clone());
        let entry = entry.or_insert_with(|| Entry {
            turn: number,
            class: trail::turn().class,
            callers: HashMap::new(),
        });
        entry.callers.insert(number, Caller { due, outlet });
        if state.task.as_ref().is_none_or(AbortHandle::is_finished) {
            state.task = Some(tokio::spawn(self.trail.follow(self.clone().poll())).abort_handle());
        }
        self.joined.notify_one();
        Subscription { poller: self.clone(), id, number, sightings }
    }

    async fn poll(self: Arc<Self>) {
        let mut throttle = None;
        loop {
            let next_describe = self.state.lock().next_describe;
            sleep_until(next_describe).await;
            match self.take_turn() {
                Ok(batch) => self.describe(batch, &mut throttle).await,
                Err(Some(due)) => _ = timeout_at(due, self.joined.notified()).await,
                Err(None) => self.joined.notified().await,
            }
        }
    }

    /// The next batch, each id with the callers who wait for it *now*; or else when to look again.
    fn take_turn(&self) -> Result<Vec<Turn<K, V, E>>, Option<Instant>> {
        let now = Instant::now();
        let options = &self.source.options;
        let state = &mut *self.state.lock();
        if now < state.next_describe {
            return Err(Some(state.next_describe));
        }
        let is_due = |entry: &Entry<V, E>| entry.callers.values().any(|caller| caller.due <= now);
        let mut due: Vec<_> = state.entries.iter_mut().filter(|(_, entry)| is_due(entry)).collect();
        if due.is_empty() {
            let callers = state.entries.values().flat_map(|entry| entry.callers.values());
            return Err(callers.map(|caller| caller.due).min());
        }
        due.sort_unstable_by_key(|(_, entry)| entry.turn);
        // Classes take turns, so that one with a thousand stuck ids delays no other's look.
        let mut ahead = HashMap::<Arc<str>, usize>::new();
        due.sort_by_cached_key(|(_, entry)| {
            *ahead.entry(entry.class.clone()).and_modify(|n| *n += 1).or_default()
        });
        due.truncate(options.batch_size);
        state.next_describe = later(now, options.interval);
        let turns = due.into_iter().map(|(id, entry)| {
            state.counter += 1;
            entry.turn = state.counter;
            let callers = entry.callers.values().filter(|caller| caller.due <= now);
            (id.clone(), callers.map(|caller| caller.outlet.clone()).collect())
        });
        Ok(turns.collect())
    }

    async fn describe(&self, batch: Vec<Turn<K, V, E>>, throttle: &mut Option<Waiting>) {
        let mut parts = vec![batch.iter().map(|(id, _)| id.clone()).collect::<Vec<_>>()];
        let mut outlets: HashMap<_, _> = batch.into_iter().collect();
        while let Some(ids) = parts.pop() {
            let mut answer = match self.source.describe(&ids, throttle).await {
                Verdict::Answer(answer) => answer,
                Verdict::Split(halves) => {
                    parts.extend(halves);
                    continue;
                }
                Verdict::Throttled => return,
            };
            for id in &ids {
                let sighting = match &mut answer {
                    Ok(found) => Ok(found.remove(id).map(Arc::new)),
                    Err(error) => Err(error.clone()),
                };
                for outlet in outlets.remove(id).into_iter().flatten() {
                    outlet.send_replace(Some(sighting.clone()));
                }
            }
        }
    }
}

type Turn<K, V, E> = (K, Vec<Outlet<V, E>>);

/// A caller's interest in one id.
pub(super) struct Subscription<K: Eq + Hash, V, E> {
    poller: Arc<Poller<K, V, E>>,
    id: K,
    number: u64,
    sightings: watch::Receiver<Option<Sighting<V, E>>>,
}

impl<K: Eq + Hash, V, E> Subscription<K, V, E> {
    pub(super) async fn next(&mut self) -> Sighting<V, E> {
        self.sightings.changed().await.map_err(|_| CallError::stopped())?;
        let sighting = self.sightings.borrow_and_update().clone();
        sighting.unwrap_or_else(|| Err(CallError::stopped()))
    }
}

impl<K: Eq + Hash, V, E> Drop for Subscription<K, V, E> {
    fn drop(&mut self) {
        let mut state = self.poller.state.lock();
        if let Some(entry) = state.entries.get_mut(&self.id) {
            entry.callers.remove(&self.number);
            if entry.callers.is_empty() {
                state.entries.remove(&self.id);
            }
        }
        if state.entries.is_empty()
            && let Some(task) = state.task.take()
        {
            task.abort();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{convert::Infallible, time::Duration};

    use futures::future::join_all;

    use super::*;
    use crate::{
        cloud::{Waiter, WaiterOptions},
        turns::Turn,
    };

    #[tokio::test(start_paused = true)]
    async fn a_class_with_many_stuck_ids_keeps_no_other_out_of_the_next_describe() {
        let options = WaiterOptions::new(Duration::from_secs(15)).batch_size(50);
        let waiter =
            Waiter::<u32, (), Infallible>::batched(options, |_| async { Ok(HashMap::new()) });
        let class = |name: &str| Trail::new(Turn { class: name.into(), is_retry: false });
        let stuck = join_all((0..1100).map(|id| waiter.watch(id).until(|_| None::<()>)));
        let healthy = async {
            sleep_until(Instant::now() + Duration::from_secs(20)).await;
            let began = Instant::now();
            waiter.get(9999).await.unwrap();
            began.elapsed()
        };
        tokio::select! {
            _ = class("bad").follow(stuck) => unreachable!(),
            waited = class("good").follow(healthy) => assert_eq!(waited.as_secs(), 10),
        }
    }
}
