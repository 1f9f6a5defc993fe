//! Failures that pass.

use serde_json::json;
use testbed::{Kind, until};

use crate::{backend::Step::*, fixture::*};

#[tokio::test]
async fn retries_never_give_up_and_a_repeated_event_only_counts_up() {
    let fixture = Fixture::new().await;
    let replica =
        fixture.start(&["--retry-interval-start=10ms", "--retry-interval-max=20ms"]).await;
    fixture.backend.next("provision", &[&[Fail("unknown")][..]; 25]);
    fixture.provisioned("data").await;

    replica.metric_is(PROVISION_FAILED, 25).await;
    replica
        .metric_is(r#"provisioner_failures_total{operation="provision",reason="unknown"}"#, 25)
        .await;
    until("the count", async || {
        fixture.event("data", "ProvisioningFailed", "").await["count"] == 25
    })
    .await;
    assert_eq!(fixture.warnings().await.len(), 1);
}

#[tokio::test]
async fn neither_our_writes_nor_unrelated_changes_cut_a_backoff_short() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[&NO_TIMED_RETRY[..], &["--able=metadata"]].concat()).await;
    fixture.backend.next("provision", &[&[Checkpoint, Fail("unknown")]]);
    let volume = fixture.ask("failing", json!({})).await;
    fixture.event("failing", "ProvisioningFailed", "").await;
    fixture.provisioned("earlier").await;

    fixture
        .patch(Kind::CLAIM, "failing", json!({"metadata": {"annotations": {"chatter": "1"}}}))
        .await;
    fixture.node(fixture.name(), json!({})).await;
    fixture.class(&fixture.unique("other"), fixture.name(), json!({})).await;
    fixture.provisioned("later").await;
    assert_eq!(fixture.backend.calls_for("provision", &volume).len(), 1);
}

#[tokio::test]
async fn a_missing_class_is_named_and_its_arrival_ends_the_wait() {
    let fixture = Fixture::without_class().await;
    let replica = fixture.start(&NO_TIMED_RETRY).await;
    fixture.ask("data", fixture.forged_handoff(None)).await;
    fixture.event("data", "ProvisioningFailed", "does not exist").await;
    fixture.class(fixture.name(), fixture.name(), json!({})).await;
    fixture.bound("data").await;
    replica.metric_is(PROVISION_FAILED, 0).await;
}

#[tokio::test]
async fn an_invalid_request_waits_for_a_new_class() {
    let fixture =
        Fixture::with_class(json!({"parameters": {"csi.storage.k8s.io/fs-type": "xfs"}})).await;
    let _replica = fixture.start(&["--retry-interval-max=1h"]).await;
    fixture.backend.script("provision", |call| {
        if call["class"]["parameters"]["tier"] == "tin" { vec![Fail("invalid")] } else { vec![] }
    });
    fixture.ask("data", json!({})).await;
    fixture
        .event("data", "ProvisioningFailed", r#"did you mean "csi.storage.k8s.io/fstype""#)
        .await;
    fixture.replace_class(json!({"parameters": {"tier": "tin"}})).await;
    fixture.event("data", "ProvisioningFailed", "invalid").await;
    fixture.replace_class(json!({"parameters": {"tier": "gold"}})).await;
    fixture.bound("data").await;

    let generations: Vec<_> =
        fixture.backend.calls("provision").iter().map(|call| call["generation"].clone()).collect();
    assert_eq!(generations, [0, 0]);
}

#[tokio::test]
async fn a_panic_or_a_hang_touches_one_volume_alone() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    fixture.backend.script("provision", |call| match call["claim"]["name"].as_str().unwrap() {
        "panics" if call["isReplay"] == false => vec![Make, Panic],
        "hangs" => vec![Hold],
        _ => vec![],
    });
    fixture.ask("hangs", json!({})).await;
    fixture.backend.holding(1).await;
    fixture.provisioned("panics").await;
    fixture.provisioned("healthy").await;

    fixture.event("panics", "ProvisioningFailed", "panicked").await;
    replica.metric_is(r#"provisioner_failures_total{reason="panic"}"#, 1).await;
    replica.metric_is(r#"provisioner_operations_in_flight{operation="provision"}"#, 1).await;
}

#[tokio::test]
async fn a_timeout_drops_the_call_and_counts_as_unknown() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&["--timeout=2s"]).await;
    fixture.backend.always("provision", &[Make, Hold]);
    fixture.ask("data", json!({})).await;
    fixture.event("data", "ProvisioningFailed", "--timeout").await;
    assert_eq!(fixture.backend.called("provision", 2).await[1]["isReplay"], true);
    fixture.delete(Kind::CLAIM, "data").await;
    fixture.journal_emptied().await;
    assert!(fixture.backend.disks().is_empty());
}

#[tokio::test]
async fn a_wait_is_no_failure() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    fixture.backend.next("provision", &[&[Fail("wait")]]);
    fixture.provisioned("data").await;
    assert_eq!(fixture.event("data", "ProvisioningWaiting", "wait").await["type"], "Normal");
    replica.metric_is(PROVISION_FAILED, 0).await;
}

#[tokio::test]
async fn the_limit_on_operations_in_flight_is_kept() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&["--worker-threads=2"]).await;
    fixture.backend.next("provision", &[&[Hold], &[Hold]]);
    fixture.claims(5, fixture.name(), json!({})).await;
    fixture.backend.holding(2).await;
    replica.metric_is("provisioner_pending_claims", 5).await;
    assert_eq!(fixture.journal().await.len(), 2);
    fixture.backend.release();
    fixture.all_bound(5).await;
}
