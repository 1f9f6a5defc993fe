//! Taking, finding, describing and deleting a snapshot.
//!
//! The contents are written by hand, since the snapshot-controller makes them only for CSI volumes.

use serde_json::{Value, json};
use testbed::{Kind, text};
use tokio::time::Instant;

use crate::{
    bench::{Bench, DELETES, Outcome},
    pv,
};

const FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection";

fn is_ready(content: &Value) -> bool {
    content["status"]["readyToUse"] == true
}

async fn create_content(bench: &Bench<'_>, source: Value) {
    let owner = json!({"namespace": bench.cluster.name(), "name": "none"});
    let spec = json!({"driver": bench.driver(), "deletionPolicy": "Delete", "source": source, "volumeSnapshotRef": owner});
    let content = json!({"metadata": {"finalizers": [FINALIZER]}, "spec": spec});
    bench.cluster.create(Kind::SNAPSHOT_CONTENT, &bench.name, content).await;
}

pub async fn run(bench: &mut Bench<'_>) -> Outcome {
    bench.scenario = "snapshots";
    // A running program would take a while to notice the definitions.
    bench.kill().await;
    bench.cluster.define_snapshots().await;
    bench.start().await;
    let (volume, name) = (bench.provision("data").await?, bench.name.clone());
    bench.write(&volume.storage).await;
    create_content(bench, json!({"volumeHandle": pv::storage_id(&volume.pv)})).await;
    let rule =
        "`take_snapshot` must return a snapshot that `describe_snapshot` comes to call ready";
    let first = bench.expect_object(Kind::SNAPSHOT_CONTENT, &name, rule, is_ready).await?;
    let handle = text(&first["status"]["snapshotHandle"]);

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
    bench.cluster.delete(Kind::SNAPSHOT_CONTENT, &name).await;
    bench.expect_gone(Kind::SNAPSHOT_CONTENT, &name, "`delete_snapshot` must succeed").await?;

    // An import shows whether it is gone, which a cloud may take a while to admit.
    let start = Instant::now();
    loop {
        create_content(bench, json!({"snapshotHandle": handle})).await;
        let rule =
            "`delete_snapshot` must remove the snapshot, and `describe_snapshot` then find none";
        let is_described = |it: &Value| is_ready(it) || it["status"]["error"].is_object();
        let import = bench.expect_object(Kind::SNAPSHOT_CONTENT, &name, rule, is_described).await?;
        let again = "`delete_snapshot` is not idempotent: it must succeed when the snapshot is already gone";
        bench.cluster.delete(Kind::SNAPSHOT_CONTENT, &name).await;
        bench.expect_gone_again(Kind::SNAPSHOT_CONTENT, &name, "delete_snapshot", again).await?;
        if !is_ready(&import) {
            break;
        }
        bench.ensure(start.elapsed() < bench.settings.patience, rule).await?;
    }
    bench.ensure_intact(&volume.storage, "a snapshot must leave its volume alone").await?;
    bench.finish(DELETES).await
}
