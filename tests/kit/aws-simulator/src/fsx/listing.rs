//! What the describes of links and of backups share: ids, filters and pages.

use serde_json::{Value, json};

use super::{BAD_REQUEST, model::without_nulls, not_found};
use crate::{
    Switch,
    store::{Cursor, Row, Store},
    wire::{Result, ensure, refuse},
    world::Call,
};

const MAX_IDS: usize = 50;
const MAX_FILTER_VALUES: usize = 20;
pub(super) const FILE_SYSTEM_FILTER: &str = "file-system-id";

/// A kind of resource that belongs to a file system.
pub(super) trait Listed: Sized {
    /// The request's member for ids, and the reply's for the list.
    const MEMBERS: [&str; 2];
    const NOT_FOUND: &str;
    const PAGE: usize;
    const FILTERS: &[&str];

    fn store<'a>(call: &'a Call) -> &'a Store<Self>;
    fn is_shown(&self, call: &Call) -> bool;
    /// Its value for one of the filters.
    fn value(&self, filter: &str) -> &str;
    fn describe(&self, account: &str) -> Value;
}

pub(super) fn describe<T: Listed>(call: &mut Call) -> Result<Value> {
    let limit = call.params.number("MaxResults", BAD_REQUEST)?.unwrap_or(T::PAGE);
    ensure!(limit >= 1, BAD_REQUEST, "MaxResults must be at least 1.");
    let cursor: Option<Cursor> = call.cursor();
    let Some(cursor) = cursor else { refuse!(BAD_REQUEST, "NextToken is not valid.") };
    let (page, token) = cursor.page(rows::<T>(call)?, call.page_size(limit.min(T::PAGE)));
    let mut reply = without_nulls(json!({ "NextToken": token }));
    reply[T::MEMBERS[1]] = page.iter().map(|it| it.describe(&call.account.id)).collect();
    Ok(reply)
}

fn rows<'a, T: Listed>(call: &'a Call) -> Result<Vec<Row<'a, T>>> {
    let (store, member) = (T::store(call), T::MEMBERS[0]);
    let is_shown = |(_, it): &Row<T>| it.is_shown(call);
    let ids = call.params.list(member);
    ensure!(ids.len() <= MAX_IDS, BAD_REQUEST, "{member} must have at most {MAX_IDS} members.");
    if ids.is_empty() {
        let filters = filters::<T>(call)?;
        let passes = |(_, it): &Row<T>| {
            filters.iter().all(|(name, values)| values.contains(&it.value(name)))
        };
        return Ok(store.iter().enumerate().filter(is_shown).filter(passes).collect());
    }
    let row = |id: &str| match store.row(id).filter(is_shown) {
        Some(row) => Ok(row),
        None if call.is_on(Switch::NotFoundOmitsIds) => refuse!(T::NOT_FOUND, "Not found."),
        None => refuse!(T::NOT_FOUND, "'{id}' does not exist."),
    };
    ids.into_iter().map(row).collect()
}

fn filters<'a, T: Listed>(call: &'a Call) -> Result<Vec<(&'a str, Vec<&'a str>)>> {
    let filter = |n| {
        let name = call.params.get(&format!("Filters.{n}.Name"))?;
        Some((name, call.params.list(&format!("Filters.{n}.Values"))))
    };
    let filters: Vec<_> = (1..).map_while(filter).collect();
    for (name, values) in &filters {
        ensure!(T::FILTERS.contains(name), BAD_REQUEST, "The filter '{name}' is not supported.");
        ensure!(
            values.len() <= MAX_FILTER_VALUES,
            BAD_REQUEST,
            "A filter must have at most {MAX_FILTER_VALUES} values."
        );
        // A file system that has gone is still known by what it left.
        let is_known = |id: &str| {
            call.account.fsx.file_systems.get(id).is_some_and(|fs| fs.exists())
                || T::store(call).iter().any(|it| it.is_shown(call) && it.value(name) == id)
        };
        if *name == FILE_SYSTEM_FILTER
            && call.is_on(Switch::FsxFiltersRefuseUnknownIds)
            && let Some(id) = values.iter().find(|id| !is_known(id))
        {
            return Err(not_found(call, id));
        }
    }
    Ok(filters)
}
