//! When a clean-up looks again, when it ends, and what it must never be asked to do.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::json;
use testbed::{Kind, Link, Proxy, until};

use crate::{
    backend::{Step::*, disk},
    fixture::*,
};

/// Deletes a claim during a call whose outcome is unknown, and returns the name of its PV to be.
async fn withdraw(fixture: &Fixture) -> String {
    fixture.backend.always("provision", &[AwaitWithdrawal, Fail("unknown")]);
    let volume = fixture.ask("data", json!({})).await;
    fixture.backend.called("provision", 1).await;
    fixture.remove_claims().await;
    volume
}

async fn is_closed(fixture: &Fixture) -> bool {
    fixture.journal().await.iter().all(|entry| entry["state"] != "open")
}

#[tokio::test]
async fn looks_within_the_lag_grow_apart_but_to_no_more_than_ten_seconds() {
    let fixture = Fixture::new().await;
    // Long enough for intervals that only double to reach 16 s.
    let _replica = fixture.start(&["--lag=33s", "--retry-interval-start=1s"]).await;
    let looks = Arc::new(Mutex::new(Vec::new()));
    let record = looks.clone();
    fixture.backend.script("abandon", move |_| {
        record.lock().push(Instant::now());
        Vec::new()
    });
    withdraw(&fixture).await;
    fixture.journal_emptied().await;

    let gaps: Vec<_> = looks.lock().windows(2).map(|pair| pair[1] - pair[0]).collect();
    // The rest is for a busy machine.
    assert!(gaps.iter().all(|gap| *gap < Duration::from_secs(15)), "{gaps:?}");
    assert!((3..20).contains(&gaps.len()), "{gaps:?}");
}

#[tokio::test]
async fn removed_does_not_cut_the_lag_short() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&["--lag=6s"]).await;
    fixture.backend.next("abandon", &[&[Hold, Answer("removed".into())]]);
    let volume = withdraw(&fixture).await;
    fixture.backend.holding(1).await;
    // A second volume, which the first look was too early to see.
    fixture.backend.add_disk(&disk(&volume, 0));
    fixture.backend.release();
    fixture.journal_emptied().await;
    assert_eq!(fixture.backend.disks(), [""; 0]);
}

#[tokio::test]
async fn a_clean_up_that_only_ever_waits_ends_unresolved() {
    let fixture = Fixture::new().await;
    let replica =
        fixture.start(&["--retry-interval-start=10ms", "--retry-interval-max=10ms"]).await;
    fixture.backend.always("abandon", &[Fail("wait")]);
    withdraw(&fixture).await;
    let waits = || fixture.backend.calls("abandon").len();
    until("an end", async || waits() > 100 || is_closed(&fixture).await).await;
    assert_eq!(waits(), 100);
    fixture.event("data", "VolumeUnresolved", "").await;
    replica.metric_is(UNRESOLVED, 1).await;
}

#[tokio::test]
async fn storage_whose_pv_may_have_been_saved_is_unresolved_once_its_claim_is_gone() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&["--retry-interval-max=200ms"]).await;
    fixture.backend.always("provision", &[Hold, Answer(json!({"label": "not a label value"}))]);
    let volume = fixture.ask("data", json!({})).await;
    fixture.backend.holding(1).await;

    // A webhook that is down makes the API server answer 500, before it looks at the label.
    let webhook = Proxy::start(fixture.plane().port()).await;
    webhook.set(Link::Down);
    let hook = json!({
        "name": "down.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": format!("https://127.0.0.1:{}", webhook.port())},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["persistentvolumes"]}],
        "matchConditions": [{"name": "ours", "expression": format!("object.metadata.name == '{volume}'")}],
    });
    fixture.create(Kind::MUTATING_WEBHOOK, fixture.name(), json!({"webhooks": [hook]})).await;
    until("the webhook to take effect", async || {
        let probe = fixture.try_create(Kind::VOLUME, &volume, json!({})).await;
        probe.is_err_and(|error| error.to_string().contains("failed calling webhook"))
    })
    .await;
    fixture.backend.release();
    fixture.event("data", "ProvisioningFailed", "failed calling webhook").await;
    fixture.remove(Kind::MUTATING_WEBHOOK, fixture.name()).await;
    fixture.event("data", "ProvisioningFailed", "not a label value").await;

    fixture.remove_claims().await;
    fixture.unresolved_entry(&disk(&volume, 0)).await;
    assert_eq!(fixture.backend.disks(), [disk(&volume, 0)]);
}

#[tokio::test]
async fn a_duplicate_is_never_abandoned_by_name_even_once_claim_and_pv_have_gone() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    fixture.backend.always("provision", &[Hold]);
    fixture.backend.always("delete", &[Hold]);
    let volume = fixture.ask("data", json!({})).await;
    fixture.backend.holding(1).await;
    // It is retained, so its storage outlives it and still bears the claim's name.
    let theirs = json!({"spec": {"claimRef": fixture.claim_ref("data", &volume)}});
    fixture.volume(&volume, "theirs", theirs).await;
    fixture.backend.release();
    fixture.backend.called("delete", 1).await;
    fixture.crash(replica).await;
    fixture.remove_claims().await;
    fixture.remove(Kind::VOLUME, &volume).await;

    let _replica = fixture.start(&[]).await;
    until("the entry to close", async || is_closed(&fixture).await).await;
    assert_eq!(fixture.backend.calls("abandon").len(), 0);
    fixture.unresolved_entry(&disk(&volume, 0)).await;
}
