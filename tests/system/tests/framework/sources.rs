//! Restores and clones.

use serde_json::{Value, json};
use testbed::{Kind, Link, Proxy, merged, until};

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
    let fixture = Fixture::new().await;
    let replica = fixture.start(&["--able=sources"]).await;
    fixture.snapshot("nightly", fixture.name(), "snap-1", "1Gi").await;
    fixture.patch(Kind::SNAPSHOT, "nightly/status", json!({"status": {"readyToUse": false}})).await;
    fixture.backend.always("provision", &[Hold]);
    fixture.ask("data", restore("nightly")).await;
    fixture.event("data", "ProvisioningWaiting", "not ready").await;
    fixture.patch(Kind::SNAPSHOT, "nightly/status", json!({"status": {"readyToUse": true}})).await;

    fixture.backend.holding(1).await;
    assert_eq!(fixture.backend.calls("provision")[0]["source"]["handle"], "snap-1");
    fixture.delete(Kind::SNAPSHOT, "nightly").await;
    assert!(fixture.get(Kind::SNAPSHOT, "nightly").await.is_some());
    fixture.backend.release();
    fixture.bound("data").await;
    fixture.gone(Kind::SNAPSHOT, "nightly").await;
    replica.metric_is(&format!(r#"{PROVISIONED}{{source="VolumeSnapshot"}}"#), 1).await;
    replica.metric_is(PROVISION_FAILED, 0).await;
}

#[tokio::test]
async fn an_unfit_snapshot_is_named_and_never_reaches_the_backend() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&["--able=sources,block"]).await;
    fixture.snapshot("large", fixture.name(), "snap-1", "2Gi").await;
    fixture.snapshot("foreign", "other", "snap-2", "1Gi").await;
    fixture.snapshot("files", fixture.name(), "snap-3", "1Gi").await;
    // A tenant's snapshot that claims somebody else's content.
    let status =
        json!({"boundVolumeSnapshotContentName": fixture.unique("files"), "readyToUse": true});
    fixture.snapshot_from_content("forged", &fixture.unique("files")).await;
    fixture.patch(Kind::SNAPSHOT, "forged/status", json!({"status": status})).await;
    for (name, spec, words) in [
        ("absent", json!({}), "does not exist"),
        ("large", json!({}), "at least 2Gi"),
        ("foreign", json!({}), "belongs to other"),
        ("forged", json!({}), "no VolumeSnapshotContent that is bound to it"),
        ("files", json!({"volumeMode": "Block"}), "allow-volume-mode-change"),
    ] {
        fixture.ask(name, merged(restore(name), json!({"spec": spec}))).await;
        fixture.event(name, "ProvisioningFailed", words).await;
    }
    assert!(fixture.backend.calls("provision").is_empty());

    let consent = json!({"metadata": {"annotations": {"snapshot.storage.kubernetes.io/allow-volume-mode-change": "true"}}});
    fixture.patch(Kind::SNAPSHOT_CONTENT, &fixture.unique("files"), consent).await;
    fixture.bound("files").await;
}

#[tokio::test]
async fn a_source_outlives_its_deletion_until_every_clone_is_made() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&["--able=sources"]).await;
    let original = fixture.provisioned("original").await;
    fixture.backend.script("provision", |call| {
        if call["claim"]["name"] == "slow" { vec![Hold] } else { vec![] }
    });
    fixture.ask("slow", clone_of("original")).await;
    fixture.backend.holding(1).await;
    fixture.ask("quick", clone_of("original")).await;
    fixture.bound("quick").await;
    assert_eq!(fixture.backend.calls("provision")[1]["source"]["handle"], disk(&original, 0));

    fixture.delete(Kind::CLAIM, "original").await;
    fixture.ask("late", clone_of("original")).await;
    fixture.event("late", "ProvisioningFailed", "is being deleted").await;
    fixture.remove(Kind::CLAIM, "late").await;
    assert!(has_finalizer(&fixture.get(Kind::CLAIM, "original").await.unwrap(), CLONE_FINALIZER));
    fixture.backend.release();
    fixture.gone(Kind::VOLUME, &original).await;
}

#[tokio::test]
async fn an_unfit_clone_source_is_named_and_never_reaches_the_backend() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&["--able=sources,block"]).await;
    let original = fixture.provisioned("original").await;
    fixture.volume(fixture.name(), "foreign", json!({"spec": {"csi": {"driver": "other"}}})).await;
    fixture.claim("foreign", &fixture.unique("static"), json!({})).await;
    fixture.bound("foreign").await;
    // A tenant's claim that names somebody else's PV, with a status to match.
    let forged = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": original}});
    fixture.ask("forged", forged).await;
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
        fixture
            .ask(&format!("clone-{index}"), merged(clone_of(source), json!({"spec": spec})))
            .await;
        fixture.event(&format!("clone-{index}"), reason, words).await;
    }
    assert_eq!(fixture.backend.calls("provision").len(), 1);
}

#[tokio::test]
async fn finalizers_that_an_earlier_controller_left_come_off_unless_a_claim_needs_them() {
    let fixture = Fixture::new().await;
    for snapshot in ["needed", "stale"] {
        fixture.snapshot(snapshot, "other", snapshot, "1Gi").await;
    }
    fixture.claim("theirs", "other", restore("needed")).await;
    fixture.claim("source", "other", json!({"metadata": {"finalizers": [CLONE_FINALIZER]}})).await;
    for snapshot in ["needed", "stale"] {
        fixture
            .patch(
                Kind::SNAPSHOT,
                snapshot,
                json!({"metadata": {"finalizers": [SNAPSHOT_FINALIZER]}}),
            )
            .await;
    }
    let _replica = fixture.start(&["--able=sources"]).await;

    fixture.finalizer_is(Kind::CLAIM, "source", CLONE_FINALIZER, false).await;
    fixture.finalizer_is(Kind::SNAPSHOT, "stale", SNAPSHOT_FINALIZER, false).await;
    assert!(has_finalizer(
        &fixture.get(Kind::SNAPSHOT, "needed").await.unwrap(),
        SNAPSHOT_FINALIZER
    ));
    fixture.remove(Kind::CLAIM, "theirs").await;
    fixture.finalizer_is(Kind::SNAPSHOT, "needed", SNAPSHOT_FINALIZER, false).await;
}

#[tokio::test]
async fn a_source_that_is_replaced_at_the_last_moment_is_not_copied() {
    let fixture = Fixture::with_class(json!({"reclaimPolicy": "Retain"})).await;
    let _replica = fixture.start(&["--able=sources,veto"]).await;
    fixture.provisioned("original").await;
    fixture.backend.next("should_provision", &[&[Hold]]);
    let copy = fixture.ask("copy", clone_of("original")).await;
    fixture.backend.holding(1).await;
    fixture.remove(Kind::CLAIM, "original").await;
    let successor = fixture.provisioned("original").await;
    fixture.backend.release();

    fixture.bound("copy").await;
    let [call] = &fixture.backend.calls_for("provision", &copy)[..] else { panic!("not one call") };
    assert_eq!(call["source"]["handle"], disk(&successor, 0));
}

#[tokio::test]
async fn a_webhook_that_hangs_on_some_sources_holds_up_no_other() {
    const STUCK: [&str; 3] = ["stuck-a", "stuck-b", "stuck-c"];
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&["--able=sources"]).await;
    for name in STUCK.into_iter().chain(["healthy"]) {
        fixture.snapshot(name, fixture.name(), name, "1Gi").await;
    }
    let webhook = Proxy::start(fixture.plane().port()).await;
    webhook.set(Link::Down);
    // It hangs when the finalizer is taken off.
    let condition = format!(
        "request.namespace == '{}' && request.name.startsWith('stuck') \
         && (!has(object.metadata.finalizers) || size(object.metadata.finalizers) == 0)",
        fixture.name()
    );
    let hook = json!({
        "name": "hanging.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 30,
        "clientConfig": {"url": format!("https://127.0.0.1:{}", webhook.port())},
        "rules": [{"apiGroups": ["snapshot.storage.k8s.io"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["volumesnapshots"]}],
        "matchConditions": [{"name": "ours", "expression": condition}],
    });
    fixture.create(Kind::MUTATING_WEBHOOK, fixture.name(), json!({"webhooks": [hook]})).await;
    until("the webhook to take effect", async || {
        let probe = fixture.try_create(Kind::SNAPSHOT, "stuck-probe", json!({})).await;
        probe.is_err_and(|error| error.to_string().contains("failed calling webhook"))
    })
    .await;

    webhook.set(Link::Silent);
    for name in STUCK {
        fixture.ask(name, restore(name)).await;
    }
    // Under one lock, these would reach it one at a time.
    until("each removal to hang", async || webhook.connections() >= STUCK.len()).await;
    fixture.ask("healthy", restore("healthy")).await;
    fixture.bound("healthy").await;
    fixture.finalizer_is(Kind::SNAPSHOT, "healthy", SNAPSHOT_FINALIZER, false).await;

    fixture.remove(Kind::MUTATING_WEBHOOK, fixture.name()).await;
    webhook.set(Link::Down);
    for name in STUCK {
        fixture.finalizer_is(Kind::SNAPSHOT, name, SNAPSHOT_FINALIZER, false).await;
    }
}
