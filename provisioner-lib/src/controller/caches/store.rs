//! A watch's objects, each boiled down to a summary.

use std::{collections::BTreeMap, ops::Bound};

use kube::{Resource, runtime::watcher::Event};
use parking_lot::Mutex;
use tokio::{sync::watch, time::Instant};

use crate::cluster::shown_version;

/// A relist updates the store in place and then sweeps it. That costs no second copy, and reports
/// objects that vanished while the watch was down.
pub struct Store<T> {
    contents: Mutex<Contents<T>>,
    loaded: watch::Sender<bool>,
    progress: watch::Sender<Progress>,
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

pub struct Change<T> {
    pub key: Box<str>,
    pub old: Option<T>,
    pub new: Option<T>,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self {
            contents: Mutex::new(Contents { items: BTreeMap::new(), listing: 0 }),
            loaded: watch::Sender::new(false),
            progress: watch::Sender::default(),
        }
    }
}

impl<T: Clone + PartialEq> Store<T> {
    pub fn get(&self, key: &str) -> Option<T> {
        self.contents.lock().items.get(key).map(|(item, _)| item.clone())
    }

    /// The items whose keys begin with `prefix`, each with the rest of its key.
    pub fn with_prefix(&self, prefix: &str) -> Vec<(String, T)> {
        let contents = self.contents.lock();
        let from = contents.items.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.map_while(|(key, (item, _))| Some((key.strip_prefix(prefix)?.into(), item.clone())))
            .collect()
    }

    /// Visits each item. `visit` must not use this store.
    pub fn each(&self, mut visit: impl FnMut(&str, &T)) {
        self.contents.lock().items.iter().for_each(|(key, (item, _))| visit(key, item));
    }

    /// What `pick` makes of each item, in key order. It must not use this store.
    pub fn select<R>(&self, mut pick: impl FnMut(&str, &T) -> Option<R>) -> Vec<R> {
        self.contents.lock().items.iter().filter_map(|(key, (item, _))| pick(key, item)).collect()
    }

    pub fn is_loaded(&self) -> bool {
        *self.loaded.borrow()
    }

    /// Counts a store that no watch will fill as loaded.
    pub fn stay_empty(&self) {
        self.loaded.send_replace(true);
    }

    pub async fn loaded(&self) {
        let _ = self.loaded.subscribe().wait_for(|loaded| *loaded).await;
    }

    /// Distrusts the contents until the next whole listing.
    pub fn unload(&self) {
        self.loaded.send_replace(false);
    }

    /// When the watch last showed anything.
    pub fn last_news(&self) -> Option<Instant> {
        self.progress.borrow().heard
    }

    /// Waits until the store reflects every change up to this `resourceVersion`, and has had news
    /// at or after `since`.
    pub async fn reached(&self, version: u64, since: Instant) {
        let has_reached =
            |now: &Progress| !now.is_listing && now.version >= version && now.heard >= Some(since);
        let _ = self.progress.subscribe().wait_for(has_reached).await;
    }

    /// Wraps [`apply`](Self::apply), to keep track of how far the watch has come.
    pub fn track<K: Resource, R>(&self, event: Event<K>, apply: impl FnOnce(Event<K>) -> R) -> R {
        let is_listing = matches!(event, Event::Init | Event::InitApply(_));
        let (is_fresh_start, shown) = (matches!(event, Event::Init), shown_version(&event));
        let applied = apply(event);
        self.progress.send_modify(|progress| {
            let version = if is_fresh_start { 0 } else { progress.version.max(shown) };
            *progress = Progress { is_listing, version, heard: Some(Instant::now()) };
        });
        applied
    }

    /// Takes in a watch event. `summarize` also gets the previous summary, and gives `None` for an
    /// object that is not worth keeping.
    pub fn apply<K>(
        &self,
        event: Event<K>,
        key: impl FnOnce(&K) -> String,
        summarize: impl FnOnce(K, Option<&T>) -> Option<T>,
    ) -> Vec<Change<T>> {
        let mut contents = self.contents.lock();
        let Contents { items, listing } = &mut *contents;
        let (key, object) = match event {
            Event::Init => {
                *listing = listing.wrapping_add(1);
                return Vec::new();
            }
            Event::InitDone => {
                self.loaded.send_replace(true);
                let gone = items.extract_if(.., |_, (_, seen)| seen != listing);
                return gone
                    .map(|(key, (old, _))| Change { key, old: Some(old), new: None })
                    .collect();
            }
            Event::Apply(object) | Event::InitApply(object) => (key(&object), Some(object)),
            Event::Delete(object) => (key(&object), None),
        };
        let old = items.remove(key.as_str()).map(|(old, _)| old);
        let new = object.and_then(|object| summarize(object, old.as_ref()));
        items.extend(new.clone().map(|new| (key.as_str().into(), (new, *listing))));
        if old == new { Vec::new() } else { vec![Change { key: key.into(), old, new }] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(store: &Store<u8>, events: Vec<Event<(&str, u8)>>) -> Vec<(String, Option<u8>)> {
        let apply = |event| {
            store.apply(
                event,
                |(key, _): &(&str, u8)| key.to_string(),
                |(_, value), _| (value > 0).then_some(value),
            )
        };
        events.into_iter().flat_map(apply).map(|change| (change.key.into(), change.new)).collect()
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
        assert!(!store.is_loaded());
        let rest = vec![Event::InitApply(("kept", 1)), Event::InitDone];
        assert_eq!(changes(&store, rest), [("gone".into(), None)]);
        assert_eq!((store.is_loaded(), store.get("kept")), (true, Some(1)));
    }
}
