//! Replicas that run through a restore of etcd.

use std::time::Duration;

use serde_json::json;
use testbed::{Kind, Sandbox};
use tokio::time::{Instant, timeout_at};

use crate::{
    backend::{Step::*, disk},
    fixture::*,
};

#[tokio::test]
async fn every_replica_notices_a_restore_within_a_minute() {
    let cluster = Sandbox::alone().await;
    let plane = cluster.plane();
    let fixture = async || {
        let fixture = Fixture::on(Sandbox::on(plane.clone()).await).await;
        fixture.class(fixture.name(), fixture.name(), json!({"reclaimPolicy": "Retain"})).await;
        fixture
    };
    let (leading, standing_by, unelected) = (fixture().await, fixture().await, fixture().await);
    let scenes = [("leader", &leading), ("standby", &standing_by), ("unelected", &unelected)];
    let leader = leading.start(&[]).await;
    let predecessor = standing_by.start(&[]).await;
    predecessor.logged("leading").await;
    let _standby = standing_by.start(&[]).await;
    let _unelected = unelected.start(&["--leader-election=false"]).await;

    leading.backend.next("provision", &[&[Make, Checkpoint, Hold]]);
    let used = leading.ask("used", json!({})).await;
    leading.backend.holding(1).await;
    let snapshot = plane.save_etcd().unwrap();
    leading.backend.release();
    leading.bound("used").await;
    // Takes every watch to a version that the restored cluster will be slow to reach.
    cluster.create(Kind::CONFIG_MAP, "busy", json!({})).await;
    for write in 0..500 {
        cluster.patch(Kind::CONFIG_MAP, "busy", json!({"data": {"n": write.to_string()}})).await;
    }
    for (_, fixture) in scenes {
        fixture.provisioned("undone").await;
        fixture.journal_emptied().await;
    }
    // Keeps a replay from finishing before the claim is deleted.
    let replayed = used.clone();
    leading.backend.script("provision", move |call| match call["volume"] == replayed {
        true => vec![AwaitWithdrawal, Fail("unknown")],
        false => vec![],
    });

    drop(predecessor);
    plane.restore_etcd(&snapshot).await.unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    standing_by.shorten_lease(standing_by.name()).await;
    leading.delete(Kind::CLAIM, "used").await;
    for (_, fixture) in scenes {
        fixture.ask("new", json!({})).await;
    }
    let _ = timeout_at(deadline, async {
        for (_, fixture) in scenes {
            fixture.bound("new").await;
        }
    })
    .await;
    let mut blind = Vec::new();
    for (replica, fixture) in scenes {
        let claim = fixture.get(Kind::CLAIM, "new").await.unwrap();
        blind.extend((claim["status"]["phase"] != "Bound").then_some(replica));
    }
    assert_eq!(blind, [""; 0], "these have not served a new claim");
    assert!(leader.log().contains("went back in time"));

    // The leader wrote this entry itself, but may no longer take its storage for unused.
    leading.unresolved_entry(&disk(&used, 0)).await;
    assert!(leading.backend.disks().contains(&disk(&used, 0)));
}
