//! Where volumes go.

use aws_simulator::Stage;
use serde_json::{Value, json};
use testbed::Kind;

use crate::fixture::*;

const LEGACY_ZONE: &str = "topology.ebs.csi.aws.com/zone";

async fn node(fixture: &Fixture, suffix: &str, topology: &Value) -> String {
    let name = fixture.unique(suffix);
    let keys: Vec<_> = topology.as_object().unwrap().keys().map(String::as_str).collect();
    fixture.node(&name, topology.clone()).await;
    fixture.csi_node(&name, DRIVER, "i-1", &keys).await;
    name
}

async fn late_binding_class(fixture: &Fixture) -> String {
    fixture
        .class_with(
            "late",
            json!({"volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": null}),
        )
        .await
}

#[tokio::test]
async fn a_class_names_its_zone_by_either_key_by_id_or_not_at_all() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    for (claim, key, value, zone) in [
        ("legacy", LEGACY_ZONE, "us-east-1b", "us-east-1b"),
        ("id", "topology.k8s.aws/zone-id", "use1-az2", "us-east-1c"),
        ("none", "kubernetes.io/os", "linux", "us-east-1a"),
    ] {
        let class = fixture.class_with(claim, confined_to(key, value)).await;
        fixture.claim(claim, &class, json!({})).await;
        assert_eq!(fixture.volume_of(claim).await.zone, zone);
        assert_eq!(affinity(&fixture.bound(claim).await), json!({ZONE: zone}));
    }
}

#[tokio::test]
async fn a_volume_is_made_where_its_pod_is_scheduled() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    let class = late_binding_class(&fixture).await;
    let outpost = json!({
        ZONE: "us-east-1d",
        "topology.ebs.csi.aws.com/partition": "aws",
        "topology.ebs.csi.aws.com/region": "us-east-1",
        "topology.ebs.csi.aws.com/account-id": "111111111111",
        "topology.ebs.csi.aws.com/outpost-id": "op-0123456789abcdef0",
    });
    let cases = [("old", json!({LEGACY_ZONE: "us-east-1c"})), ("outpost", outpost)];
    for (name, topology) in &cases {
        node(&fixture, name, topology).await;
        fixture.claim(name, &class, json!({})).await;
        fixture.pod(name, name, json!({"spec": {"nodeSelector": topology}})).await;
    }
    for (name, topology) in cases {
        assert_eq!(fixture.scheduled(name).await, fixture.unique(name));
        assert_eq!(affinity(&fixture.bound(name).await), topology);
    }
}

#[tokio::test]
async fn no_capacity_in_a_zone_reschedules_the_pod() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    fixture.aws.exhaust_zone("us-east-1a");
    let full = node(&fixture, "a", &json!({ZONE: "us-east-1a"})).await;
    fixture.claim("data", &late_binding_class(&fixture).await, json!({})).await;
    fixture.pod("app", "data", json!({})).await;
    let event = fixture.event("data", FAILED, "InsufficientVolumeCapacity").await;
    assert!(event["message"].as_str().unwrap().contains("choose a node again"), "{event}");

    let other = node(&fixture, "b", &json!({ZONE: "us-east-1b"})).await;
    fixture.patch(Kind::NODE, &full, json!({"spec": {"unschedulable": true}})).await;
    assert_eq!(fixture.scheduled("app").await, other);
    assert_eq!(fixture.aws.volumes_ever(), [fixture.volume_of("data").await]);
}

#[tokio::test]
async fn a_change_of_zone_in_mid_create_leaves_one_volume() {
    both_ways(async |fixture| {
        let _replica = fixture.start(&[]).await;
        fixture.aws.hold(Stage::Creating);
        let on = |node| json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": node}}});
        let first = node(&fixture, "a", &json!({ZONE: "us-east-1a"})).await;
        let second = node(&fixture, "b", &json!({ZONE: "us-east-1b"})).await;
        let pv = fixture.claim("data", &late_binding_class(&fixture).await, on(first)).await;
        fixture.created_for(&pv).await;
        fixture.patch(Kind::CLAIM, "data", on(second)).await;
        fixture.event("data", "ProvisioningWaiting", "will be deleted").await;
        fixture.aws.release(Stage::Creating);

        let volume = fixture.volume_of("data").await;
        assert_eq!(volume.zone, "us-east-1b");
        fixture.only(&[&volume.id]).await;
    })
    .await;
}
