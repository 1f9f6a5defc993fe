//! A few bytes about a PV's storage, which point out the PVs that may share it.

use std::sync::Arc;

use k8s_openapi::{
    api::core::v1::PersistentVolumeSpec, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use super::identity::Identity;
use crate::{provisioner::storage_id, text};

/// It can mistake two for one, but never one for two.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fingerprint {
    /// For a path, the folder that it is in.
    folder: Option<Arc<String>>,
    id: u32,
    /// Of its [hosted storage](Identity::hosted_storage), or 0.
    host: u32,
    /// Of the [`server`], if our backend wrote it.
    server: Option<u16>,
}

impl Fingerprint {
    /// `None` if the PV cannot name storage of ours.
    pub(crate) fn of(
        identity: &Identity,
        pv: &ObjectMeta,
        spec: &PersistentVolumeSpec,
        share: impl FnOnce(&str) -> Arc<String>,
    ) -> Option<Self> {
        let is_by_us = identity.wrote(pv, spec);
        let drivers = identity.csi_driver.as_ref().zip(spec.csi.as_ref());
        if drivers.is_some_and(|(ours, theirs)| *ours != theirs.driver)
            && !identity.owns_volume(pv, spec)
        {
            return None;
        }
        let id = storage_id(spec)?;
        Some(Self {
            folder: id.trim_end_matches('/').rsplit_once('/').map(|(folder, _)| share(folder)),
            id: parts(id).fold(0_u64, |hash, part| text::hash((hash, part))) as u32,
            host: identity.hosted_storage(spec).map_or(0, |host| text::hash((0_u64, host)) as u32),
            server: is_by_us.then(|| text::hash(server(spec)) as u16),
        })
    }

    /// Whether this PV may name the storage `id`, whose own fingerprint is `theirs`.
    pub(crate) fn may_name(&self, id: &str, theirs: &Self) -> bool {
        let is_inside = self.folder.as_ref().is_some_and(|folder| is_within(folder, id));
        let is_apart = self.server.zip(theirs.server).is_some_and(|(ours, theirs)| ours != theirs);
        ([self.id, self.host].contains(&theirs.id) || is_inside) && !is_apart
    }
}

/// Whether the storage `held` is `storage` itself, or a path inside it.
pub(crate) fn is_within(held: &str, storage: &str) -> bool {
    let mut held = parts(held);
    parts(storage).all(|part| held.next() == Some(part))
}

/// Whether removing one of two pieces of storage would remove some of the other.
pub(crate) fn overlap(one: &str, other: &str) -> bool {
    is_within(one, other) || is_within(other, one)
}

fn parts(path: &str) -> impl Iterator<Item = &str> {
    path.split('/').filter(|part| !part.is_empty())
}

/// What sets apart storage that has the same id, such as one path on two machines.
pub(crate) fn server(spec: &PersistentVolumeSpec) -> String {
    let is_local = spec.host_path.is_some() || spec.local.is_some();
    let parts = (
        spec.node_affinity.as_ref().filter(|_| is_local),
        spec.nfs.as_ref().map(|nfs| &nfs.server),
        spec.glusterfs.as_ref().map(|gluster| &gluster.endpoints),
        spec.cephfs.as_ref().map(|ceph| &ceph.monitors),
        spec.rbd.as_ref().map(|rbd| (&rbd.monitors, &rbd.pool)),
        spec.iscsi.as_ref().map(|iscsi| (&iscsi.target_portal, iscsi.lun)),
        spec.azure_file.as_ref().map(|azure| &azure.secret_name),
    );
    serde_json::to_string(&parts).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_is_held_by_a_pv_inside_it_but_not_beside_or_above() {
        assert!(is_within("/data//a/", "/data/a") && is_within("/data/a/b", "/data/a"));
        assert!(!is_within("/data/ab", "/data/a") && !is_within("/data", "/data/a"));
    }
}
