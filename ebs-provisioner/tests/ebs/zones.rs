//! Where volumes go.

use std::time::Duration;

use aws_simulator::{Action, Stage};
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
async fn a_class_names_its_zone_by_either_key_or_by_id() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    for (claim, key, value, zone) in [
        ("legacy", LEGACY_ZONE, "us-east-1b", "us-east-1b"),
        ("id", "topology.k8s.aws/zone-id", "use1-az2", "us-east-1c"),
    ] {
        let class = fixture.class_with(claim, confined_to(key, value)).await;
        fixture.claim(claim, &class, json!({})).await;
        assert_eq!(fixture.volume_of(claim).await.zone, zone);
        let key = if key == LEGACY_ZONE { key } else { ZONE };
        assert_eq!(affinity(&fixture.bound(claim).await), json!({key: zone}));
    }
}

#[tokio::test]
async fn with_no_selected_node_a_volume_goes_where_some_node_can_use_it() {
    let fixture = Fixture::alone().await;
    let _replica = fixture.start_as_stock(&["--allow-empty-zones=false"]).await;
    let ask = async |claim: &str, class: Value| {
        fixture.class(claim, DRIVER, class).await;
        fixture.claim(claim, claim, json!({})).await;
    };
    ask("custom", confined_to("example.com/zone", "two")).await;
    fixture.event("custom", FAILED, "example.com/zone").await;
    let rules = json!([
        {"key": LEGACY_ZONE, "values": ["us-east-1b", "us-east-1c"]},
        {"key": "example.com/zone", "values": ["two"]},
    ]);
    ask("both", json!({"allowedTopologies": [{"matchLabelExpressions": rules}]})).await;
    fixture.event("both", FAILED, "example.com/zone").await;
    assert_eq!(fixture.ec2_calls(), [], "a zone is never guessed");

    // These node plugins are old, and register only the legacy key.
    for (name, zone) in [("one", "us-east-1b"), ("two", "us-east-1c")] {
        fixture.node(name, json!({ZONE: zone, LEGACY_ZONE: zone, "example.com/zone": name})).await;
        fixture.csi_node(name, DRIVER, "i-1", &[LEGACY_ZONE]).await;
    }
    let outpost = "topology.ebs.csi.aws.com/outpost-id";
    fixture.node("far", json!({LEGACY_ZONE: "us-east-1a", outpost: "op-1"})).await;
    fixture.csi_node("far", DRIVER, "i-1", &[LEGACY_ZONE, outpost]).await;
    ask("beta", confined_to("failure-domain.beta.kubernetes.io/zone", "us-east-1c")).await;
    for claim in ["custom", "both", "beta"] {
        assert_eq!(affinity(&fixture.bound(claim).await), json!({LEGACY_ZONE: "us-east-1c"}));
    }

    ask("empty", confined_to(LEGACY_ZONE, "us-east-1d")).await;
    fixture.event("empty", FAILED, "--allow-empty-zones").await;
    let in_tree =
        json!({"provisioner": "kubernetes.io/aws-ebs", "parameters": {"zones": "us-east-1d"}});
    ask("in-tree", in_tree).await;
    fixture.event("in-tree", FAILED, "no pod could use the volume").await;

    fixture.aws.exhaust_zone("us-east-1b");
    fixture.class("any", DRIVER, json!({})).await;
    // One set's members begin in successive zones.
    for claim in ["data-app-0", "data-app-1"] {
        fixture.claim(claim, "any", json!({})).await;
        assert_eq!(fixture.volume_of(claim).await.zone, "us-east-1c");
    }
    assert_eq!(fixture.aws.count(Action::CreateVolume).failed, 1);
    assert_eq!(fixture.aws.volumes_ever().len(), 5);
}

#[tokio::test]
async fn an_outage_of_one_zone_stops_no_attach_in_another() {
    let fixture = Fixture::alone().await;
    fixture.aws.disrupt_zone("us-east-1a", true);
    let mut attachments = Vec::new();
    for zone in ["us-east-1a", "us-east-1b"] {
        let volume = aws_simulator::Volume { zone: zone.into(), ..Default::default() };
        let (disk, node) = (fixture.disk(volume, json!({})).await, fixture.worker(zone).await);
        attachments.push(fixture.request(&disk, &node).await);
    }
    let _replica = fixture.start_as_stock(&[]).await;
    fixture.attached(&attachments[1]).await;
    fixture.fails(&attachments[0], "attachError", "Unavailable").await;
    fixture.aws.disrupt_zone("us-east-1a", false);
    fixture.attached(&attachments[0]).await;
}

#[tokio::test]
async fn a_new_claim_waits_on_no_search_of_a_large_account() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    // Once this is bound, the term has begun.
    fixture.ask_plainly("first").await;
    fixture.bound("first").await;
    fixture.aws.set_scan_time(Duration::from_hours(10));
    fixture.ask_plainly("data").await;
    fixture.volume_of("data").await;
}

#[tokio::test]
async fn a_setting_that_the_type_cannot_take_is_left_out_with_an_event() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    fixture.ask("gp2", json!({"type": "gp2", "iopsPerGB": "10"}), json!({})).await;
    fixture
        .ask("io2", json!({"type": "io2", "iops": "100", "throughput": "200"}), sized("4Gi"))
        .await;
    for (claim, parameter) in [("gp2", "iopsPerGB"), ("io2", "throughput")] {
        assert_eq!(fixture.volume_of(claim).await.volume_type, claim);
        fixture.event(claim, "ParameterIgnored", parameter).await;
    }
    fixture.ask("new", json!({"type": "io9", "iops": "100"}), json!({})).await;
    fixture.event("new", "UnknownVolumeType", "io9").await;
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
