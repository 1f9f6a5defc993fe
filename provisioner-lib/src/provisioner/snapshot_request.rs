//! What a backend is told when a snapshot is wanted.

use std::{collections::BTreeMap, fmt, sync::Arc};

use super::{Callbacks, Error, Offline, Secret, SnapshotClass};
use crate::cluster::Severity;

/// A wish for a snapshot of one volume, or of a group at one moment.
pub struct SnapshotRequest {
    pub(crate) name: String,
    pub(crate) volume_ids: Vec<String>,
    pub(crate) is_group: bool,
    pub(crate) parameters: BTreeMap<String, String>,
    pub(crate) namespace: String,
    pub(crate) object_name: String,
    pub(crate) content_name: String,
    pub(crate) secret: Option<Secret>,
    pub(crate) callbacks: Arc<dyn Callbacks>,
}

impl SnapshotRequest {
    /// A request with no cluster behind it, for a backend's unit tests.
    pub fn offline(volume_id: impl Into<String>, parameters: BTreeMap<String, String>) -> Self {
        let class = SnapshotClass::new(false, String::new(), parameters);
        Self { volume_ids: vec![volume_id.into()], ..Self::sample(&class, Arc::default()) }
    }

    pub(crate) fn sample(class: &SnapshotClass, callbacks: Arc<Offline>) -> Self {
        const UID: &str = "00000000-0000-0000-0000-000000000000";
        let group = if class.is_group { "group" } else { "" };
        Self {
            name: format!("{group}snapshot-{UID}"),
            volume_ids: Vec::new(),
            is_group: class.is_group,
            parameters: class.parameters().clone(),
            namespace: "default".into(),
            object_name: "nightly".into(),
            content_name: format!("{group}snapcontent-{UID}"),
            secret: None,
            callbacks,
        }
    }

    /// A name that no other request has, such as `snapshot-<UID>`. Store it with each snapshot, so
    /// that [`find_snapshots`](crate::Provisioner::find_snapshots) can go by it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The volume's handle, or the first of a group's. It may be another driver's, so check its form.
    pub fn volume_id(&self) -> &str {
        self.volume_ids.first().map_or("", String::as_str)
    }

    /// The handles of all the volumes.
    pub fn volume_ids(&self) -> &[String] {
        &self.volume_ids
    }

    /// Whether it comes from a VolumeGroupSnapshot, even one of a single volume.
    pub fn is_group(&self) -> bool {
        self.is_group
    }

    /// The class's parameters, less those that the framework reads (`csi.storage.k8s.io/*`). They
    /// are empty during `find_snapshots`, which must work after the class has gone.
    pub fn parameters(&self) -> &BTreeMap<String, String> {
        &self.parameters
    }

    /// The namespace of the VolumeSnapshot or VolumeGroupSnapshot.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// Its name, which a tenant has chosen.
    pub fn object_name(&self) -> &str {
        &self.object_name
    }

    /// The name of its content.
    pub fn content_name(&self) -> &str {
        &self.content_name
    }

    /// The snapshotter secret that the class names, if any.
    pub fn secret(&self) -> Option<&Secret> {
        self.secret.as_ref()
    }

    /// Checks that this process still leads and the snapshot is still wanted. Call it after a long
    /// wait, just before changing anything.
    pub async fn confirm(&self) -> Result<(), Error> {
        self.callbacks.confirm().await
    }

    /// Puts a Warning on the snapshot and its content, in the background.
    pub fn warn(&self, reason: &str, message: &str) {
        self.callbacks.report(Severity::Warning, reason, message);
    }
}

impl fmt::Debug for SnapshotRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("SnapshotRequest").field(&self.name).field(&self.volume_ids).finish()
    }
}
