//! Preparing a new attachment without reading it or its PV.
//!
//! Both get a finalizer before the first attach. The PV's write returns the PV, and the
//! attachment's succeeds only if the watch has shown its latest version.

use k8s_openapi::api::{core::v1::PersistentVolume, storage::v1::VolumeAttachment};
use kube::api::Patch;
use serde_json::json;

use super::{moves::Moving, record::Record};
use crate::{
    Attachment, ProvisionedVolume,
    cluster::{ApiError, has_finalizer},
    keys,
    runtime::Failure,
};

impl Moving<'_> {
    /// `None` if things are not as the stores show them, which live reads must then sort out.
    pub(super) async fn prepare_unread(
        &self,
        watched: &VolumeAttachment,
    ) -> Result<Option<(Box<ProvisionedVolume>, Attachment)>, Failure> {
        let VolumeAttachment { metadata, spec, .. } = watched;
        let Some(node) = self.runtime.stores.csi_nodes.get(&spec.node_name) else {
            return Ok(None);
        };
        let target =
            Attachment { node_name: spec.node_name.clone(), node_id: node.node_id.clone() };
        let Some(pv) = self.guarded_pv().await? else { return Ok(None) };
        let volume = self.load_volume(pv).await?;
        let annotations = json!({
            keys::NODE_ID: target.node_id,
            keys::ATTACHED_VOLUME: Record::new(&volume.pv).to_annotation(),
        });
        let patch = json!({"metadata": {
            "uid": metadata.uid,
            "resourceVersion": metadata.resource_version,
            "finalizers": [self.finalizer],
            "annotations": annotations,
        }});
        let written =
            self.runtime.cluster.patch::<VolumeAttachment>(metadata, Patch::Strategic(patch));
        Ok(unless_changed(written.await)?.map(|()| (volume, target)))
    }

    /// The PV, if it has our finalizer and is not being deleted.
    async fn guarded_pv(&self) -> Result<Option<PersistentVolume>, ApiError> {
        let cluster = &self.runtime.cluster;
        let pv: Option<PersistentVolume> = match self.runtime.stores.volumes.get(self.volume) {
            None => None,
            Some(known) if known.was_attached => cluster.get(None, self.volume).await?,
            Some(_) => unless_changed(cluster.add_finalizer(self.volume, self.finalizer).await)?,
        };
        Ok(pv.filter(|PersistentVolume { metadata, .. }| {
            has_finalizer(metadata, self.finalizer) && metadata.deletion_timestamp.is_none()
        }))
    }
}

fn unless_changed<T>(result: Result<T, ApiError>) -> Result<Option<T>, ApiError> {
    match result {
        Err(error) if error.is_not_found() || error.is_conflict() || error.is_invalid() => Ok(None),
        result => result.map(Some),
    }
}
