//! A large settled cluster. Kubernetes binds one pair, and the rest are copies of it in etcd, which
//! takes seconds where binding them all would take half an hour.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{ControlPlane, Kind, Sandbox};

use super::{CLASS, HANDED_TO, directory::PROVISIONER};
use crate::etcd::{BATCH, Etcd};

pub async fn settled_cluster(pairs: usize) -> Result<Sandbox> {
    let cluster = Sandbox::on(ControlPlane::start().await?).await;
    let claim = format!("claim-{}", mark(0));
    let (volume, volume_uid) = bind_one(&cluster, &claim).await?;
    cluster.plane().stop_controllers();

    // A copy differs in the ends of its names and UIDs. Protobuf allows that if lengths are kept.
    let marks = [&claim, &volume, &volume_uid].map(|it| &it.as_bytes()[it.len() - mark(0).len()..]);
    let copy = |original: &[u8], index| {
        let (mut bytes, mark) = (original.to_vec(), mark(index));
        for (at, window) in original.windows(mark.len()).enumerate() {
            if marks.contains(&window) {
                bytes[at..][..mark.len()].copy_from_slice(mark.as_bytes());
            }
        }
        bytes
    };
    let etcd = Etcd::at(cluster.plane().etcd_port())?;
    for key in [
        format!("/registry/persistentvolumeclaims/{}/{claim}", cluster.name()),
        format!("/registry/persistentvolumes/{volume}"),
    ] {
        let entry = [key.as_bytes(), &etcd.get(key.as_bytes()).await?];
        for first in (1..pairs).step_by(BATCH) {
            let batch = (first..pairs).take(BATCH);
            etcd.put(batch.map(|index| entry.map(|part| copy(part, index)))).await?;
        }
    }
    let last = cluster.bound(&format!("claim-{}", mark(pairs - 1))).await;
    ensure!(last["status"]["phase"] == "Bound", "the copies are not sound: {last}");
    Ok(cluster)
}

/// As long as the last group of a UID.
fn mark(index: usize) -> String {
    format!("c{index:011}")
}

/// Does a provisioner's part for one claim, and returns the name and UID of its PV.
async fn bind_one(cluster: &Sandbox, claim: &str) -> Result<(String, String)> {
    cluster.class(CLASS, PROVISIONER, json!({})).await;
    let volume = cluster.claim(claim, CLASS, json!({})).await;
    let is_handed = |it: &Value| it["metadata"]["annotations"][HANDED_TO].is_string();
    let uid =
        cluster.wait_for(Kind::CLAIM, claim, "handed over", is_handed).await["metadata"]["uid"]
            .take();
    let pv = json!({
        "metadata": {
            "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER},
            "finalizers": ["external-provisioner.volume.kubernetes.io/finalizer"],
        },
        "spec": {
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": cluster.name(), "name": claim, "uid": uid},
            "hostPath": {"path": format!("/volumes/{volume}")},
            "persistentVolumeReclaimPolicy": "Delete",
            "storageClassName": CLASS,
        },
    });
    cluster.create(Kind::VOLUME, &volume, pv).await;
    let pv = cluster.bound(claim).await;
    Ok((volume, pv["metadata"]["uid"].as_str().context("the PV has no UID")?.into()))
}
