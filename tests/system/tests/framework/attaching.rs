//! VolumeAttachments, and the Leases of the roles.

use serde_json::{Value, json};
use testbed::{Kind, eventually};

use crate::{backend::Step::*, fixture::*};

pub const ABLE: &str = "--able=attach,resize";

pub fn finalizer(scene: &Scene) -> String {
    format!("external-attacher/{}", scene.name())
}

pub async fn register(scene: &Scene, node: &str) {
    scene.csi_node(&scene.unique(node), scene.name(), &format!("id-{node}"), &[]).await;
}

/// Returns the attachment's name, which is also its node's.
pub async fn request(scene: &Scene, node: &str, source: Value) -> String {
    let name = scene.unique(node);
    scene
        .create(
            Kind::ATTACHMENT,
            &name,
            json!({"spec": {"attacher": scene.name(), "nodeName": name, "source": source}}),
        )
        .await;
    name
}

pub fn pv(name: &str) -> Value {
    json!({"persistentVolumeName": name})
}

pub async fn attached(scene: &Scene, name: &str) -> Value {
    scene
        .wait_for(Kind::ATTACHMENT, name, "attached", |attachment| {
            attachment["status"]["attached"] == true
        })
        .await
}

#[tokio::test]
async fn a_pods_volume_is_attached_detached_and_deleted() {
    let scene = Scene::new().await;
    let _replica = scene.start(&[ABLE]).await;
    scene.create(Kind::CSI_DRIVER, scene.name(), json!({"spec": {"attachRequired": true}})).await;
    scene.node(&scene.unique("a"), json!({})).await;
    register(&scene, "a").await;
    let volume = scene.provisioned("data").await;
    scene.pod("app", "data", json!({})).await;

    let is_ours = |attachment: &Value| attachment["spec"]["attacher"] == scene.name();
    let attachment = eventually("an attachment", async || {
        scene.list(Kind::ATTACHMENT).await.into_iter().find(is_ours)
    })
    .await;
    let attachment = attached(&scene, attachment["metadata"]["name"].as_str().unwrap()).await;
    assert_eq!(
        attachment["status"],
        json!({"attached": true, "attachmentMetadata": {"devicePath": "/dev/puppet"}})
    );
    assert_eq!(attachment["metadata"]["annotations"]["csi.alpha.kubernetes.io/node-id"], "id-a");
    assert!(has_finalizer(&attachment, &finalizer(&scene)));
    let pv = scene.bound("data").await;
    assert!(has_finalizer(&pv, &finalizer(&scene)) && has_finalizer(&pv, FINALIZER));

    scene.delete(Kind::POD, "app").await;
    scene.delete(Kind::CLAIM, "data").await;
    scene.gone(Kind::VOLUME, &volume).await;
    assert_eq!(
        ["attach", "detach", "delete"].map(|method| scene.backend.calls(method).len()),
        [1, 1, 1]
    );
}

#[tokio::test]
async fn errors_are_recorded_without_cutting_their_own_backoff_short() {
    let scene = Scene::new().await;
    let replica = scene.start(&[&NO_TIMED_RETRY[..], &[ABLE]].concat()).await;
    scene.backend.always("attach", &[Fail("reschedule")]);
    let name = request(&scene, "a", pv(&scene.provisioned("data").await)).await;
    let says = |field: &'static str, words: &'static str| {
        move |attachment: &Value| {
            attachment["status"][field]["message"].as_str().is_some_and(|text| text.contains(words))
        }
    };
    scene.wait_for(Kind::ATTACHMENT, &name, "an error", says("attachError", "CSINode")).await;
    register(&scene, "a").await;
    scene
        .wait_for(Kind::ATTACHMENT, &name, "an error", says("attachError", "the puppet says"))
        .await;
    scene.event(&name, "VolumeAttachFailed", "the puppet says").await;
    scene.provisioned("later").await;
    assert_eq!(scene.backend.calls("attach").len(), 1);
    replica.metric_is(r#"provisioner_failures_total{operation="attach"}"#, 1).await;

    // It never showed as attached, and its node has gone, yet it is detached from the same machine.
    scene.backend.always("detach", &[Fail("unknown")]);
    scene.delete(Kind::ATTACHMENT, &name).await;
    scene
        .wait_for(Kind::ATTACHMENT, &name, "an error", says("detachError", "the puppet says"))
        .await;
    scene.backend.always("detach", &[]);
    scene.delete(Kind::CSI_NODE, &name).await;
    scene.gone(Kind::ATTACHMENT, &name).await;
    assert_eq!(scene.backend.calls("detach")[1]["wish"], "id-a");
}

#[tokio::test]
async fn static_and_inline_volumes_are_ours_but_not_another_attachers() {
    let scene = Scene::new().await;
    let _replica = scene.start(&[ABLE]).await;
    register(&scene, "a").await;
    register(&scene, "b").await;
    scene.volume(scene.name(), "static", json!({})).await;
    let spec = json!({"attacher": "other", "nodeName": scene.unique("a"), "source": pv(&scene.unique("theirs"))});
    scene.create(Kind::ATTACHMENT, &scene.unique("theirs"), json!({"spec": spec})).await;
    let inline = json!({"accessModes": ["ReadWriteOnce"], "csi": {"driver": scene.name(), "volumeHandle": "in/line"}});
    let names = [
        request(&scene, "a", pv(scene.name())).await,
        request(&scene, "b", json!({"inlineVolumeSpec": inline})).await,
    ];
    for name in &names {
        attached(&scene, name).await;
    }
    assert_eq!(scene.backend.calls("attach").len(), 2);

    scene.delete(Kind::VOLUME, scene.name()).await;
    scene.remove(Kind::ATTACHMENT, &names[1]).await;
    assert!(scene.get(Kind::VOLUME, scene.name()).await.is_some());
    scene.remove(Kind::ATTACHMENT, &names[0]).await;
    scene.gone(Kind::VOLUME, scene.name()).await;
}

#[tokio::test]
async fn one_failing_attachment_of_a_volume_does_not_hold_up_another() {
    let scene = Scene::new().await;
    let _replica = scene.start(&[ABLE]).await;
    register(&scene, "b").await;
    let volume = scene.provisioned("data").await;
    request(&scene, "a", pv(&volume)).await;
    attached(&scene, &request(&scene, "b", pv(&volume)).await).await;
}

#[tokio::test]
async fn an_attach_and_a_detach_complete_after_kill_9() {
    let scene = Scene::new().await;
    let mut replica = scene.start(&[ABLE]).await;
    register(&scene, "a").await;
    scene.backend.next("attach", &[&[Hold]]);
    scene.backend.next("detach", &[&[Hold]]);
    let name = request(&scene, "a", pv(&scene.provisioned("data").await)).await;
    scene.backend.holding(1).await;
    scene.crash(replica).await;
    replica = scene.start(&[ABLE]).await;
    attached(&scene, &name).await;

    scene.delete(Kind::ATTACHMENT, &name).await;
    scene.backend.called("detach", 1).await;
    scene.crash(replica).await;
    let _replica = scene.start(&[ABLE]).await;
    scene.gone(Kind::ATTACHMENT, &name).await;
}

#[tokio::test]
async fn each_role_works_only_under_the_stock_sidecars_lease() {
    let scene = Scene::new().await;
    let (attacher, resizer) = (
        format!("external-attacher-leader-{}", scene.name()),
        format!("external-resizer-{}", scene.name()),
    );
    scene.take_lease(&attacher, "stock", 3600).await;
    let mut first = scene.start(&[ABLE]).await;
    first.metric_is(r#"provisioner_leader{role="resize"}"#, 1).await;
    let standby = scene.start(&[ABLE]).await;
    standby.metric_is(r#"provisioner_lease_foreign_holder{role="attach"}"#, 1).await;
    register(&scene, "a").await;
    scene.backend.next("attach", &[&[Hold]]);
    let name = request(&scene, "a", pv(&scene.provisioned("data").await)).await;
    scene.provisioned("later").await;
    assert!(scene.backend.calls("attach").is_empty());

    scene.patch(Kind::LEASE, &attacher, json!({"spec": {"holderIdentity": ""}})).await;
    assert_eq!(scene.backend.called("attach", 1).await[0]["process"], first.id());
    scene.take_lease(&attacher, "stock", 3600).await;
    first.metric_is(r#"provisioner_leader{role="attach"}"#, 0).await;
    scene.backend.holding(0).await;
    scene.provisioned("meanwhile").await;

    first.stop().await;
    scene.patch(Kind::LEASE, &attacher, json!({"spec": {"holderIdentity": ""}})).await;
    attached(&scene, &name).await;
    standby.metric_is("provisioner_leader", 3).await;
    assert!(scene.get(Kind::LEASE, &resizer).await.is_some());
}

#[tokio::test]
async fn the_roles_follow_the_flag_the_name_and_the_backend() {
    let scene = Scene::new().await;
    let leases = async || {
        let names =
            scene.list(Kind::LEASE).await.into_iter().map(|lease| {
                lease["metadata"]["name"].as_str().unwrap().replace(scene.name(), "x")
            });
        names.collect::<Vec<_>>()
    };
    let attacher = scene.start(&[ABLE, "--controllers=attach"]).await;
    attacher.metric_is("provisioner_leader", 1).await;
    let beside = scene
        .start(&["--able=csi,attach,resize", "--provisioner-name", &scene.unique("beside")])
        .await;
    beside.metric_is("provisioner_leader", 1).await;
    assert_eq!(leases().await, ["external-attacher-leader-x", "x-beside"]);
    assert_eq!(beside.metrics().await.get(r#"provisioner_leader{role="resize"}"#), None);

    let mut unable = scene.spawn(&mut scene.command(&["--controllers=provision,resize"]));
    assert!(
        !unable.ended().await.success()
            && unable.log().contains("--controllers: this provisioner cannot resize")
    );
}
