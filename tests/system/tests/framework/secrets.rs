//! Provisioner secrets.

use serde_json::{Value, json};
use testbed::Kind;

use crate::{backend::Step::*, fixture::*};

fn class() -> Value {
    json!({"parameters": {
        "csi.storage.k8s.io/provisioner-secret-name": "${pvc.name}-key",
        "csi.storage.k8s.io/provisioner-secret-namespace": "${pvc.namespace}",
        "csi.storage.k8s.io/node-stage-secret-name": "${pv.name}",
        "csi.storage.k8s.io/node-stage-secret-namespace": "ops",
    }})
}

#[tokio::test]
async fn a_secret_reaches_the_backend_and_nothing_else() {
    let scene = Scene::with_class(class()).await;
    let replica = scene.start(&["--log-level=trace"]).await;
    scene.backend.always("provision", &[Hold]);
    let volume = scene.ask("data", json!({})).await;
    scene.event("data", "ProvisioningFailed", "data-key: not found").await;
    scene.create(Kind::SECRET, "data-key", json!({"stringData": {"password": "hunter2"}})).await;
    scene.backend.holding(1).await;
    let journal = scene.journal().await;
    scene.backend.release();

    let pv = scene.bound("data").await;
    assert_eq!(scene.backend.calls("provision")[0]["secret"], json!({"password": "hunter2"}));
    assert_eq!(
        pv["metadata"]["annotations"]["volume.kubernetes.io/provisioner-deletion-secret-name"],
        "data-key"
    );
    assert_eq!(
        pv["spec"]["csi"]["nodeStageSecretRef"],
        json!({"namespace": "ops", "name": volume})
    );
    let elsewhere = json!([journal, pv, scene.events("data").await, replica.log()]).to_string();
    assert!(!elsewhere.contains("hunter2") && !elsewhere.contains("aHVudGVyMg"));
}

#[tokio::test]
async fn deletion_waits_for_the_secret_and_needs_no_class() {
    let scene = Scene::with_class(class()).await;
    let _replica = scene.start(&[]).await;
    scene.create(Kind::SECRET, "data-key", json!({"stringData": {"password": "old"}})).await;
    let volume = scene.provisioned("data").await;
    scene.remove(Kind::CLASS, scene.name()).await;
    scene.remove(Kind::SECRET, "data-key").await;
    scene.remove_claims().await;
    scene.event(&volume, "VolumeFailedDelete", "data-key: not found").await;
    assert!(scene.backend.calls("delete").is_empty());

    scene.create(Kind::SECRET, "data-key", json!({"stringData": {"password": "new"}})).await;
    scene.gone(Kind::VOLUME, &volume).await;
    assert_eq!(scene.backend.calls("delete")[0]["secret"], json!({"password": "new"}));
}

#[tokio::test]
async fn a_pv_that_names_no_secret_falls_back_on_its_class() {
    let scene = Scene::with_class(class()).await;
    let _replica = scene.start(&[]).await;
    scene.create(Kind::SECRET, "gone-key", json!({"stringData": {"password": "class"}})).await;
    let spec = json!({"storageClassName": scene.name(), "persistentVolumeReclaimPolicy": "Delete", "claimRef": scene.claim_ref("gone", "pvc-1")});
    scene.volume(scene.name(), "old", json!({"spec": spec})).await;
    assert_eq!(scene.backend.called("delete", 1).await[0]["secret"], json!({"password": "class"}));
}
