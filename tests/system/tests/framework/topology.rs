//! Where volumes are made, with the real scheduler.

use serde_json::{Value, json};
use testbed::Kind;

use crate::{
    backend::{Step::*, disk},
    fixture::*,
};

fn zone_key(scene: &Scene) -> String {
    format!("{}/zone", scene.name())
}

/// Creates a node named after its zone.
async fn node_in(scene: &Scene, zone: &str) -> String {
    scene.node(&scene.unique(zone), json!({zone_key(scene): zone})).await;
    scene.unique(zone)
}

async fn late_binding() -> Scene {
    Scene::with_class(json!({"volumeBindingMode": "WaitForFirstConsumer"})).await
}

async fn zone_of(scene: &Scene, claim: &str) -> Value {
    let mut terms =
        scene.bound(claim).await["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].take();
    let zone = terms[0]["matchExpressions"][0]["values"][0].clone();
    assert_eq!(
        terms.take(),
        json!([{"matchExpressions": [{"key": zone_key(scene), "operator": "In", "values": [zone]}]}])
    );
    zone
}

#[tokio::test]
async fn a_late_claim_waits_for_its_pod_and_gets_that_nodes_zone() {
    let scene = late_binding().await;
    let _replica = scene.start(&["--able=zones,metadata"]).await;
    let (_, b) = (node_in(&scene, "a").await, node_in(&scene, "b").await);
    scene.ask("early", scene.forged_handoff(None)).await;
    scene.ask("data", json!({})).await;
    scene.pod("app", "data", json!({"spec": {"nodeSelector": {zone_key(&scene): "b"}}})).await;

    assert_eq!(zone_of(&scene, "data").await, "b");
    assert_eq!(scene.scheduled("app").await, b);
    let [call] = &scene.backend.calls("provision")[..] else { panic!("not one call") };
    assert_eq!(
        (&call["node"]["name"], &call["node"]["labels"]["sandbox"]),
        (&json!(b), &json!(scene.name()))
    );
    assert_eq!(
        call["node"]["annotations"]["volumes.kubernetes.io/controller-managed-attach-detach"],
        "true"
    );
}

#[tokio::test]
async fn a_stateful_set_is_spread_over_the_zones_of_the_nodes_or_of_the_class() {
    let scene = Scene::new().await;
    let _replica = scene.start(&[&NO_TIMED_RETRY[..], &["--able=zones"]].concat()).await;
    scene.ask("first", json!({})).await;
    scene.event("first", "ProvisioningFailed", "no node has the labels").await;
    for zone in ["b", "c", "a"] {
        node_in(&scene, zone).await;
    }
    scene.bound("first").await;
    let allowed =
        json!([{"matchLabelExpressions": [{"key": zone_key(&scene), "values": ["y", "x"]}]}]);
    scene.class(&scene.unique("xy"), scene.name(), json!({"allowedTopologies": allowed})).await;

    let mut zones = Vec::new();
    for (prefix, class) in [("data", scene.name()), ("logs", &scene.unique("xy"))] {
        for claim in (0..3).map(|ordinal| format!("{prefix}-web-{ordinal}")) {
            scene.claim(&claim, class, json!({})).await;
            zones.push(zone_of(&scene, &claim).await);
        }
    }
    assert_eq!(zones, ["a", "b", "c", "y", "x", "y"]);
}

#[tokio::test]
async fn a_node_that_gets_its_driver_and_its_label_ends_the_wait() {
    let scene = late_binding().await;
    let replica = scene.start(&[&NO_TIMED_RETRY[..], &["--able=csi"]].concat()).await;
    scene.node(scene.name(), json!({})).await;
    scene.ask("data", json!({})).await;
    scene.pod("app", "data", json!({})).await;
    scene.event("data", "ProvisioningFailed", "CSINode").await;
    scene.csi_node(scene.name(), scene.name(), "id", &[&zone_key(&scene)]).await;
    scene.event("data", "ProvisioningFailed", "has no label").await;
    scene
        .patch(Kind::NODE, scene.name(), json!({"metadata": {"labels": {zone_key(&scene): "a"}}}))
        .await;

    assert_eq!(zone_of(&scene, "data").await, "a");
    replica.metric_is(PROVISION_FAILED, 0).await;
}

#[tokio::test]
async fn a_tenant_cannot_choose_a_node_outside_the_class() {
    let scene = Scene::without_class().await;
    let allowed = json!([{"matchLabelExpressions": [{"key": zone_key(&scene), "values": ["a"]}]}]);
    scene
        .class(
            scene.name(),
            scene.name(),
            json!({"volumeBindingMode": "WaitForFirstConsumer", "allowedTopologies": allowed}),
        )
        .await;
    let _replica = scene.start(&[]).await;
    scene.ask("outside", scene.forged_handoff(Some(&node_in(&scene, "b").await))).await;
    scene.ask("path", scene.forged_handoff(Some("../namespaces/default"))).await;
    scene.event("outside", "ProvisioningFailed", "allowedTopologies").await;
    scene.event("path", "ProvisioningFailed", "does not exist").await;
    assert!(scene.backend.calls("provision").is_empty());
}

#[tokio::test]
async fn a_backend_can_have_the_pod_rescheduled_even_after_an_unknown_outcome() {
    let scene = late_binding().await;
    let replica = scene.start(&["--able=zones"]).await;
    let full = node_in(&scene, "a").await;
    scene.backend.next("provision", &[&[Make, Fail("unknown")], &[Hold, Fail("reschedule")]]);
    let volume = scene.ask("data", json!({})).await;
    scene.pod("app", "data", json!({})).await;
    scene.backend.holding(1).await;
    scene.patch(Kind::NODE, &full, json!({"spec": {"unschedulable": true}})).await;
    let roomy = node_in(&scene, "b").await;
    scene.backend.release();

    assert_eq!(scene.scheduled("app").await, roomy);
    assert_eq!(scene.backend.disks(), [disk(&volume, 1)]);
    scene.event("data", "ProvisioningFailed", "will choose a node again").await;
    replica.metric_is(PROVISION_FAILED, 1).await;
}

#[tokio::test]
async fn when_the_node_goes_its_storage_goes_and_the_pod_is_rescheduled() {
    let scene = late_binding().await;
    let _replica = scene.start(&[&NO_TIMED_RETRY[..], &["--able=zones"]].concat()).await;
    let doomed = node_in(&scene, "a").await;
    scene.backend.script("provision", {
        let doomed = doomed.clone();
        move |call| {
            if call["node"]["name"] == doomed { vec![Make, Fail("unknown")] } else { vec![] }
        }
    });
    let volume = scene.ask("data", json!({})).await;
    scene.pod("app", "data", json!({})).await;
    scene.event("data", "ProvisioningFailed", "unknown").await;
    node_in(&scene, "b").await;
    scene.remove(Kind::NODE, &doomed).await;

    assert_eq!(zone_of(&scene, "data").await, "b");
    assert_eq!(scene.backend.disks(), [disk(&volume, 1)]);
}
