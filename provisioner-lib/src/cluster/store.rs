//! A watch's objects, each boiled down to a summary.

use std::{collections::BTreeMap, ops::Bound, sync::Arc, time::Duration};

use kube::{Resource, runtime::watcher::Event};
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use super::{client::ApiError, rewind::shown_version};

/// A watch that has shown nothing for this long may have been cut without a sign.
const SILENCE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(10);
const PACK_EVERY: usize = 2048;

type Listener<T> = Box<dyn Fn(&Change<T>) + Send>;

/// A relist updates the store in place and then sweeps it. That costs no second copy, and reports
/// objects that vanished while the watch was down.
pub(crate) struct Store<T> {
    contents: Mutex<Contents<T>>,
    pub loaded: Loaded,
    progress: watch::Sender<Progress>,
    listeners: Mutex<Vec<Listener<T>>>,
}

/// Whether a store has had a whole listing.
#[derive(Clone, Default)]
pub(crate) struct Loaded(Arc<watch::Sender<bool>>);

impl Loaded {
    pub(crate) fn get(&self) -> bool {
        *self.0.borrow()
    }

    pub(crate) fn set(&self, is_loaded: bool) {
        self.0.send_replace(is_loaded);
    }

    pub(crate) async fn wait(&self) {
        let _ = self.0.subscribe().wait_for(|loaded| *loaded).await;
    }
}

/// How far the watch has come.
#[derive(Default)]
struct Progress {
    is_listing: bool,
    /// The highest `resourceVersion` that it has shown.
    version: u64,
    heard: Option<Instant>,
}

struct Contents<T> {
    /// Each summary, with the listing that last saw its object.
    items: BTreeMap<Box<str>, (T, u32)>,
    listing: u32,
}

/// What a summary is made from, besides its object.
pub(crate) struct Before<'a, T> {
    pub old: Option<&'a T>,
    /// False during the first listing, which shows changes that may be old.
    pub is_news: bool,
}

pub(crate) struct Change<T> {
    pub key: Arc<str>,
    pub old: Option<T>,
    pub new: Option<T>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self {
            contents: Mutex::new(Contents { items: BTreeMap::new(), listing: 0 }),
            loaded: Loaded::default(),
            listeners: Mutex::default(),
            progress: watch::Sender::default(),
        }
    }
}

impl<T: Clone + PartialEq> Store<T> {
    pub(crate) fn get(&self, key: &str) -> Option<T> {
        self.contents.lock().items.get(key).map(|(item, _)| item.clone())
    }

    /// The items whose keys begin with `prefix`.
    pub(crate) fn with_prefix(&self, prefix: &str) -> Vec<(Arc<str>, T)> {
        let contents = self.contents.lock();
        let from = contents.items.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        let found = from.take_while(|(key, _)| key.starts_with(prefix));
        found.map(|(key, (item, _))| (Arc::from(&**key), item.clone())).collect()
    }

    pub(crate) fn keys(&self) -> Vec<Arc<str>> {
        self.select(|key, _| Some(key.into()))
    }

    /// What `pick` makes of each item, in key order. It must not use this store.
    pub(crate) fn select<R>(&self, mut pick: impl FnMut(&str, &T) -> Option<R>) -> Vec<R> {
        self.contents.lock().items.iter().filter_map(|(key, (item, _))| pick(key, item)).collect()
    }

    /// Has `listener` hear of each changed summary, once the store shows it.
    pub(crate) fn listen(&self, listener: impl Fn(&Change<T>) + Send + 'static) {
        self.listeners.lock().push(Box::new(listener));
    }

    /// Waits until the store shows all that came before an object's change to `version`. If the
    /// watch has been silent, `touch` changes the object again. False if the watch stays behind.
    pub(crate) async fn catch_up(
        &self,
        version: u64,
        touch: impl Future<Output = Result<u64, ApiError>>,
    ) -> Result<bool, ApiError> {
        let heard = self.progress.borrow().heard.filter(|heard| heard.elapsed() < SILENCE);
        let since = heard.unwrap_or_else(Instant::now);
        let goal = if heard.is_some() { version } else { touch.await? };
        Ok(timeout(PATIENCE, self.reached(goal, since)).await.is_ok())
    }

    /// For a kind that is no longer watched.
    pub(crate) fn clear(&self) {
        self.loaded.set(false);
        self.progress.send_replace(Progress::default());
        let items = std::mem::take(&mut self.contents.lock().items);
        for (key, (old, _)) in items {
            let change = Change { key: key.into(), old: Some(old), new: None };
            self.listeners.lock().iter().for_each(|listener| listener(&change));
        }
    }

    /// Waits until the store reflects every change up to this `resourceVersion`, and has had news
    /// at or after `since`.
    pub(crate) async fn reached(&self, version: u64, since: Instant) {
        let has_reached =
            |now: &Progress| !now.is_listing && now.version >= version && now.heard >= Some(since);
        let _ = self.progress.subscribe().wait_for(has_reached).await;
    }

    /// Takes in a watch event. `summarize` gives `None` for an object that is not worth keeping.
    pub(crate) fn take_in<K: Resource>(
        &self,
        event: &Event<K>,
        key: impl FnOnce(&K) -> String,
        summarize: impl FnOnce(&K, Before<'_, T>) -> Option<T>,
    ) {
        let changes = self.apply(event, key, summarize);
        self.progress.send_if_modified(|progress| {
            let is_listing = matches!(event, Event::Init | Event::InitApply(_));
            let version = match event {
                Event::Init => 0,
                _ => progress.version.max(shown_version(event)),
            };
            *progress = Progress { is_listing, version, heard: Some(Instant::now()) };
            // Nobody waits for the middle of a listing.
            !is_listing
        });
        for change in &changes {
            self.listeners.lock().iter().for_each(|listener| listener(change));
        }
    }

    fn apply<K>(
        &self,
        event: &Event<K>,
        key: impl FnOnce(&K) -> String,
        summarize: impl FnOnce(&K, Before<'_, T>) -> Option<T>,
    ) -> Vec<Change<T>> {
        let mut contents = self.contents.lock();
        let Contents { items, listing } = &mut *contents;
        let (key, object) = match event {
            Event::Init => {
                *listing = listing.wrapping_add(1);
                return Vec::new();
            }
            Event::InitDone => {
                self.loaded.set(true);
                let gone = items.extract_if(.., |_, (_, seen)| seen != listing);
                return gone
                    .map(|(key, (old, _))| Change { key: key.into(), old: Some(old), new: None })
                    .collect();
            }
            Event::Apply(object) | Event::InitApply(object) => (key(object), Some(object)),
            Event::Delete(object) => (key(object), None),
        };
        let slot = items.get_mut(key.as_str());
        let before = Before { old: slot.as_ref().map(|(old, _)| old), is_news: self.loaded.get() };
        let new = object.and_then(|object| summarize(object, before));
        let old = match (slot, new.clone()) {
            (Some(slot), Some(new)) => Some(std::mem::replace(slot, (new, *listing))),
            (Some(_), None) => items.remove(key.as_str()),
            (None, Some(new)) => items.insert(key.as_str().into(), (new, *listing)),
            (None, None) => None,
        };
        let old = old.map(|(old, _)| old);
        if old.is_none() && new.is_some() && !self.loaded.get() && items.len() % PACK_EVERY == 0 {
            pack(items);
        }
        if old == new { Vec::new() } else { vec![Change { key: key.into(), old, new }] }
    }
}

/// A listing comes in key order, which leaves the tree's nodes half empty. A merge fills them.
fn pack<K: Ord, V>(items: &mut BTreeMap<K, V>) {
    let mut last = BTreeMap::from_iter(items.pop_last());
    items.append(&mut last);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(store: &Store<u8>, events: Vec<Event<(&str, u8)>>) -> Vec<(String, Option<u8>)> {
        let apply = |event| {
            store.apply(
                &event,
                |(key, _): &(&str, u8)| key.to_string(),
                |(_, value), _| (*value > 0).then_some(*value),
            )
        };
        events
            .into_iter()
            .flat_map(apply)
            .map(|change| (change.key.to_string(), change.new))
            .collect()
    }

    #[test]
    fn only_a_changed_summary_is_a_change() {
        let store = Store::default();
        let events = [("a", 1), ("a", 1), ("dull", 0), ("a", 2), ("a", 0)].map(Event::Apply);
        let values: Vec<_> =
            changes(&store, events.into()).into_iter().map(|(_, value)| value).collect();
        assert_eq!(values, [Some(1), Some(2), None]);
    }

    #[test]
    fn only_a_whole_relist_reports_what_vanished() {
        let store = Store::default();
        changes(&store, vec![Event::Apply(("kept", 1)), Event::Apply(("gone", 1))]);
        assert_eq!(
            changes(&store, vec![Event::Init, Event::InitApply(("gone", 1)), Event::Init]),
            []
        );
        assert!(!store.loaded.get());
        let rest = vec![Event::InitApply(("kept", 1)), Event::InitDone];
        assert_eq!(changes(&store, rest), [("gone".into(), None)]);
        assert_eq!((store.loaded.get(), store.get("kept")), (true, Some(1)));
    }
}
