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
    let fixture = Fixture::with_class(class()).await;
    let replica = fixture.start(&["--log-level=trace"]).await;
    fixture.backend.always("provision", &[Hold]);
    let volume = fixture.ask("data", json!({})).await;
    fixture.event("data", "ProvisioningFailed", "data-key: not found").await;
    fixture.create(Kind::SECRET, "data-key", json!({"stringData": {"password": "hunter2"}})).await;
    fixture.backend.holding(1).await;
    let journal = fixture.journal().await;
    fixture.backend.release();

    let pv = fixture.bound("data").await;
    assert_eq!(fixture.backend.calls("provision")[0]["secret"], json!({"password": "hunter2"}));
    assert_eq!(
        pv["metadata"]["annotations"]["volume.kubernetes.io/provisioner-deletion-secret-name"],
        "data-key"
    );
    assert_eq!(
        pv["spec"]["csi"]["nodeStageSecretRef"],
        json!({"namespace": "ops", "name": volume})
    );
    let elsewhere = json!([journal, pv, fixture.events("data").await, replica.log()]).to_string();
    assert!(!elsewhere.contains("hunter2") && !elsewhere.contains("aHVudGVyMg"));
}

#[tokio::test]
async fn deletion_waits_for_the_secret_and_needs_no_class() {
    let fixture = Fixture::with_class(class()).await;
    let _replica = fixture.start(&[]).await;
    fixture.create(Kind::SECRET, "data-key", json!({"stringData": {"password": "old"}})).await;
    let volume = fixture.provisioned("data").await;
    fixture.remove(Kind::CLASS, fixture.name()).await;
    fixture.remove(Kind::SECRET, "data-key").await;
    fixture.remove_claims().await;
    fixture.event(&volume, "VolumeFailedDelete", "data-key: not found").await;
    assert!(fixture.backend.calls("delete").is_empty());

    fixture.create(Kind::SECRET, "data-key", json!({"stringData": {"password": "new"}})).await;
    fixture.gone(Kind::VOLUME, &volume).await;
    assert_eq!(fixture.backend.calls("delete")[0]["secret"], json!({"password": "new"}));
}

#[tokio::test]
async fn a_pv_that_names_no_secret_falls_back_on_its_class() {
    let fixture = Fixture::with_class(class()).await;
    let _replica = fixture.start(&[]).await;
    fixture.create(Kind::SECRET, "gone-key", json!({"stringData": {"password": "class"}})).await;
    let spec = json!({"storageClassName": fixture.name(), "persistentVolumeReclaimPolicy": "Delete", "claimRef": fixture.claim_ref("gone", "pvc-1")});
    fixture.volume(fixture.name(), "old", json!({"spec": spec})).await;
    assert_eq!(
        fixture.backend.called("delete", 1).await[0]["secret"],
        json!({"password": "class"})
    );
}
