//! Failures that pass.

use serde_json::json;
use testbed::{Kind, until};

use crate::{backend::Step::*, fixture::*};

#[tokio::test]
async fn retries_never_give_up_and_a_repeated_event_only_counts_up() {
    let scene = Scene::new().await;
    let replica = scene.start(&["--retry-interval-start=10ms", "--retry-interval-max=20ms"]).await;
    scene.backend.next("provision", &[&[Fail("unknown")][..]; 25]);
    scene.provisioned("data").await;

    replica.metric_is(PROVISION_FAILED, 25).await;
    replica
        .metric_is(r#"provisioner_failures_total{operation="provision",reason="unknown"}"#, 25)
        .await;
    until("the count", async || scene.event("data", "ProvisioningFailed", "").await["count"] == 25)
        .await;
    assert_eq!(scene.warnings().await.len(), 1);
}

#[tokio::test]
async fn neither_our_writes_nor_unrelated_changes_cut_a_backoff_short() {
    let scene = Scene::new().await;
    let _replica = scene.start(&[&NO_TIMED_RETRY[..], &["--able=metadata"]].concat()).await;
    scene.backend.next("provision", &[&[Checkpoint, Fail("unknown")]]);
    let volume = scene.ask("failing", json!({})).await;
    scene.event("failing", "ProvisioningFailed", "").await;
    scene.provisioned("earlier").await;

    scene
        .patch(Kind::CLAIM, "failing", json!({"metadata": {"annotations": {"chatter": "1"}}}))
        .await;
    scene.node(scene.name(), json!({})).await;
    scene.class(&scene.unique("other"), scene.name(), json!({})).await;
    scene.provisioned("later").await;
    assert_eq!(scene.backend.calls_for("provision", &volume).len(), 1);
}

#[tokio::test]
async fn a_missing_class_is_named_and_its_arrival_ends_the_wait() {
    let scene = Scene::without_class().await;
    let replica = scene.start(&NO_TIMED_RETRY).await;
    scene.ask("data", scene.forged_handoff(None)).await;
    scene.event("data", "ProvisioningFailed", "does not exist").await;
    scene.class(scene.name(), scene.name(), json!({})).await;
    scene.bound("data").await;
    replica.metric_is(PROVISION_FAILED, 0).await;
}

#[tokio::test]
async fn an_invalid_request_waits_for_a_new_class() {
    let scene =
        Scene::with_class(json!({"parameters": {"csi.storage.k8s.io/fs-type": "xfs"}})).await;
    let _replica = scene.start(&["--retry-interval-max=1h"]).await;
    scene.backend.script("provision", |call| {
        if call["class"]["parameters"]["tier"] == "tin" { vec![Fail("invalid")] } else { vec![] }
    });
    scene.ask("data", json!({})).await;
    scene.event("data", "ProvisioningFailed", r#"did you mean "csi.storage.k8s.io/fstype""#).await;
    scene.replace_class(json!({"parameters": {"tier": "tin"}})).await;
    scene.event("data", "ProvisioningFailed", "invalid").await;
    scene.replace_class(json!({"parameters": {"tier": "gold"}})).await;
    scene.bound("data").await;

    let generations: Vec<_> =
        scene.backend.calls("provision").iter().map(|call| call["generation"].clone()).collect();
    assert_eq!(generations, [0, 0]);
}

#[tokio::test]
async fn a_panic_or_a_hang_touches_one_volume_alone() {
    let scene = Scene::new().await;
    let replica = scene.start(&[]).await;
    scene.backend.script("provision", |call| match call["claim"]["name"].as_str().unwrap() {
        "panics" if call["isReplay"] == false => vec![Make, Panic],
        "hangs" => vec![Hold],
        _ => vec![],
    });
    scene.ask("hangs", json!({})).await;
    scene.backend.holding(1).await;
    scene.provisioned("panics").await;
    scene.provisioned("healthy").await;

    scene.event("panics", "ProvisioningFailed", "panicked").await;
    replica.metric_is(r#"provisioner_failures_total{reason="panic"}"#, 1).await;
    replica.metric_is(r#"provisioner_operations_in_flight{operation="provision"}"#, 1).await;
}

#[tokio::test]
async fn a_timeout_drops_the_call_and_counts_as_unknown() {
    let scene = Scene::new().await;
    let _replica = scene.start(&["--timeout=2s"]).await;
    scene.backend.always("provision", &[Make, Hold]);
    scene.ask("data", json!({})).await;
    scene.event("data", "ProvisioningFailed", "--timeout").await;
    assert_eq!(scene.backend.called("provision", 2).await[1]["isReplay"], true);
    scene.delete(Kind::CLAIM, "data").await;
    scene.journal_emptied().await;
    assert!(scene.backend.disks().is_empty());
}

#[tokio::test]
async fn a_wait_is_no_failure() {
    let scene = Scene::new().await;
    let replica = scene.start(&[]).await;
    scene.backend.next("provision", &[&[Fail("wait")]]);
    scene.provisioned("data").await;
    assert_eq!(scene.event("data", "ProvisioningWaiting", "wait").await["type"], "Normal");
    replica.metric_is(PROVISION_FAILED, 0).await;
}

#[tokio::test]
async fn the_limit_on_operations_in_flight_is_kept() {
    let scene = Scene::new().await;
    let replica = scene.start(&["--worker-threads=2"]).await;
    scene.backend.next("provision", &[&[Hold], &[Hold]]);
    scene.claims(5, scene.name(), json!({})).await;
    scene.backend.holding(2).await;
    replica.metric_is("provisioner_pending_claims", 5).await;
    assert_eq!(scene.journal().await.len(), 2);
    scene.backend.release();
    scene.all_bound(5).await;
}
