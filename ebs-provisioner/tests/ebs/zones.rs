//! Where volumes go.

use aws_simulator::Stage;
use serde_json::{Value, json};
use testbed::Kind;

use crate::fixture::*;

const LEGACY_ZONE: &str = "topology.ebs.csi.aws.com/zone";

async fn node(rig: &Rig, suffix: &str, topology: &Value) -> String {
    let name = rig.unique(suffix);
    let keys: Vec<_> = topology.as_object().unwrap().keys().map(String::as_str).collect();
    rig.node(&name, topology.clone()).await;
    rig.csi_node(&name, DRIVER, "i-1", &keys).await;
    name
}

async fn late_binding_class(rig: &Rig) -> String {
    rig.class_with(
        "late",
        json!({"volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": null}),
    )
    .await
}

#[tokio::test]
async fn a_class_names_its_zone_by_either_key_by_id_or_not_at_all() {
    let rig = Rig::new().await;
    let _replica = rig.start(&[]).await;
    for (claim, key, value, zone) in [
        ("legacy", LEGACY_ZONE, "us-east-1b", "us-east-1b"),
        ("id", "topology.k8s.aws/zone-id", "use1-az2", "us-east-1c"),
        ("none", "kubernetes.io/os", "linux", "us-east-1a"),
    ] {
        let class = rig.class_with(claim, confined_to(key, value)).await;
        rig.claim(claim, &class, json!({})).await;
        assert_eq!(rig.volume_of(claim).await.zone, zone);
        assert_eq!(affinity(&rig.bound(claim).await), json!({ZONE: zone}));
    }
}

#[tokio::test]
async fn a_volume_is_made_where_its_pod_is_scheduled() {
    let rig = Rig::new().await;
    let _replica = rig.start(&[]).await;
    let class = late_binding_class(&rig).await;
    let outpost = json!({
        ZONE: "us-east-1d",
        "topology.ebs.csi.aws.com/partition": "aws",
        "topology.ebs.csi.aws.com/region": "us-east-1",
        "topology.ebs.csi.aws.com/account-id": "111111111111",
        "topology.ebs.csi.aws.com/outpost-id": "op-0123456789abcdef0",
    });
    let cases = [("old", json!({LEGACY_ZONE: "us-east-1c"})), ("outpost", outpost)];
    for (name, topology) in &cases {
        node(&rig, name, topology).await;
        rig.claim(name, &class, json!({})).await;
        rig.pod(name, name, json!({"spec": {"nodeSelector": topology}})).await;
    }
    for (name, topology) in cases {
        assert_eq!(rig.scheduled(name).await, rig.unique(name));
        assert_eq!(affinity(&rig.bound(name).await), topology);
    }
}

#[tokio::test]
async fn no_capacity_in_a_zone_reschedules_the_pod() {
    let rig = Rig::new().await;
    let _replica = rig.start(&[]).await;
    rig.aws.exhaust_zone("us-east-1a");
    let full = node(&rig, "a", &json!({ZONE: "us-east-1a"})).await;
    rig.claim("data", &late_binding_class(&rig).await, json!({})).await;
    rig.pod("app", "data", json!({})).await;
    let event = rig.event("data", FAILED, "InsufficientVolumeCapacity").await;
    assert!(event["message"].as_str().unwrap().contains("choose a node again"), "{event}");

    let other = node(&rig, "b", &json!({ZONE: "us-east-1b"})).await;
    rig.patch(Kind::NODE, &full, json!({"spec": {"unschedulable": true}})).await;
    assert_eq!(rig.scheduled("app").await, other);
    assert_eq!(rig.aws.volumes_ever(), [rig.volume_of("data").await]);
}

#[tokio::test]
async fn a_change_of_zone_in_mid_create_leaves_one_volume() {
    both_ways(async |rig| {
        let _replica = rig.start(&[]).await;
        rig.aws.hold(Stage::Creating);
        let on = |node| json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": node}}});
        let first = node(&rig, "a", &json!({ZONE: "us-east-1a"})).await;
        let second = node(&rig, "b", &json!({ZONE: "us-east-1b"})).await;
        let pv = rig.claim("data", &late_binding_class(&rig).await, on(first)).await;
        rig.created_for(&pv).await;
        rig.patch(Kind::CLAIM, "data", on(second)).await;
        rig.event("data", "ProvisioningWaiting", "will be deleted").await;
        rig.aws.release(Stage::Creating);

        let volume = rig.volume_of("data").await;
        assert_eq!(volume.zone, "us-east-1b");
        rig.only(&[&volume.id]).await;
    })
    .await;
}
