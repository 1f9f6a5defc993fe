//! The part of the demo that takes a snapshot, restores it and deletes it.

use std::{fs, path::Path};

use anyhow::Result;
use serde_json::json;
use testbed::{Kind, Sandbox, merged, restore_of, text};

use crate::{kubectl, stage::Stage};

pub async fn show(cluster: &Sandbox, stage: &Stage) -> Result<()> {
    println!("\n== Taking a snapshot of data-0");
    let _controller = cluster.snapshot_controller();
    let driver = text(&stage.class["provisioner"]);
    let pv = cluster.bound("data-0").await;
    let directory = pv["spec"]["hostPath"]["path"].as_str();
    if let Some(directory) = directory {
        fs::write(Path::new(directory).join("greeting"), "written before the snapshot")?;
        // The snapshot-controller makes contents only for CSI volumes.
        let content = json!({"spec": {
            "driver": driver,
            "deletionPolicy": "Delete",
            "source": {"volumeHandle": directory},
            "volumeSnapshotRef": {"namespace": cluster.name(), "name": "none"},
        }});
        cluster.create(Kind::SNAPSHOT_CONTENT, "by-hand", content).await;
        let taken = cluster
            .wait_for(Kind::SNAPSHOT_CONTENT, "by-hand", "ready", |it| {
                it["status"]["readyToUse"] == true
            })
            .await;
        let deletes = json!({"spec": {"deletionPolicy": "Delete"}});
        let import = cluster
            .content_for("backup", driver, text(&taken["status"]["snapshotHandle"]), deletes)
            .await;
        cluster.snapshot_from_content("backup", &import).await;
    } else {
        cluster.snapshot_class("demo", driver, json!({})).await;
        cluster.snapshot_of("backup", "data-0", "demo").await;
    }
    let content = cluster.snapshot_ready("backup").await;
    println!("Snapshot ready: {}", text(&content["status"]["snapshotHandle"]));

    println!("\n== Restoring it");
    let size = json!({"spec": {"resources": {"requests": {"storage": stage.size}}}});
    cluster.claim("restored", "demo", merged(restore_of("backup"), size)).await;
    let restored = cluster.bound("restored").await;
    kubectl(cluster, &["get", "pvc", "restored"])?;
    if let Some(directory) = restored["spec"]["hostPath"]["path"].as_str() {
        println!("It holds: {}", fs::read_to_string(Path::new(directory).join("greeting"))?);
    }

    println!("\n== Deleting the snapshot");
    cluster.remove(Kind::SNAPSHOT, "backup").await;
    cluster.remove(Kind::SNAPSHOT_CONTENT, "by-hand").await;
    Ok(())
}
