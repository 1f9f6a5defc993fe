//! Memory in a large cluster where nothing is left to do.

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use serde_json::json;
use testbed::{ControlPlane, Kind, Sandbox};
use tokio::time::Instant;

use super::{CLASS, HANDED_TO, Work, directory::PROVISIONER};
use crate::{results::Figures, trial::Trial};

const RELISTS: usize = 2;
const LISTING_PATIENCE: Duration = Duration::from_mins(10);

impl Work<'_> {
    pub(super) async fn settled(&self, count: usize) -> Result<Figures> {
        let mut shared = self.bench.settled.lock().await;
        let (_, cluster) = match &mut *shared {
            Some(filled) => filled,
            None => shared.insert((self.scenario, fill(self.scaled(count)).await?)),
        };
        let mut trial = Trial::on(cluster.clone())?;
        // The Go library would exit when the API server's restart cost it its Lease.
        self.start_directory(&mut trial, &["--delay=0s", "--leader-election=false"]).await?;
        until_listed(&mut trial, 0).await?;
        for _ in 0..RELISTS {
            // Frozen meanwhile, or each would spend the time in a back-off of its own.
            trial.processes().for_each(|process| process.signal("STOP"));
            cluster.plane().restart_api_server().await?;
            let earlier = trial.requests()?.len();
            trial.processes().for_each(|process| process.signal("CONT"));
            until_listed(&mut trial, earlier).await?;
        }
        trial.costs().await
    }
}

/// Waits until the API server has served new listings of claims and PVs, and they are digested.
async fn until_listed(trial: &mut Trial, earlier: usize) -> Result<()> {
    let start = Instant::now();
    loop {
        trial.rest(LISTING_PATIENCE).await?;
        let requests = trial.requests()?;
        let is_listed = |resource: &str| {
            requests.iter().skip(earlier).any(|request| {
                request["verb"] == "list"
                    && request["objectRef"]["resource"] == resource
                    && request["responseStatus"]["code"] == 200
            })
        };
        if is_listed("persistentvolumeclaims") && is_listed("persistentvolumes") {
            return trial.rest(LISTING_PATIENCE).await;
        }
        ensure!(start.elapsed() < LISTING_PATIENCE, "claims and PVs were not listed");
    }
}

/// Writes the pairs as binding would leave them, which is much quicker than having them bound.
async fn fill(count: usize) -> Result<Sandbox> {
    let cluster = Sandbox::on(ControlPlane::start().await?).await;
    cluster.plane().stop_controllers();
    cluster.class(CLASS, PROVISIONER, json!({})).await;
    stream::iter(0..count).for_each_concurrent(32, |index| pair(&cluster, index)).await;
    Ok(cluster)
}

async fn pair(cluster: &Sandbox, index: usize) {
    let name = format!("claim-{index}");
    let volume = format!("pvc-00000000-0000-0000-0000-{index:012}");
    let annotations = json!({
        HANDED_TO: PROVISIONER,
        "volume.beta.kubernetes.io/storage-provisioner": PROVISIONER,
        "pv.kubernetes.io/bind-completed": "yes",
        "pv.kubernetes.io/bound-by-controller": "yes",
    });
    let claim = json!({"metadata": {"annotations": annotations}, "spec": {"volumeName": volume}});
    let uid = cluster.claim(&name, CLASS, claim).await.replace("pvc-", "");
    let (size, modes) = (json!({"storage": "1Gi"}), ["ReadWriteOnce"]);
    let status = json!({"status": {"phase": "Bound", "capacity": size, "accessModes": modes}});
    cluster.patch(Kind::CLAIM, &format!("{name}/status"), status).await;

    let pv = json!({
        "metadata": {
            "annotations": {"pv.kubernetes.io/provisioned-by": PROVISIONER},
            "finalizers": ["external-provisioner.volume.kubernetes.io/finalizer"],
        },
        "spec": {
            "accessModes": modes,
            "capacity": size,
            "claimRef": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "namespace": cluster.name(), "name": name, "uid": uid},
            "hostPath": {"path": format!("/volumes/{volume}")},
            "persistentVolumeReclaimPolicy": "Delete",
            "storageClassName": CLASS,
        },
    });
    cluster.create(Kind::VOLUME, &volume, pv).await;
    let status = json!({"status": {"phase": "Bound"}});
    cluster.patch(Kind::VOLUME, &format!("{volume}/status"), status).await;
}
