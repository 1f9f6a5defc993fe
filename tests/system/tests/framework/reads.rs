//! How often the API server is read, and that saving a read lets nothing stale through.

use std::time::Duration;

use provisioner_lib::{
    k8s_openapi::api::core::v1::PersistentVolume,
    kube::{
        self, Api,
        api::{Patch, PatchParams},
    },
};
use serde_json::{Value, json};
use testbed::{Kind, Link, Proxy, Replica, text, until};
use tokio::time::timeout;

use crate::{attaching::*, fixture::*};

async fn start_audited(fixture: &Fixture) -> Replica {
    let mut command = fixture.command(&[ABLE]);
    fixture.launch(command.arg("--kubeconfig").arg(fixture.plane().audited_kubeconfig())).await
}

fn gets(fixture: &Fixture, resource: &str, field: &str, value: &str) -> usize {
    let is_it = |it: &&Value| {
        it["verb"] == "get"
            && it["objectRef"]["resource"] == resource
            && it["objectRef"][field] == value
    };
    fixture.plane().audit_log().unwrap().iter().filter(is_it).count()
}

#[tokio::test]
async fn a_burst_of_claims_is_read_by_a_listing() {
    const CLAIMS: usize = 128;
    let fixture = Fixture::new().await;
    fixture.claims(CLAIMS, fixture.name(), fixture.forged_handoff(None)).await;
    let _replica = start_audited(&fixture).await;
    fixture.all_bound(CLAIMS).await;
    assert_eq!(fixture.backend.calls("provision").len(), CLAIMS);
    let reads = gets(&fixture, "persistentvolumeclaims", "namespace", fixture.name());
    assert!(reads < CLAIMS / 2, "{reads} claims were read one by one");
}

#[tokio::test]
async fn a_first_attach_reads_nothing() {
    let fixture = Fixture::new().await;
    fixture.volume(fixture.name(), "disk", json!({})).await;
    register(&fixture, "a").await;
    let _replica = start_audited(&fixture).await;
    let name = request(&fixture, "a", pv(fixture.name())).await;
    assert!(has_finalizer(&attached(&fixture, &name).await, &finalizer(&fixture)));
    fixture.finalizer_is(Kind::VOLUME, fixture.name(), &finalizer(&fixture), true).await;
    assert_eq!(gets(&fixture, "volumeattachments", "name", &name), 0);
    assert_eq!(gets(&fixture, "persistentvolumes", "name", fixture.name()), 0);
}

#[tokio::test]
async fn a_pv_is_not_read_again_once_we_have_deleted_it() {
    let fixture = Fixture::new().await;
    let mut replica = start_audited(&fixture).await;
    fixture.claims(8, fixture.name(), json!({})).await;
    fixture.all_bound(8).await;
    let claims = fixture.list(Kind::CLAIM).await;
    let volumes: Vec<_> = claims.iter().map(|claim| text(&claim["spec"]["volumeName"])).collect();
    fixture.remove_claims().await;
    for volume in &volumes {
        fixture.gone(Kind::VOLUME, volume).await;
    }
    replica.stop().await;
    let log = fixture.plane().audit_log().unwrap();
    for volume in volumes {
        let requests = log.iter().filter(|it| it["objectRef"]["name"] == volume);
        let verbs = requests.map(|it| text(&it["verb"])).skip_while(|verb| *verb != "delete");
        assert_eq!(verbs.collect::<Vec<_>>(), ["delete", "patch"]);
    }
}

#[tokio::test]
async fn an_attachment_that_has_changed_since_the_watch_showed_it_is_not_acted_on() {
    let fixture = Fixture::new().await;
    fixture.volume(fixture.name(), "disk", json!({})).await;
    register(&fixture, "a").await;
    register(&fixture, "b").await;
    let _replica = fixture.start(&[ABLE]).await;
    let webhook = hold_finalizers_of_the_pv(&fixture).await;

    let name = request(&fixture, "a", pv(fixture.name())).await;
    until("the PV's write to hang", async || webhook.connections() > 0).await;
    let done_by_another = json!({"status": {"attached": true}});
    fixture.patch(Kind::ATTACHMENT, &format!("{name}/status"), done_by_another).await;
    webhook.set(Link::Down);

    attached(&fixture, &request(&fixture, "b", pv(fixture.name())).await).await;
    let calls = fixture.backend.calls("attach");
    assert_eq!(calls.iter().map(|call| &call["wish"]).collect::<Vec<_>>(), ["id-b"]);
    fixture.remove(Kind::MUTATING_WEBHOOK, fixture.name()).await;
}

/// The library relies on this to let a terminating PV go without reading it.
#[tokio::test]
async fn kubernetes_refuses_a_write_that_takes_a_live_pv_for_a_terminating_one() {
    let fixture = Fixture::new().await;
    fixture.volume(fixture.name(), "disk", json!({})).await;
    let patch =
        Patch::Strategic(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    let volumes = Api::<PersistentVolume>::all(fixture.client());
    let error = volumes.patch(fixture.name(), &PatchParams::default(), &patch).await.unwrap_err();
    assert!(matches!(&error, kube::Error::Api(status) if status.code == 422), "{error}");
}

/// A write that adds the attacher's finalizer waits until the link is set down.
async fn hold_finalizers_of_the_pv(fixture: &Fixture) -> Proxy {
    let webhook = Proxy::start(fixture.plane().port()).await;
    webhook.set(Link::Silent);
    let condition = format!(
        "request.name == '{}' && (has(object.metadata.labels) && !has(oldObject.metadata.labels) \
         || has(object.metadata.finalizers) && '{}' in object.metadata.finalizers)",
        fixture.name(),
        finalizer(fixture)
    );
    let hook = json!({
        "name": "holding.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Ignore",
        "timeoutSeconds": 30,
        "clientConfig": {"url": format!("https://127.0.0.1:{}", webhook.port())},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["persistentvolumes"]}],
        "matchConditions": [{"name": "ours", "expression": condition}],
    });
    fixture.create(Kind::MUTATING_WEBHOOK, fixture.name(), json!({"webhooks": [hook]})).await;
    let label = |labels| fixture.patch(Kind::VOLUME, fixture.name(), json!({"metadata": labels}));
    until("the webhook to take effect", async || {
        label(json!({"labels": null})).await;
        _ = timeout(Duration::from_secs(1), label(json!({"labels": {"probe": "1"}}))).await;
        webhook.connections() > 0
    })
    .await;
    webhook.set(Link::Down);
    until("the probe to end", async || webhook.connections() == 0).await;
    webhook.set(Link::Silent);
    webhook
}
