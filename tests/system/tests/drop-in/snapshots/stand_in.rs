//! That the test bed's stand-in behaves as the real snapshot-controller does. The same stories run
//! against each, with the test in the part of the sidecar.

use futures::future::join_all;
use serde_json::{Value, json};
use testbed::{Kind, Sandbox, restore_of, text, until};

use super::real::start_controller;

const DRIVER: &str = "scripted.example.com";
const PREFIX: &str = "snapshot.storage.kubernetes.io";
const GROUP_PREFIX: &str = "groupsnapshot.storage.kubernetes.io";

#[tokio::test]
async fn the_stand_in_keeps_the_contract() {
    for version in ["v1", "v1beta2"] {
        let cluster = Sandbox::alone().await;
        let _controller = cluster.snapshot_controller();
        cluster.define_group_snapshots(version).await;
        stories(&cluster).await;
    }
}

#[tokio::test]
#[ignore = "needs PEERS_BIN and SNAPSHOT_CRDS"]
async fn the_real_controller_keeps_the_contract() {
    let cluster = Sandbox::alone().await;
    let _controller = start_controller(&cluster).await;
    stories(&cluster).await;
}

async fn stories(cluster: &Sandbox) {
    let secret = |key: &str, name: &str| {
        let key = format!("csi.storage.k8s.io/{key}-secret");
        json!({"parameters": {format!("{key}-name"): name, format!("{key}-namespace"): "keys"}})
    };
    cluster.snapshot_class("delete", DRIVER, secret("snapshotter", "${volumesnapshot.name}")).await;
    cluster.snapshot_class("retain", DRIVER, json!({"deletionPolicy": "Retain"})).await;
    cluster.group_snapshot_class("delete", DRIVER, secret("group-snapshotter", "shared")).await;
    tokio::join!(
        a_snapshot_follows_its_content_until_ready(cluster),
        a_retained_content_outlives_its_snapshot(cluster),
        a_pre_provisioned_content_is_bound(cluster),
        a_group_gets_members_that_go_after_it(cluster),
        wrong_writes_are_refused(cluster),
    );
}

async fn a_snapshot_follows_its_content_until_ready(cluster: &Sandbox) {
    source(cluster, "one").await;
    let name = cluster.snapshot_of("one", "one", "delete").await;
    let content = protected(cluster, Kind::SNAPSHOT_CONTENT, &name).await;
    assert_eq!(content["spec"]["source"], json!({"volumeHandle": "one"}));
    assert_eq!(content["spec"]["sourceVolumeMode"], "Filesystem");
    assert_eq!(
        content["metadata"]["finalizers"],
        json!([format!("{PREFIX}/volumesnapshotcontent-bound-protection")])
    );
    assert_eq!(
        content["metadata"]["annotations"],
        json!({format!("{PREFIX}/deletion-secret-name"): "one", format!("{PREFIX}/deletion-secret-namespace"): "keys"})
    );

    let error = json!({"message": "no room", "time": "2026-01-01T00:00:00Z"});
    report(cluster, Kind::SNAPSHOT_CONTENT, &name, json!({"readyToUse": false, "error": error}))
        .await;
    cluster.wait_for(Kind::SNAPSHOT, "one", "the error", |it| it["status"]["error"] == error).await;
    let is_held =
        |claim: &Value| claim["metadata"]["finalizers"].to_string().contains("pvc-as-source");
    assert!(is_held(&cluster.get(Kind::CLAIM, "one").await.unwrap()));

    let ready = json!({"snapshotHandle": "s-1", "creationTime": 1_500_000_000, "restoreSize": 1 << 30, "readyToUse": true, "error": null});
    report(cluster, Kind::SNAPSHOT_CONTENT, &name, ready).await;
    cluster.snapshot_ready("one").await;
    assert_eq!(
        cluster.get(Kind::SNAPSHOT, "one").await.unwrap()["status"],
        json!({"boundVolumeSnapshotContentName": name, "creationTime": "1970-01-01T00:00:01Z", "restoreSize": "1Gi", "readyToUse": true})
    );
    cluster.wait_for(Kind::CLAIM, "one", "let go", |it| !is_held(it)).await;

    cluster.claim("restore", "absent", restore_of("one")).await;
    cluster.event("restore", "ProvisioningFailed", "absent").await;
    cluster.delete(Kind::SNAPSHOT, "one").await;
    // Another deletion goes through meanwhile, which shows that this one is held back.
    cluster.snapshot_of("witness", "one", "retain").await;
    protected(cluster, Kind::SNAPSHOT, "witness").await;
    cluster.remove(Kind::SNAPSHOT, "witness").await;
    assert!(!is_terminating(&cluster.get(Kind::SNAPSHOT_CONTENT, &name).await.unwrap()));

    cluster.remove(Kind::CLAIM, "restore").await;
    let content = cluster.wait_for(Kind::SNAPSHOT_CONTENT, &name, "deleted", is_terminating).await;
    assert!(is_marked(&content) && cluster.get(Kind::SNAPSHOT, "one").await.is_some());
    release(cluster, Kind::SNAPSHOT_CONTENT, &name).await;
    cluster.gone(Kind::SNAPSHOT, "one").await;
}

async fn a_retained_content_outlives_its_snapshot(cluster: &Sandbox) {
    source(cluster, "kept").await;
    let name = cluster.snapshot_of("kept", "kept", "retain").await;
    protected(cluster, Kind::SNAPSHOT_CONTENT, &name).await;
    cluster.remove(Kind::SNAPSHOT, "kept").await;
    let content = protected(cluster, Kind::SNAPSHOT_CONTENT, &name).await;
    assert!(is_marked(&content) && !is_terminating(&content), "{content}");
    cluster.remove(Kind::CLAIM, "kept").await;
}

async fn a_pre_provisioned_content_is_bound(cluster: &Sandbox) {
    let name = cluster.content_for("imported", DRIVER, "s-2", json!({})).await;
    let snapshot = cluster.snapshot_from_content("imported", &name).await;
    let content = protected(cluster, Kind::SNAPSHOT_CONTENT, &name).await;
    assert_eq!(content["spec"]["volumeSnapshotRef"]["uid"], snapshot["metadata"]["uid"]);
    report(
        cluster,
        Kind::SNAPSHOT_CONTENT,
        &name,
        json!({"snapshotHandle": "s-2", "readyToUse": true}),
    )
    .await;
    assert_eq!(cluster.snapshot_ready("imported").await["metadata"]["name"], name);

    cluster.snapshot_from_content("thief", &name).await;
    cluster
        .wait_for(Kind::SNAPSHOT, "thief", "an error", |it| it["status"]["error"].is_object())
        .await;
}

async fn a_group_gets_members_that_go_after_it(cluster: &Sandbox) {
    let labels = json!({"app": "db"});
    for claim in ["data", "log"] {
        source(cluster, claim).await;
        cluster.patch(Kind::CLAIM, claim, json!({"metadata": {"labels": labels}})).await;
    }
    let name = cluster.group_snapshot_of("db", labels, "delete").await;
    let kind = cluster.served(Kind::GROUP_SNAPSHOT_CONTENT).await;
    let content = protected(cluster, kind, &name).await;
    assert_eq!(content["spec"]["source"], json!({"volumeHandles": ["data", "log"]}));
    assert_eq!(
        content["metadata"]["annotations"][format!("{GROUP_PREFIX}/deletion-secret-name")],
        "shared"
    );

    let status = |is_ready: bool| {
        let list = ["data", "log"].map(|volume| {
            json!({"volumeHandle": volume, "snapshotHandle": format!("s-{volume}"), "creationTime": 1, "restoreSize": 1024, "readyToUse": is_ready})
        });
        json!({"volumeGroupSnapshotHandle": "g-1", "creationTime": "2026-01-01T00:00:00Z", "readyToUse": is_ready, "volumeSnapshotInfoList": list})
    };
    report(cluster, kind, &name, status(false)).await;
    until("two members", async || cluster.group_members("db").await.len() == 2).await;
    report(cluster, kind, &name, status(true)).await;
    cluster.group_snapshot_ready("db").await;
    let mut members = Vec::new();
    for snapshot in cluster.group_members("db").await {
        let content = cluster.snapshot_ready(name_of(&snapshot)).await;
        let volume = text(&snapshot["spec"]["source"]["persistentVolumeClaimName"]);
        assert_eq!(content["spec"]["source"], json!({"volumeHandle": volume}));
        assert_eq!(
            content["status"],
            json!({"snapshotHandle": format!("s-{volume}"), "volumeGroupSnapshotHandle": "g-1", "creationTime": 1, "restoreSize": 1024, "readyToUse": true})
        );
        assert_eq!(
            content["metadata"]["annotations"]["groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle"],
            "g-1"
        );
        protected(cluster, Kind::SNAPSHOT_CONTENT, name_of(&content)).await;
        members.push(name_of(&content).to_owned());
    }
    let replaced = json!({"status": {"volumeGroupSnapshotHandle": "g-2"}}).to_string();
    let plural = "volumegroupsnapshotcontents";
    assert!(refusal(cluster, plural, &name, &replaced).contains("immutable"));

    let group = cluster.served(Kind::GROUP_SNAPSHOT).await;
    cluster.delete(group, "db").await;
    let content = cluster.wait_for(kind, &name, "deleted", is_terminating).await;
    assert_eq!(
        content["metadata"]["annotations"]
            [format!("{GROUP_PREFIX}/volumegroupsnapshot-being-deleted")],
        "yes"
    );
    for member in &members {
        assert!(!is_terminating(&cluster.get(Kind::SNAPSHOT_CONTENT, member).await.unwrap()));
    }
    release(cluster, kind, &name).await;
    cluster.gone(group, "db").await;
    let end = async |member: &String| {
        let content =
            cluster.wait_for(Kind::SNAPSHOT_CONTENT, member, "deleted", is_terminating).await;
        assert!(is_marked(&content));
        release(cluster, Kind::SNAPSHOT_CONTENT, member).await;
    };
    join_all(members.iter().map(&end)).await;
    until("the members to go", async || cluster.group_members("db").await.is_empty()).await;
}

async fn wrong_writes_are_refused(cluster: &Sandbox) {
    let name = cluster.content_for("unbound", DRIVER, "s-3", json!({})).await;
    let as_text = json!({"status": {"creationTime": "2026-01-01T00:00:00Z"}}).to_string();
    assert!(refusal(cluster, "volumesnapshotcontents", &name, &as_text).contains("integer"));
    let misplaced = json!({"status": {"readyToUse": true}});
    assert_eq!(
        cluster.patch(Kind::SNAPSHOT_CONTENT, &name, misplaced).await["status"],
        Value::Null
    );
    let two_sources = json!({"spec": {"source": {"persistentVolumeClaimName": "a", "volumeSnapshotContentName": "b"}}});
    assert!(cluster.try_create(Kind::SNAPSHOT, "two", two_sources).await.is_err());
    cluster.remove(Kind::SNAPSHOT_CONTENT, &name).await;
}

/// A bound claim, whose PV and volume have its name.
async fn source(cluster: &Sandbox, name: &str) {
    cluster.static_claim(name, DRIVER, name).await;
    cluster.bound(name).await;
}

async fn protected(cluster: &Sandbox, kind: Kind, name: &str) -> Value {
    cluster.wait_for(kind, name, "a finalizer", |it| it["metadata"]["finalizers"].is_array()).await
}

async fn report(cluster: &Sandbox, kind: Kind, name: &str, status: Value) {
    cluster.patch(kind, &format!("{name}/status"), json!({"status": status})).await;
}

async fn release(cluster: &Sandbox, kind: Kind, name: &str) {
    cluster.patch(kind, name, json!({"metadata": {"finalizers": null}})).await;
}

/// What the API server says against a patch of a status.
fn refusal(cluster: &Sandbox, plural: &str, name: &str, patch: &str) -> String {
    let arguments = ["patch", plural, name, "--subresource=status", "--type=merge", "-p", patch];
    String::from_utf8(cluster.plane().kubectl().args(arguments).output().unwrap().stderr).unwrap()
}

fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

fn is_marked(content: &Value) -> bool {
    content["metadata"]["annotations"][format!("{PREFIX}/volumesnapshot-being-deleted")] == "yes"
}
