//! The record of provisions that have begun and have no PV yet, kept in ConfigMaps.
//!
//! A change takes effect in memory at once, and the [`writer`] makes the API server follow. So
//! changes never fail, they only take longer to become durable, and all that arrive during one
//! write share the next.

mod entry;
mod operator;
#[cfg(test)]
mod properties;
mod segment;
mod writer;

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::{backoff::Backoff, cluster::Cluster, text};
pub use entry::{Open, Record, Unresolved};
pub use segment::Tenure;
use segment::{Commit, Item, Segment};

pub const FORMAT: u32 = 1;
const FORMAT_LABEL: &str = "provisioner-lib/journal-format";
const SCOPE_LABEL: &str = "provisioner-lib/journal";

/// An entry must fit a ConfigMap's 1 MiB by itself, with its checkpoint.
const MAX_ENTRY_BYTES: usize = 900 * 1024;
/// No claim waits for an entry to be cleared, so clears gather for a while to save writes.
const CLEAR_PATIENCE: Duration = Duration::from_millis(500);
/// Segments written at once.
const CONCURRENCY: usize = 8;

#[derive(Clone, Debug)]
pub struct Location {
    pub namespace: String,
    pub scope: String,
}

impl Location {
    /// The scope as a label value. One that had to be altered gets a hash, to stay distinct.
    fn label(&self) -> String {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let safe = self.scope.replace(|c| !allowed(c), "-");
        let safe = text::truncate(&safe, 54).trim_matches(['-', '_', '.']);
        match safe {
            _ if safe == self.scope => safe.into(),
            "" => format!("{:08x}", text::fnv1(&self.scope)),
            _ => format!("{safe}-{:08x}", text::fnv1(&self.scope)),
        }
    }

    fn selector(&self) -> String {
        format!("{SCOPE_LABEL}={}", self.label())
    }
}

/// Where an entry is: a ConfigMap's name, and a key in its data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub segment: String,
    pub key: String,
}

#[derive(Debug, thiserror::Error)]
#[error("the request is {0} bytes, too large for the journal; shorten the claim's annotations")]
pub struct TooLarge(usize);

pub struct Journal {
    cluster: Cluster,
    location: Location,
    segments: Mutex<BTreeMap<String, Segment>>,
    changed: Notify,
}

impl Journal {
    pub fn new(cluster: &Cluster, location: Location) -> Self {
        Self {
            cluster: cluster.separate(CONCURRENCY),
            location,
            segments: Mutex::default(),
            changed: Notify::new(),
        }
    }

    /// Reads the whole journal, trying for as long as it takes.
    pub async fn load(&self) {
        let mut absorb = |map: ConfigMap| {
            let name = map.name_any();
            writer::absorb(&name, self.segments.lock().entry(name.clone()).or_default(), Some(map));
        };
        let (namespace, selector) = (&self.location.namespace, self.location.selector());
        let mut failures = 0;
        while let Err(error) =
            self.cluster.list(Some(namespace), Some(&selector), &mut absorb).await
        {
            tracing::warn!(%error, "cannot load the journal");
            self.segments.lock().clear();
            tokio::time::sleep(Backoff::PLUMBING.delay(failures)).await;
            failures = failures.saturating_add(1);
        }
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
    pub fn open_entries(&self, volume: &str) -> Vec<(Address, Open)> {
        self.about(volume, |address, record, _| Some((address, record.as_open()?.clone())))
    }

    pub fn unresolved_entries(&self, volume: &str) -> Vec<(Address, Unresolved)> {
        self.about(volume, |address, record, _| match record {
            Record::Unresolved(entry) => Some((address, entry.clone())),
            Record::Open(_) => None,
        })
    }

    /// Whose each of a volume's open entries is.
    pub fn tenures(&self, volume: &str) -> Vec<Tenure> {
        self.about(volume, |_, record, tenure| record.as_open().map(|_| tenure))
    }

    pub fn set_tenure(&self, address: &Address, tenure: Tenure) {
        if let Some(segment) = self.segments.lock().get_mut(&address.segment)
            && let Some(item) = segment.items.get_mut(&address.key)
        {
            item.tenure = tenure;
        }
    }

    /// What `pick` makes of each open entry.
    pub fn select_open<R>(&self, pick: impl FnMut(&Open) -> Option<R>) -> Vec<R> {
        let segments = self.segments.lock();
        let items = segments.values().flat_map(|segment| segment.items.values());
        items.filter_map(|item| item.record.as_ref()?.as_open()).filter_map(pick).collect()
    }

    /// How many entries there are, and how many of them wait for an operator.
    pub fn counts(&self) -> (usize, usize) {
        let segments = self.segments.lock();
        let items = || segments.values().flat_map(|segment| segment.items.values());
        (items().count(), items().filter(|item| !item.is_open()).count())
    }

    pub fn add(&self, record: Record) -> Result<(Address, Commit), TooLarge> {
        let key = key_prefix(record.volume()) + &text::random_suffix(6);
        let item = Item::new(record);
        if item.json.len() > MAX_ENTRY_BYTES {
            return Err(TooLarge(item.json.len()));
        }
        let mut segments = self.segments.lock();
        let roomy = segments.iter().find(|(_, segment)| segment.has_room_for(&item));
        let name = roomy.map_or_else(
            || format!("provisioner-journal-{}", text::random_suffix(12)),
            |(name, _)| name.clone(),
        );
        let commit =
            segments.entry(name.clone()).or_default().set(&key, Some(item), Duration::ZERO);
        self.changed.notify_one();
        Ok((Address { segment: name, key }, commit))
    }

    /// Changes an entry, if it is still open.
    pub fn amend(&self, address: &Address, change: impl FnOnce(&mut Open)) -> Commit {
        self.replace(address, |mut open| {
            change(&mut open);
            Some(Record::Open(open))
        })
    }

    /// Leaves an open entry to an operator.
    pub fn give_up(&self, address: &Address, reason: String, storage_id: Option<String>) -> Commit {
        self.replace(address, |Open { created, request, mut checkpoint, place, .. }| {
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
        })
    }

    pub fn clear(&self, address: &Address) -> Commit {
        self.replace(address, |_| None)
    }

    /// Drops a volume's unresolved entries about this very storage.
    pub fn dismiss(&self, volume: &str, storage: &str) {
        for (address, entry) in self.unresolved_entries(volume) {
            if entry.checkpoint.storage_id.as_deref() == Some(storage)
                && let Some(segment) = self.segments.lock().get_mut(&address.segment)
            {
                drop(segment.set(&address.key, None, CLEAR_PATIENCE));
                self.changed.notify_one();
            }
        }
    }

    fn replace(&self, address: &Address, change: impl FnOnce(Open) -> Option<Record>) -> Commit {
        let mut segments = self.segments.lock();
        let commit = segments.get_mut(&address.segment).and_then(|segment| {
            let record =
                change(segment.items.get(&address.key)?.record.as_ref()?.as_open()?.clone());
            let patience = if record.is_some() { Duration::ZERO } else { CLEAR_PATIENCE };
            Some(segment.set(&address.key, record.map(Item::new), patience))
        });
        self.changed.notify_one();
        commit.unwrap_or(Commit(None))
    }
}

fn key_prefix(volume: &str) -> String {
    // A key has at most 253 bytes, and no two dots in a row.
    format!("{}.", text::truncate(volume, 200).trim_end_matches('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scopes_become_distinct_label_values() {
        let label =
            |scope: &str| Location { namespace: String::new(), scope: scope.into() }.label();
        assert_eq!(label("ebs.csi.aws.com"), "ebs.csi.aws.com");
        assert_eq!(label("example.com/hostpath"), "example.com-hostpath-98962db8");
        assert_ne!(label("example.com/hostpath"), label("example.com-hostpath"));
        assert_eq!(label(&"long".repeat(50)).len(), 63);
        assert_eq!(label("/").len(), 8);
    }
}
