//! Provisions that end without their PV, under one leader.

use serde_json::json;
use testbed::{Kind, Link, Proxy, until};

use crate::{
    backend::{Step::*, disk},
    fixture::*,
};

#[tokio::test]
async fn a_claim_deleted_after_an_unknown_outcome_leaves_nothing_under_any_policy() {
    let scene = Scene::with_class(json!({"reclaimPolicy": "Retain"})).await;
    let _replica = scene.start(&[]).await;
    // Later calls that made nothing don't make the first one forgotten.
    scene.backend.script("provision", |call| {
        if call["isReplay"] == true { vec![Fail("retry")] } else { vec![Make, Fail("unknown")] }
    });
    scene.ask("data", json!({})).await;
    scene.backend.called("provision", 3).await;
    scene.remove_claims().await;
    scene.journal_emptied().await;
    assert!(scene.backend.disks().is_empty());
}

#[tokio::test]
async fn when_nothing_was_made_nothing_is_abandoned() {
    let scene = Scene::new().await;
    let _replica = scene.start(&NO_TIMED_RETRY).await;
    scene.backend.always("provision", &[Fail("retry")]);
    scene.ask("data", json!({})).await;
    scene.event("data", "ProvisioningFailed", "retry").await;
    scene.journal_emptied().await;
    scene.remove_claims().await;
    assert!(scene.backend.calls("abandon").is_empty());
}

#[tokio::test]
async fn a_claim_deleted_during_a_call_leaves_nothing() {
    for steps in [&[Hold][..], &[Hold, Confirm], &[Make, AwaitWithdrawal, Fail("unknown")]] {
        let scene = Scene::new().await;
        let replica = scene.start(&[]).await;
        scene.backend.always("provision", steps);
        let volume = scene.ask("data", json!({})).await;
        scene.backend.called("provision", 1).await;
        scene.remove_claims().await;
        replica.metric_is("provisioner_pending_claims", 0).await;
        scene.backend.release();

        scene.journal_emptied().await;
        scene.gone(Kind::VOLUME, &volume).await;
        assert!(scene.backend.disks().is_empty() && scene.warnings().await.is_empty());
    }
}

#[tokio::test]
async fn a_claim_that_binds_elsewhere_has_its_request_abandoned() {
    let scene = Scene::new().await;
    let _replica = scene.start(&[]).await;
    scene.backend.always("provision", &[Make, Fail("unknown")]);
    let volume = scene.ask("data", json!({})).await;
    scene.backend.called("provision", 1).await;
    scene
        .volume(
            scene.name(),
            "static",
            json!({"spec": {"claimRef": scene.claim_ref("data", &volume)}}),
        )
        .await;
    scene.bound("data").await;
    scene.journal_emptied().await;
    assert_eq!(scene.backend.disks(), ["static"]);
}

#[tokio::test]
async fn a_failing_request_gives_way_to_a_replaced_class_under_a_new_generation() {
    let scene = Scene::with_class(json!({"parameters": {"key": "broken"}})).await;
    let _replica = scene.start(&NO_TIMED_RETRY).await;
    scene.backend.script("provision", |call| {
        match call["class"]["parameters"]["key"] == "broken" {
            true => vec![Make, Checkpoint, Fail("unknown")],
            false => vec![],
        }
    });
    let volume = scene.ask("data", json!({})).await;
    scene.event("data", "ProvisioningFailed", "unknown").await;
    scene.replace_class(json!({"parameters": {"key": "mended"}})).await;

    scene.bound("data").await;
    assert_eq!(scene.backend.disks(), [disk(&volume, 1)]);
    assert_eq!(scene.backend.calls("abandon")[0]["checkpoint"]["storageId"], disk(&volume, 0));
}

#[tokio::test]
async fn a_refusal_after_an_unknown_outcome_is_cleaned_up() {
    let scene = Scene::new().await;
    let _replica = scene.start(&[]).await;
    scene.backend.next("provision", &[&[Make, Fail("unknown")], &[Fail("invalid")]]);
    scene.ask("data", json!({})).await;
    scene.event("data", "ProvisioningFailed", "invalid").await;
    scene.journal_emptied().await;
    assert!(scene.backend.disks().is_empty());
    assert_eq!(scene.backend.calls("provision").len(), 2);
}

#[tokio::test]
async fn a_volume_too_small_to_bind_is_removed() {
    let scene = Scene::new().await;
    let _replica = scene.start(&[]).await;
    scene.backend.always("provision", &[Answer(json!({"bytes": 1}))]);
    let volume = scene.ask("data", json!({})).await;
    scene.event("data", "ProvisioningFailed", "made 1 bytes").await;
    scene.journal_emptied().await;
    assert!(scene.backend.disks().is_empty() && scene.get(Kind::VOLUME, &volume).await.is_none());
}

#[tokio::test]
async fn absent_is_not_believed_within_the_lag() {
    let scene = Scene::new().await;
    let _replica = scene.start(&["--lag=20s"]).await;
    scene.backend.always("provision", &[AwaitWithdrawal, Fail("unknown")]);
    scene.backend.next("abandon", &[&[Answer("absent".into())]]);
    let volume = scene.ask("data", json!({})).await;
    scene.backend.called("provision", 1).await;
    scene.backend.add_disk(&disk(&volume, 0));
    scene.remove_claims().await;
    scene.event("data", "ProvisioningWaiting", "to be sure").await;
    scene.journal_emptied().await;
    assert!(scene.backend.disks().is_empty());
}

#[tokio::test]
async fn what_cannot_be_cleaned_up_is_unresolved_and_does_not_hold_up_the_claim() {
    for (abandon, cause, calls) in
        [(Answer("two match".into()), "two match", 1), (Fail("retry"), "failed 10 times", 10)]
    {
        let scene = Scene::new().await;
        let replica = scene.start(&["--retry-interval-max=200ms"]).await;
        scene.backend.next("provision", &[&[Make, Fail("unknown")], &[Fail("invalid")]]);
        scene.backend.always("abandon", &[abandon]);
        let volume = scene.provisioned("data").await;

        scene.event("data", "VolumeUnresolved", cause).await;
        replica.metric_is(UNRESOLVED, 1).await;
        assert_eq!(scene.backend.disks(), [disk(&volume, 0), disk(&volume, 1)]);
        assert_eq!(scene.backend.calls("abandon").len(), calls);
    }
}

#[tokio::test]
async fn when_the_name_is_taken_only_a_duplicate_is_deleted() {
    for is_duplicate in [true, false] {
        let scene = Scene::new().await;
        let _replica = scene.start(&[]).await;
        scene.backend.always("provision", &[Hold]);
        let volume = scene.ask("data", json!({})).await;
        scene.backend.holding(1).await;
        let theirs = if is_duplicate { "theirs".into() } else { disk(&volume, 0) };
        scene
            .volume(
                &volume,
                &theirs,
                json!({"spec": {"claimRef": scene.claim_ref("data", &volume)}}),
            )
            .await;
        scene.backend.release();

        scene.journal_emptied().await;
        assert_eq!(scene.backend.disks(), [theirs]);
        assert_eq!(
            (scene.backend.calls("delete").len(), scene.backend.calls("abandon").len()),
            (is_duplicate.into(), 0)
        );
    }
}

#[tokio::test]
async fn a_pv_that_is_refused_keeps_its_storage_until_the_claim_goes() {
    let scene = Scene::new().await;
    let replica = scene.start(&["--retry-interval-max=200ms"]).await;
    scene.backend.always("provision", &[Answer(json!({"label": "not a label value"}))]);
    scene.ask("data", json!({})).await;
    scene.event("data", "ProvisioningFailed", "cannot create persistentvolumes").await;
    until("many failures", async || replica.metrics().await.get(PROVISION_FAILED) > Some(8.0))
        .await;
    assert_eq!((scene.backend.calls("provision").len(), scene.backend.disks().len()), (1, 1));

    scene.remove_claims().await;
    scene.journal_emptied().await;
    assert!(scene.backend.disks().is_empty());
    // Only `abandon` can tell whether the storage was made for this request or adopted by it.
    assert!(scene.backend.calls("delete").is_empty());
}

#[tokio::test]
async fn storage_in_a_checkpoint_exists_whatever_the_error_says() {
    let scene = Scene::new().await;
    let _replica = scene.start(&[]).await;
    scene.backend.next("provision", &[&[Make, Checkpoint, Fail("wait")][..]; 3]);
    let volume = scene.provisioned("data").await;
    assert_eq!(scene.backend.disks(), [disk(&volume, 0)]);
}

#[tokio::test]
async fn one_claim_cannot_pile_up_unresolved_storage() {
    let scene = Scene::new().await;
    let _replica = scene.start(&["--retry-interval-max=200ms"]).await;
    scene.backend.always("provision", &[Answer(json!({"bytes": 1}))]);
    scene.backend.always("abandon", &[Answer("no idea".into())]);
    scene.ask("data", json!({})).await;
    scene.event("data", "ProvisioningFailed", "3 attempts").await;
    assert_eq!(scene.backend.disks().len(), 3);
}

#[tokio::test]
async fn what_may_be_part_of_the_live_volume_is_no_duplicate() {
    let scene = Scene::new().await;
    let _replica = scene.start(&[]).await;
    scene.backend.always("provision", &[Hold, Answer(json!({"id": "/export/volume/data"}))]);
    let volume = scene.ask("data", json!({})).await;
    scene.backend.holding(1).await;
    scene
        .volume(
            &volume,
            "/export/volume",
            json!({"spec": {"claimRef": scene.claim_ref("data", &volume)}}),
        )
        .await;
    scene.backend.release();
    scene.event("data", "VolumeUnresolved", "").await;
    assert_eq!(scene.journal().await[0]["checkpoint"]["storageId"], "/export/volume/data");
    assert!(scene.backend.calls("delete").is_empty());
}

#[tokio::test]
async fn a_crash_does_not_lose_a_duplicates_id() {
    let scene = Scene::new().await;
    let replica = scene.start(&[]).await;
    scene.backend.always("provision", &[Hold]);
    scene.backend.always("delete", &[Hold]);
    let volume = scene.ask("data", json!({})).await;
    scene.backend.holding(1).await;
    scene
        .volume(&volume, "theirs", json!({"spec": {"claimRef": scene.claim_ref("data", &volume)}}))
        .await;
    scene.backend.release();
    scene.backend.called("delete", 1).await;
    scene.crash(replica).await;
    let _replica = scene.start(&[]).await;
    scene.event("data", "VolumeUnresolved", "").await;
    assert_eq!(scene.journal().await[0]["checkpoint"]["storageId"], disk(&volume, 0));
}

#[tokio::test]
async fn lost_replies_from_the_api_server_neither_duplicate_nor_lose_anything() {
    let scene = Scene::new().await;
    let proxy = Proxy::start(scene.plane().port()).await;
    let replica = scene.start_behind(&proxy, &["--kube-api-timeout=4s"]).await;
    scene.backend.always("provision", &[Hold, Checkpoint, Hold]);
    let volume = scene.ask("data", json!({})).await;
    scene.backend.holding(1).await;

    proxy.set(Link::LosingReplies);
    scene.backend.release();
    replica.logged("cannot write the journal").await;
    proxy.set(Link::Up);
    scene.backend.holding(1).await;
    // Leaves open connections behind, since a new one could not get its handshake answered.
    scene.backend.always("provision", &[]);
    scene.provisioned("warm-up").await;
    replica.metric_is("provisioner_journal_entries", 1).await;
    assert!(
        scene
            .journal()
            .await
            .iter()
            .any(|entry| entry["checkpoint"]["storageId"] == disk(&volume, 0))
    );

    proxy.set(Link::LosingReplies);
    scene.backend.release();
    replica.logged("cannot create persistentvolumes").await;
    assert!(scene.get(Kind::VOLUME, &volume).await.is_some());
    proxy.set(Link::Up);
    scene.bound("data").await;
    scene.journal_emptied().await;
    assert_eq!(
        (scene.backend.calls_for("provision", &volume).len(), scene.backend.disks().len()),
        (1, 2)
    );
}

#[tokio::test]
async fn an_open_entry_that_someone_deletes_is_written_again() {
    let scene = Scene::new().await;
    let _replica = scene.start(&[]).await;
    scene.backend.always("provision", &[Hold]);
    scene.ask("data", json!({})).await;
    scene.backend.holding(1).await;
    let before = scene.journal().await;
    scene
        .delete(
            Kind::CONFIG_MAP,
            scene.list(Kind::CONFIG_MAP).await[0]["metadata"]["name"].as_str().unwrap(),
        )
        .await;
    until("the entry to return", async || scene.journal().await == before).await;
}

#[tokio::test]
async fn without_a_journal_the_backend_is_not_called_and_the_claim_says_why() {
    let scene = Scene::new().await;
    let namespace = scene.unique("journal");
    let _replica = scene.start(&["--journal-namespace", &namespace]).await;
    scene.ask("data", json!({})).await;
    scene.event("data", "ProvisioningFailed", &namespace).await;
    assert!(scene.backend.calls("provision").is_empty());
    scene.create(Kind::NAMESPACE, &namespace, json!({})).await;
    scene.bound("data").await;
}
