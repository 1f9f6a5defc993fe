//! Where volumes are made, with the real scheduler.

use serde_json::{Value, json};
use testbed::Kind;

use crate::{
    backend::{Step::*, disk},
    fixture::*,
};

fn zone_key(fixture: &Fixture) -> String {
    format!("{}/zone", fixture.name())
}

/// Creates a node named after its zone.
async fn node_in(fixture: &Fixture, zone: &str) -> String {
    fixture.node(&fixture.unique(zone), json!({zone_key(fixture): zone})).await;
    fixture.unique(zone)
}

async fn late_binding() -> Fixture {
    Fixture::with_class(json!({"volumeBindingMode": "WaitForFirstConsumer"})).await
}

async fn zone_of(fixture: &Fixture, claim: &str) -> Value {
    let mut terms =
        fixture.bound(claim).await["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].take();
    let zone = terms[0]["matchExpressions"][0]["values"][0].clone();
    assert_eq!(
        terms.take(),
        json!([{"matchExpressions": [{"key": zone_key(fixture), "operator": "In", "values": [zone]}]}])
    );
    zone
}

#[tokio::test]
async fn a_late_claim_waits_for_its_pod_and_gets_that_nodes_zone() {
    let fixture = late_binding().await;
    let _replica = fixture.start(&["--able=zones,metadata"]).await;
    let (_, b) = (node_in(&fixture, "a").await, node_in(&fixture, "b").await);
    fixture.ask("early", fixture.forged_handoff(None)).await;
    fixture.ask("data", json!({})).await;
    fixture.pod("app", "data", json!({"spec": {"nodeSelector": {zone_key(&fixture): "b"}}})).await;

    assert_eq!(zone_of(&fixture, "data").await, "b");
    assert_eq!(fixture.scheduled("app").await, b);
    let [call] = &fixture.backend.calls("provision")[..] else { panic!("not one call") };
    assert_eq!(
        (&call["node"]["name"], &call["node"]["labels"]["sandbox"]),
        (&json!(b), &json!(fixture.name()))
    );
    assert_eq!(
        call["node"]["annotations"]["volumes.kubernetes.io/controller-managed-attach-detach"],
        "true"
    );
}

#[tokio::test]
async fn a_stateful_set_is_spread_over_the_zones_of_the_nodes_or_of_the_class() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[&NO_TIMED_RETRY[..], &["--able=zones"]].concat()).await;
    fixture.ask("first", json!({})).await;
    fixture.event("first", "ProvisioningFailed", "no node has the labels").await;
    for zone in ["b", "c", "a"] {
        node_in(&fixture, zone).await;
    }
    fixture.bound("first").await;
    let allowed =
        json!([{"matchLabelExpressions": [{"key": zone_key(&fixture), "values": ["y", "x"]}]}]);
    fixture
        .class(&fixture.unique("xy"), fixture.name(), json!({"allowedTopologies": allowed}))
        .await;

    let mut zones = Vec::new();
    for (prefix, class) in [("data", fixture.name()), ("logs", &fixture.unique("xy"))] {
        for claim in (0..3).map(|ordinal| format!("{prefix}-web-{ordinal}")) {
            fixture.claim(&claim, class, json!({})).await;
            zones.push(zone_of(&fixture, &claim).await);
        }
    }
    assert_eq!(zones, ["a", "b", "c", "y", "x", "y"]);
}

#[tokio::test]
async fn a_node_that_gets_its_driver_and_its_label_ends_the_wait() {
    let fixture = late_binding().await;
    let replica = fixture.start(&[&NO_TIMED_RETRY[..], &["--able=csi"]].concat()).await;
    fixture.node(fixture.name(), json!({})).await;
    fixture.ask("data", json!({})).await;
    fixture.pod("app", "data", json!({})).await;
    fixture.event("data", "ProvisioningFailed", "CSINode").await;
    fixture.csi_node(fixture.name(), fixture.name(), "id", &[&zone_key(&fixture)]).await;
    fixture.event("data", "ProvisioningFailed", "has no label").await;
    fixture
        .patch(
            Kind::NODE,
            fixture.name(),
            json!({"metadata": {"labels": {zone_key(&fixture): "a"}}}),
        )
        .await;

    assert_eq!(zone_of(&fixture, "data").await, "a");
    replica.metric_is(PROVISION_FAILED, 0).await;
}

#[tokio::test]
async fn a_tenant_cannot_choose_a_node_outside_the_class() {
    let fixture = Fixture::without_class().await;
    let allowed =
        json!([{"matchLabelExpressions": [{"key": zone_key(&fixture), "values": ["a"]}]}]);
    fixture
        .class(
            fixture.name(),
            fixture.name(),
            json!({"volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": allowed}),
        )
        .await;
    let _replica = fixture.start(&[]).await;
    fixture.ask("outside", fixture.forged_handoff(Some(&node_in(&fixture, "b").await))).await;
    fixture.ask("path", fixture.forged_handoff(Some("../namespaces/default"))).await;
    fixture.event("outside", "ProvisioningFailed", "allowedTopologies").await;
    fixture.event("path", "ProvisioningFailed", "does not exist").await;
    assert!(fixture.backend.calls("provision").is_empty());
}

#[tokio::test]
async fn a_backend_can_have_the_pod_rescheduled_even_after_an_unknown_outcome() {
    let fixture = late_binding().await;
    let replica = fixture.start(&["--able=zones"]).await;
    let full = node_in(&fixture, "a").await;
    fixture.backend.next("provision", &[&[Make, Fail("unknown")], &[Hold, Fail("reschedule")]]);
    let volume = fixture.ask("data", json!({})).await;
    fixture.pod("app", "data", json!({})).await;
    fixture.backend.holding(1).await;
    fixture.patch(Kind::NODE, &full, json!({"spec": {"unschedulable": true}})).await;
    let roomy = node_in(&fixture, "b").await;
    fixture.backend.release();

    assert_eq!(fixture.scheduled("app").await, roomy);
    assert_eq!(fixture.backend.disks(), [disk(&volume, 1)]);
    fixture.event("data", "ProvisioningFailed", "will choose a node again").await;
    replica.metric_is(PROVISION_FAILED, 1).await;
}

#[tokio::test]
async fn when_the_node_goes_its_storage_goes_and_the_pod_is_rescheduled() {
    let fixture = late_binding().await;
    let _replica = fixture.start(&[&NO_TIMED_RETRY[..], &["--able=zones"]].concat()).await;
    let doomed = node_in(&fixture, "a").await;
    fixture.backend.script("provision", {
        let doomed = doomed.clone();
        move |call| {
            if call["node"]["name"] == doomed { vec![Make, Fail("unknown")] } else { vec![] }
        }
    });
    let volume = fixture.ask("data", json!({})).await;
    fixture.pod("app", "data", json!({})).await;
    fixture.event("data", "ProvisioningFailed", "unknown").await;
    node_in(&fixture, "b").await;
    fixture.remove(Kind::NODE, &doomed).await;

    assert_eq!(zone_of(&fixture, "data").await, "b");
    assert_eq!(fixture.backend.disks(), [disk(&volume, 1)]);
}
