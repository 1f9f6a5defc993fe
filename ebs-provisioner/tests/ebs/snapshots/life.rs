//! From a VolumeSnapshot to a restore and a deletion.

use aws_simulator::{Action, SnapshotState, Stage};
use testbed::{restore_of, until};

use super::*;
use crate::{
    commands::run,
    fixture::{ZONE, confined_to, handle},
};

#[tokio::test]
async fn a_snapshot_is_published_at_once_followed_restored_and_deleted() {
    let cluster = Snapshots::with(quick()).await;
    let replica = cluster
        .lead(&["--k8s-tag-cluster-id=prod", "--extra-tags=team=flag,raw={{ .PVName }}"])
        .await;
    let parameters = json!({"tagSpecification_1": "team={{ .VolumeSnapshotNamespace }}/{{ .VolumeSnapshotName }}"});
    cluster.snapshot_class("tagged", DRIVER, json!({"parameters": parameters})).await;
    cluster.class("disk", DRIVER, confined_to(ZONE, "us-east-1a")).await;
    cluster.claim("data", "disk", json!({})).await;
    let volume = handle(&cluster.bound("data").await).to_owned();

    cluster.aws.hold(Stage::Snapshotting);
    let content = cluster.snapshot_of("nightly", "data", "tagged").await;
    let id = cluster.recorded(&content).await;
    let (status, snapshot) = (cluster.status(&content).await, cluster.stored(&id));
    let cut = snapshot.start_time.as_millisecond() * 1_000_000;
    assert_eq!(
        status,
        json!({"snapshotHandle": id, "creationTime": cut, "restoreSize": 1 << 30, "readyToUse": false})
    );
    let name = content.replace("snapcontent", "snapshot");
    assert_eq!(
        json!(snapshot.tags),
        json!({
            "CSIVolumeSnapshotName": name,
            "Name": format!("prod-dynamic-{name}"),
            "ebs.csi.aws.com/cluster": "true",
            "ebs.csi.aws.com/cluster-name": "prod",
            "kubernetes.io/cluster/prod": "owned",
            "raw": "{{ .PVName }}",
            "team": format!("{}/nightly", cluster.name()),
        })
    );
    replica.metric_is(r#"provisioner_pending_operations{operation="snapshot"}"#, 1).await;
    cluster.event("nightly", "SnapshotWaiting", &format!("{id} is pending: 99% done")).await;
    assert!(replica.unfinished().await.to_string().contains(&content));

    cluster.aws.release(Stage::Snapshotting);
    let ready = cluster.snapshot_ready("nightly").await;
    assert_eq!(ready["metadata"]["annotations"][BEING_CREATED], Value::Null);
    cluster.claim("copy", "disk", restore_of("nightly")).await;
    assert_eq!(cluster.volume_of("copy").await.snapshot_id.as_ref(), Some(&id));

    // A content that is deleted alone destroys nothing.
    cluster.delete(CONTENT, &content).await;
    cluster.event(&content, "SnapshotDeleteWaiting", "nightly is deleted too").await;
    cluster.request("later", "plain", json!({"spec": {"deletionPolicy": "Retain"}})).await;
    let retained = cluster.ready("later").await.id;
    assert_eq!(cluster.survivors(&volume), [&*id]);
    cluster.remove(Kind::SNAPSHOT, "nightly").await;
    assert_eq!(cluster.survivors(&volume), [""; 0]);

    let listed = || {
        serde_json::from_str::<Value>(&run(&cluster, &["orphans", "-o=json"], "").1).unwrap()["snapshots"].take()
    };
    assert_eq!(listed(), json!([]));
    cluster.release("later").await;
    cluster.gone(CONTENT, "later").await;
    assert_eq!(listed()[0]["snapshotId"], retained);
    assert_eq!(
        [Action::CreateSnapshot, Action::DeleteSnapshot].map(|it| cluster.aws.count(it).calls),
        [2, 1]
    );
}

#[tokio::test]
async fn the_role_starts_when_the_resources_come_and_a_crowd_shares_its_describes() {
    const CROWD: usize = 250;
    let fixture = Fixture::on(Sandbox::alone().await, quick());
    let mut command = fixture.stock_command(&[]);
    let replica = fixture.launch(command.arg("--worker-threads=10")).await;
    let beside = fixture.start(&[]).await;
    replica.logged("snapshots are off for now, as the cluster has no resource").await;
    assert_eq!(replica.metrics().await.get(r#"provisioner_leader{role="snapshot"}"#), None);

    fixture.define_snapshots().await;
    let pending = Snapshot { state: SnapshotState::Pending, ..Snapshot::default() };
    let ids = Vec::from_iter((0..CROWD).map(|_| fixture.aws.add_snapshot(pending.clone())));
    for id in &ids {
        fixture.content_for(id, DRIVER, id, json!({})).await;
    }
    let all_have = async |field: &str, wanted: fn(&Value) -> bool| {
        until(field, async || {
            fixture.list(CONTENT).await.iter().all(|it| wanted(&it["status"][field]))
        })
        .await;
    };
    all_have("snapshotHandle", Value::is_string).await;
    // From here on, each poll is one listing of what is pending.
    let before = fixture.aws.count(Action::DescribeSnapshots).calls;
    fixture.more_calls(Action::DescribeSnapshots, 20).await;
    let calls = fixture.aws.requests(Action::DescribeSnapshots).split_off(before);
    assert!(calls.iter().any(|call| call.params.mentions("pending")));
    ids.iter()
        .for_each(|id| fixture.aws.change_snapshot(id, |it| it.state = SnapshotState::Completed));
    all_have("readyToUse", |ready| ready == true).await;

    assert_eq!(
        replica
            .log()
            .matches(" snapshots are off for now, as the cluster has no resource volumesnap")
            .count(),
        1
    );
    assert_eq!(beside.metrics().await.get(r#"provisioner_leader{role="snapshot"}"#), None);
}

#[tokio::test]
async fn check_judges_snapshot_classes() {
    let fixture = Fixture::new().await;
    let check = |fields: &str| {
        let head = "apiVersion: snapshot.storage.k8s.io/v1\nkind: VolumeSnapshotClass\nmetadata: {name: a}";
        run(&fixture, &["check"], &format!("{head}\ndriver: {DRIVER}\n{fields}\n"))
    };
    let with =
        |parameters: &str| check(&format!("deletionPolicy: Delete\nparameters: {{{parameters}}}"));
    let (status, output) = with(
        "LOCKMODE: Compliance, lockExpirationDate: '2099-01-01T01:00:00+01:00', lockCoolOffPeriod: '2'",
    );
    assert!(
        status == 0 && output.contains("compliance lock until 2099-01-01T00:00:00Z, final after 2"),
        "{output}"
    );
    for ((status, output), words) in [
        (check("deletionPolicy: delete"), "must be Delete or Retain"),
        (check("reclaimPolicy: Delete"), "has no field \"reclaimPolicy\""),
        (with("lockMode: governance, lockDuration: 7"), "unquoted number"),
        (with("lockMode: governance"), "one of lockDuration and lockExpirationDate"),
        (with("lockDuration: '7'"), "lockMode: a lock needs it"),
        (with("lockMode: governance, lockDuration: '0'"), "from 1 to 36500"),
        (
            with("lockMode: governance, lockDuration: '1', lockCoolOffPeriod: '1'"),
            "only a compliance lock",
        ),
        (with("lockMode: governance, lockExpirationDate: '2021-01-01T00:00:00Z'"), "has passed"),
        (with("outpostArn: op-1"), "not an ARN"),
        (with("lokMode: governance"), "did you mean \"lockMode\""),
        (with("tagSpecification_1: 'a={{ .PVCName }}'"), "use .VolumeSnapshotName"),
        (with("tagSpecification_1: 'CSIVolumeSnapshotName=x'"), "reserved"),
        (with("csi.storage.k8s.io/snapshotter-secret-name: a"), "needs a name and a namespace"),
        (with("csi.storage.k8s.io/fstype: ext4"), "unknown parameter"),
    ] {
        assert!(status == 1 && output.contains(words), "{words}: {output}");
    }
}
