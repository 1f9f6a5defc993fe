//! One ConfigMap of the journal: what it should hold, and how far the API server has caught up.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{
    ByteString, api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::ResourceExt;
use tokio::{sync::watch, time::Instant};

use super::{
    commit::{Commit, Progress},
    entry::Record,
    location::{FORMAT, FORMAT_LABEL, key_prefix},
};

/// Each write sends the whole segment, so it stays small. The byte limit also leaves room for
/// checkpoints below a ConfigMap's 1 MiB.
const MAX_ENTRIES: usize = 64;
const MAX_BYTES: usize = 256 * 1024;

pub(crate) struct Item {
    pub json: String,
    /// `None` if it cannot be read. It is then kept as it is.
    pub record: Option<Record>,
    pub tenure: Tenure,
}

/// Whose an open entry is. Instances that run without an election may share a journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tenure {
    /// Memory follows what is stored, so another instance or an operator can remove it.
    Untaken,
    /// This process works on it, and writes it back if it is changed or removed.
    Taken,
    /// Untaken, and the backend has said that it is another instance's.
    Declined,
}

impl Item {
    pub(crate) fn new(record: Record) -> Self {
        Self {
            json: serde_json::json!(record).to_string(),
            record: Some(record),
            tenure: Tenure::Taken,
        }
    }

    /// An open entry is looked up by its key, so under another nothing would ever finish it.
    fn read(key: &str, json: String, is_foreign: bool) -> Self {
        let is_findable = |record: &Record| {
            record.as_open().is_none() || key.starts_with(&key_prefix(record.volume()))
        };
        let record =
            serde_json::from_str(&json).ok().filter(|record| !is_foreign && is_findable(record));
        Self { json, record, tenure: Tenure::Untaken }
    }

    pub(crate) fn is_open(&self) -> bool {
        matches!(self.record, Some(Record::Open(_)))
    }
}

#[derive(Default)]
pub(crate) struct Segment {
    pub items: BTreeMap<String, Item>,
    /// The values of items that are not even text.
    binary: BTreeMap<String, ByteString>,
    /// Keys whose latest change is not yet stored, with that change's number.
    unsaved: BTreeMap<String, u64>,
    changes: u64,
    pub progress: watch::Sender<Progress>,
    /// The ConfigMap's metadata, if it exists.
    stored: Option<ObjectMeta>,
    /// Written by a release with another format, so never written by this one.
    is_foreign: bool,
    /// The newest resourceVersion that the watch has shown.
    watched_version: u64,
    /// After a failed write it is unknown what is stored.
    is_in_doubt: bool,
    /// Its last write failed, so it gets no new entries.
    pub is_shunned: bool,
    /// A policy forbids deleting it, so it is emptied instead.
    pub is_undeletable: bool,
    pub due: Option<Instant>,
    pub is_syncing: bool,
    pub failures: u32,
    /// The key of the entry that was last changed or cleared, and when.
    last_change: Option<(String, Instant)>,
}

pub(crate) enum Write {
    Nothing,
    Create(ConfigMap),
    Replace(ConfigMap),
    Delete(ObjectMeta),
}

impl Segment {
    pub(crate) fn has_room_for(&self, item: &Item) -> bool {
        let bytes: usize = self.items.values().chain([item]).map(|item| item.json.len()).sum();
        !self.is_foreign && !self.is_shunned && self.items.len() < MAX_ENTRIES && bytes <= MAX_BYTES
    }

    pub(crate) fn is_clearing(&self, prefix: &str) -> bool {
        let from = self.unsaved.range(prefix.to_owned()..).map(|(key, _)| key);
        let is_closed = |key: &String| !self.items.get(key).is_some_and(Item::is_open);
        from.take_while(|key| key.starts_with(prefix)).any(is_closed)
    }

    pub(crate) fn set(&mut self, key: &str, item: Option<Item>, patience: Duration) -> Commit {
        match item {
            Some(item) => self.items.insert(key.into(), item),
            None => self.items.remove(key),
        };
        self.touch(key, patience);
        Commit(Some((self.progress.subscribe(), self.changes)))
    }

    /// Notes a change of an entry, and says whether another entry's came within `span` before it.
    pub(crate) fn follows_another(&mut self, key: &str, span: Duration) -> bool {
        let last = self.last_change.replace((key.into(), Instant::now()));
        last.is_some_and(|(other, time)| other != key && time.elapsed() < span)
    }

    fn touch(&mut self, key: &str, patience: Duration) {
        self.changes += 1;
        self.unsaved.insert(key.into(), self.changes);
        self.schedule(patience);
    }

    /// Asks for a sync within `patience`, unless a backoff is running.
    pub(crate) fn schedule(&mut self, patience: Duration) {
        let due = Instant::now() + patience;
        self.due =
            Some(self.due.map_or(due, |set| if self.failures > 0 { set } else { set.min(due) }));
    }

    /// Notes a change that the watch has shown, which may well be one of our own.
    pub(crate) fn watched(&mut self, version: Option<&str>) {
        match version.and_then(|version| version.parse().ok()) {
            Some(version) => self.watched_version = self.watched_version.max(version),
            None => self.is_in_doubt = true,
        }
        if self.needs_reading() && !self.is_syncing {
            self.schedule(Duration::ZERO);
        }
    }

    pub(crate) fn doubt(&mut self) {
        self.is_in_doubt = true;
    }

    pub(crate) fn needs_reading(&self) -> bool {
        let version =
            self.stored.as_ref().and_then(|stored| stored.resource_version.as_ref()?.parse().ok());
        self.is_in_doubt || self.watched_version > version.unwrap_or(0)
    }

    /// Whether to read the segment now. What the watch shows from here on earns another read.
    pub(crate) fn begin_reading(&mut self) -> bool {
        let is_needed = self.needs_reading();
        (self.is_in_doubt, self.watched_version) = (false, 0);
        is_needed
    }

    /// Takes in what a read found, and returns the keys of entries that are new to us.
    ///
    /// Open entries that this process has taken are written back. Any other that has gone was
    /// cleared by its owner, or dismissed by an operator.
    pub(crate) fn absorb(&mut self, found: Option<ConfigMap>) -> Vec<String> {
        self.is_foreign = found
            .as_ref()
            .is_some_and(|map| map.labels().get(FORMAT_LABEL) != Some(&FORMAT.to_string()));

        self.stored = found.as_ref().map(|map| map.metadata.clone());
        let ConfigMap { data, binary_data, .. } = found.unwrap_or_default();
        self.binary = binary_data.unwrap_or_default();
        let mut data = data.unwrap_or_default();
        data.extend(self.binary.keys().map(|key| (key.clone(), String::new())));
        for (key, item) in std::mem::take(&mut self.items) {
            let is_unchanged = data.get(&key) == Some(&item.json);
            if !is_unchanged && item.is_open() && item.tenure == Tenure::Taken {
                self.touch(&key, Duration::ZERO);
            }
            if is_unchanged || self.unsaved.contains_key(&key) {
                self.items.insert(key, item);
            }
        }
        // An entry that was taken back before it was stored needs no write.
        self.unsaved.retain(|key, _| self.items.contains_key(key) || data.contains_key(key));
        data.retain(|key, _| !self.items.contains_key(key) && !self.unsaved.contains_key(key));
        let new_keys = data.keys().cloned().collect();
        for (key, json) in data {
            let item = Item::read(&key, json, self.is_foreign);
            self.items.insert(key, item);
        }
        if self.items.is_empty() {
            self.schedule(Duration::ZERO);
        }
        new_keys
    }

    /// The write that would store every change so far, and the number of the last of them.
    pub(crate) fn next_write(&self, blank: impl FnOnce() -> ObjectMeta) -> (Write, u64) {
        let map = |metadata| {
            let mut binary = self.binary.clone();
            binary.retain(|key, _| self.items.get(key).is_some_and(|item| item.record.is_none()));
            let text = self.items.iter().filter(|(key, _)| !binary.contains_key(*key));
            let data = text.map(|(key, item)| (key.clone(), item.json.clone())).collect();
            let binary_data = Some(binary).filter(|binary| !binary.is_empty());
            ConfigMap { metadata, data: Some(data), binary_data, immutable: None }
        };
        let write = match self.stored.clone() {
            Some(_) if self.is_foreign && self.unsaved.is_empty() => Write::Nothing,
            Some(stored) if self.items.is_empty() && !self.is_undeletable => Write::Delete(stored),
            None if self.items.is_empty() => Write::Nothing,
            _ if self.unsaved.is_empty() => Write::Nothing,
            Some(stored) => Write::Replace(map(ObjectMeta { managed_fields: None, ..stored })),
            None => Write::Create(map(blank())),
        };
        (write, self.changes)
    }

    pub(crate) fn store(&mut self, stored: Option<ObjectMeta>) {
        if stored.is_none() {
            self.watched_version = 0;
        }
        (self.stored, self.is_shunned) = (stored, false);
    }

    pub(crate) fn mark_durable(&mut self, change: u64) {
        self.unsaved.retain(|_, number| *number > change);
        self.progress.send_replace(Progress { durable: change, trouble: None });
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.stored.is_none()
            && self.items.is_empty()
            && self.unsaved.is_empty()
            && !self.needs_reading()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn fixture(index: usize) -> Item {
        let records: Vec<Record> = serde_json::from_str(include_str!("format-1.json")).unwrap();
        Item::new(records[index].clone())
    }

    fn open() -> Item {
        fixture(0)
    }

    fn unresolved() -> Item {
        fixture(1)
    }

    fn stored(format: u32, data: serde_json::Value) -> Option<ConfigMap> {
        let metadata =
            json!({"resourceVersion": "7", "labels": {FORMAT_LABEL: format.to_string()}});
        serde_json::from_value(json!({"metadata": metadata, "data": data})).unwrap()
    }

    fn keys_to_write(segment: &Segment) -> Option<Vec<String>> {
        match segment.next_write(ObjectMeta::default).0 {
            Write::Nothing => None,
            Write::Delete(_) => Some(Vec::new()),
            Write::Create(map) | Write::Replace(map) => {
                Some(map.data.unwrap().into_keys().collect())
            }
        }
    }

    #[test]
    fn only_an_open_entry_that_was_taken_is_written_back() {
        let mut segment = Segment::default();
        let (open, unresolved) = (open().json, unresolved().json);
        segment.absorb(stored(
            1,
            json!({"pvc-1.ours": open, "pvc-1.theirs": open, "kept": unresolved}),
        ));
        assert_eq!(keys_to_write(&segment), None);
        segment.items.get_mut("pvc-1.ours").unwrap().tenure = Tenure::Taken;
        segment.absorb(None);
        assert_eq!(keys_to_write(&segment).unwrap(), ["pvc-1.ours"]);
    }

    #[test]
    fn reading_back_loses_no_unsaved_change() {
        let mut segment = Segment::default();
        segment.absorb(stored(1, json!({"pvc-1.cleared": open().json})));
        drop(segment.set("pvc-1.cleared", None, Duration::ZERO));
        drop(segment.set("pvc-1.added", Some(unresolved()), Duration::ZERO));
        let new = segment
            .absorb(stored(1, json!({"pvc-1.cleared": open().json, "pvc-1.late": open().json})));
        assert_eq!(new, ["pvc-1.late"]);
        assert_eq!(keys_to_write(&segment).unwrap(), ["pvc-1.added", "pvc-1.late"]);
    }

    #[test]
    fn what_cannot_be_read_is_kept() {
        let mut segment = Segment::default();
        segment.absorb(stored(1, json!({"garbled": "{", "pvc-1.open": open().json})));
        drop(segment.set("pvc-1.open", None, Duration::ZERO));
        assert_eq!(keys_to_write(&segment).unwrap(), ["garbled"]);
    }

    #[test]
    fn another_format_is_neither_acted_on_nor_written() {
        let mut segment = Segment::default();
        segment.absorb(stored(2, json!({"pvc-1.open": open().json})));
        assert!(!segment.items["pvc-1.open"].is_open() && !segment.has_room_for(&open()));
        segment.absorb(stored(2, json!({})));
        assert_eq!(keys_to_write(&segment), None);
    }

    #[test]
    fn our_own_write_is_not_read_back() {
        let mut segment = Segment::default();
        segment.absorb(stored(1, json!({"pvc-1.open": open().json})));
        segment.watched(Some("7"));
        assert!(!segment.needs_reading());
        segment.watched(Some("10"));
        assert!(segment.needs_reading());
    }
}
