//! Preparing a new attachment without reading it or its PV.
//!
//! Both get a finalizer before the first attach. The PV's write returns the PV, and the
//! attachment's succeeds only if the watch has shown its latest version.

use k8s_openapi::api::{core::v1::PersistentVolume, storage::v1::VolumeAttachment};
use kube::api::Patch;
use serde_json::json;

use super::{moves::Moving, record::Record};
use crate::{Attachment, ProvisionedVolume, cluster::has_finalizer, keys};

impl Moving<'_> {
    /// `None` for any trouble, which the way of live reads then meets and reports.
    pub(super) async fn prepare_unread(
        &self,
        watched: &VolumeAttachment,
    ) -> Option<(Box<ProvisionedVolume>, Attachment)> {
        let VolumeAttachment { metadata, spec, .. } = watched;
        let registration = self.runtime.stores.csi_nodes.get(&spec.node_name)?;
        let target =
            Attachment { node_name: spec.node_name.clone(), node_id: registration.node_id.clone() };
        let volume = self.load_volume(self.guarded_pv().await?).await.ok()?;
        let annotations = json!({
            keys::NODE_ID: target.node_id,
            keys::ATTACHED_VOLUME: Record::new(&volume.pv).to_annotation(),
        });
        let patch = json!({"metadata": {
            "uid": metadata.uid,
            "resourceVersion": metadata.resource_version.as_ref()?,
            "finalizers": [self.finalizer],
            "annotations": annotations,
        }});
        let cluster = &self.runtime.cluster;
        cluster.patch::<VolumeAttachment>(metadata, Patch::Strategic(patch)).await.ok()?;
        Some((volume, target))
    }

    /// The PV, if it has our finalizer and is not being deleted.
    async fn guarded_pv(&self) -> Option<PersistentVolume> {
        let cluster = &self.runtime.cluster;
        let pv: PersistentVolume = match self.runtime.stores.volumes.get(self.volume)?.was_attached
        {
            true => cluster.get(None, self.volume).await.ok()??,
            false => cluster.add_finalizer(self.volume, self.finalizer).await.ok()?,
        };
        let is_guarded = has_finalizer(&pv.metadata, self.finalizer);
        (is_guarded && pv.metadata.deletion_timestamp.is_none()).then_some(pv)
    }
}
