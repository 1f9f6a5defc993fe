//! Waiting for resources to reach a state.

mod poller;
mod source;

use std::{collections::HashMap, fmt, hash::Hash, slice, sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::time::{Instant, sleep_until};

use super::{BatchError, CallError, clock::later, error::Verdict, metrics::Waiting};
use crate::trail::{self, Delay};
use poller::{Poller, Subscription};
pub use source::WaiterOptions;
use source::{Sighting, Source};

/// Wakes each caller when its resource, of id `K` and description `V`, meets its condition.
///
/// Polling per resource costs calls in proportion to the work. A [batched](Self::batched) waiter
/// makes one describe per interval however many wait, and none when nobody does. A caller is
/// answered only by a describe that began after its wait did, so it never sees a state from before
/// its own change. Clones share one poller.
///
/// ```
/// use provisioner_lib::cloud::{Waiter, WaiterOptions};
/// use std::{collections::HashMap, io, time::Duration};
///
/// async fn describe_disks(ids: Vec<u32>) -> io::Result<HashMap<u32, &'static str>> {
///     Ok(ids.into_iter().filter(|id| *id != 2).map(|id| (id, "ready")).collect())
/// }
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let options = WaiterOptions::new(Duration::from_secs(2)).batch_size(100);
/// let disks: Waiter<_, _, io::Error> =
///     Waiter::batched(options, |ids| async { Ok(describe_disks(ids).await?) });
///
/// // One describe answers both.
/// let ready = disks.watch(1).until(|disk| (disk == Some(&"ready")).then_some(()));
/// let gone = disks.watch(2).until(|disk| disk.is_none().then_some(()));
/// tokio::try_join!(ready, gone)?;
/// # Ok(()) }
/// ```
pub struct Waiter<K, V, E> {
    source: Arc<Source<K, V, E>>,
    /// Without one, every watch polls for itself.
    poller: Option<Arc<Poller<K, V, E>>>,
}

impl<K, V, E> Waiter<K, V, E>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Send + Sync + 'static,
    E: Send + Sync + 'static,
{
    /// A waiter whose callers share describes, their ids taking turns when they outnumber a batch.
    ///
    /// `describe` gets distinct ids, never none, and returns those that exist. Describes don't
    /// overlap, so it needs a time limit of its own. If it [blames items](BatchError::bad_items),
    /// the parts are described at once, without waiting for the interval.
    pub fn batched<F>(
        options: WaiterOptions,
        describe: impl Fn(Vec<K>) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<HashMap<K, V>, BatchError<K, E>>> + Send + 'static,
    {
        let describe = Box::new(move |ids| describe(ids).boxed());
        let source = Arc::new(Source { describe, options });
        Self { poller: Some(Arc::new(Poller::new(source.clone()))), source }
    }

    /// A waiter whose callers each poll for themselves, once per interval, in their own task.
    ///
    /// It serves callers who cannot share a call, as when each has its own credentials: make those
    /// a part of `K`. `describe` returns `None` for a resource that does not exist.
    pub fn unbatched<F>(
        options: WaiterOptions,
        describe: impl Fn(K) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Option<V>, E>> + Send + 'static,
    {
        let describe = Box::new(move |ids: Vec<K>| {
            let calls: Vec<_> = ids.into_iter().map(|id| (id.clone(), describe(id))).collect();
            async move {
                let mut found = HashMap::new();
                for (id, call) in calls {
                    found.extend(call.await?.map(|value| (id, value)));
                }
                Ok(found)
            }
            .boxed()
        });
        Self { source: Arc::new(Source { describe, options }), poller: None }
    }

    /// Prepares to follow `id`. Polling starts when the watch is first awaited.
    pub fn watch(&self, id: K) -> Watch<K, V, E> {
        let name = self.source.options.meter.name();
        let what = move || format!("polling {name} until the storage is as it should be");
        Watch {
            _polling: match &self.poller {
                Some(poller) => trail::waiting_on(&poller.trail, what),
                None => trail::waiting(move || (Delay::Ordinary, what())),
            },
            waiter: self.clone(),
            id,
            due: Instant::now(),
            subscription: None,
            _waiting: self.source.options.meter.wait(),
        }
    }

    /// Looks `id` up once, in the next describe that has room. `None` means that it is absent.
    ///
    /// # Errors
    /// As for [`Watch::until`].
    pub async fn get(&self, id: K) -> Result<Option<Arc<V>>, CallError<E>> {
        self.watch(id).next_answer().await
    }
}

impl<K, V, E> Clone for Waiter<K, V, E> {
    fn clone(&self) -> Self {
        Self { source: self.source.clone(), poller: self.poller.clone() }
    }
}

impl<K, V, E> fmt::Debug for Waiter<K, V, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waiter").finish_non_exhaustive()
    }
}

/// One caller's interest in one resource. Dropping it ends the polling on its behalf.
#[must_use = "a watch does nothing until it is awaited"]
pub struct Watch<K: Eq + Hash, V, E> {
    waiter: Waiter<K, V, E>,
    id: K,
    due: Instant,
    subscription: Option<Subscription<K, V, E>>,
    _waiting: Option<Waiting>,
    _polling: trail::Waiting,
}

impl<K, V, E> Watch<K, V, E>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    V: Send + Sync + 'static,
    E: Send + Sync + 'static,
{
    /// Says that a look is not worthwhile until `delay` from now.
    pub fn after(mut self, delay: Duration) -> Self {
        self.due = later(Instant::now(), delay);
        self.subscription = None;
        self
    }

    /// Shows `condition` each description, or `None` if the resource is absent, until it returns
    /// something. There is no time limit; the caller sets its own.
    ///
    /// # Errors
    /// When as many describes in a row have failed as the [patience](WaiterOptions::patience)
    /// allows, or at once when the id itself is [rejected](CallError::Rejected).
    pub async fn until<T>(
        mut self,
        mut condition: impl FnMut(Option<&V>) -> Option<T>,
    ) -> Result<T, CallError<E>> {
        loop {
            if let Some(output) = condition(self.next_answer().await?.as_deref()) {
                return Ok(output);
            }
        }
    }

    /// The outcome of the next describe, for callers that handle failures themselves. One that is
    /// slow to ask again gets the latest outcome that it has not seen.
    ///
    /// # Errors
    /// If that one describe failed. The watch goes on.
    pub async fn next(&mut self) -> Result<Option<Arc<V>>, CallError<E>> {
        let Some(poller) = &self.waiter.poller else {
            return self.poll_alone().await;
        };
        let subscription =
            self.subscription.get_or_insert_with(|| poller.join(self.id.clone(), self.due));
        subscription.next().await
    }

    async fn next_answer(&mut self) -> Sighting<V, E> {
        for _ in 1..self.waiter.source.options.patience {
            match self.next().await {
                Err(CallError::Failed(_) | CallError::Aborted(_)) => {}
                answer => return answer,
            }
        }
        self.next().await
    }

    async fn poll_alone(&mut self) -> Sighting<V, E> {
        let (source, mut throttle) = (&self.waiter.source, None);
        loop {
            sleep_until(self.due).await;
            self.due = later(Instant::now(), source.options.interval);
            if let Verdict::Answer(answer) =
                source.describe(slice::from_ref(&self.id), &mut throttle).await
            {
                return answer.map(|mut found| found.remove(&self.id).map(Arc::new));
            }
        }
    }
}

impl<K: Eq + Hash, V, E> fmt::Debug for Watch<K, V, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Watch").finish_non_exhaustive()
    }
}
