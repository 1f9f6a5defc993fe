//! What the inventory knows: the last whole listing, and what we did that it may not show.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use tokio::time::Instant;

/// A resource that an [`Inventory`](super::Inventory) can hold.
pub trait Named: Clone {
    /// What the server calls it. Unique.
    fn id(&self) -> &str;
    /// What it is looked up by. Several resources may have one name.
    fn name(&self) -> &str;
}

/// A point in the inventory's history. The count orders events that share an instant.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    listings_begun: u64,
    at: Instant,
}

impl Moment {
    pub(super) fn is_after(self, earlier: Self) -> bool {
        self.listings_begun > earlier.listings_begun
    }

    fn is_well_after(self, earlier: Self, lag: Duration) -> bool {
        self.is_after(earlier) && self.at - earlier.at >= lag
    }
}

pub(super) struct Contents<V> {
    lag: Duration,
    listings_begun: u64,
    /// When the poller's present run began.
    taken_over: Option<Moment>,
    /// By name.
    listed: HashMap<String, Vec<V>>,
    /// Local creates and (as `None`) deletes, by id. They override `listed`.
    changes: HashMap<String, (Moment, Option<V>)>,
    /// Names whose create had no known outcome.
    doubts: HashMap<String, Doubt>,
}

struct Doubt {
    since: Moment,
    listed_since: bool,
}

impl<V: Named> Contents<V> {
    pub(super) fn new(lag: Duration) -> Self {
        Self {
            lag,
            listings_begun: 0,
            taken_over: None,
            listed: HashMap::new(),
            changes: HashMap::new(),
            doubts: HashMap::new(),
        }
    }

    pub(super) fn now(&self) -> Moment {
        Moment { listings_begun: self.listings_begun, at: Instant::now() }
    }

    pub(super) fn take_over(&mut self) {
        self.taken_over = Some(self.now());
    }

    pub(super) fn begin_listing(&mut self) {
        self.listings_begun += 1;
    }

    pub(super) fn install(&mut self, began: Moment, listing: Vec<V>) {
        let ids: HashSet<_> = listing.iter().map(Named::id).collect();
        self.changes.retain(|id, (changed, resource)| {
            let seen = resource.is_some() && began.is_after(*changed) && ids.contains(id.as_str());
            !seen && !began.is_well_after(*changed, self.lag)
        });
        self.doubts.retain(|_, doubt| {
            doubt.listed_since = began.is_after(doubt.since);
            !began.is_well_after(doubt.since, self.lag)
        });
        self.listed.clear();
        for resource in listing {
            self.listed.entry(resource.name().to_owned()).or_default().push(resource);
        }
    }

    pub(super) fn record(&mut self, id: String, resource: Option<V>) {
        self.changes.insert(id, (self.now(), resource));
    }

    pub(super) fn doubt(&mut self, name: String) {
        self.doubts.insert(name, Doubt { since: self.now(), listed_since: false });
    }

    /// What our predecessor created last may be missing from the listings of a run's first `lag`.
    /// So a name that they lack is in doubt, as if we had lost a reply when the run began.
    pub(super) fn inherit_doubt(&mut self, name: &str) {
        let Some(since) = self.taken_over else { return };
        if since.at.elapsed() < self.lag && self.named(name).is_empty() {
            self.doubts.entry(name.to_owned()).or_insert(Doubt { since, listed_since: true });
        }
    }

    /// The moment that a listing must follow to answer for `name`, if the last one won't do.
    ///
    /// A doubt costs two listings at most: one at once, and one when the lag has passed.
    pub(super) fn doubted(&self, name: &str) -> Option<Moment> {
        let doubt = self.doubts.get(name)?;
        if doubt.since.at.elapsed() >= self.lag && !self.lag.is_zero() {
            return Some(self.now());
        }
        (!doubt.listed_since).then_some(doubt.since)
    }

    pub(super) fn named(&self, name: &str) -> Vec<V> {
        let listed = self.listed.get(name).into_iter().flatten();
        let listed = listed.filter(|resource| !self.changes.contains_key(resource.id()));
        let created = self.changes.values().filter_map(|(_, resource)| resource.as_ref());
        let created = created.filter(|resource| resource.name() == name);
        // Pages can overlap, so a listing may hold an id twice.
        let by_id: BTreeMap<_, _> =
            listed.chain(created).map(|found| (found.id(), found)).collect();
        by_id.into_values().cloned().collect()
    }
}
