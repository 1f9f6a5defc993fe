//! Taking, finding, describing and deleting snapshots.
//!
//! The contents are written by hand, since the snapshot-controller makes them only for CSI volumes.

use serde_json::{Value, json};
use testbed::{Kind, text};
use tokio::time::Instant;

use crate::{
    bench::{Bench, Bound, DELETES, Outcome},
    pv,
};

const FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection";

fn is_ready(content: &Value) -> bool {
    content["status"]["readyToUse"] == true
}

async fn create_content(bench: &Bench<'_>, name: &str, policy: &str, source: Value) {
    let owner = json!({"namespace": bench.cluster.name(), "name": name});
    let spec = json!({"driver": bench.driver(), "deletionPolicy": policy, "source": source, "volumeSnapshotRef": owner});
    let content = json!({"metadata": {"finalizers": [FINALIZER]}, "spec": spec});
    bench.cluster.create(Kind::SNAPSHOT_CONTENT, name, content).await;
}

/// Returns the snapshot's handle.
async fn take(bench: &Bench<'_>, name: &str, volume: &Bound) -> Outcome<String> {
    create_content(bench, name, "Delete", json!({"volumeHandle": pv::storage_id(&volume.pv)}))
        .await;
    let rule =
        "`take_snapshot` must return a snapshot that `describe_snapshot` comes to call ready";
    let content = bench.expect_object(Kind::SNAPSHOT_CONTENT, name, rule, is_ready).await?;
    Ok(text(&content["status"]["snapshotHandle"]).into())
}

/// Imports a snapshot under a policy, and deletes the import. Returns whether the snapshot was there.
async fn import(bench: &Bench<'_>, handle: &str, policy: &str) -> Outcome<bool> {
    let name = format!("{}-import", bench.name);
    create_content(bench, &name, policy, json!({"snapshotHandle": handle})).await;
    let rule = "`describe_snapshot` must return a ready snapshot, or none";
    let is_described = |it: &Value| is_ready(it) || it["status"]["error"].is_object();
    let content = bench.expect_object(Kind::SNAPSHOT_CONTENT, &name, rule, is_described).await?;
    let rule =
        "`delete_snapshot` is not idempotent: it must succeed when the snapshot is already gone";
    bench.cluster.delete(Kind::SNAPSHOT_CONTENT, &name).await;
    bench.expect_gone_again(Kind::SNAPSHOT_CONTENT, &name, "delete_snapshot", rule).await?;
    Ok(is_ready(&content))
}

async fn delete(bench: &Bench<'_>, name: &str) -> Outcome {
    bench.cluster.delete(Kind::SNAPSHOT_CONTENT, name).await;
    bench.expect_gone(Kind::SNAPSHOT_CONTENT, name, "`delete_snapshot` must succeed").await
}

pub async fn run(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "snapshots";
    // A running program would take a while to notice the definitions.
    bench.kill().await;
    bench.cluster.define_snapshots().await;
    bench.start().await;
    let (volume, name) = (bench.provision("data").await?, bench.name.clone());
    bench.write(&volume.storage).await;
    let sibling = format!("{name}-sibling");
    let handle = take(bench, &name, &volume).await?;
    let sibling_handle = take(bench, &sibling, &volume).await?;
    let rule = "two snapshots of a volume got one id: `take_snapshot` and `find_snapshots` must go by \
                the request's name, and not by its volume";
    bench.ensure(handle != sibling_handle, rule).await?;

    bench.kill().await;
    bench
        .cluster
        .patch(Kind::SNAPSHOT_CONTENT, &format!("{name}/status"), json!({"status": null}))
        .await;
    bench.start().await;
    let rule =
        "`find_snapshots` must find what `take_snapshot` made, or each crash leaks a snapshot";
    let second = bench.expect_object(Kind::SNAPSHOT_CONTENT, &name, rule, is_ready).await?;
    bench.ensure(second["status"]["snapshotHandle"] == handle, rule).await?;
    delete(bench, &name).await?;

    // A cloud may take a while to admit that it is gone.
    let start = Instant::now();
    while import(bench, &handle, "Delete").await? {
        let rule =
            "`delete_snapshot` must remove the snapshot, and `describe_snapshot` then find none";
        bench.ensure(start.elapsed() < bench.settings.patience, rule).await?;
    }
    let rule =
        "a snapshot was lost: `delete_snapshot` must leave the volume's other snapshots alone";
    bench.ensure(import(bench, &sibling_handle, "Retain").await?, rule).await?;
    delete(bench, &sibling).await?;
    bench.ensure_intact(&volume.storage, "a snapshot must leave its volume alone").await?;
    bench.finish(DELETES).await
}
