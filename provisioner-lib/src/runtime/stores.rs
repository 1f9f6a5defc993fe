//! What several roles need to know of the cluster.
//!
//! Stores only say where to look: an object is read live before the backend is called for it. So a
//! settled claim costs nothing, and a settled PV its name and a few bytes.

use std::{collections::HashSet, sync::Arc};

use k8s_openapi::{
    api::{
        core::v1::PersistentVolumeSpec,
        storage::v1::{CSINodeSpec, VolumeAttachmentSpec},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use parking_lot::Mutex;
use serde::Deserialize;

use super::{fingerprint::Fingerprint, identity::Identity, labels::Labels};
use crate::{
    Class,
    cluster::{Store, annotation},
    keys,
    provisioner::storage_id,
    text,
};

/// What our CSI driver has registered on a node.
#[derive(Debug, PartialEq)]
pub(crate) struct Registration {
    pub node_id: String,
    pub topology_keys: Vec<String>,
}

impl Registration {
    pub(crate) fn of(driver: &str, node: &CSINodeSpec) -> Option<Self> {
        let entry = node.drivers.iter().find(|entry| entry.name == driver)?.clone();
        Some(Self {
            node_id: entry.node_id,
            topology_keys: entry.topology_keys.unwrap_or_default(),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct KnownVolume {
    /// Its class, a slash, and the namespace of the claim that it is bound to, if any. A resize
    /// waits for there to be one.
    origin: Arc<String>,
    /// `None` if it cannot name storage of ours.
    pub storage: Option<Fingerprint>,
    /// As [`Identity::drives_volume`] says.
    pub is_driven: Option<bool>,
    pub is_for_many_nodes: bool,
    /// It has an attacher's finalizer.
    pub was_attached: bool,
}

#[derive(Default)]
pub(crate) struct Stores {
    /// `None` for a class of another provisioner.
    pub classes: Arc<Store<Option<Arc<Class>>>>,
    pub volumes: Arc<Store<KnownVolume>>,
    pub nodes: Arc<Store<Labels>>,
    pub csi_nodes: Arc<Store<Arc<Registration>>>,
    /// Of every attacher, by [`attachment_key`], with the hash of the storage that it records.
    pub attachments: Arc<Store<Option<u64>>>,
    /// The origins and folders of PVs, which most of them share.
    names: Mutex<HashSet<Arc<String>>>,
}

impl Stores {
    pub(crate) fn is_attached(&self, volume: &str) -> bool {
        !self.attachments.with_prefix(&format!("{volume}/")).is_empty()
    }

    /// Whether it is attached as a pod's inline volume, or for any PV, even one that has gone.
    pub(crate) fn is_storage_attached(&self, id: &str) -> bool {
        let hash = Some(text::hash(id));
        self.is_attached(&inline_volume(id))
            || !self.attachments.select(|_, storage| (*storage == hash).then_some(())).is_empty()
    }

    /// The line that a PV's jobs stand in.
    pub(crate) fn class_of(&self, volume: &str) -> Arc<str> {
        let origin = self.volumes.get(volume).map(|it| it.origin).unwrap_or_default();
        let (class, namespace) = origin.split_once('/').unwrap_or_default();
        self.line(class, namespace)
    }

    /// One for each class, or for each of its namespaces if they may be in different accounts.
    pub(crate) fn line(&self, class: &str, namespace: &str) -> Arc<str> {
        match self.classes.get(class).flatten().is_some_and(|it| it.has_secret_by_claim()) {
            true => format!("{class}/{namespace}").into(),
            false => class.into(),
        }
    }

    /// Another's PV matters until it is bound, as it may have the name that a claim needs, and if
    /// it could name storage of ours.
    pub(super) fn summarize_volume(
        &self,
        identity: &Identity,
        pv: &ObjectMeta,
        spec: &PersistentVolumeSpec,
        is_bound: bool,
    ) -> Option<KnownVolume> {
        let storage = Fingerprint::of(identity, pv, spec, |folder| self.share(folder.into()));
        let is_driven = identity.drives_volume(pv, spec);
        let matters = !is_bound
            || storage.is_some()
            || is_driven != Some(false)
            || identity.owns_volume(pv, spec);
        let claim = spec.claim_ref.as_ref().filter(|claim| claim.uid.is_some());
        let namespace = claim.and_then(|it| it.namespace.as_deref()).unwrap_or_default();
        matters.then(|| KnownVolume {
            origin: self.share([volume_class(pv, Some(spec)), namespace].join("/")),
            storage,
            is_driven,
            was_attached: pv
                .finalizers
                .iter()
                .flatten()
                .any(|it| it.starts_with(keys::ATTACHER_FINALIZERS)),
            is_for_many_nodes: spec
                .access_modes
                .iter()
                .flatten()
                .any(|mode| mode.ends_with("Many")),
        })
    }

    fn share(&self, name: String) -> Arc<String> {
        let mut names = self.names.lock();
        if let Some(known) = names.get(&name) {
            return known.clone();
        }
        if names.len() == names.capacity() {
            names.retain(|name| Arc::strong_count(name) > 1);
        }
        let name = Arc::new(name);
        names.insert(name.clone());
        name
    }
}

pub(super) fn volume_class<'a>(
    pv: &'a ObjectMeta,
    spec: Option<&'a PersistentVolumeSpec>,
) -> &'a str {
    let named = spec.and_then(|spec| spec.storage_class_name.as_deref());
    annotation(pv, keys::BETA_STORAGE_CLASS).or(named).unwrap_or_default()
}

pub(super) fn recorded_storage(attachment: &ObjectMeta) -> Option<u64> {
    #[derive(Deserialize)]
    struct Record {
        spec: PersistentVolumeSpec,
    }
    let record: Record =
        serde_json::from_str(annotation(attachment, keys::ATTACHED_VOLUME)?).ok()?;
    storage_id(&record.spec).map(text::hash)
}

/// Begins with the volume, so that a store holds each volume's attachments together.
pub(crate) fn attachment_key(attachment: &ObjectMeta, spec: &VolumeAttachmentSpec) -> String {
    let inline = || {
        inline_volume(
            spec.source.inline_volume_spec.as_ref().and_then(storage_id).unwrap_or_default(),
        )
    };
    let volume = spec.source.persistent_volume_name.clone().unwrap_or_else(inline);
    format!("{volume}/{}", attachment.name.as_deref().unwrap_or_default())
}

/// The volume and the attachment's name in an [`attachment_key`].
pub(crate) fn attached_volume(key: &str) -> (&str, &str) {
    key.rsplit_once('/').unwrap_or((key, ""))
}

/// What stands for the name of a PV, for a pod's inline volume.
fn inline_volume(storage: &str) -> String {
    format!("inline:{storage}")
}
