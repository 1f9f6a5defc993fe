//! Provisions that end without their PV, under one leader.

use serde_json::json;
use testbed::{Kind, Link, Proxy, until};

use crate::{
    backend::{Step::*, disk},
    fixture::*,
};

#[tokio::test]
async fn a_claim_deleted_after_an_unknown_outcome_leaves_nothing_under_any_policy() {
    let fixture = Fixture::with_class(json!({"reclaimPolicy": "Retain"})).await;
    let _replica = fixture.start(&[]).await;
    // Later calls that made nothing don't make the first one forgotten.
    fixture.backend.script("provision", |call| {
        if call["isReplay"] == true { vec![Fail("retry")] } else { vec![Make, Fail("unknown")] }
    });
    fixture.ask("data", json!({})).await;
    fixture.backend.called("provision", 3).await;
    fixture.remove_claims().await;
    fixture.journal_emptied().await;
    assert!(fixture.backend.disks().is_empty());
}

#[tokio::test]
async fn when_nothing_was_made_nothing_is_abandoned() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&NO_TIMED_RETRY).await;
    fixture.backend.always("provision", &[Fail("retry")]);
    fixture.ask("data", json!({})).await;
    fixture.event("data", "ProvisioningFailed", "retry").await;
    fixture.journal_emptied().await;
    fixture.remove_claims().await;
    assert!(fixture.backend.calls("abandon").is_empty());
}

#[tokio::test]
async fn a_claim_deleted_during_a_call_leaves_nothing() {
    for steps in [&[Hold][..], &[Hold, Confirm], &[Make, AwaitWithdrawal, Fail("unknown")]] {
        let fixture = Fixture::new().await;
        let replica = fixture.start(&[]).await;
        fixture.backend.always("provision", steps);
        let volume = fixture.ask("data", json!({})).await;
        fixture.backend.called("provision", 1).await;
        fixture.remove_claims().await;
        replica.metric_is("provisioner_pending_claims", 0).await;
        fixture.backend.release();

        fixture.journal_emptied().await;
        fixture.gone(Kind::VOLUME, &volume).await;
        assert!(fixture.backend.disks().is_empty() && fixture.warnings().await.is_empty());
    }
}

#[tokio::test]
async fn a_claim_that_binds_elsewhere_has_its_request_abandoned() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    fixture.backend.always("provision", &[Make, Fail("unknown")]);
    let volume = fixture.ask("data", json!({})).await;
    fixture.backend.called("provision", 1).await;
    fixture
        .volume(
            fixture.name(),
            "static",
            json!({"spec": {"claimRef": fixture.claim_ref("data", &volume)}}),
        )
        .await;
    fixture.bound("data").await;
    fixture.journal_emptied().await;
    assert_eq!(fixture.backend.disks(), ["static"]);
}

#[tokio::test]
async fn a_failing_request_gives_way_to_a_replaced_class_under_a_new_generation() {
    let fixture = Fixture::with_class(json!({"parameters": {"key": "broken"}})).await;
    let _replica = fixture.start(&NO_TIMED_RETRY).await;
    fixture.backend.script("provision", |call| {
        match call["class"]["parameters"]["key"] == "broken" {
            true => vec![Make, Checkpoint, Fail("unknown")],
            false => vec![],
        }
    });
    let volume = fixture.ask("data", json!({})).await;
    fixture.event("data", "ProvisioningFailed", "unknown").await;
    fixture.replace_class(json!({"parameters": {"key": "mended"}})).await;

    fixture.bound("data").await;
    assert_eq!(fixture.backend.disks(), [disk(&volume, 1)]);
    assert_eq!(fixture.backend.calls("abandon")[0]["checkpoint"]["storageId"], disk(&volume, 0));
}

#[tokio::test]
async fn a_refusal_after_an_unknown_outcome_is_cleaned_up() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    fixture.backend.next("provision", &[&[Make, Fail("unknown")], &[Fail("invalid")]]);
    fixture.ask("data", json!({})).await;
    fixture.event("data", "ProvisioningFailed", "invalid").await;
    fixture.journal_emptied().await;
    assert!(fixture.backend.disks().is_empty());
    assert_eq!(fixture.backend.calls("provision").len(), 2);
}

#[tokio::test]
async fn a_volume_too_small_to_bind_is_removed() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    fixture.backend.always("provision", &[Answer(json!({"bytes": 1}))]);
    let volume = fixture.ask("data", json!({})).await;
    fixture.event("data", "ProvisioningFailed", "made 1 bytes").await;
    fixture.journal_emptied().await;
    assert!(
        fixture.backend.disks().is_empty() && fixture.get(Kind::VOLUME, &volume).await.is_none()
    );
}

#[tokio::test]
async fn absent_is_not_believed_within_the_lag() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&["--lag=20s"]).await;
    fixture.backend.always("provision", &[AwaitWithdrawal, Fail("unknown")]);
    fixture.backend.next("abandon", &[&[Answer("absent".into())]]);
    let volume = fixture.ask("data", json!({})).await;
    fixture.backend.called("provision", 1).await;
    fixture.backend.add_disk(&disk(&volume, 0));
    fixture.remove_claims().await;
    fixture.event("data", "ProvisioningWaiting", "to be sure").await;
    fixture.journal_emptied().await;
    assert!(fixture.backend.disks().is_empty());
}

#[tokio::test]
async fn what_cannot_be_cleaned_up_is_unresolved_and_does_not_hold_up_the_claim() {
    for (abandon, cause, calls) in
        [(Answer("two match".into()), "two match", 1), (Fail("retry"), "failed 10 times", 10)]
    {
        let fixture = Fixture::new().await;
        let replica = fixture.start(&["--retry-interval-max=200ms"]).await;
        fixture.backend.next("provision", &[&[Make, Fail("unknown")], &[Fail("invalid")]]);
        fixture.backend.always("abandon", &[abandon]);
        let volume = fixture.provisioned("data").await;

        fixture.event("data", "VolumeUnresolved", cause).await;
        replica.metric_is(UNRESOLVED, 1).await;
        assert_eq!(fixture.backend.disks(), [disk(&volume, 0), disk(&volume, 1)]);
        assert_eq!(fixture.backend.calls("abandon").len(), calls);
    }
}

#[tokio::test]
async fn when_the_name_is_taken_only_a_duplicate_is_deleted() {
    for is_duplicate in [true, false] {
        let fixture = Fixture::new().await;
        let _replica = fixture.start(&[]).await;
        fixture.backend.always("provision", &[Hold]);
        let volume = fixture.ask("data", json!({})).await;
        fixture.backend.holding(1).await;
        let theirs = if is_duplicate { "theirs".into() } else { disk(&volume, 0) };
        fixture
            .volume(
                &volume,
                &theirs,
                json!({"spec": {"claimRef": fixture.claim_ref("data", &volume)}}),
            )
            .await;
        fixture.backend.release();

        fixture.journal_emptied().await;
        assert_eq!(fixture.backend.disks(), [theirs]);
        assert_eq!(
            (fixture.backend.calls("delete").len(), fixture.backend.calls("abandon").len()),
            (is_duplicate.into(), 0)
        );
    }
}

#[tokio::test]
async fn a_pv_that_is_refused_keeps_its_storage_until_the_claim_goes() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&["--retry-interval-max=200ms"]).await;
    fixture.backend.always("provision", &[Answer(json!({"label": "not a label value"}))]);
    fixture.ask("data", json!({})).await;
    fixture.event("data", "ProvisioningFailed", "cannot create persistentvolumes").await;
    until("many failures", async || replica.metrics().await.get(PROVISION_FAILED) > Some(8.0))
        .await;
    assert_eq!((fixture.backend.calls("provision").len(), fixture.backend.disks().len()), (1, 1));

    fixture.remove_claims().await;
    fixture.journal_emptied().await;
    assert!(fixture.backend.disks().is_empty());
    // Only `abandon` can tell whether the storage was made for this request or adopted by it.
    assert!(fixture.backend.calls("delete").is_empty());
}

#[tokio::test]
async fn storage_in_a_checkpoint_exists_whatever_the_error_says() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    fixture.backend.next("provision", &[&[Make, Checkpoint, Fail("wait")][..]; 3]);
    let volume = fixture.provisioned("data").await;
    assert_eq!(fixture.backend.disks(), [disk(&volume, 0)]);
}

#[tokio::test]
async fn one_claim_cannot_pile_up_unresolved_storage() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&["--retry-interval-max=200ms"]).await;
    fixture.backend.always("provision", &[Answer(json!({"bytes": 1}))]);
    fixture.backend.always("abandon", &[Answer("no idea".into())]);
    fixture.ask("data", json!({})).await;
    fixture.event("data", "ProvisioningFailed", "3 attempts").await;
    assert_eq!(fixture.backend.disks().len(), 3);
}

#[tokio::test]
async fn what_may_be_part_of_the_live_volume_is_no_duplicate() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    fixture.backend.always("provision", &[Hold, Answer(json!({"id": "/export/volume/data"}))]);
    let volume = fixture.ask("data", json!({})).await;
    fixture.backend.holding(1).await;
    fixture
        .volume(
            &volume,
            "/export/volume",
            json!({"spec": {"claimRef": fixture.claim_ref("data", &volume)}}),
        )
        .await;
    fixture.backend.release();
    fixture.event("data", "VolumeUnresolved", "").await;
    assert_eq!(fixture.journal().await[0]["checkpoint"]["storageId"], "/export/volume/data");
    assert!(fixture.backend.calls("delete").is_empty());
}

#[tokio::test]
async fn a_crash_does_not_lose_a_duplicates_id() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    fixture.backend.always("provision", &[Hold]);
    fixture.backend.always("delete", &[Hold]);
    let volume = fixture.ask("data", json!({})).await;
    fixture.backend.holding(1).await;
    fixture
        .volume(
            &volume,
            "theirs",
            json!({"spec": {"claimRef": fixture.claim_ref("data", &volume)}}),
        )
        .await;
    fixture.backend.release();
    fixture.backend.called("delete", 1).await;
    fixture.crash(replica).await;
    let _replica = fixture.start(&[]).await;
    fixture.event("data", "VolumeUnresolved", "").await;
    assert_eq!(fixture.journal().await[0]["checkpoint"]["storageId"], disk(&volume, 0));
}

#[tokio::test]
async fn lost_replies_from_the_api_server_neither_duplicate_nor_lose_anything() {
    let fixture = Fixture::new().await;
    let proxy = Proxy::start(fixture.plane().port()).await;
    let replica = fixture.start_behind(&proxy, &["--kube-api-timeout=4s"]).await;
    fixture.backend.always("provision", &[Hold, Checkpoint, Hold]);
    let volume = fixture.ask("data", json!({})).await;
    fixture.backend.holding(1).await;

    proxy.set(Link::LosingReplies);
    fixture.backend.release();
    replica.logged("cannot write the journal").await;
    proxy.set(Link::Up);
    fixture.backend.holding(1).await;
    // Leaves open connections behind, since a new one could not get its handshake answered.
    fixture.backend.always("provision", &[]);
    fixture.provisioned("warm-up").await;
    replica.metric_is("provisioner_journal_entries", 1).await;
    assert!(
        fixture
            .journal()
            .await
            .iter()
            .any(|entry| entry["checkpoint"]["storageId"] == disk(&volume, 0))
    );

    proxy.set(Link::LosingReplies);
    fixture.backend.release();
    replica.logged("cannot create persistentvolumes").await;
    assert!(fixture.get(Kind::VOLUME, &volume).await.is_some());
    proxy.set(Link::Up);
    fixture.bound("data").await;
    fixture.journal_emptied().await;
    assert_eq!(
        (fixture.backend.calls_for("provision", &volume).len(), fixture.backend.disks().len()),
        (1, 2)
    );
}

#[tokio::test]
async fn an_open_entry_that_someone_deletes_is_written_again() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    fixture.backend.always("provision", &[Hold]);
    fixture.ask("data", json!({})).await;
    fixture.backend.holding(1).await;
    let before = fixture.journal().await;
    fixture
        .delete(
            Kind::CONFIG_MAP,
            fixture.list(Kind::CONFIG_MAP).await[0]["metadata"]["name"].as_str().unwrap(),
        )
        .await;
    until("the entry to return", async || fixture.journal().await == before).await;
}

#[tokio::test]
async fn without_a_journal_the_backend_is_not_called_and_the_claim_says_why() {
    let fixture = Fixture::new().await;
    let namespace = fixture.unique("journal");
    let _replica = fixture.start(&["--journal-namespace", &namespace]).await;
    fixture.ask("data", json!({})).await;
    fixture.event("data", "ProvisioningFailed", &namespace).await;
    assert!(fixture.backend.calls("provision").is_empty());
    fixture.create(Kind::NAMESPACE, &namespace, json!({})).await;
    fixture.bound("data").await;
}
