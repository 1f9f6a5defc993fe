//! What is an error, what is only a wait, and what a failure keeps.

use aws_simulator::{Action, Fault, SnapshotState, Stage};
use testbed::until;

use super::*;

#[tokio::test]
async fn what_a_person_must_mend_is_in_the_status_and_a_wait_is_not() {
    let cluster = Snapshots::with(quick()).await;
    let _replica = cluster.lead(&[]).await;
    let aws = &cluster.aws;

    aws.fail_next_snapshots(1, "the disk is on fire");
    let broken = cluster.request("broken", "plain", json!({})).await;
    cluster.fails("broken", "state error (the disk is on fire)").await;

    aws.hold(Stage::Snapshotting);
    let vanishing = cluster.request("vanishing", "plain", json!({})).await;
    let id = cluster.recorded("vanishing").await;
    aws.change_snapshot(&id, |it| it.state = SnapshotState::Deleted);
    cluster.fails("vanishing", &format!("{id} has vanished")).await;

    let slow = aws.add_volume(Volume { volume_type: "st1".into(), ..Volume::default() });
    cluster.request_for("first", &slow, "plain", json!({})).await;
    cluster.recorded("first").await;
    aws.inject(Action::CreateSnapshot, Fault::throttle().times(2));
    cluster.request_for("second", &slow, "plain", json!({})).await;
    cluster.event("second", "SnapshotWaiting", "ConcurrentSnapshotLimitExceeded").await;
    assert_eq!(cluster.status("second").await, Value::Null);
    aws.release(Stage::Snapshotting);
    cluster.ready("second").await;

    aws.set_snapshot_quota(Some(0));
    cluster.request("over", "plain", json!({})).await;
    cluster.fails("over", "SnapshotLimitExceeded").await;
    aws.set_snapshot_quota(None);
    cluster.ready("over").await;

    cluster.request_for("foreign", "local-ebs://dev/xvdf", "plain", json!({})).await;
    cluster.fails("foreign", "not the id of an EBS volume").await;
    let missing = cluster.content_for("missing", DRIVER, "snap-0123456789abcdef0", json!({})).await;
    cluster.fails(&missing, "does not exist").await;
    let archived = aws.add_snapshot(Snapshot { is_archived: true, ..Snapshot::default() });
    cluster
        .fails(&cluster.content_for("cold", DRIVER, &archived, json!({})).await, "archived")
        .await;

    // Many retries later, neither has been cut again. Each can be deleted.
    assert_eq!([&broken, &vanishing].map(|volume| cluster.cuts(volume).len()), [1, 1]);
    for name in ["broken", "vanishing", "foreign"] {
        cluster.release(name).await;
        cluster.gone(CONTENT, name).await;
    }
    assert_eq!(cluster.survivors(&broken), [""; 0]);
}

#[tokio::test]
async fn ready_means_locked_and_no_failure_or_refusal_loses_the_snapshot() {
    let cluster = Snapshots::with(quick()).await;
    let (aws, replica) = (&cluster.aws, cluster.lead(&[]).await);
    let with_zones = |zones: &str| json!({"parameters": {"fastSnapshotRestoreAvailabilityZones": zones, "lockMode": "governance", "lockDuration": "7"}});
    cluster.snapshot_class("kept", DRIVER, with_zones("us-east-1a, us-east-1z")).await;
    let volume = cluster.request("a", "kept", json!({})).await;
    cluster.fails("a", "\"us-east-1z\" is none of the region's zones").await;
    assert_eq!(cluster.cuts(&volume), []);

    let fast = Snapshot { fast_restore_zones: ["us-east-1a".into()].into(), ..Snapshot::default() };
    let others = [(); 5].map(|()| aws.add_snapshot(fast.clone()));
    cluster.patch(Kind::SNAPSHOT_CLASS, "kept", with_zones("us-east-1a, us-east-1b,")).await;
    cluster
        .fails("a", "is kept, but fast restore is not on: us-east-1a: ResourceLimitExceeded")
        .await;
    aws.deny(Action::LockSnapshot);
    aws.change_snapshot(&others[0], |it| it.fast_restore_zones.clear());
    cluster.fails("a", "Allow ec2:LockSnapshot").await;
    cluster.kill(replica).await;
    aws.allow(Action::LockSnapshot);
    let _replica = cluster.lead(&[]).await;
    let snapshot = cluster.ready("a").await;
    assert_eq!((snapshot.lock.unwrap().days, snapshot.fast_restore_zones.len()), (Some(7), 2));
    assert_eq!(cluster.cuts(&volume).len(), 1);

    cluster.release("a").await;
    cluster.event("a", "SnapshotDeleteError", "its lock has expired").await;
    aws.change_snapshot(&snapshot.id, |it| {
        (it.lock, it.image_id) = (None, Some("ami-0abc".into()))
    });
    cluster.event("a", "SnapshotDeleteError", "in use by ami-0abc").await;
    cluster.patch(CONTENT, "a", json!({"spec": {"deletionPolicy": "Retain"}})).await;
    cluster.gone(CONTENT, "a").await;
    assert_eq!(cluster.survivors(&volume), [snapshot.id]);

    // A secret chooses the account. "Not found" in another one is not taken for "deleted".
    let other = aws.account("222222222222");
    let role = |account: &aws_simulator::Account| json!({"stringData": {"roleArn": account.role_arn("snapshots")}});
    let secret = json!({"metadata": {"annotations": {
        "snapshot.storage.kubernetes.io/deletion-secret-name": "keys",
        "snapshot.storage.kubernetes.io/deletion-secret-namespace": cluster.name(),
    }}});
    aws.allow(Action::AssumeRole);
    cluster.request_for("b", &other.add_volume(Volume::default()), "plain", secret).await;
    cluster.fails("b", "keys: not found").await;
    cluster.create(Kind::SECRET, "keys", role(&other)).await;
    cluster.wait_for(CONTENT, "b", "ready", |it| it["status"]["readyToUse"] == true).await;
    cluster.patch(Kind::SECRET, "keys", role(aws)).await;
    cluster.release("b").await;
    cluster.warns_of("b", "SnapshotDeleteError", [other.id(), aws.id()]).await;
    cluster.patch(Kind::SECRET, "keys", role(&other)).await;
    until("the deletion", async || !other.snapshots()[0].exists()).await;
}
