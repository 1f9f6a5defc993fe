//! The part of `orphans` that is about snapshots.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::Serialize;

use super::{
    inspector::Storage,
    report::{Report, short_time},
};
use crate::{
    cluster::{ApiError, Cluster, unless_gone},
    quantity,
    roles::snapshot::Kind,
};

pub(super) const CAVEAT: &str = "backup tools such as Velero keep their snapshots with no content, so check yours before you delete one";

/// The JSON form is one that scripts rely on.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Stray {
    snapshot_id: String,
    request: Option<String>,
    bytes: Option<u64>,
    created: Option<Timestamp>,
    age_seconds: Option<i64>,
}

/// Those that no content names or is still working on. List the snapshots first, so that one in the
/// making is not taken for a stray.
pub(super) async fn find(
    cluster: &Cluster,
    snapshots: Vec<Storage>,
) -> Result<Vec<Stray>, ApiError> {
    let mut known = HashSet::new();
    for kind in [Kind::Single].into_iter().chain(Kind::GROUPS).filter(|_| !snapshots.is_empty()) {
        let listed = kind.list(cluster, |content| {
            known.extend(content.snapshot_ids().into_iter().map(String::from));
            if content.snapshot_ids().is_empty() || content.is_unsettled() {
                known.insert(content.request_name());
            }
        });
        unless_gone(listed.await)?;
    }
    let is_known = |it: &Storage| {
        known.contains(&it.id) || it.volume_name.as_ref().is_some_and(|name| known.contains(name))
    };
    let strays = snapshots.into_iter().filter(|it| !is_known(it)).map(|it| {
        let created = it.created.and_then(|time| Timestamp::try_from(time).ok());
        let age_seconds =
            created.map(|created| Timestamp::now().duration_since(created).as_secs().max(0));
        Stray { snapshot_id: it.id, request: it.volume_name, bytes: it.bytes, created, age_seconds }
    });
    let mut strays = Vec::from_iter(strays);
    strays.sort_by(|a, b| (a.created, &a.snapshot_id).cmp(&(b.created, &b.snapshot_id)));
    Ok(strays)
}

pub(super) fn print(strays: &[Stray], report: &mut Report) {
    let cells = |it: &Stray| {
        [
            Some(it.snapshot_id.clone()),
            it.request.clone(),
            it.bytes.map(|bytes| quantity::from_bytes(bytes).0),
            it.age_seconds.map(|seconds| short_time(seconds.unsigned_abs())),
        ]
    };
    if !strays.is_empty() {
        report.line("");
        report.table(["SNAPSHOT", "REQUEST", "SIZE", "AGE"], strays.iter().map(cells));
        report.line(format!("{} snapshot(s) that no content names", strays.len()));
    }
}
