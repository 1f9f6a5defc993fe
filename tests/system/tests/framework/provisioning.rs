//! Which claims get a volume, and the PV that they get.

use serde_json::json;
use testbed::Kind;

use crate::{
    backend::{Step::*, disk},
    fixture::*,
};

#[tokio::test]
async fn the_pv_is_the_one_that_the_sidecar_would_write() {
    let parameters = json!({"tier": "gold", "csi.storage.k8s.io/fstype": "xfs"});
    let scene =
        Scene::with_class(json!({"parameters": parameters, "mountOptions": ["noatime"]})).await;
    let _replica = scene.start(&[]).await;
    scene.backend.always("provision", &[Answer(json!({"bytes": 2_u64 << 30}))]);
    let spec =
        json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1.5Gi"}}});
    let volume =
        scene.ask("data", json!({"metadata": {"labels": {"app": "db"}}, "spec": spec})).await;

    let mut pv = scene.bound("data").await;
    assert_eq!(pv["metadata"]["name"], volume);
    assert_eq!(pv["metadata"]["labels"], json!({"made-by": "puppet"}));
    assert!(has_finalizer(&pv, FINALIZER));
    let annotations = json!({
        "pv.kubernetes.io/provisioned-by": scene.name(),
        "volume.kubernetes.io/provisioner-deletion-secret-name": "",
        "volume.kubernetes.io/provisioner-deletion-secret-namespace": "",
    });
    assert_eq!(pv["metadata"]["annotations"], annotations);
    let identity = pv["spec"]["csi"].as_object_mut().unwrap().remove("volumeAttributes").unwrap();
    assert!(
        identity["storage.kubernetes.io/csiProvisionerIdentity"]
            .as_str()
            .unwrap()
            .ends_with(scene.name())
    );
    let spec = json!({
        "accessModes": ["ReadWriteMany"],
        "capacity": {"storage": "2Gi"},
        "claimRef": testbed::merged(scene.claim_ref("data", &volume), json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"})),
        "csi": {"driver": scene.name(), "volumeHandle": disk(&volume, 0), "fsType": "xfs"},
        "mountOptions": ["noatime"],
        "persistentVolumeReclaimPolicy": "Delete",
        "storageClassName": scene.name(),
        "volumeMode": "Filesystem",
    });
    assert_eq!(pv["spec"], spec);

    let call = &scene.backend.calls("provision")[0];
    assert_eq!(call["class"]["parameters"], json!({"tier": "gold"}));
    assert_eq!(
        (&call["claim"]["bytes"], &call["claim"]["untrustedLabels"]),
        (&json!(3 << 29), &json!({}))
    );
    scene.event("data", "Provisioning", "data").await;
    scene.event("data", "ProvisioningSucceeded", &volume).await;
}

#[tokio::test]
async fn when_nothing_fails_the_backend_sees_one_provision_and_one_delete_per_volume() {
    let scene = Scene::new().await;
    let mut replica = scene.start(&[]).await;
    let volumes = scene.claims(150, scene.name(), json!({})).await;
    scene.all_bound(150).await;
    scene.journal_emptied().await;
    scene.remove_claims().await;
    replica.metric_is(DELETED, 150).await;
    let metrics = replica.metrics().await;
    replica.stop().await;

    for volume in &volumes {
        let counts = ["provision", "delete", "abandon"]
            .map(|method| scene.backend.calls_for(method, volume).len());
        assert_eq!(counts, [1, 1, 0]);
        scene.gone(Kind::VOLUME, volume).await;
    }
    assert_eq!(
        [PROVISIONED, PROVISION_FAILED, DELETE_FAILED].map(|name| metrics.get(name)),
        [150.0, 0.0, 0.0].map(Some)
    );
    assert!(scene.backend.disks().is_empty() && scene.warnings().await.is_empty());
}

#[tokio::test]
async fn a_request_is_durable_before_the_backend_sees_it() {
    let scene = Scene::new().await;
    scene.backend.always("provision", &[Hold]);
    scene.claims(100, scene.name(), json!({})).await;
    let _replica = scene.start(&[]).await;
    scene.backend.holding(100).await;

    assert_eq!(scene.journal().await.len(), 100);
    assert_eq!(scene.list(Kind::CONFIG_MAP).await.len(), 2);
    scene.backend.release();
    scene.all_bound(100).await;
    scene.journal_emptied().await;
}

#[tokio::test]
async fn what_the_backend_lacks_gets_a_warning_and_no_volume() {
    let scene = Scene::new().await;
    let replica = scene.start(&[]).await;
    scene.provisioned("original").await;
    let snapshot =
        json!({"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "nightly"});
    for (claim, spec, words) in [
        (
            "clone",
            json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "original"}}),
            "cloning",
        ),
        ("restore", json!({"dataSource": snapshot}), "VolumeSnapshot"),
        ("block", json!({"volumeMode": "Block"}), "Block"),
        ("selector", json!({"selector": {"matchLabels": {"a": "b"}}}), "selector"),
        ("attributes", json!({"volumeAttributesClassName": "gold"}), "VolumeAttributesClass"),
        ("huge", json!({"resources": {"requests": {"storage": "1e30"}}}), "too large"),
    ] {
        scene.ask(claim, json!({"spec": spec})).await;
        assert_eq!(scene.event(claim, "ProvisioningFailed", words).await["type"], "Warning");
    }
    assert_eq!((scene.backend.calls("provision").len(), scene.backend.disks().len()), (1, 1));
    replica.metric_is(r#"provisioner_failures_total{reason="unsupported"}"#, 5).await;
}

#[tokio::test]
async fn what_the_backend_opts_in_to_reaches_it() {
    let scene =
        Scene::with_class(json!({"parameters": {"csi.storage.k8s.io/fstype": "xfs"}})).await;
    let _replica = scene.start(&["--able=block,attributes,metadata"]).await;
    let gold = scene.unique("gold");
    let metadata = json!({"labels": {"app": "db"}, "annotations": {"note": "hi"}});
    let spec = json!({"volumeMode": "Block", "volumeAttributesClassName": gold});
    scene.ask("data", json!({"metadata": metadata, "spec": spec})).await;
    scene.event("data", "ProvisioningFailed", "does not exist").await;
    scene
        .create(
            Kind::ATTRIBUTES_CLASS,
            &gold,
            json!({"driverName": scene.name(), "parameters": {"iops": "9"}}),
        )
        .await;

    let spec = scene.bound("data").await["spec"].take();
    assert_eq!(
        json!([spec["volumeMode"], spec["csi"]["fsType"], spec["volumeAttributesClassName"]]),
        json!(["Block", null, gold])
    );
    let call = &scene.backend.calls("provision")[0];
    assert_eq!(call["attributes"]["parameters"], json!({"iops": "9"}));
    assert_eq!(call["claim"]["untrustedLabels"]["app"], "db");
    assert_eq!(call["claim"]["untrustedAnnotations"]["note"], "hi");

    let foreign = scene.unique("foreign");
    scene
        .create(
            Kind::ATTRIBUTES_CLASS,
            &foreign,
            json!({"driverName": "other", "parameters": {"iops": "9"}}),
        )
        .await;
    scene.ask("foreign", json!({"spec": {"volumeAttributesClassName": foreign}})).await;
    scene.event("foreign", "ProvisioningFailed", "is for other").await;
}

#[tokio::test]
async fn claims_of_others_are_left_alone() {
    let scene = Scene::new().await;
    let replica = scene.start(&[]).await;
    let theirs = scene.unique("theirs");
    scene
        .class(&theirs, "example.com/other", json!({"volumeBindingMode": "WaitForFirstConsumer"}))
        .await;
    scene.claim("forged", &theirs, scene.forged_handoff(None)).await;
    let populator = json!({"apiGroup": "example.com", "kind": "Import", "name": "image"});
    scene.ask("populated", json!({"spec": {"dataSourceRef": populator}})).await;
    scene.event("populated", "Provisioning", "populator").await;

    scene.provisioned("ours").await;
    assert_eq!(scene.backend.calls("provision").len(), 1);
    assert!(scene.warnings().await.is_empty());
    replica.metric_is("provisioner_pending_claims", 0).await;
}

#[tokio::test]
async fn an_additional_name_is_served_under_that_name() {
    let scene = Scene::without_class().await;
    let former = scene.unique("former");
    scene.class(scene.name(), &former, json!({})).await;
    let replica = scene.start(&["--additional-name", &former]).await;
    scene.ask("data", json!({})).await;
    assert_eq!(
        scene.bound("data").await["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"],
        former
    );
    scene.remove_claims().await;
    replica.metric_is(DELETED, 1).await;
}

#[tokio::test]
async fn a_veto_is_silent_and_is_asked_again_when_the_claim_changes() {
    let scene = Scene::new().await;
    scene.backend.script(
        "should_provision",
        |call| match call["claim"]["untrustedLabels"]["ready"].is_null() {
            true => vec![Fail("no")],
            false => vec![],
        },
    );
    let replica = scene.start(&["--able=veto,metadata"]).await;
    scene.ask("data", json!({})).await;
    scene.backend.called("should_provision", 1).await;
    assert!(scene.journal().await.is_empty() && scene.backend.calls("provision").is_empty());

    scene.patch(Kind::CLAIM, "data", json!({"metadata": {"labels": {"ready": "yes"}}})).await;
    scene.bound("data").await;
    assert!(scene.warnings().await.is_empty());
    replica.metric_is(PROVISION_FAILED, 0).await;
}

#[tokio::test]
async fn the_longest_names_and_messages_still_get_their_events() {
    let scene = Scene::new().await;
    let _replica = scene.start(&[]).await;
    let claim = format!("{}.{}", "a".repeat(229), "b".repeat(23));
    let kind: &str = "é".repeat(2000).leak();
    scene.backend.next("provision", &[&[Fail(kind)]]);
    scene.provisioned(&claim).await;
    scene.event(&claim, "ProvisioningFailed", "ééé").await;
    scene.event(&claim, "ProvisioningSucceeded", "").await;
}

#[tokio::test]
async fn a_time_that_only_go_can_hold_stops_nothing() {
    let scene = Scene::new().await;
    scene.ask("odd", json!({})).await;
    let writer = json!({"manager": "tenant", "operation": "Update", "apiVersion": "v1", "time": "9999-12-31T23:59:59Z", "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:accessModes": {}}}});
    let claim =
        scene.patch(Kind::CLAIM, "odd", json!({"metadata": {"managedFields": [writer]}})).await;
    assert!(claim.to_string().contains("9999-12-31"));
    let _replica = scene.start(&[]).await;
    scene.bound("odd").await;
    scene.remove_claims().await;
}
