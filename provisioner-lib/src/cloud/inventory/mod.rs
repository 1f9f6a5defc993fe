//! Look-ups by name where the API can only list everything.

mod contents;

use std::{convert::Infallible, fmt, sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, watch},
    time::{sleep, timeout},
};

use super::{CallError, Metrics, clock::SHORTEST_INTERVAL, error::contain, metrics::Meter};
use crate::trail::{self, Trail};
pub use contents::Named;
use contents::{Contents, Moment};

/// The pause after a failed listing doubles between these. Look-ups may be waiting, so it stays short.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const SLOWEST_RETRY: Duration = Duration::from_secs(30);

/// The settings of an [`Inventory`].
#[derive(Clone, Debug)]
#[must_use]
pub struct InventoryOptions {
    interval: Duration,
    lag: Duration,
    patience: u32,
    meter: Meter,
}

impl InventoryOptions {
    /// A listing begins `interval` after the last one ended, unless one is demanded sooner.
    pub fn new(interval: Duration) -> Self {
        Self {
            interval: interval.max(SHORTEST_INTERVAL),
            lag: Duration::ZERO,
            patience: 3,
            meter: Meter::default(),
        }
    }

    /// How long a change may take to show in the server's listings: no time by default.
    ///
    /// A local change outlives the listings that begin within this time of it. A name that is
    /// found absent within this time of a run's start needs a new listing once it has passed.
    pub fn lag(mut self, lag: Duration) -> Self {
        self.lag = lag;
        self
    }

    /// How many listings must fail in a row before those who wait for one are told: 3 by default.
    pub fn patience(mut self, failures: u32) -> Self {
        self.patience = failures;
        self
    }

    /// Reports to `metrics` under `name`.
    pub fn metrics(mut self, metrics: &Metrics, name: &str) -> Self {
        self.meter = metrics.meter("inventory", name);
        self
    }
}

/// Answers look-ups by name from a polled listing, which local creates and deletes keep true.
///
/// A cache that wrongly says "absent" causes a duplicate, so this one gives no answer before its
/// first whole listing, takes nothing from a listing that failed part-way, and lets a local change
/// outlive a listing that began before it. Clones share the contents.
///
/// ```
/// use provisioner_lib::cloud::{Inventory, InventoryOptions, Named};
/// use std::{io, time::Duration};
///
/// #[derive(Clone)]
/// struct Disk { id: String, name: String }
///
/// impl Named for Disk {
///     fn id(&self) -> &str { &self.id }
///     fn name(&self) -> &str { &self.name }
/// }
/// # async fn list_disks() -> io::Result<Vec<Disk>> { Ok(vec![]) }
/// # async fn create_disk(name: &str) -> io::Result<Disk> {
/// #     Ok(Disk { id: "d-1".into(), name: name.into() })
/// # }
///
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let disks = Inventory::new(InventoryOptions::new(Duration::from_secs(600)));
/// tokio::spawn(disks.run(list_disks));
///
/// if disks.lookup("logs").await?.is_empty() {
///     let creation = disks.creating("logs");
///     creation.created(create_disk("logs").await?);
/// }
/// assert_eq!(disks.lookup("logs").await?.len(), 1);
/// # Ok(()) }
/// ```
pub struct Inventory<V, E>(Arc<Shared<V, E>>);

struct Shared<V, E> {
    state: watch::Sender<State<V, E>>,
    /// Held by the one poller.
    polling: Mutex<()>,
    options: InventoryOptions,
    /// Of the polling.
    trail: Arc<Trail>,
}

struct State<V, E> {
    contents: Contents<V>,
    /// When the running poller's last whole listing began.
    listed: Option<Moment>,
    /// Set once listings have failed too often in a row.
    failure: Option<CallError<E>>,
    /// Someone needs a listing begun after this.
    demand: Option<Moment>,
}

impl<V: Named, E> Inventory<V, E> {
    /// An inventory that answers nothing until it is [run](Self::run).
    pub fn new(options: InventoryOptions) -> Self {
        let contents = Contents::new(options.lag);
        let state = State { contents, listed: None, failure: None, demand: None };
        Self(Arc::new(Shared {
            state: watch::Sender::new(state),
            polling: Mutex::new(()),
            options,
            trail: Arc::default(),
        }))
    }

    /// The poller. `list` returns every resource, from all pages, or fails.
    ///
    /// Once the future is dropped, others may change the resources unseen, so look-ups wait again
    /// for a whole listing of the next run. A second run waits for the first to be dropped.
    pub fn run<L, F>(&self, list: L) -> impl Future<Output = Infallible> + use<V, E, L, F>
    where
        L: FnMut() -> F,
        F: Future<Output = Result<Vec<V>, E>>,
    {
        self.0.trail.follow(self.0.clone().poll(list))
    }

    /// Every resource of this name, in the order of their ids.
    ///
    /// Waits if there is no whole listing yet, or none since a [`Creation`] of this name was left
    /// in doubt. Otherwise it answers at once, even while listings fail.
    ///
    /// # Errors
    /// If it has to wait and listings [keep failing](InventoryOptions::patience).
    pub async fn lookup(&self, name: &str) -> Result<Vec<V>, CallError<E>> {
        let doubted = self.0.state.borrow().contents.doubted(name);
        let found = self.0.read(doubted, |contents| contents.named(name)).await?;
        self.0.amend(|contents| contents.inherit_doubt(name));
        Ok(found)
    }

    /// Waits for a whole listing that begins after now. Callers share it.
    ///
    /// # Errors
    /// If listings [keep failing](InventoryOptions::patience).
    pub async fn refresh(&self) -> Result<(), CallError<E>> {
        let now = self.0.state.borrow().contents.now();
        self.0.read(Some(now), |_| ()).await
    }

    /// Call this before sending a create, so that a lost reply cannot hide what it made.
    pub fn creating(&self, name: &str) -> Creation<V, E> {
        Creation { inventory: self.clone(), doubted: Some(name.to_owned()) }
    }

    /// Records a resource that was just created, or seen in a newer state.
    pub fn insert(&self, resource: V) {
        self.0.amend(|contents| contents.record(resource.id().to_owned(), Some(resource)));
    }

    /// Records that a resource is gone.
    pub fn remove(&self, id: &str) {
        self.0.amend(|contents| contents.record(id.to_owned(), None));
    }
}

impl<V: Named, E> Shared<V, E> {
    /// Changes the contents without waking those who wait for a listing.
    fn amend(&self, change: impl FnOnce(&mut Contents<V>)) {
        self.state.send_if_modified(|state| {
            change(&mut state.contents);
            false
        });
    }

    async fn read<T>(
        &self,
        after: Option<Moment>,
        read: impl FnOnce(&Contents<V>) -> T,
    ) -> Result<T, CallError<E>> {
        let _waiting = self.options.meter.wait();
        let name = self.options.meter.name();
        let _listing = trail::waiting_on(&self.trail, move || {
            format!("the listing of {name} is not yet whole")
        });
        if let Some(after) = after {
            self.state.send_if_modified(|state| {
                let is_new = state.demand.is_none_or(|demand| after.is_after(demand));
                if is_new {
                    state.demand = Some(after);
                }
                is_new
            });
        }
        let ready = |state: &State<V, E>| {
            state.listed.is_some_and(|began| after.is_none_or(|after| began.is_after(after)))
        };
        let mut changes = self.state.subscribe();
        let state = changes.wait_for(|state| ready(state) || state.failure.is_some()).await;
        let state = state.map_err(|_| CallError::stopped())?;
        match &state.failure {
            Some(failure) if !ready(&state) => Err(failure.clone()),
            _ => Ok(read(&state.contents)),
        }
    }

    async fn poll<F>(self: Arc<Self>, mut list: impl FnMut() -> F) -> Infallible
    where
        F: Future<Output = Result<Vec<V>, E>>,
    {
        let _alone = self.polling.lock().await;
        let _run = Run(&self.state);
        self.amend(Contents::take_over);
        let mut resources = self.options.meter.resources();
        let mut changes = self.state.subscribe();
        loop {
            let (began, listing) = self.list_whole(&mut list).await;
            resources.set(listing.len() as f64);
            self.state.send_modify(|state| {
                state.contents.install(began, listing);
                state.listed = Some(began);
                state.failure = None;
            });
            let unmet = |state: &State<V, E>| state.demand.is_some_and(|at| !began.is_after(at));
            _ = timeout(self.options.interval, changes.wait_for(unmet)).await;
        }
    }

    async fn list_whole<F>(&self, list: &mut impl FnMut() -> F) -> (Moment, Vec<V>)
    where
        F: Future<Output = Result<Vec<V>, E>>,
    {
        let mut pause = FIRST_RETRY;
        let mut patience = self.options.patience;
        loop {
            self.amend(Contents::begin_listing);
            let began = self.state.borrow().contents.now();
            let failure = match contain(&mut *list).await {
                Ok(Ok(listing)) => {
                    self.options.meter.call("ok");
                    return (began, listing);
                }
                Ok(Err(error)) => CallError::Failed(error.into()),
                Err(panic) => panic,
            };
            self.options.meter.call("failed");
            patience = patience.saturating_sub(1);
            if patience == 0 {
                self.state.send_modify(|state| state.failure = Some(failure));
            }
            sleep(pause.min(self.options.interval)).await;
            pause = (pause * 2).min(SLOWEST_RETRY);
        }
    }
}

/// Withdraws a poller's listing when the poller goes.
struct Run<'a, V, E>(&'a watch::Sender<State<V, E>>);

impl<V, E> Drop for Run<'_, V, E> {
    fn drop(&mut self) {
        self.0.send_modify(|state| (state.listed, state.failure) = (None, None));
    }
}

/// A create in flight. If it is dropped unsettled, by `?` or by cancellation, the resource may
/// exist, and the next look-up of its name waits for a new listing.
#[must_use = "dropping it at once puts the name in doubt"]
pub struct Creation<V: Named, E> {
    inventory: Inventory<V, E>,
    doubted: Option<String>,
}

impl<V: Named, E> Creation<V, E> {
    /// The create made, or found, this resource.
    pub fn created(mut self, resource: V) {
        self.doubted = None;
        self.inventory.insert(resource);
    }

    /// The create certainly made nothing.
    pub fn refused(mut self) {
        self.doubted = None;
    }
}

impl<V: Named, E> Drop for Creation<V, E> {
    fn drop(&mut self) {
        if let Some(name) = self.doubted.take() {
            self.inventory.0.amend(|contents| contents.doubt(name));
        }
    }
}

impl<V, E> Clone for Inventory<V, E> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<V, E> fmt::Debug for Inventory<V, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inventory").finish_non_exhaustive()
    }
}

impl<V: Named, E> fmt::Debug for Creation<V, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Creation").field("name", &self.doubted).finish_non_exhaustive()
    }
}
