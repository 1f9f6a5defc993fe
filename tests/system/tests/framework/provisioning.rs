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
    let fixture =
        Fixture::with_class(json!({"parameters": parameters, "mountOptions": ["noatime"]})).await;
    let _replica = fixture.start(&[]).await;
    fixture.backend.always("provision", &[Answer(json!({"bytes": 2_u64 << 30}))]);
    let spec =
        json!({"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1.5Gi"}}});
    let volume =
        fixture.ask("data", json!({"metadata": {"labels": {"app": "db"}}, "spec": spec})).await;

    let mut pv = fixture.bound("data").await;
    assert_eq!(pv["metadata"]["name"], volume);
    assert_eq!(pv["metadata"]["labels"], json!({"made-by": "scripted"}));
    assert!(has_finalizer(&pv, FINALIZER));
    let annotations = json!({
        "pv.kubernetes.io/provisioned-by": fixture.name(),
        "volume.kubernetes.io/provisioner-deletion-secret-name": "",
        "volume.kubernetes.io/provisioner-deletion-secret-namespace": "",
    });
    assert_eq!(pv["metadata"]["annotations"], annotations);
    let identity = pv["spec"]["csi"].as_object_mut().unwrap().remove("volumeAttributes").unwrap();
    assert!(
        identity["storage.kubernetes.io/csiProvisionerIdentity"]
            .as_str()
            .unwrap()
            .ends_with(fixture.name())
    );
    let spec = json!({
        "accessModes": ["ReadWriteMany"],
        "capacity": {"storage": "2Gi"},
        "claimRef": testbed::merged(fixture.claim_ref("data", &volume), json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim"})),
        "csi": {"driver": fixture.name(), "volumeHandle": disk(&volume, 0), "fsType": "xfs"},
        "mountOptions": ["noatime"],
        "persistentVolumeReclaimPolicy": "Delete",
        "storageClassName": fixture.name(),
        "volumeMode": "Filesystem",
    });
    assert_eq!(pv["spec"], spec);

    let call = &fixture.backend.calls("provision")[0];
    assert_eq!(call["class"]["parameters"], json!({"tier": "gold"}));
    assert_eq!(
        (&call["claim"]["bytes"], &call["claim"]["untrustedLabels"]),
        (&json!(3 << 29), &json!({}))
    );
    fixture.event("data", "Provisioning", "data").await;
    fixture.event("data", "ProvisioningSucceeded", &volume).await;
}

#[tokio::test]
async fn when_nothing_fails_the_backend_sees_one_provision_and_one_delete_per_volume() {
    let fixture = Fixture::new().await;
    let mut replica = fixture.start(&[]).await;
    let volumes = fixture.claims(150, fixture.name(), json!({})).await;
    fixture.all_bound(150).await;
    fixture.journal_emptied().await;
    fixture.remove_claims().await;
    replica.metric_is(DELETED, 150).await;
    let metrics = replica.metrics().await;
    replica.stop().await;

    for volume in &volumes {
        let counts = ["provision", "delete", "abandon"]
            .map(|method| fixture.backend.calls_for(method, volume).len());
        assert_eq!(counts, [1, 1, 0]);
        fixture.gone(Kind::VOLUME, volume).await;
    }
    assert_eq!(
        [PROVISIONED, PROVISION_FAILED, DELETE_FAILED].map(|name| metrics.get(name)),
        [150.0, 0.0, 0.0].map(Some)
    );
    assert!(fixture.backend.disks().is_empty() && fixture.warnings().await.is_empty());
}

#[tokio::test]
async fn a_request_is_durable_before_the_backend_sees_it() {
    let fixture = Fixture::new().await;
    fixture.backend.always("provision", &[Hold]);
    fixture.claims(100, fixture.name(), json!({})).await;
    let _replica = fixture.start(&[]).await;
    fixture.backend.holding(100).await;

    assert_eq!(fixture.journal().await.len(), 100);
    assert_eq!(fixture.list(Kind::CONFIG_MAP).await.len(), 2);
    fixture.backend.release();
    fixture.all_bound(100).await;
    fixture.journal_emptied().await;
}

#[tokio::test]
async fn what_the_backend_lacks_gets_a_warning_and_no_volume() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    fixture.provisioned("original").await;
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
        fixture.ask(claim, json!({"spec": spec})).await;
        assert_eq!(fixture.event(claim, "ProvisioningFailed", words).await["type"], "Warning");
    }
    assert_eq!((fixture.backend.calls("provision").len(), fixture.backend.disks().len()), (1, 1));
    replica.metric_is(r#"provisioner_failures_total{reason="unsupported"}"#, 5).await;
}

#[tokio::test]
async fn what_the_backend_opts_in_to_reaches_it() {
    let fixture =
        Fixture::with_class(json!({"parameters": {"csi.storage.k8s.io/fstype": "xfs"}})).await;
    let _replica = fixture.start(&["--able=block,attributes,metadata"]).await;
    let gold = fixture.unique("gold");
    let metadata = json!({"labels": {"app": "db"}, "annotations": {"note": "hi"}});
    let spec = json!({"volumeMode": "Block", "volumeAttributesClassName": gold});
    fixture.ask("data", json!({"metadata": metadata, "spec": spec})).await;
    fixture.event("data", "ProvisioningFailed", "does not exist").await;
    fixture
        .create(
            Kind::ATTRIBUTES_CLASS,
            &gold,
            json!({"driverName": fixture.name(), "parameters": {"iops": "9"}}),
        )
        .await;

    let spec = fixture.bound("data").await["spec"].take();
    assert_eq!(
        json!([spec["volumeMode"], spec["csi"]["fsType"], spec["volumeAttributesClassName"]]),
        json!(["Block", null, gold])
    );
    let call = &fixture.backend.calls("provision")[0];
    assert_eq!(call["attributes"]["parameters"], json!({"iops": "9"}));
    assert_eq!(call["claim"]["untrustedLabels"]["app"], "db");
    assert_eq!(call["claim"]["untrustedAnnotations"]["note"], "hi");

    let foreign = fixture.unique("foreign");
    fixture
        .create(
            Kind::ATTRIBUTES_CLASS,
            &foreign,
            json!({"driverName": "other", "parameters": {"iops": "9"}}),
        )
        .await;
    fixture.ask("foreign", json!({"spec": {"volumeAttributesClassName": foreign}})).await;
    fixture.event("foreign", "ProvisioningFailed", "is for other").await;
}

#[tokio::test]
async fn claims_of_others_are_left_alone() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    let theirs = fixture.unique("theirs");
    fixture
        .class(&theirs, "example.com/other", json!({"volumeBindingMode": "WaitForFirstConsumer"}))
        .await;
    fixture.claim("forged", &theirs, fixture.forged_handoff(None)).await;
    let populator = json!({"apiGroup": "example.com", "kind": "Import", "name": "image"});
    fixture.ask("populated", json!({"spec": {"dataSourceRef": populator}})).await;
    fixture.event("populated", "Provisioning", "populator").await;

    fixture.provisioned("ours").await;
    assert_eq!(fixture.backend.calls("provision").len(), 1);
    assert!(fixture.warnings().await.is_empty());
    replica.metric_is("provisioner_pending_claims", 0).await;
}

#[tokio::test]
async fn an_additional_name_is_served_under_that_name() {
    let fixture = Fixture::without_class().await;
    let former = fixture.unique("former");
    fixture.class(fixture.name(), &former, json!({})).await;
    let replica = fixture.start(&["--additional-name", &former]).await;
    fixture.ask("data", json!({})).await;
    assert_eq!(
        fixture.bound("data").await["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"],
        former
    );
    fixture.remove_claims().await;
    replica.metric_is(DELETED, 1).await;
}

#[tokio::test]
async fn a_veto_is_silent_and_is_asked_again_when_the_claim_changes() {
    let fixture = Fixture::new().await;
    fixture.backend.script("should_provision", |call| {
        match call["claim"]["untrustedLabels"]["ready"].is_null() {
            true => vec![Fail("no")],
            false => vec![],
        }
    });
    let replica = fixture.start(&["--able=veto,metadata"]).await;
    fixture.ask("data", json!({})).await;
    fixture.backend.called("should_provision", 1).await;
    assert!(fixture.journal().await.is_empty() && fixture.backend.calls("provision").is_empty());

    fixture.patch(Kind::CLAIM, "data", json!({"metadata": {"labels": {"ready": "yes"}}})).await;
    fixture.bound("data").await;
    assert!(fixture.warnings().await.is_empty());
    replica.metric_is(PROVISION_FAILED, 0).await;
}

#[tokio::test]
async fn the_longest_names_and_messages_still_get_their_events() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    let claim = format!("{}.{}", "a".repeat(229), "b".repeat(23));
    let kind: &str = "é".repeat(2000).leak();
    fixture.backend.next("provision", &[&[Fail(kind)]]);
    fixture.provisioned(&claim).await;
    fixture.event(&claim, "ProvisioningFailed", "ééé").await;
    fixture.event(&claim, "ProvisioningSucceeded", "").await;
}

#[tokio::test]
async fn a_time_that_only_go_can_hold_stops_nothing() {
    let fixture = Fixture::new().await;
    fixture.ask("odd", json!({})).await;
    let writer = json!({"manager": "tenant", "operation": "Update", "apiVersion": "v1", "time": "9999-12-31T23:59:59Z", "fieldsType": "FieldsV1", "fieldsV1": {"f:spec": {"f:accessModes": {}}}});
    let claim =
        fixture.patch(Kind::CLAIM, "odd", json!({"metadata": {"managedFields": [writer]}})).await;
    assert!(claim.to_string().contains("9999-12-31"));
    let _replica = fixture.start(&[]).await;
    fixture.bound("odd").await;
    fixture.remove_claims().await;
}
