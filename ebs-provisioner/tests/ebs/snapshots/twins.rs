//! One snapshot survives for each request, though CreateSnapshot has no token.

use std::time::Duration;

use aws_simulator::{Action, Fault, SnapshotState};
use testbed::until;

use super::*;

#[tokio::test]
async fn lost_replies_and_crashes_leave_one_snapshot_for_each_request() {
    let cluster = Snapshots::with(quick()).await;
    let (aws, locked) = (&cluster.aws, json!({"lockMode": "compliance", "lockDuration": "1"}));
    cluster.snapshot_class("locked", DRIVER, json!({"parameters": locked})).await;
    aws.set_timing(|timing| timing.describe_lag = Duration::from_secs(10));
    let replica = cluster.lead(&[]).await;

    aws.inject(Action::CreateSnapshot, Fault::lose_reply().times(5));
    aws.inject(Action::CreateSnapshot, Fault::error_after_effect("InternalError", "oops").times(2));
    aws.inject(Action::CreateSnapshot, Fault::lose_request().times(2));
    let mut volumes = Vec::new();
    for index in 0..20 {
        volumes.push(cluster.request(&format!("c{index}"), "plain", json!({})).await);
    }
    for (index, volume) in volumes.iter().enumerate() {
        let kept = cluster.ready(&format!("c{index}")).await.id;
        assert_eq!(cluster.survivors(volume), [kept]);
    }

    // The first snapshot stays unseen until a second has been recorded.
    aws.set_timing(|timing| timing.describe_lag = Duration::from_hours(1));
    let lost = aws.inject(Action::CreateSnapshot, Fault::lose_reply().times(1));
    let volume = cluster.request("twice", "locked", json!({})).await;
    let first = cluster.first_cut(&volume).await;
    aws.set_timing(|timing| timing.describe_lag = Duration::ZERO);
    let second = cluster.recorded("twice").await;
    aws.change_snapshot(&first, |it| it.visible_at = Duration::ZERO);
    assert!(cluster.ready("twice").await.lock.is_some() && lost.hits() == 1);
    assert_eq!(cluster.survivors(&volume), [second]);
    cluster.event("twice", "SnapshotDeleted", &first).await;

    // Killed with three replies outstanding. One content is then deleted under each policy.
    let held = aws.inject(Action::CreateSnapshot, Fault::hold_reply());
    let wanted = cluster.request("wanted", "locked", json!({})).await;
    let dropped = cluster.request("dropped", "plain", json!({})).await;
    let retained =
        cluster.request("retained", "plain", json!({"spec": {"deletionPolicy": "Retain"}})).await;
    until("three calls", async || held.hits() == 3).await;
    cluster.kill(replica).await;
    held.clear();
    for name in ["dropped", "retained"] {
        cluster.release(name).await;
    }

    // As the stock sidecar leaves them: pending with a twin, and after an error.
    let of_stock = |volume: &str, name: &str| {
        let tags = [("CSIVolumeSnapshotName".into(), format!("snapshot-{name}"))].into();
        aws.add_snapshot(Snapshot { volume_id: volume.into(), tags, ..Snapshot::default() })
    };
    let pending = cluster.request("pending", "locked", json!({})).await;
    let [_, chosen] = [(); 2].map(|()| of_stock(&pending, "pending"));
    let status = json!({"status": {"snapshotHandle": chosen, "readyToUse": false}});
    cluster.patch(CONTENT, "pending/status", status).await;
    let begun = cluster
        .request("begun", "plain", json!({"metadata": {"annotations": {BEING_CREATED: "yes"}}}))
        .await;
    let [failed, sound, imported] = [(); 3].map(|()| of_stock(&begun, "begun"));
    aws.change_snapshot(&failed, |it| it.state = SnapshotState::Error);
    aws.change_snapshot(&imported, |it| it.start_time += Duration::from_secs(60));
    cluster.content_for("import", DRIVER, &imported, json!({})).await;

    let _replica = cluster.lead(&[]).await;
    assert!(cluster.ready("wanted").await.lock.is_some());
    for name in ["dropped", "retained"] {
        cluster.gone(CONTENT, name).await;
    }
    let counts = [&wanted, &dropped, &retained]
        .map(|it| (cluster.cuts(it).len(), cluster.survivors(it).len()));
    assert_eq!(counts, [(1, 1), (1, 0), (1, 1)]);
    assert!(cluster.ready("pending").await.lock.is_some());
    assert_eq!(cluster.survivors(&pending), [chosen]);
    assert_eq!(cluster.ready("begun").await.id, sound);
    cluster.event("begun", "SnapshotKept", &imported).await;
    assert_eq!(cluster.survivors(&begun), [sound, imported]);
}
