//! When storage is deleted, and when it is kept.

use serde_json::{Value, json};
use testbed::Kind;

use crate::{
    backend::{Step::*, disk},
    fixture::*,
};

async fn released(fixture: &Fixture, volume: &str) -> Value {
    fixture
        .wait_for(Kind::VOLUME, volume, "Released", |pv| pv["status"]["phase"] == "Released")
        .await
}

#[tokio::test]
async fn a_pv_deleted_before_its_claim_takes_its_storage_only_once_the_claim_goes() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    let volume = fixture.provisioned("data").await;
    fixture.delete(Kind::VOLUME, &volume).await;
    fixture.provisioned("later").await;
    assert_eq!(fixture.backend.disks().len(), 2);

    fixture.delete(Kind::CLAIM, "data").await;
    fixture.gone(Kind::VOLUME, &volume).await;
    assert_eq!((fixture.backend.disks().len(), fixture.backend.calls("delete").len()), (1, 1));
    assert_eq!(fixture.backend.calls("delete")[0]["class"]["name"], fixture.name());
}

#[tokio::test]
async fn deletion_needs_no_class() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    let volume = fixture.provisioned("data").await;
    fixture.remove(Kind::CLASS, fixture.name()).await;
    fixture.delete(Kind::CLAIM, "data").await;
    fixture.gone(Kind::VOLUME, &volume).await;
    assert!(fixture.backend.disks().is_empty());
}

#[tokio::test]
async fn retain_keeps_the_storage_in_either_order() {
    let fixture = Fixture::with_class(json!({"reclaimPolicy": "Retain"})).await;
    let _replica = fixture.start(&[]).await;
    let (first, second) = (fixture.provisioned("first").await, fixture.provisioned("second").await);
    fixture.delete(Kind::VOLUME, &first).await;
    fixture.remove_claims().await;
    fixture.gone(Kind::VOLUME, &first).await;
    released(&fixture, &second).await;
    fixture.finalizer_is(Kind::VOLUME, &second, FINALIZER, false).await;
    assert_eq!((fixture.backend.disks().len(), fixture.backend.calls("delete").len()), (2, 0));

    fixture.set_policy(&second, "Delete").await;
    fixture.gone(Kind::VOLUME, &second).await;
    assert_eq!(fixture.backend.disks().len(), 1);
}

#[tokio::test]
async fn a_switch_to_retain_at_the_last_moment_keeps_the_data() {
    // Once while the framework still prepares the call, and once while the backend waits its turn.
    for (method, steps) in [("should_delete", &[Hold][..]), ("delete", &[Hold, Confirm])] {
        let fixture = Fixture::new().await;
        let replica = fixture.start(&["--able=veto"]).await;
        fixture.backend.always(method, steps);
        let volume = fixture.provisioned("data").await;
        fixture.delete(Kind::CLAIM, "data").await;
        fixture.backend.holding(1).await;
        fixture.set_policy(&volume, "Retain").await;
        fixture.backend.release();

        fixture.finalizer_is(Kind::VOLUME, &volume, FINALIZER, false).await;
        assert_eq!(fixture.backend.disks().len(), 1);
        replica.metric_is(DELETE_FAILED, 0).await;
    }
}

#[tokio::test]
async fn fifty_hanging_deletes_do_not_delay_a_healthy_one() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    fixture.claims(50, fixture.name(), json!({})).await;
    fixture.all_bound(50).await;
    fixture.backend.always("delete", &[Hold]);
    fixture.remove_claims().await;
    fixture.backend.holding(50).await;

    fixture.backend.always("delete", &[]);
    let healthy = fixture.provisioned("healthy").await;
    fixture.delete(Kind::CLAIM, "healthy").await;
    fixture.gone(Kind::VOLUME, &healthy).await;
    replica.metric_is(r#"provisioner_operations_in_flight{operation="delete"}"#, 50).await;
}

#[tokio::test]
async fn an_attached_pv_waits_for_its_attachment_to_go() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&NO_TIMED_RETRY).await;
    let volume = fixture.provisioned("data").await;
    let spec = json!({"attacher": fixture.name(), "nodeName": "node", "source": {"persistentVolumeName": volume}});
    fixture.create(Kind::ATTACHMENT, fixture.name(), json!({"spec": spec})).await;
    fixture.provisioned("later").await;
    fixture.delete(Kind::CLAIM, "data").await;
    assert_eq!(fixture.event(&volume, "VolumeDeleteWaiting", "attached").await["type"], "Normal");
    assert!(fixture.backend.calls("delete").is_empty());

    fixture.delete(Kind::ATTACHMENT, fixture.name()).await;
    fixture.gone(Kind::VOLUME, &volume).await;
    replica.metric_is(DELETE_FAILED, 0).await;
}

#[tokio::test]
async fn a_failed_delete_is_reported_and_retried() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    fixture.backend.next("delete", &[&[Fail("unknown")], &[Panic], &[Fail("wait")]]);
    let volume = fixture.provisioned("data").await;
    fixture.delete(Kind::CLAIM, "data").await;
    fixture.gone(Kind::VOLUME, &volume).await;

    fixture.event(&volume, "VolumeFailedDelete", "the script says unknown").await;
    assert!(fixture.backend.disks().is_empty());
    replica.metric_is(DELETE_FAILED, 2).await;
    replica.metric_is(DELETED, 1).await;
}

#[tokio::test]
async fn a_veto_or_a_disowned_volume_leaves_the_pv() {
    for method in ["should_delete", "delete"] {
        let fixture = Fixture::new().await;
        let replica = fixture.start(&["--able=veto"]).await;
        fixture.backend.always(method, &[Fail("not mine")]);
        let volume = fixture.provisioned("data").await;
        fixture.delete(Kind::CLAIM, "data").await;
        fixture.backend.called(method, 1).await;
        fixture.provisioned("later").await;

        assert!(released(&fixture, &volume).await["metadata"]["deletionTimestamp"].is_null());
        assert_eq!(fixture.backend.disks().len(), 2);
        let metrics = replica.metrics().await;
        assert_eq!([DELETED, DELETE_FAILED].map(|name| metrics.get(name)), [Some(0.0); 2]);
    }
}

#[tokio::test]
async fn pvs_that_the_go_projects_made_under_our_name_are_ours() {
    let fixture = Fixture::new().await;
    let made_by = |provisioner: Option<&str>, claim: &str| {
        json!({
            "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": provisioner}},
            "spec": {"persistentVolumeReclaimPolicy": "Delete", "claimRef": {"namespace": fixture.name(), "name": claim}},
        })
    };
    let owners =
        [("go", Some(fixture.name())), ("static", None), ("theirs", Some("example.com/other"))];
    for (name, provisioner) in owners {
        fixture.volume(&fixture.unique(name), name, made_by(provisioner, name)).await;
        fixture.claim(name, &fixture.unique("static"), json!({})).await;
    }
    fixture.all_bound(3).await;
    let _replica = fixture.start(&[]).await;
    fixture.finalizer_is(Kind::VOLUME, &fixture.unique("go"), FINALIZER, true).await;

    fixture.remove_claims().await;
    fixture.gone(Kind::VOLUME, &fixture.unique("go")).await;
    fixture.gone(Kind::VOLUME, &fixture.unique("static")).await;
    assert!(!has_finalizer(&released(&fixture, &fixture.unique("theirs")).await, FINALIZER));
    assert_eq!(fixture.backend.disks(), ["theirs"]);
}

#[tokio::test]
async fn a_pv_deleted_while_available_goes_and_its_storage_is_put_on_record() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    let pv = json!({"metadata": {"finalizers": [FINALIZER]}, "spec": {"persistentVolumeReclaimPolicy": "Delete"}});
    fixture.volume(fixture.name(), "rescued", pv).await;
    fixture.remove(Kind::VOLUME, fixture.name()).await;

    assert_eq!(fixture.backend.disks(), ["rescued"]);
    assert_eq!(fixture.journal().await[0]["checkpoint"]["storageId"], "rescued");
    replica.metric_is(UNRESOLVED, 1).await;
}

#[tokio::test]
async fn storage_that_gets_a_pv_again_is_no_longer_on_record() {
    let fixture = Fixture::new().await;
    let volume = fixture.ask("data", json!({})).await;
    // Too small to bind, so the claim goes on waiting.
    let spec = json!({"capacity": {"storage": "1Mi"}, "persistentVolumeReclaimPolicy": "Delete", "claimRef": fixture.claim_ref("data", &volume)});
    fixture
        .volume(
            &volume,
            &disk(&volume, 0),
            json!({"metadata": {"finalizers": [FINALIZER]}, "spec": spec}),
        )
        .await;
    let _replica = fixture.start(&[]).await;
    fixture.delete(Kind::VOLUME, &volume).await;
    fixture.event(&volume, "VolumeUnresolved", "").await;
    fixture.bound("data").await;
    fixture.journal_emptied().await;
}
