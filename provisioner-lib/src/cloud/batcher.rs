//! Merging of calls that share a key.

use std::{collections::HashMap, fmt, hash::Hash, sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{
    sync::{mpsc, oneshot},
    time::{Instant, sleep, timeout_at},
};

use super::{BatchError, CallError, Metrics, clock::later, error::Verdict, metrics::Meter};
use crate::{
    trail::{self, Trail},
    turns::Turnstile,
};

/// The pause before a throttled batch is sent again. A callback that wants better uses a limiter.
const THROTTLE_PAUSE: Duration = Duration::from_secs(1);

type Call<G, I, T, E> =
    dyn Fn(G, Vec<I>) -> BoxFuture<'static, Result<T, BatchError<I, E>>> + Send + Sync;
type Caller<T, E> = oneshot::Sender<Result<T, CallError<E>>>;
type Request<I, T, E> = (I, Caller<T, E>);

/// The settings of a [`Batcher`].
#[derive(Clone, Debug)]
#[must_use]
pub struct BatcherOptions {
    batch_size: usize,
    idle: Duration,
    max_wait: Duration,
    workers: usize,
    meter: Meter,
}

impl BatcherOptions {
    /// A batch closes at `batch_size` items. A size of 1 turns batching off.
    pub fn new(batch_size: usize) -> Self {
        Self {
            batch_size: batch_size.max(1),
            idle: Duration::from_millis(100),
            max_wait: Duration::from_secs(1),
            workers: 1,
            meter: Meter::default(),
        }
    }

    /// A batch closes when nothing has joined it for this long: 100 ms by default.
    pub fn idle(mut self, idle: Duration) -> Self {
        self.idle = idle;
        self
    }

    /// A batch closes this long after its first item came: 1 s by default.
    pub fn max_wait(mut self, max_wait: Duration) -> Self {
        self.max_wait = max_wait;
        self
    }

    /// The most calls in flight at once, over all keys: 1 by default, and at least 1.
    pub fn workers(mut self, workers: usize) -> Self {
        self.workers = workers.max(1);
        self
    }

    /// Reports to `metrics` under `name`.
    pub fn metrics(mut self, metrics: &Metrics, name: &str) -> Self {
        self.meter = metrics.meter("batcher", name);
        self
    }
}

/// Merges items `I` that share a key `G` into one call, whose reply `T` goes to all their callers.
///
/// Callers wait as futures and occupy no worker, so a batch's size does not depend on the number of
/// workers; one that finds them all busy goes on filling. A bad item is isolated and fails alone.
/// No other failure splits a batch. Batches are not ordered among themselves. Clones share them.
///
/// ```
/// use provisioner_lib::cloud::{BatchError, Batcher, BatcherOptions};
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() {
/// let tagger = Batcher::new(BatcherOptions::new(500), |tag: &str, disks: Vec<u32>| async move {
///     if disks.contains(&13) {
///         return Err(BatchError::bad_items([13], "no such disk"));
///     }
///     println!("tagged {disks:?} with {tag}");
///     Ok(())
/// });
///
/// let (a, dead, b) = tokio::join!(
///     tagger.submit("team=red", 1),
///     tagger.submit("team=red", 13),
///     tagger.submit("team=red", 2),
/// );
/// assert!(a.is_ok() && b.is_ok());
/// assert_eq!(dead.unwrap_err().to_string(), "no such disk");
/// # }
/// ```
pub struct Batcher<G, I, T, E>(Arc<Shared<G, I, T, E>>);

struct Shared<G, I, T, E> {
    call: Box<Call<G, I, T, E>>,
    options: BatcherOptions,
    workers: Turnstile,
    open: Mutex<HashMap<G, OpenBatch<I, T, E>>>,
}

/// The way into a batch's task. Dropping it closes the batch.
struct OpenBatch<I, T, E> {
    requests: mpsc::UnboundedSender<Request<I, T, E>>,
    size: usize,
    /// The batch takes its turns in the line of its first caller.
    trail: Arc<Trail>,
}

impl<G, I, T, E> Batcher<G, I, T, E>
where
    G: Clone + Eq + Hash + Send + Sync + 'static,
    I: Clone + Eq + Hash + Send + Sync + 'static,
    T: Clone + Send + 'static,
    E: Send + Sync + 'static,
{
    /// `call` gets a key and distinct items, never none. It must be safe to repeat for an item.
    pub fn new<F>(
        options: BatcherOptions,
        call: impl Fn(G, Vec<I>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<T, BatchError<I, E>>> + Send + 'static,
    {
        Self(Arc::new(Shared {
            call: Box::new(move |key, items| call(key, items).boxed()),
            workers: Turnstile::in_all(options.workers),
            options,
            open: Mutex::default(),
        }))
    }

    /// Adds `item` to the batch for `key`, and waits for the reply to the call that carries it.
    ///
    /// If the caller gives up, its item is left out of calls not yet begun. A call whose callers
    /// have all given up is dropped.
    ///
    /// # Errors
    /// If that call failed, or the item was rejected.
    pub async fn submit(&self, key: G, item: I) -> Result<T, CallError<E>> {
        let _waiting = self.0.options.meter.wait();
        let (caller, reply) = oneshot::channel();
        let (batch, name) = (self.enqueue(key, (item, caller)), self.0.options.meter.name());
        let _batched = trail::waiting_on(&batch, move || format!("in a batch for {name}"));
        reply.await.unwrap_or_else(|_| Err(CallError::stopped()))
    }

    fn enqueue(&self, key: G, request: Request<I, T, E>) -> Arc<Trail> {
        let mut open = self.0.open.lock();
        let batch = open.remove(&key).filter(|batch| !batch.requests.is_closed());
        let mut batch = batch.unwrap_or_else(|| {
            let (requests, inbox) = mpsc::unbounded_channel();
            let trail = Trail::new(trail::turn());
            tokio::spawn(trail.follow(self.0.clone().run_batch(key.clone(), inbox)));
            OpenBatch { requests, size: 0, trail }
        });
        // A request that cannot be sent is dropped, which tells its caller.
        _ = batch.requests.send(request);
        batch.size += 1;
        let trail = batch.trail.clone();
        if batch.size < self.0.options.batch_size {
            open.insert(key, batch);
        }
        trail
    }
}

impl<G: Clone + Eq + Hash, I: Clone + Eq + Hash, T: Clone, E> Shared<G, I, T, E> {
    async fn run_batch(
        self: Arc<Self>,
        key: G,
        mut inbox: mpsc::UnboundedReceiver<Request<I, T, E>>,
    ) {
        let mut requests = Vec::new();
        let latest = later(Instant::now(), self.options.max_wait);
        let deadline = || later(Instant::now(), self.options.idle).min(latest);
        while let Ok(Some(request)) = timeout_at(deadline(), inbox.recv()).await {
            requests.push(request);
        }
        let _worker = self.workers.enter(self.workers.ticket(trail::turn())).await;
        {
            let mut open = self.open.lock();
            // If our batch has filled, the one under this key is its successor.
            if !inbox.is_closed() {
                open.remove(&key);
            }
        }
        while let Ok(request) = inbox.try_recv() {
            requests.push(request);
        }
        self.send(&key, requests).await;
    }

    async fn send(&self, key: &G, requests: Vec<Request<I, T, E>>) {
        let mut items = Vec::new();
        let mut callers = HashMap::<I, Vec<_>>::new();
        for (item, caller) in requests {
            callers
                .entry(item)
                .or_insert_with_key(|item| {
                    items.push(item.clone());
                    Vec::new()
                })
                .push(caller);
        }
        let (mut parts, mut throttle) = (vec![items], None);
        while let Some(mut items) = parts.pop() {
            items.retain(|item| callers[item].iter().any(|caller| !caller.is_closed()));
            if items.is_empty() {
                continue;
            }
            let verdict = tokio::select! {
                verdict = Verdict::of(&items, |items| (self.call)(key.clone(), items)) => verdict,
                () = all_gone(&mut callers) => return,
            };
            self.options.meter.batch(items.len());
            self.options.meter.call(verdict.label());
            match verdict {
                Verdict::Answer(answer) => {
                    for caller in items.iter().filter_map(|item| callers.remove(item)).flatten() {
                        _ = caller.send(answer.clone());
                    }
                }
                Verdict::Split(halves) => parts.extend(halves),
                Verdict::Throttled => {
                    parts.push(items);
                    throttle.get_or_insert_with(|| self.options.meter.throttled());
                    sleep(THROTTLE_PAUSE).await;
                }
            }
        }
    }
}

async fn all_gone<I, T, E>(callers: &mut HashMap<I, Vec<Caller<T, E>>>) {
    for caller in callers.values_mut().flatten() {
        caller.closed().await;
    }
}

impl<G, I, T, E> Clone for Batcher<G, I, T, E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<G, I, T, E> fmt::Debug for Batcher<G, I, T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batcher").finish_non_exhaustive()
    }
}
