//! Restores and clones.

use serde_json::{Value, json};
use testbed::{Kind, merged};

use crate::{
    backend::{Step::*, disk},
    fixture::*,
};

const SNAPSHOT_FINALIZER: &str =
    "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection";
const CLONE_FINALIZER: &str = "provisioner.storage.kubernetes.io/cloning-protection";

fn restore(snapshot: &str) -> Value {
    json!({"spec": {"dataSource": {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": snapshot}}})
}

fn clone_of(claim: &str) -> Value {
    json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": claim}}})
}

#[tokio::test]
async fn a_restore_waits_for_its_snapshot_and_protects_it_meanwhile() {
    let scene = Scene::new().await;
    let replica = scene.start(&["--able=sources"]).await;
    scene.snapshot("nightly", scene.name(), "snap-1", "1Gi").await;
    scene.patch(Kind::SNAPSHOT, "nightly", json!({"status": {"readyToUse": false}})).await;
    scene.backend.always("provision", &[Hold]);
    scene.ask("data", restore("nightly")).await;
    scene.event("data", "ProvisioningWaiting", "not ready").await;
    scene.patch(Kind::SNAPSHOT, "nightly", json!({"status": {"readyToUse": true}})).await;

    scene.backend.holding(1).await;
    assert_eq!(scene.backend.calls("provision")[0]["source"]["handle"], "snap-1");
    scene.delete(Kind::SNAPSHOT, "nightly").await;
    assert!(scene.get(Kind::SNAPSHOT, "nightly").await.is_some());
    scene.backend.release();
    scene.bound("data").await;
    scene.gone(Kind::SNAPSHOT, "nightly").await;
    replica.metric_is(&format!(r#"{PROVISIONED}{{source="VolumeSnapshot"}}"#), 1).await;
    replica.metric_is(PROVISION_FAILED, 0).await;
}

#[tokio::test]
async fn an_unfit_snapshot_is_named_and_never_reaches_the_backend() {
    let scene = Scene::new().await;
    let _replica = scene.start(&["--able=sources,block"]).await;
    scene.snapshot("large", scene.name(), "snap-1", "2Gi").await;
    scene.snapshot("foreign", "other", "snap-2", "1Gi").await;
    scene.snapshot("files", scene.name(), "snap-3", "1Gi").await;
    // A tenant's snapshot that claims somebody else's content.
    let status =
        json!({"boundVolumeSnapshotContentName": scene.unique("files"), "readyToUse": true});
    scene.create(Kind::SNAPSHOT, "forged", json!({"status": status})).await;
    for (name, spec, words) in [
        ("absent", json!({}), "does not exist"),
        ("large", json!({}), "at least 2Gi"),
        ("foreign", json!({}), "belongs to other"),
        ("forged", json!({}), "no VolumeSnapshotContent that is bound to it"),
        ("files", json!({"volumeMode": "Block"}), "allow-volume-mode-change"),
    ] {
        scene.ask(name, merged(restore(name), json!({"spec": spec}))).await;
        scene.event(name, "ProvisioningFailed", words).await;
    }
    assert!(scene.backend.calls("provision").is_empty());

    let consent = json!({"metadata": {"annotations": {"snapshot.storage.kubernetes.io/allow-volume-mode-change": "true"}}});
    scene.patch(Kind::SNAPSHOT_CONTENT, &scene.unique("files"), consent).await;
    scene.bound("files").await;
}

#[tokio::test]
async fn a_source_outlives_its_deletion_until_every_clone_is_made() {
    let scene = Scene::new().await;
    let _replica = scene.start(&["--able=sources"]).await;
    let original = scene.provisioned("original").await;
    scene.backend.script("provision", |call| {
        if call["claim"]["name"] == "slow" { vec![Hold] } else { vec![] }
    });
    scene.ask("slow", clone_of("original")).await;
    scene.backend.holding(1).await;
    scene.ask("quick", clone_of("original")).await;
    scene.bound("quick").await;
    assert_eq!(scene.backend.calls("provision")[1]["source"]["handle"], disk(&original, 0));

    scene.delete(Kind::CLAIM, "original").await;
    scene.ask("late", clone_of("original")).await;
    scene.event("late", "ProvisioningFailed", "is being deleted").await;
    scene.remove(Kind::CLAIM, "late").await;
    assert!(has_finalizer(&scene.get(Kind::CLAIM, "original").await.unwrap(), CLONE_FINALIZER));
    scene.backend.release();
    scene.gone(Kind::VOLUME, &original).await;
}

#[tokio::test]
async fn an_unfit_clone_source_is_named_and_never_reaches_the_backend() {
    let scene = Scene::new().await;
    let _replica = scene.start(&["--able=sources,block"]).await;
    let original = scene.provisioned("original").await;
    scene.volume(scene.name(), "foreign", json!({"spec": {"csi": {"driver": "other"}}})).await;
    scene.claim("foreign", &scene.unique("static"), json!({})).await;
    scene.bound("foreign").await;
    // A tenant's claim that names somebody else's PV, with a status to match.
    let forged = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": original}});
    scene.ask("forged", forged).await;
    for (index, (source, spec, reason, words)) in [
        (
            "original",
            json!({"resources": {"requests": {"storage": "1Mi"}}}),
            "ProvisioningFailed",
            "at least 1Gi",
        ),
        ("original", json!({"volumeMode": "Block"}), "ProvisioningFailed", "volumeMode Filesystem"),
        ("foreign", json!({}), "ProvisioningFailed", "belongs to other"),
        ("forged", json!({}), "ProvisioningWaiting", "not bound"),
    ]
    .into_iter()
    .enumerate()
    {
        scene.ask(&format!("clone-{index}"), merged(clone_of(source), json!({"spec": spec}))).await;
        scene.event(&format!("clone-{index}"), reason, words).await;
    }
    assert_eq!(scene.backend.calls("provision").len(), 1);
}

#[tokio::test]
async fn finalizers_that_an_earlier_controller_left_come_off_unless_a_claim_needs_them() {
    let scene = Scene::new().await;
    for snapshot in ["needed", "stale"] {
        scene.snapshot(snapshot, "other", snapshot, "1Gi").await;
    }
    scene.claim("theirs", "other", restore("needed")).await;
    scene.claim("source", "other", json!({"metadata": {"finalizers": [CLONE_FINALIZER]}})).await;
    for snapshot in ["needed", "stale"] {
        scene
            .patch(
                Kind::SNAPSHOT,
                snapshot,
                json!({"metadata": {"finalizers": [SNAPSHOT_FINALIZER]}}),
            )
            .await;
    }
    let _replica = scene.start(&["--able=sources"]).await;

    scene.finalizer_is(Kind::CLAIM, "source", CLONE_FINALIZER, false).await;
    scene.finalizer_is(Kind::SNAPSHOT, "stale", SNAPSHOT_FINALIZER, false).await;
    assert!(has_finalizer(&scene.get(Kind::SNAPSHOT, "needed").await.unwrap(), SNAPSHOT_FINALIZER));
    scene.remove(Kind::CLAIM, "theirs").await;
    scene.finalizer_is(Kind::SNAPSHOT, "needed", SNAPSHOT_FINALIZER, false).await;
}

#[tokio::test]
async fn a_source_that_is_replaced_at_the_last_moment_is_not_copied() {
    let scene = Scene::with_class(json!({"reclaimPolicy": "Retain"})).await;
    let _replica = scene.start(&["--able=sources,veto"]).await;
    scene.provisioned("original").await;
    scene.backend.next("should_provision", &[&[Hold]]);
    let copy = scene.ask("copy", clone_of("original")).await;
    scene.backend.holding(1).await;
    scene.remove(Kind::CLAIM, "original").await;
    let successor = scene.provisioned("original").await;
    scene.backend.release();

    scene.bound("copy").await;
    let [call] = &scene.backend.calls_for("provision", &copy)[..] else { panic!("not one call") };
    assert_eq!(call["source"]["handle"], disk(&successor, 0));
}
