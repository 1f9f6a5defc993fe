//! The journal in memory, as the leader reads and changes it.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::{
    commit::{Commit, Progress},
    entry::{Open, Record, Unresolved},
    location::{Address, Location, key_prefix, new_key, new_segment_name},
    segment::{Item, Segment, Tenure},
};
use crate::cluster::{ApiError, Cluster};

/// An entry must fit a ConfigMap's 1 MiB by itself, with its checkpoint.
const MAX_ENTRY_BYTES: usize = 900 * 1024;
/// No claim waits for an entry to be cleared, so clears gather for a while to save writes.
const CLEAR_PATIENCE: Duration = Duration::from_millis(500);
/// The same in a burst, for an entry whose claim has its PV.
const FINISH_PATIENCE: Duration = Duration::from_secs(2);
/// Segments written at once.
const CONCURRENCY: usize = 8;

#[derive(Debug, thiserror::Error)]
pub(crate) enum NotAdded {
    #[error("the request is {0} bytes, too large for the journal; shorten the claim's annotations")]
    TooLarge(usize),
    #[error("journal: {0}")]
    Unwritten(ApiError),
}

pub(crate) struct Journal {
    pub(super) cluster: Cluster,
    pub location: Location,
    pub(super) segments: Mutex<BTreeMap<String, Segment>>,
    pub(super) changed: Notify,
    /// Reaches 1 with the first whole listing.
    pub(super) loading: watch::Sender<Progress>,
}

impl Journal {
    pub(crate) fn new(cluster: &Cluster, location: Location) -> Self {
        Self {
            cluster: cluster.separate(CONCURRENCY),
            location,
            segments: Mutex::default(),
            changed: Notify::new(),
            loading: watch::Sender::default(),
        }
    }

    /// Until this completes, the journal seems to be empty.
    pub(crate) async fn loaded(&self) {
        Commit(Some((self.loading.subscribe(), 1))).durable().await;
    }

    /// What `pick` makes of each entry about one volume.
    fn about<R>(
        &self,
        volume: &str,
        mut pick: impl FnMut(Address, &Record, Tenure) -> Option<R>,
    ) -> Vec<R> {
        let prefix = key_prefix(volume);
        let mut found = Vec::new();
        for (name, segment) in &*self.segments.lock() {
            let items = segment.items.range(prefix.clone()..);
            for (key, item) in items.take_while(|(key, _)| key.starts_with(&prefix)) {
                let record = item.record.as_ref().filter(|record| record.volume() == volume);
                let address = Address { segment: name.clone(), key: key.clone() };
                found.extend(record.and_then(|record| pick(address, record, item.tenure)));
            }
        }
        found
    }

    /// A volume has several only if instances share the journal, or a former leader's write was late.
    pub(crate) fn open_entries(&self, volume: &str) -> Vec<(Address, Open)> {
        self.about(volume, |address, record, _| Some((address, record.as_open()?.clone())))
    }

    pub(crate) fn unresolved_entries(&self, volume: &str) -> Vec<(Address, Unresolved)> {
        self.about(volume, |address, record, _| match record {
            Record::Unresolved(entry) => Some((address, entry.clone())),
            Record::Open(_) => None,
        })
    }

    /// Whose each of a volume's open entries is.
    pub(crate) fn tenures(&self, volume: &str) -> Vec<Tenure> {
        self.about(volume, |_, record, tenure| record.as_open().map(|_| tenure))
    }

    /// Whether one of the volume's entries has been cleared or given up, and may still be stored as open.
    pub(crate) fn is_clearing(&self, volume: &str) -> bool {
        let prefix = key_prefix(volume);
        self.segments.lock().values().any(|segment| segment.is_clearing(&prefix))
    }

    pub(crate) fn set_tenure(&self, address: &Address, tenure: Tenure) {
        if let Some(segment) = self.segments.lock().get_mut(&address.segment)
            && let Some(item) = segment.items.get_mut(&address.key)
        {
            item.tenure = tenure;
        }
    }

    /// What `pick` makes of each open entry.
    pub(crate) fn select_open<R>(&self, pick: impl FnMut(&Open) -> Option<R>) -> Vec<R> {
        let segments = self.segments.lock();
        let items = segments.values().flat_map(|segment| segment.items.values());
        items.filter_map(|item| item.record.as_ref()?.as_open()).filter_map(pick).collect()
    }

    /// How many entries there are, and how many of them wait for an operator.
    pub(crate) fn counts(&self) -> (usize, usize) {
        let segments = self.segments.lock();
        let items = || segments.values().flat_map(|segment| segment.items.values());
        (items().count(), items().filter(|item| !item.is_open()).count())
    }

    /// Returns once the entry is stored. If the write fails, the entry is taken back, so that a
    /// ConfigMap that cannot be written keeps no claim from trying another.
    pub(crate) async fn add(&self, record: Record) -> Result<Address, NotAdded> {
        let (address, commit) = self.insert(record)?;
        let Err(error) = commit.first_try().await else { return Ok(address) };
        self.remove(&address);
        Err(NotAdded::Unwritten(error))
    }

    fn insert(&self, record: Record) -> Result<(Address, Commit), NotAdded> {
        let key = new_key(record.volume());
        let item = Item::new(record);
        if item.json.len() > MAX_ENTRY_BYTES {
            return Err(NotAdded::TooLarge(item.json.len()));
        }
        let mut segments = self.segments.lock();
        let roomy = segments.iter().find(|(_, segment)| segment.has_room_for(&item));
        let name = roomy.map_or_else(new_segment_name, |(name, _)| name.clone());
        let commit =
            segments.entry(name.clone()).or_default().set(&key, Some(item), Duration::ZERO);
        self.changed.notify_one();
        Ok((Address { segment: name, key }, commit))
    }

    /// Changes an entry, if it is still open.
    pub(crate) fn amend(&self, address: &Address, change: impl FnOnce(&mut Open)) -> Commit {
        self.amend_within(address, Duration::ZERO, change)
    }

    /// Like [`amend`](Self::amend), but in a burst the write may wait for other changes.
    pub(crate) fn amend_within(
        &self,
        address: &Address,
        patience: Duration,
        change: impl FnOnce(&mut Open),
    ) -> Commit {
        self.replace(address, patience, |mut open| {
            change(&mut open);
            Some(Record::Open(open))
        })
    }

    /// Leaves an open entry to an operator.
    pub(crate) fn give_up(
        &self,
        address: &Address,
        reason: String,
        storage_id: Option<String>,
    ) -> Commit {
        self.replace(
            address,
            Duration::ZERO,
            |Open { created, request, mut checkpoint, place, .. }| {
                checkpoint.storage_id = storage_id.or(checkpoint.storage_id);
                let volume = request.volume_name.clone();
                Some(Record::Unresolved(Unresolved {
                    created,
                    volume,
                    reason,
                    place,
                    request: Some(request),
                    checkpoint,
                }))
            },
        )
    }

    pub(crate) fn clear(&self, address: &Address) -> Commit {
        self.replace(address, Duration::ZERO, |_| None)
    }

    /// Clears an entry that holds up no further attempt.
    pub(crate) fn finish(&self, address: &Address) -> Commit {
        self.replace(address, FINISH_PATIENCE, |_| None)
    }

    /// Drops a volume's unresolved entries about this very storage.
    pub(crate) fn dismiss(&self, volume: &str, storage: &str) {
        for (address, entry) in self.unresolved_entries(volume) {
            if entry.checkpoint.storage_id.as_deref() == Some(storage) {
                self.remove(&address);
            }
        }
    }

    fn remove(&self, address: &Address) {
        if let Some(segment) = self.segments.lock().get_mut(&address.segment) {
            drop(segment.set(&address.key, None, CLEAR_PATIENCE));
        }
        self.changed.notify_one();
    }

    /// `patience` counts only while other entries of the segment are changing too.
    fn replace(
        &self,
        address: &Address,
        patience: Duration,
        change: impl FnOnce(Open) -> Option<Record>,
    ) -> Commit {
        let mut segments = self.segments.lock();
        let commit = segments.get_mut(&address.segment).and_then(|segment| {
            let record =
                change(segment.items.get(&address.key)?.record.as_ref()?.as_open()?.clone());
            let least = if record.is_some() { Duration::ZERO } else { CLEAR_PATIENCE };
            let has_company = segment.follows_another(&address.key, patience);
            let patience = if has_company { patience.max(least) } else { least };
            Some(segment.set(&address.key, record.map(Item::new), patience))
        });
        self.changed.notify_one();
        commit.unwrap_or(Commit(None))
    }
}
