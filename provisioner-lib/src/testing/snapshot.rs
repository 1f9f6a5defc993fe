//! Requests for snapshots, and snapshots that exist.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    inputs::{PROVISIONER, require, strings},
    recorder::Recorder,
};
use crate::{
    Capabilities, Error, Secret, SnapshotRequest, StoredSnapshot,
    provisioner::{SnapshotClass, SnapshotNames},
    text,
};

/// See [`Harness::snapshot`](super::Harness::snapshot). One builder gives the arguments of all the
/// calls about one snapshot, and fails if the backend takes no such snapshots.
#[must_use]
pub struct SnapshotBuilder {
    able: Capabilities,
    recorder: Arc<Recorder>,
    uid: String,
    volume_ids: Vec<String>,
    is_group: bool,
    parameters: BTreeMap<String, String>,
    secret: Option<Secret>,
}

impl SnapshotBuilder {
    pub(super) fn new(able: Capabilities, recorder: Arc<Recorder>, volume_id: &str) -> Self {
        let (uid, volume_ids) = (text::random_suffix(32), vec![volume_id.into()]);
        let (is_group, parameters, secret) = Default::default();
        Self { able, recorder, uid, volume_ids, is_group, parameters, secret }
    }

    /// Makes it a group snapshot, of these volumes too.
    pub fn group_with(mut self, volume_ids: impl IntoIterator<Item: Into<String>>) -> Self {
        self.volume_ids.extend(volume_ids.into_iter().map(Into::into));
        self.is_group = true;
        self
    }

    /// Adds a parameter to the class.
    pub fn parameter(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.parameters.insert(key.into(), value.into());
        self
    }

    /// The snapshotter secret.
    pub fn secret(
        mut self,
        data: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.secret = Some(strings(data).into());
        self
    }

    /// The request of `take_snapshot`, `take_group_snapshot` and `finish_snapshot`.
    pub fn for_take(&self) -> Result<SnapshotRequest, Error> {
        require(self.able.snapshotting, "snapshotting")?;
        require(!self.is_group || self.able.group_snapshots, "group_snapshots")?;
        let class = SnapshotClass::new(self.is_group, PROVISIONER.into(), self.parameters.clone());
        let group = if self.is_group { "group" } else { "" };
        let request = SnapshotRequest {
            name: format!("{group}snapshot-{}", self.uid),
            content_name: format!("{group}snapcontent-{}", self.uid),
            volume_ids: self.volume_ids.clone(),
            secret: self.secret.clone(),
            callbacks: self.recorder.clone(),
            ..SnapshotRequest::sample(&class, Arc::default())
        };
        let (content, namespace, name) =
            (request.content_name(), request.namespace(), request.object_name());
        class.check(SnapshotNames { content, namespace, name })?;
        Ok(request)
    }

    /// The request of `find_snapshots`, which has no parameters.
    pub fn for_find(&self) -> Result<SnapshotRequest, Error> {
        Ok(SnapshotRequest { parameters: BTreeMap::new(), ..self.for_take()? })
    }

    /// The snapshot with this id, for `describe_snapshot` and `finish_snapshot`.
    pub fn for_describe(&self, id: &str) -> Result<StoredSnapshot, Error> {
        let SnapshotRequest { secret, callbacks, .. } = self.for_take()?;
        Ok(StoredSnapshot { id: id.into(), secret, is_cleared: false, callbacks })
    }

    /// The same with a clearance, for `delete_snapshot`.
    pub fn for_delete(&self, id: &str) -> Result<StoredSnapshot, Error> {
        Ok(StoredSnapshot { is_cleared: true, ..self.for_describe(id)? })
    }
}
