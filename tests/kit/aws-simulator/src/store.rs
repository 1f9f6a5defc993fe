//! Resources of one kind, and paging through them.

use std::collections::HashMap;

/// Everything of one kind that ever existed, oldest first. Nothing is removed, only marked.
pub(crate) struct Store<T> {
    items: Vec<T>,
    positions: HashMap<String, usize>,
}

/// A resource with its position in the store.
pub(crate) type Row<'a, T> = (usize, &'a T);

impl<T> Default for Store<T> {
    fn default() -> Self {
        Self { items: Vec::new(), positions: HashMap::new() }
    }
}

impl<T> Store<T> {
    /// Adds a resource, or replaces the one of that id.
    pub fn insert(&mut self, id: &str, item: T) {
        if let Some(existing) = self.get_mut(id) {
            *existing = item;
        } else {
            self.positions.insert(id.to_owned(), self.items.len());
            self.items.push(item);
        }
    }

    pub fn row(&self, id: &str) -> Option<Row<'_, T>> {
        self.positions.get(id).map(|&position| (position, &self.items[position]))
    }

    pub fn get(&self, id: &str) -> Option<&T> {
        self.row(id).map(|(_, item)| item)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut T> {
        self.positions.get(id).map(|&position| &mut self.items[position])
    }

    pub fn iter(&self) -> std::slice::Iter<'_, T> {
        self.items.iter()
    }
}

/// A place in a listing.
///
/// Each listing has an order of its own, since AWS promises none. So a resource that is created
/// between two pages may or may not be listed, while none that stays is missed or repeated.
#[derive(Clone, Copy)]
pub(crate) struct Cursor {
    order: u64,
    from: u64,
}

impl Cursor {
    pub fn start(order: u64) -> Self {
        Self { order, from: 0 }
    }

    pub fn parse(token: &str) -> Option<Self> {
        let (order, from) = token.strip_prefix("page")?.split_once('x')?;
        Some(Self { order: order.parse().ok()?, from: from.parse().ok()? })
    }

    /// The next `size` rows, and the token for the rest if there is any.
    pub fn page<'a, T>(self, rows: Vec<Row<'a, T>>, size: usize) -> (Vec<&'a T>, Option<String>) {
        let ranked = rows.into_iter().map(|(position, item)| (self.rank(position), item));
        let mut rest: Vec<_> = ranked.filter(|(rank, _)| *rank >= self.from).collect();
        rest.sort_unstable_by_key(|(rank, _)| *rank);
        rest.dedup_by_key(|(rank, _)| *rank);
        let token = rest.get(size).map(|(rank, _)| format!("page{}x{rank}", self.order));
        (rest.into_iter().take(size).map(|(_, item)| item).collect(), token)
    }

    /// Multiplying by an odd number is a permutation, so no two rows share a rank.
    fn rank(self, position: usize) -> u64 {
        (position as u64 + 1).wrapping_mul(self.order | 1)
    }
}
