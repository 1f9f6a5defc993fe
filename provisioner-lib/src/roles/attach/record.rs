//! What a VolumeAttachment remembers of its PV.
//!
//! An attachment names its PV only by name. The PV can be deleted by force, or made again for other
//! storage, while the volume is still attached. So what a detach needs is kept on the attachment.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        core::v1::{ObjectReference, PersistentVolume, PersistentVolumeSpec},
        storage::v1::VolumeAttachment,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{cluster::annotation, keys, provisioner::storage_id};

/// The annotations that say where the storage is, and which secret reaches it.
const KEPT_ANNOTATIONS: [&str; 6] = [
    keys::PLACE,
    keys::BETA_STORAGE_CLASS,
    keys::DELETION_SECRET_NAME,
    keys::DELETION_SECRET_NAMESPACE,
    keys::MODIFY_SECRET_NAME,
    keys::MODIFY_SECRET_NAMESPACE,
];

/// A stored format. Fields may be added, and unknown ones are ignored.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Record {
    uid: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, String>,
    spec: PersistentVolumeSpec,
}

impl Record {
    pub(crate) fn new(pv: &PersistentVolume) -> Self {
        let mut annotations = pv.metadata.annotations.clone().unwrap_or_default();
        annotations.retain(|key, _| KEPT_ANNOTATIONS.contains(&key.as_str()));
        let whole = pv.spec.clone().unwrap_or_default();
        let mut spec = PersistentVolumeSpec {
            // A class may name its secret after the claim.
            claim_ref: whole.claim_ref.map(|ObjectReference { namespace, name, .. }| {
                ObjectReference { namespace, name, ..Default::default() }
            }),
            capacity: None,
            mount_options: None,
            persistent_volume_reclaim_policy: None,
            volume_attributes_class_name: None,
            ..whole
        };
        // CSI's detach does without these, and a static PV may have a password among them.
        spec.csi.iter_mut().for_each(|csi| csi.volume_attributes = None);
        Self { uid: pv.metadata.uid.clone(), annotations, spec }
    }

    /// One that cannot be read counts as none.
    pub(crate) fn on(attachment: &ObjectMeta) -> Option<Self> {
        serde_json::from_str(annotation(attachment, keys::ATTACHED_VOLUME)?).ok()
    }

    pub(crate) fn to_annotation(&self) -> String {
        json!(self).to_string()
    }

    pub(crate) fn is_of(&self, pv: &PersistentVolume) -> bool {
        self.uid == pv.metadata.uid
    }

    pub(crate) fn into_pv(self, name: &str) -> PersistentVolume {
        let Self { uid, annotations, spec } = self;
        let (name, annotations) = (Some(name.into()), Some(annotations));
        let metadata = ObjectMeta { name, uid, annotations, ..Default::default() };
        PersistentVolume { metadata, spec: Some(spec), status: None }
    }
}

/// Whether the PV names the storage that an attach has been tried with.
pub(crate) fn is_for_storage_of(attachment: &VolumeAttachment, pv: &PersistentVolume) -> bool {
    let VolumeAttachment { metadata, spec, .. } = attachment;
    let id = pv.spec.as_ref().and_then(storage_id);
    if let Some(record) = Record::on(metadata) {
        return storage_id(&record.spec) == id;
    }
    // Without a record, a PV that is younger than the attachment must show that it is the same.
    // Kubernetes names an attachment after the volume's handle, which is proof enough.
    let hashed = [id.unwrap_or_default(), &spec.attacher, &spec.node_name].concat();
    pv.metadata.creation_timestamp <= metadata.creation_timestamp
        || metadata.name == Some(format!("csi-{}", hex::encode(Sha256::digest(hashed))))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value};

    use super::*;

    fn stored() -> Value {
        let zone = json!({"key": "zone", "operator": "In", "values": ["a"]});
        json!({
            "uid": "1",
            "annotations": {
                "provisioner-lib/place": "here",
                "volume.kubernetes.io/provisioner-deletion-secret-name": "",
                "volume.kubernetes.io/provisioner-deletion-secret-namespace": "",
            },
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "claimRef": {"namespace": "team", "name": "data"},
                "csi": {
                    "driver": "disk.example.com",
                    "volumeHandle": "disk-1",
                    "controllerPublishSecretRef": {"namespace": "ops", "name": "key"},
                },
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}},
                "storageClassName": "fast",
            },
        })
    }

    fn read(text: String) -> Option<Record> {
        let annotations = Some([("provisioner-lib/volume".into(), text)].into());
        Record::on(&ObjectMeta { annotations, ..Default::default() })
    }

    #[test]
    fn the_stored_form_has_what_a_detach_needs_and_no_more() {
        let Value::Object(mut metadata) = stored() else { unreachable!() };
        let mut pv = json!({"spec": metadata.remove("spec"), "metadata": metadata});
        pv["metadata"]["annotations"]["example.com/note"] = "long".into();
        pv["spec"]["capacity"] = json!({"storage": "1Gi"});
        pv["spec"]["claimRef"]["uid"] = "2".into();
        pv["spec"]["mountOptions"] = json!(["password=hunter2"]);
        pv["spec"]["csi"]["volumeAttributes"] = json!({"password": "hunter2"});
        let text = Record::new(&from_value(pv).unwrap()).to_annotation();
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), stored());
    }

    #[test]
    fn a_later_releases_record_stands_in_for_its_pv() {
        let mut later = stored();
        later["novelty"] = true.into();
        later["spec"]["novelty"] = true.into();
        let pv = json!(read(later.to_string()).unwrap().into_pv("pv"));
        let metadata = json!({"name": "pv", "uid": "1", "annotations": stored()["annotations"]});
        assert_eq!([&pv["metadata"], &pv["spec"]], [&metadata, &stored()["spec"]]);
        assert_eq!([read("{}".into()), read("[".into())], [None, None]);
    }
}
