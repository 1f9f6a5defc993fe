//! When storage is deleted, and when it is kept.

use serde_json::{Value, json};
use testbed::Kind;

use crate::{
    backend::{Step::*, disk},
    fixture::*,
};

async fn released(scene: &Scene, volume: &str) -> Value {
    scene.wait_for(Kind::VOLUME, volume, "Released", |pv| pv["status"]["phase"] == "Released").await
}

#[tokio::test]
async fn a_pv_deleted_before_its_claim_takes_its_storage_only_once_the_claim_goes() {
    let scene = Scene::new().await;
    let _replica = scene.start(&[]).await;
    let volume = scene.provisioned("data").await;
    scene.delete(Kind::VOLUME, &volume).await;
    scene.provisioned("later").await;
    assert_eq!(scene.backend.disks().len(), 2);

    scene.delete(Kind::CLAIM, "data").await;
    scene.gone(Kind::VOLUME, &volume).await;
    assert_eq!((scene.backend.disks().len(), scene.backend.calls("delete").len()), (1, 1));
    assert_eq!(scene.backend.calls("delete")[0]["class"]["name"], scene.name());
}

#[tokio::test]
async fn deletion_needs_no_class() {
    let scene = Scene::new().await;
    let _replica = scene.start(&[]).await;
    let volume = scene.provisioned("data").await;
    scene.remove(Kind::CLASS, scene.name()).await;
    scene.delete(Kind::CLAIM, "data").await;
    scene.gone(Kind::VOLUME, &volume).await;
    assert!(scene.backend.disks().is_empty());
}

#[tokio::test]
async fn retain_keeps_the_storage_in_either_order() {
    let scene = Scene::with_class(json!({"reclaimPolicy": "Retain"})).await;
    let _replica = scene.start(&[]).await;
    let (first, second) = (scene.provisioned("first").await, scene.provisioned("second").await);
    scene.delete(Kind::VOLUME, &first).await;
    scene.remove_claims().await;
    scene.gone(Kind::VOLUME, &first).await;
    released(&scene, &second).await;
    scene.finalizer_is(Kind::VOLUME, &second, FINALIZER, false).await;
    assert_eq!((scene.backend.disks().len(), scene.backend.calls("delete").len()), (2, 0));

    scene.set_policy(&second, "Delete").await;
    scene.gone(Kind::VOLUME, &second).await;
    assert_eq!(scene.backend.disks().len(), 1);
}

#[tokio::test]
async fn a_switch_to_retain_at_the_last_moment_keeps_the_data() {
    // Once while the framework still prepares the call, and once while the backend waits its turn.
    for (method, steps) in [("should_delete", &[Hold][..]), ("delete", &[Hold, Confirm])] {
        let scene = Scene::new().await;
        let replica = scene.start(&["--able=veto"]).await;
        scene.backend.always(method, steps);
        let volume = scene.provisioned("data").await;
        scene.delete(Kind::CLAIM, "data").await;
        scene.backend.holding(1).await;
        scene.set_policy(&volume, "Retain").await;
        scene.backend.release();

        scene.finalizer_is(Kind::VOLUME, &volume, FINALIZER, false).await;
        assert_eq!(scene.backend.disks().len(), 1);
        replica.metric_is(DELETE_FAILED, 0).await;
    }
}

#[tokio::test]
async fn fifty_hanging_deletes_do_not_delay_a_healthy_one() {
    let scene = Scene::new().await;
    let replica = scene.start(&[]).await;
    scene.claims(50, scene.name(), json!({})).await;
    scene.all_bound(50).await;
    scene.backend.always("delete", &[Hold]);
    scene.remove_claims().await;
    scene.backend.holding(50).await;

    scene.backend.always("delete", &[]);
    let healthy = scene.provisioned("healthy").await;
    scene.delete(Kind::CLAIM, "healthy").await;
    scene.gone(Kind::VOLUME, &healthy).await;
    replica.metric_is(r#"provisioner_operations_in_flight{operation="delete"}"#, 50).await;
}

#[tokio::test]
async fn an_attached_pv_waits_for_its_attachment_to_go() {
    let scene = Scene::new().await;
    let replica = scene.start(&NO_TIMED_RETRY).await;
    let volume = scene.provisioned("data").await;
    let spec = json!({"attacher": scene.name(), "nodeName": "node", "source": {"persistentVolumeName": volume}});
    scene.create(Kind::ATTACHMENT, scene.name(), json!({"spec": spec})).await;
    scene.provisioned("later").await;
    scene.delete(Kind::CLAIM, "data").await;
    assert_eq!(scene.event(&volume, "VolumeDeleteWaiting", "attached").await["type"], "Normal");
    assert!(scene.backend.calls("delete").is_empty());

    scene.delete(Kind::ATTACHMENT, scene.name()).await;
    scene.gone(Kind::VOLUME, &volume).await;
    replica.metric_is(DELETE_FAILED, 0).await;
}

#[tokio::test]
async fn a_failed_delete_is_reported_and_retried() {
    let scene = Scene::new().await;
    let replica = scene.start(&[]).await;
    scene.backend.next("delete", &[&[Fail("unknown")], &[Panic], &[Fail("wait")]]);
    let volume = scene.provisioned("data").await;
    scene.delete(Kind::CLAIM, "data").await;
    scene.gone(Kind::VOLUME, &volume).await;

    scene.event(&volume, "VolumeFailedDelete", "the puppet says unknown").await;
    assert!(scene.backend.disks().is_empty());
    replica.metric_is(DELETE_FAILED, 2).await;
    replica.metric_is(DELETED, 1).await;
}

#[tokio::test]
async fn a_veto_or_a_disowned_volume_leaves_the_pv() {
    for method in ["should_delete", "delete"] {
        let scene = Scene::new().await;
        let replica = scene.start(&["--able=veto"]).await;
        scene.backend.always(method, &[Fail("not mine")]);
        let volume = scene.provisioned("data").await;
        scene.delete(Kind::CLAIM, "data").await;
        scene.backend.called(method, 1).await;
        scene.provisioned("later").await;

        assert!(released(&scene, &volume).await["metadata"]["deletionTimestamp"].is_null());
        assert_eq!(scene.backend.disks().len(), 2);
        let metrics = replica.metrics().await;
        assert_eq!([DELETED, DELETE_FAILED].map(|name| metrics.get(name)), [Some(0.0); 2]);
    }
}

#[tokio::test]
async fn pvs_that_the_go_projects_made_under_our_name_are_ours() {
    let scene = Scene::new().await;
    let made_by = |provisioner: Option<&str>, claim: &str| {
        json!({
            "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": provisioner}},
            "spec": {"persistentVolumeReclaimPolicy": "Delete", "claimRef": {"namespace": scene.name(), "name": claim}},
        })
    };
    let owners =
        [("go", Some(scene.name())), ("static", None), ("theirs", Some("example.com/other"))];
    for (name, provisioner) in owners {
        scene.volume(&scene.unique(name), name, made_by(provisioner, name)).await;
        scene.claim(name, &scene.unique("static"), json!({})).await;
    }
    scene.all_bound(3).await;
    let _replica = scene.start(&[]).await;
    scene.finalizer_is(Kind::VOLUME, &scene.unique("go"), FINALIZER, true).await;

    scene.remove_claims().await;
    scene.gone(Kind::VOLUME, &scene.unique("go")).await;
    scene.gone(Kind::VOLUME, &scene.unique("static")).await;
    assert!(!has_finalizer(&released(&scene, &scene.unique("theirs")).await, FINALIZER));
    assert_eq!(scene.backend.disks(), ["theirs"]);
}

#[tokio::test]
async fn a_pv_deleted_while_available_goes_and_its_storage_is_put_on_record() {
    let scene = Scene::new().await;
    let replica = scene.start(&[]).await;
    let pv = json!({"metadata": {"finalizers": [FINALIZER]}, "spec": {"persistentVolumeReclaimPolicy": "Delete"}});
    scene.volume(scene.name(), "rescued", pv).await;
    scene.remove(Kind::VOLUME, scene.name()).await;

    assert_eq!(scene.backend.disks(), ["rescued"]);
    assert_eq!(scene.journal().await[0]["checkpoint"]["storageId"], "rescued");
    replica.metric_is(UNRESOLVED, 1).await;
}

#[tokio::test]
async fn storage_that_gets_a_pv_again_is_no_longer_on_record() {
    let scene = Scene::new().await;
    let volume = scene.ask("data", json!({})).await;
    // Too small to bind, so the claim goes on waiting.
    let spec = json!({"capacity": {"storage": "1Mi"}, "persistentVolumeReclaimPolicy": "Delete", "claimRef": scene.claim_ref("data", &volume)});
    scene
        .volume(
            &volume,
            &disk(&volume, 0),
            json!({"metadata": {"finalizers": [FINALIZER]}, "spec": spec}),
        )
        .await;
    let _replica = scene.start(&[]).await;
    scene.delete(Kind::VOLUME, &volume).await;
    scene.event(&volume, "VolumeUnresolved", "").await;
    scene.bound("data").await;
    scene.journal_emptied().await;
}
