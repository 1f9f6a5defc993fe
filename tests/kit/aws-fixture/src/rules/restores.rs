//! etcd goes back to a time before some storage was bound and used. The cloud does not.

use aws_simulator::Stage;
use serde_json::{Value, json};
use testbed::{Kind, Sandbox};

use super::Fate;
use crate::{AwsFixture, Service};

/// The only node that is left after the restore.
const SURVIVOR: &str = "a-2";

fn late(policy: &str) -> Value {
    json!({"volumeBindingMode": "WaitForFirstConsumer", "reclaimPolicy": policy, "allowedTopologies": null})
}

fn on(node: &str) -> Value {
    json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": node}}})
}

pub async fn storage_that_was_used_after_the_snapshot_is_adopted_or_kept<S: Service>() {
    let fixture = AwsFixture::<S>::on(Sandbox::alone().await, S::config());
    for node in ["a-1", SURVIVOR, "b-1"] {
        let zone = format!("us-east-1{}", &node[..1]);
        fixture.node(node, json!({"topology.kubernetes.io/zone": zone})).await;
        fixture.csi_node(node, S::DRIVER, "i-1", S::TOPOLOGY_KEYS).await;
    }

    // The snapshot has open entries for these, the first with no storage id.
    let replica = fixture.run().await;
    fixture.aws.hold(Stage::Creating);
    fixture.order_unanswered("unanswered", late("Delete"), on("a-1")).await;
    for (claim, policy, node) in [
        ("node-gone", "Retain", "a-1"),
        ("node-changed", "Delete", "a-1"),
        ("zone-gone", "Delete", "b-1"),
    ] {
        fixture.journaled(&fixture.order(claim, late(policy), on(node)).await).await;
    }
    fixture.crash(replica).await;
    // It has none for these.
    fixture.order("early", late("Delete"), on(SURVIVOR)).await;
    fixture.order("early-zone-gone", late("Delete"), on("b-1")).await;
    let refused = fixture.order("early-deleted", late("Retain"), on(SURVIVOR)).await;
    let snapshot = fixture.plane().save_etcd().unwrap();

    let out_of_reach = if S::IS_ZONAL { Fate::Unresolved } else { Fate::Bound };
    let expected = [
        ("unanswered", Fate::Bound),
        ("node-gone", Fate::Bound),
        ("node-changed", Fate::Bound),
        ("zone-gone", out_of_reach),
        ("early", Fate::Bound),
        ("early-zone-gone", out_of_reach),
        ("early-deleted", Fate::Unresolved),
    ];
    fixture.aws.release(Stage::Creating);
    let replica = fixture.run().await;
    let mut used = Vec::new();
    for (claim, _) in expected {
        used.push((claim, fixture.storage_of(claim).await));
    }
    drop(replica);

    fixture.plane().restore_etcd(&snapshot).await.unwrap();
    assert_eq!((fixture.journal().await.len(), fixture.list(Kind::VOLUME).await), (4, vec![]));
    for node in ["a-1", "b-1"] {
        fixture.remove(Kind::NODE, node).await;
    }
    for claim in ["node-changed", "early-zone-gone"] {
        fixture.patch(Kind::CLAIM, claim, on(SURVIVOR)).await;
    }
    fixture.refuse_volume(&refused).await;
    let _replica = fixture.run().await;
    fixture.event("early-deleted", "ProvisioningFailed", "cannot create persistentvolumes").await;
    fixture.remove(Kind::CLAIM, "early-deleted").await;

    let mut fates = Vec::new();
    for (claim, id) in &used {
        fates.push((*claim, fixture.fate(id).await));
    }
    assert_eq!(fates, expected);
    fixture.event("early-deleted", "VolumeUnresolved", "").await;
    if S::IS_ZONAL {
        fixture.event("early-zone-gone", "StrayVolumeKept", "").await;
        fixture.event("zone-gone", "VolumeUnresolved", "").await;
        // As the scheduler would, if the claim had a pod.
        fixture.patch(Kind::CLAIM, "zone-gone", on(SURVIVOR)).await;
    }
    fixture.all_bound(expected.len() - 1).await;
    let fresh = if S::IS_ZONAL { 2 } else { 0 };
    assert_eq!(S::existing(&fixture.aws).len(), used.len() + fresh);
    assert_eq!(fixture.aws.count(S::DELETE).calls, 0);
}
