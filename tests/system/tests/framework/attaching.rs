//! VolumeAttachments, and the Leases of the roles.

use serde_json::{Value, json};
use testbed::{Kind, eventually};

use crate::{backend::Step::*, fixture::*};

pub const ABLE: &str = "--able=attach,resize";

pub fn finalizer(fixture: &Fixture) -> String {
    format!("external-attacher/{}", fixture.name())
}

pub async fn register(fixture: &Fixture, node: &str) {
    fixture.csi_node(&fixture.unique(node), fixture.name(), &format!("id-{node}"), &[]).await;
}

/// Returns the attachment's name, which is also its node's.
pub async fn request(fixture: &Fixture, node: &str, source: Value) -> String {
    let name = fixture.unique(node);
    fixture
        .create(
            Kind::ATTACHMENT,
            &name,
            json!({"spec": {"attacher": fixture.name(), "nodeName": name, "source": source}}),
        )
        .await;
    name
}

pub fn pv(name: &str) -> Value {
    json!({"persistentVolumeName": name})
}

pub async fn attached(fixture: &Fixture, name: &str) -> Value {
    fixture
        .wait_for(Kind::ATTACHMENT, name, "attached", |attachment| {
            attachment["status"]["attached"] == true
        })
        .await
}

#[tokio::test]
async fn a_pods_volume_is_attached_detached_and_deleted() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[ABLE]).await;
    fixture
        .create(Kind::CSI_DRIVER, fixture.name(), json!({"spec": {"attachRequired": true}}))
        .await;
    fixture.node(&fixture.unique("a"), json!({})).await;
    register(&fixture, "a").await;
    let volume = fixture.provisioned("data").await;
    fixture.pod("app", "data", json!({})).await;

    let is_ours = |attachment: &Value| attachment["spec"]["attacher"] == fixture.name();
    let attachment = eventually("an attachment", async || {
        fixture.list(Kind::ATTACHMENT).await.into_iter().find(is_ours)
    })
    .await;
    let attachment = attached(&fixture, attachment["metadata"]["name"].as_str().unwrap()).await;
    assert_eq!(
        attachment["status"],
        json!({"attached": true, "attachmentMetadata": {"devicePath": "/dev/scripted"}})
    );
    assert_eq!(attachment["metadata"]["annotations"]["csi.alpha.kubernetes.io/node-id"], "id-a");
    assert!(has_finalizer(&attachment, &finalizer(&fixture)));
    let pv = fixture.bound("data").await;
    assert!(has_finalizer(&pv, &finalizer(&fixture)) && has_finalizer(&pv, FINALIZER));

    fixture.delete(Kind::POD, "app").await;
    fixture.delete(Kind::CLAIM, "data").await;
    fixture.gone(Kind::VOLUME, &volume).await;
    assert_eq!(
        ["attach", "detach", "delete"].map(|method| fixture.backend.calls(method).len()),
        [1, 1, 1]
    );
}

#[tokio::test]
async fn errors_are_recorded_without_cutting_their_own_backoff_short() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[&NO_TIMED_RETRY[..], &[ABLE]].concat()).await;
    fixture.backend.always("attach", &[Fail("reschedule")]);
    let name = request(&fixture, "a", pv(&fixture.provisioned("data").await)).await;
    let says = |field: &'static str, words: &'static str| {
        move |attachment: &Value| {
            attachment["status"][field]["message"].as_str().is_some_and(|text| text.contains(words))
        }
    };
    fixture.wait_for(Kind::ATTACHMENT, &name, "an error", says("attachError", "CSINode")).await;
    register(&fixture, "a").await;
    fixture
        .wait_for(Kind::ATTACHMENT, &name, "an error", says("attachError", "the script says"))
        .await;
    fixture.event(&name, "VolumeAttachFailed", "the script says").await;
    fixture.provisioned("later").await;
    assert_eq!(fixture.backend.calls("attach").len(), 1);
    replica.metric_is(r#"provisioner_failures_total{operation="attach"}"#, 1).await;

    // It never showed as attached, and its node has gone, yet it is detached from the same machine.
    fixture.backend.always("detach", &[Fail("unknown")]);
    fixture.delete(Kind::ATTACHMENT, &name).await;
    fixture
        .wait_for(Kind::ATTACHMENT, &name, "an error", says("detachError", "the script says"))
        .await;
    fixture.backend.always("detach", &[]);
    fixture.delete(Kind::CSI_NODE, &name).await;
    fixture.gone(Kind::ATTACHMENT, &name).await;
    assert_eq!(fixture.backend.calls("detach")[1]["wish"], "id-a");
}

#[tokio::test]
async fn static_and_inline_volumes_are_ours_but_not_another_attachers() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[ABLE]).await;
    register(&fixture, "a").await;
    register(&fixture, "b").await;
    fixture.volume(fixture.name(), "static", json!({})).await;
    let spec = json!({"attacher": "other", "nodeName": fixture.unique("a"), "source": pv(&fixture.unique("theirs"))});
    fixture.create(Kind::ATTACHMENT, &fixture.unique("theirs"), json!({"spec": spec})).await;
    let inline = json!({"accessModes": ["ReadWriteOnce"], "csi": {"driver": fixture.name(), "volumeHandle": "in/line"}});
    let names = [
        request(&fixture, "a", pv(fixture.name())).await,
        request(&fixture, "b", json!({"inlineVolumeSpec": inline})).await,
    ];
    for name in &names {
        attached(&fixture, name).await;
    }
    assert_eq!(fixture.backend.calls("attach").len(), 2);

    fixture.delete(Kind::VOLUME, fixture.name()).await;
    fixture.remove(Kind::ATTACHMENT, &names[1]).await;
    assert!(fixture.get(Kind::VOLUME, fixture.name()).await.is_some());
    fixture.remove(Kind::ATTACHMENT, &names[0]).await;
    fixture.gone(Kind::VOLUME, fixture.name()).await;
}

#[tokio::test]
async fn one_failing_attachment_of_a_volume_does_not_hold_up_another() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[ABLE]).await;
    register(&fixture, "b").await;
    let volume = fixture.provisioned("data").await;
    request(&fixture, "a", pv(&volume)).await;
    attached(&fixture, &request(&fixture, "b", pv(&volume)).await).await;
}

#[tokio::test]
async fn an_attach_and_a_detach_complete_after_kill_9() {
    let fixture = Fixture::new().await;
    let mut replica = fixture.start(&[ABLE]).await;
    register(&fixture, "a").await;
    fixture.backend.next("attach", &[&[Hold]]);
    fixture.backend.next("detach", &[&[Hold]]);
    let name = request(&fixture, "a", pv(&fixture.provisioned("data").await)).await;
    fixture.backend.holding(1).await;
    fixture.crash(replica).await;
    replica = fixture.start(&[ABLE]).await;
    attached(&fixture, &name).await;

    fixture.delete(Kind::ATTACHMENT, &name).await;
    fixture.backend.called("detach", 1).await;
    fixture.crash(replica).await;
    let _replica = fixture.start(&[ABLE]).await;
    fixture.gone(Kind::ATTACHMENT, &name).await;
}

#[tokio::test]
async fn each_role_works_only_under_the_stock_sidecars_lease() {
    let fixture = Fixture::new().await;
    let (attacher, resizer) = (
        format!("external-attacher-leader-{}", fixture.name()),
        format!("external-resizer-{}", fixture.name()),
    );
    fixture.take_lease(&attacher, "stock", 3600).await;
    let mut first = fixture.start(&[ABLE]).await;
    first.metric_is(r#"provisioner_leader{role="resize"}"#, 1).await;
    let standby = fixture.start(&[ABLE]).await;
    standby.metric_is(r#"provisioner_lease_foreign_holder{role="attach"}"#, 1).await;
    register(&fixture, "a").await;
    fixture.backend.next("attach", &[&[Hold]]);
    let name = request(&fixture, "a", pv(&fixture.provisioned("data").await)).await;
    fixture.provisioned("later").await;
    assert!(fixture.backend.calls("attach").is_empty());

    fixture.patch(Kind::LEASE, &attacher, json!({"spec": {"holderIdentity": ""}})).await;
    assert_eq!(fixture.backend.called("attach", 1).await[0]["process"], first.id());
    fixture.take_lease(&attacher, "stock", 3600).await;
    first.metric_is(r#"provisioner_leader{role="attach"}"#, 0).await;
    fixture.backend.holding(0).await;
    fixture.provisioned("meanwhile").await;

    first.stop().await;
    fixture.patch(Kind::LEASE, &attacher, json!({"spec": {"holderIdentity": ""}})).await;
    attached(&fixture, &name).await;
    standby.metric_is("provisioner_leader", 3).await;
    assert!(fixture.get(Kind::LEASE, &resizer).await.is_some());
}

#[tokio::test]
async fn the_roles_follow_the_flag_the_name_and_the_backend() {
    let fixture = Fixture::new().await;
    let leases = async || {
        let names =
            fixture.list(Kind::LEASE).await.into_iter().map(|lease| {
                lease["metadata"]["name"].as_str().unwrap().replace(fixture.name(), "x")
            });
        names.collect::<Vec<_>>()
    };
    let attacher = fixture.start(&[ABLE, "--controllers=attach"]).await;
    attacher.metric_is("provisioner_leader", 1).await;
    let beside = fixture
        .start(&["--able=csi,attach,resize", "--provisioner-name", &fixture.unique("beside")])
        .await;
    beside.metric_is("provisioner_leader", 1).await;
    assert_eq!(leases().await, ["external-attacher-leader-x", "x-beside"]);
    assert_eq!(beside.metrics().await.get(r#"provisioner_leader{role="resize"}"#), None);

    let mut unable = fixture.spawn(&mut fixture.command(&["--controllers=provision,resize"]));
    assert!(
        !unable.ended().await.success()
            && unable.log().contains("--controllers: this provisioner cannot resize")
    );
}
