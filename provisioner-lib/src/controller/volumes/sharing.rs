//! Whether another PV names the storage of one that is to be deleted.
//!
//! A listing for each deletion would be too dear. So the PV cache keeps a few bytes about each
//! PV's storage, which point out the PVs that are worth a live read.

use std::{collections::HashSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{PersistentVolume, PersistentVolumeSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::ResourceExt;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::VolumeSummary;
use crate::{
    Error,
    cluster::{Lean, annotation, version},
    controller::{Context, identity::Identity, storage::is_within},
    keys,
    provisioner::storage_id,
    text,
};

/// A watch that has shown nothing for this long may have been cut without a sign.
const SILENCE: Duration = Duration::from_secs(2);
const WATCH_PATIENCE: Duration = Duration::from_secs(10);

/// What the cache keeps of a PV's storage. It can mistake two for one, but never one for two.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    /// For a path, the folder that it is in.
    folder: Option<Arc<String>>,
    id: u32,
    /// Of the [`server`], if our backend wrote it; otherwise 0.
    server: u16,
}

/// The folders of all fingerprints, which most PVs share.
#[derive(Default)]
pub struct Folders(Mutex<HashSet<Arc<String>>>);

impl Folders {
    fn share(&self, folder: String) -> Arc<String> {
        let mut folders = self.0.lock();
        if let Some(known) = folders.get(&folder) {
            return known.clone();
        }
        if folders.len() == folders.capacity() {
            folders.retain(|folder| Arc::strong_count(folder) > 1);
        }
        let folder = Arc::new(folder);
        folders.insert(folder.clone());
        folder
    }
}

impl Fingerprint {
    /// `None` if the PV cannot name storage of ours.
    pub fn of(
        context: &Context,
        metadata: &ObjectMeta,
        spec: &PersistentVolumeSpec,
    ) -> Option<Self> {
        let identity = &context.identity;
        let drivers = identity.csi_driver.as_ref().zip(spec.csi.as_ref());
        if drivers.is_some_and(|(ours, theirs)| *ours != theirs.driver)
            && !is_by_us(identity, metadata)
        {
            return None;
        }
        let id = storage_id(spec)?;
        let folder = id.trim_end_matches('/').rsplit_once('/').map(|(folder, _)| folder.into());
        Some(Self {
            folder: folder.map(|folder| context.caches.folders.share(folder)),
            id: id_hash(id),
            server: if is_by_us(identity, metadata) { server_hash(spec) } else { 0 },
        })
    }
}

fn id_hash(id: &str) -> u32 {
    text::fnv1(&id.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/"))
}

fn server_hash(spec: &PersistentVolumeSpec) -> u16 {
    text::fnv1(&server(spec)) as u16 | 1
}

/// What sets apart storage that has the same id, such as one path on two machines.
fn server(spec: &PersistentVolumeSpec) -> String {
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
    json!(parts).to_string()
}

fn is_by_us(identity: &Identity, pv: &ObjectMeta) -> bool {
    annotation(pv, keys::PROVISIONED_BY).is_some_and(|name| identity.answers_to(name))
}

/// Servers have aliases, so another's spelling of one tells nothing. Our backend's own does.
fn names_storage_of(identity: &Identity, other: &PersistentVolume, pv: &PersistentVolume) -> bool {
    let Some((theirs, ours)) = other.spec.as_ref().zip(pv.spec.as_ref()) else { return false };
    let drivers = theirs.csi.as_ref().zip(ours.csi.as_ref());
    let are_by_us = is_by_us(identity, &other.metadata) && is_by_us(identity, &pv.metadata);
    // Everything is within `/`, but only an export on the same server is inside that one.
    let is_inside = |(held, id): (&str, &str)| {
        is_within(held, id)
            && (!is_within("", id) || server(theirs) == server(ours) || is_within("", held))
    };
    storage_id(theirs).zip(storage_id(ours)).is_some_and(is_inside)
        && drivers.is_none_or(|(theirs, ours)| theirs.driver == ours.driver)
        && (!are_by_us || server(theirs) == server(ours))
}

impl Context {
    /// The name of another PV that keeps this one's storage. `pv` is as a live read just showed it.
    ///
    /// One that is on its way out under policy Delete keeps nothing. A PV is marked for deletion
    /// before it leaves its storage to another, so two can never leave it to each other.
    pub(super) async fn keeper_of(&self, pv: &PersistentVolume) -> Result<Option<String>, Error> {
        let Some((spec, id)) = pv.spec.as_ref().and_then(|spec| Some((spec, storage_id(spec)?)))
        else {
            return Ok(None);
        };
        self.catch_up(pv).await?;
        let (name, hash) = (pv.name_any(), id_hash(id));
        let server = is_by_us(&self.identity, &pv.metadata).then(|| server_hash(spec));
        let suspects = self.caches.volumes.select(|other, summary| {
            let print = summary.storage.as_ref()?;
            let is_inside = print.folder.as_ref().is_some_and(|folder| is_within(folder, id));
            let is_apart = print.server != 0 && server.is_some_and(|server| server != print.server);
            ((print.id == hash || is_inside) && !is_apart && other != name)
                .then(|| other.to_owned())
        });
        for name in suspects {
            let other = self.cluster.get::<PersistentVolume>(None, &name).await;
            if let Some(other) = other.map_err(Error::retry)?
                && names_storage_of(&self.identity, &other, pv)
                && (!VolumeSummary::of(&self.identity, &other).is_leaving()
                    || self.caches.is_attached(&name))
            {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Waits until the cache shows all that came before the PV's last change. If the watch has been
    /// silent, that change is one made now.
    async fn catch_up(&self, pv: &PersistentVolume) -> Result<(), Error> {
        let (volumes, mut since) = (&self.caches.volumes, Instant::now());
        let mut goal = version(&pv.metadata);
        match volumes.last_news() {
            Some(heard) if heard.elapsed() < SILENCE => since = heard,
            _ => {
                let check = json!({"uid": pv.metadata.uid, "annotations": {keys::WATCH_CHECK: Timestamp::now()}});
                let written = self
                    .cluster
                    .merge::<Lean<PersistentVolume>>(&pv.metadata, json!({"metadata": check}));
                goal = version(&written.await.map_err(Error::retry)?.metadata);
            }
        }
        timeout(WATCH_PATIENCE, volumes.reached(goal, since)).await.map_err(|_| {
            Error::wait("the watch on PVs is behind, so another PV may name the storage unseen")
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn storage_is_shared_unless_it_is_certainly_apart() {
        let pv = |by: &str, spec: &Value| {
            let metadata = json!({"annotations": {keys::PROVISIONED_BY: by}});
            serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
        };
        let csi = |driver: &str| json!({"csi": {"driver": driver, "volumeHandle": "vol-1"}});
        let nfs = |server: &str, path: &str| json!({"nfs": {"server": server, "path": path}});
        let in_tree = json!({"awsElasticBlockStore": {"volumeID": "aws://us-east-1a/vol-1"}});
        for (ours, theirs, by, is_shared) in [
            (csi("a"), csi("a"), "us", true),
            (csi("a"), csi("b"), "them", false),
            (csi("a"), in_tree, "them", true),
            (nfs("filer", "/a"), nfs("filer", "/a/b"), "us", true),
            (nfs("filer", "/a/b"), nfs("filer", "/a"), "us", false),
            (nfs("filer", "/a"), nfs("10.0.0.1", "/a/"), "them", true),
            (nfs("filer-1", "/"), nfs("filer-2", "/"), "us", false),
            (nfs("filer", "/"), csi("a"), "them", false),
        ] {
            let identity = Identity { name: "us".into(), ..Identity::default() };
            let found = names_storage_of(&identity, &pv(by, &theirs), &pv("us", &ours));
            assert_eq!(found, is_shared, "{ours} {theirs}");
        }
    }
}
