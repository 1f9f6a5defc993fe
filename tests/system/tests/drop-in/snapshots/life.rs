//! Snapshot, restore and delete, as a user does them.

use aws_simulator::{Action, Config, Snapshot, Volume};
use serde_json::{Value, json};
use testbed::{Kind, restore_of, text, until};

use super::real::{DRIVER, Real};
use crate::fixture::{Driver, Side, ZONE};

async fn cluster() -> Real {
    let real = Real::new(Config::scaled(100.0)).await;
    real.cluster.class("plain", DRIVER, Driver::Ebs.class()).await;
    real.cluster.snapshot_class("plain", DRIVER, json!({})).await;
    real
}

/// Restores a VolumeSnapshot, and checks that the new volume comes from its content's snapshot.
async fn restore(real: &Real, snapshot: &str) {
    let content = real.cluster.snapshot_ready(snapshot).await;
    let claim = format!("from-{snapshot}");
    real.claim(&claim, "plain", restore_of(snapshot)["spec"].take()).await;
    let volume = real.aws.volume(handle(&real.cluster.bound(&claim).await)).unwrap();
    assert_eq!(volume.snapshot_id.as_deref(), Some(text(&content["status"]["snapshotHandle"])));
}

fn handle(pv: &Value) -> &str {
    text(&pv["spec"]["csi"]["volumeHandle"])
}

async fn nothing_is_left(real: &Real) {
    for kind in [Kind::SNAPSHOT, Kind::SNAPSHOT_CONTENT, Kind::GROUP_SNAPSHOT_CONTENT] {
        until(&format!("no {kind:?}"), async || real.cluster.list(kind).await.is_empty()).await;
    }
    assert!(!real.aws.snapshots().iter().any(Snapshot::exists));
    real.cluster.remove_claims().await;
}

#[tokio::test]
#[ignore = "needs PEERS_BIN and SNAPSHOT_CRDS"]
async fn a_snapshot_of_either_side_is_restored_and_deleted() {
    let real = cluster().await;
    let mut stock = real.start(Side::Stock, &[]).await;
    real.source("old", Volume::default()).await;
    real.cluster.snapshot_of("theirs", "old", "plain").await;
    real.cluster.snapshot_ready("theirs").await;
    stock.stop().await;

    let _ours = real.start(Side::Ours, &[]).await;
    real.claim("new", "plain", json!({})).await;
    real.cluster.bound("new").await;
    real.cluster.snapshot_of("ours", "new", "plain").await;
    for snapshot in ["theirs", "ours"] {
        restore(&real, snapshot).await;
        real.cluster.delete(Kind::SNAPSHOT, snapshot).await;
    }
    nothing_is_left(&real).await;
    assert_eq!(real.aws.snapshots().len(), 2);
}

#[tokio::test]
#[ignore = "needs PEERS_BIN and SNAPSHOT_CRDS"]
async fn a_retained_snapshot_is_imported_again() {
    let real = cluster().await;
    let _ours = real.start(Side::Ours, &[]).await;
    real.source("data", Volume::default()).await;
    let content = real.cluster.snapshot_of("first", "data", "plain").await;
    let id = real.cluster.snapshot_ready("first").await["status"]["snapshotHandle"].take();
    let policy = |policy: &str| json!({"spec": {"deletionPolicy": policy}});
    real.cluster.patch(Kind::SNAPSHOT_CONTENT, &content, policy("Retain")).await;
    real.cluster.remove(Kind::SNAPSHOT, "first").await;
    real.cluster.remove(Kind::SNAPSHOT_CONTENT, &content).await;

    let content = real.cluster.content_for("second", DRIVER, text(&id), policy("Delete")).await;
    real.cluster.snapshot_from_content("second", &content).await;
    restore(&real, "second").await;
    real.cluster.delete(Kind::SNAPSHOT, "second").await;
    nothing_is_left(&real).await;
}

#[tokio::test]
#[ignore = "needs PEERS_BIN and SNAPSHOT_CRDS"]
async fn a_group_is_taken_in_one_call_restored_and_deleted() {
    let real = cluster().await;
    let _ours = real.start(Side::Ours, &[]).await;
    real.node("node", json!({ZONE: "us-east-1a"}), &[ZONE]).await;
    for (claim, app) in [("data", "db"), ("log", "db"), ("cache", "web")] {
        let patch = json!({"metadata": {"labels": {"app": app}}});
        real.cluster.claim(claim, "plain", patch).await;
        real.pod(claim, "node").await;
    }
    until("three attached volumes", async || {
        let attachments = real.cluster.list(Kind::ATTACHMENT).await;
        attachments.iter().filter(|it| it["status"]["attached"] == true).count() == 3
    })
    .await;
    real.cluster.group_snapshot_class("plain", DRIVER, json!({})).await;
    real.cluster.group_snapshot_of("db", json!({"app": "db"}), "plain").await;
    real.cluster.group_snapshot_ready("db").await;

    let members = real.cluster.group_members("db").await;
    assert_eq!((members.len(), real.aws.snapshots().len()), (2, 2));
    for member in &members {
        restore(&real, text(&member["metadata"]["name"])).await;
    }
    let calls =
        [Action::CreateSnapshots, Action::CreateSnapshot].map(|it| real.aws.count(it).calls);
    assert_eq!(calls, [1, 0]);

    real.cluster.delete(Kind::GROUP_SNAPSHOT, "db").await;
    for pod in ["data", "log", "cache"] {
        real.cluster.delete(Kind::POD, pod).await;
    }
    nothing_is_left(&real).await;
}
