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
async fn withdraw(scene: &Scene) -> String {
    scene.backend.always("provision", &[AwaitWithdrawal, Fail("unknown")]);
    let volume = scene.ask("data", json!({})).await;
    scene.backend.called("provision", 1).await;
    scene.remove_claims().await;
    volume
}

async fn is_closed(scene: &Scene) -> bool {
    scene.journal().await.iter().all(|entry| entry["state"] != "open")
}

#[tokio::test]
async fn looks_within_the_lag_grow_apart_but_to_no_more_than_ten_seconds() {
    let scene = Scene::new().await;
    // Long enough for intervals that only double to reach 16 s.
    let _replica = scene.start(&["--lag=33s", "--retry-interval-start=1s"]).await;
    let looks = Arc::new(Mutex::new(Vec::new()));
    let record = looks.clone();
    scene.backend.script("abandon", move |_| {
        record.lock().push(Instant::now());
        Vec::new()
    });
    withdraw(&scene).await;
    scene.journal_emptied().await;

    let gaps: Vec<_> = looks.lock().windows(2).map(|pair| pair[1] - pair[0]).collect();
    // The rest is for a busy machine.
    assert!(gaps.iter().all(|gap| *gap < Duration::from_secs(12)), "{gaps:?}");
    assert!((3..20).contains(&gaps.len()), "{gaps:?}");
}

#[tokio::test]
async fn removed_does_not_cut_the_lag_short() {
    let scene = Scene::new().await;
    let _replica = scene.start(&["--lag=6s"]).await;
    scene.backend.next("abandon", &[&[Hold, Answer("removed".into())]]);
    let volume = withdraw(&scene).await;
    scene.backend.holding(1).await;
    // A second volume, which the first look was too early to see.
    scene.backend.add_disk(&disk(&volume, 0));
    scene.backend.release();
    scene.journal_emptied().await;
    assert_eq!(scene.backend.disks(), [""; 0]);
}

#[tokio::test]
async fn a_clean_up_that_only_ever_waits_ends_unresolved() {
    let scene = Scene::new().await;
    let replica = scene.start(&["--retry-interval-start=10ms", "--retry-interval-max=10ms"]).await;
    scene.backend.always("abandon", &[Fail("wait")]);
    withdraw(&scene).await;
    let waits = || scene.backend.calls("abandon").len();
    until("an end", async || waits() > 100 || is_closed(&scene).await).await;
    assert_eq!(waits(), 100);
    scene.event("data", "VolumeUnresolved", "").await;
    replica.metric_is(UNRESOLVED, 1).await;
}

#[tokio::test]
async fn storage_whose_pv_may_have_been_saved_is_unresolved_once_its_claim_is_gone() {
    let scene = Scene::new().await;
    let _replica = scene.start(&["--retry-interval-max=200ms"]).await;
    scene.backend.always("provision", &[Hold, Answer(json!({"label": "not a label value"}))]);
    let volume = scene.ask("data", json!({})).await;
    scene.backend.holding(1).await;

    // A webhook that is down makes the API server answer 500, before it looks at the label.
    let webhook = Proxy::start(scene.plane().port()).await;
    webhook.set(Link::Down);
    let hook = json!({
        "name": "down.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "clientConfig": {"url": format!("https://127.0.0.1:{}", webhook.port())},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["persistentvolumes"]}],
        "matchConditions": [{"name": "ours", "expression": format!("object.metadata.name == '{volume}'")}],
    });
    scene.create(Kind::MUTATING_WEBHOOK, scene.name(), json!({"webhooks": [hook]})).await;
    until("the webhook to take effect", async || {
        let probe = scene.try_create(Kind::VOLUME, &volume, json!({})).await;
        probe.is_err_and(|error| error.to_string().contains("failed calling webhook"))
    })
    .await;
    scene.backend.release();
    scene.event("data", "ProvisioningFailed", "failed calling webhook").await;
    scene.remove(Kind::MUTATING_WEBHOOK, scene.name()).await;
    scene.event("data", "ProvisioningFailed", "not a label value").await;

    scene.remove_claims().await;
    scene.unresolved_entry(&disk(&volume, 0)).await;
    assert_eq!(scene.backend.disks(), [disk(&volume, 0)]);
}

#[tokio::test]
async fn a_duplicate_is_never_abandoned_by_name_even_once_claim_and_pv_have_gone() {
    let scene = Scene::new().await;
    let replica = scene.start(&[]).await;
    scene.backend.always("provision", &[Hold]);
    scene.backend.always("delete", &[Hold]);
    let volume = scene.ask("data", json!({})).await;
    scene.backend.holding(1).await;
    // It is retained, so its storage outlives it and still bears the claim's name.
    let theirs = json!({"spec": {"claimRef": scene.claim_ref("data", &volume)}});
    scene.volume(&volume, "theirs", theirs).await;
    scene.backend.release();
    scene.backend.called("delete", 1).await;
    scene.crash(replica).await;
    scene.remove_claims().await;
    scene.remove(Kind::VOLUME, &volume).await;

    let _replica = scene.start(&[]).await;
    until("the entry to close", async || is_closed(&scene).await).await;
    assert_eq!(scene.backend.calls("abandon").len(), 0);
    scene.unresolved_entry(&disk(&volume, 0)).await;
}
