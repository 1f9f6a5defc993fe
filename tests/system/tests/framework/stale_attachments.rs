//! VolumeAttachments whose node or PV changes under them.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use testbed::{Kind, Replica, until};

use crate::{attaching::*, backend::Step::*, fixture::*};

const NODE_ID: &str = "csi.alpha.kubernetes.io/node-id";
const RECORD: &str = "provisioner-lib/volume";

/// A static PV with the scene's name for the disk `first`, and the node `a`.
async fn prepared() -> Scene {
    let scene = Scene::new().await;
    scene.volume(scene.name(), "first", json!({})).await;
    register(&scene, "a").await;
    scene
}

async fn in_use() -> (Scene, Replica, String) {
    let scene = prepared().await;
    let replica = scene.start(&[ABLE]).await;
    let name = request(&scene, "a", pv(scene.name())).await;
    attached(&scene, &name).await;
    (scene, replica, name)
}

/// An attachment as the external attacher leaves it, under the name that Kubernetes gives it.
async fn left_by_the_stock_attacher(scene: &Scene) -> String {
    let (driver, node) = (scene.name(), scene.unique("a"));
    let name = format!("csi-{}", hex::encode(Sha256::digest(format!("first{driver}{node}"))));
    let metadata = json!({"finalizers": [finalizer(scene)], "annotations": {NODE_ID: "id-a"}});
    let spec = json!({"attacher": driver, "nodeName": node, "source": pv(scene.name())});
    scene.create(Kind::ATTACHMENT, &name, json!({"metadata": metadata, "spec": spec})).await;
    let status = json!({"status": {"attached": true}});
    scene.patch(Kind::ATTACHMENT, &format!("{name}/status"), status).await;
    name
}

async fn replace_machine(scene: &Scene, id: &str) {
    scene.remove(Kind::CSI_NODE, &scene.unique("a")).await;
    scene.csi_node(&scene.unique("a"), scene.name(), id, &[]).await;
}

async fn force_delete_pv(scene: &Scene) {
    scene
        .patch(
            Kind::VOLUME,
            scene.name(),
            json!({"metadata": {"finalizers": [ "example.com/last"]}}),
        )
        .await;
    scene.delete(Kind::VOLUME, scene.name()).await;
    scene.patch(Kind::VOLUME, scene.name(), json!({"metadata": {"finalizers": null}})).await;
    scene.gone(Kind::VOLUME, scene.name()).await;
}

async fn is_on(scene: &Scene, name: &str, id: &str) {
    let is_there = |it: &Value| {
        it["status"]["attached"] == true && it["metadata"]["annotations"][NODE_ID] == id
    };
    scene.wait_for(Kind::ATTACHMENT, name, &format!("attached to {id}"), is_there).await;
}

/// Each call of a method, as `disk@machine`.
fn calls(scene: &Scene, method: &str) -> Vec<String> {
    let word = |call: &Value, at| call.pointer(at).and_then(Value::as_str).unwrap().to_owned();
    let pair =
        |call| format!("{}@{}", word(call, "/pv/spec/csi/volumeHandle"), word(call, "/wish"));
    scene.backend.calls(method).iter().map(pair).collect()
}

#[tokio::test]
async fn a_volume_leaves_a_replaced_machine_before_it_joins_the_new_one() {
    let (scene, replica, name) = in_use().await;
    scene.backend.next("detach", &[&[Fail("retry")], &[Hold]]);
    replace_machine(&scene, "id-b").await;
    scene.backend.holding(1).await;
    let attachment = scene.get(Kind::ATTACHMENT, &name).await.unwrap();
    assert_eq!(attachment["metadata"]["annotations"][NODE_ID], "id-a");
    assert_eq!(attachment["status"]["attached"], false);
    assert!(attachment["status"]["attachmentMetadata"].is_null());
    scene.event(&name, "NodeReplaced", "id-b").await;
    scene.event(&name, "VolumeAttachFailed", "id-a").await;

    scene.crash(replica).await;
    let _replica = scene.start(&[ABLE]).await;
    is_on(&scene, &name, "id-b").await;
    assert_eq!(calls(&scene, "detach"), ["first@id-a"; 3]);
    assert_eq!(calls(&scene, "attach"), ["first@id-a", "first@id-b"]);
}

#[tokio::test]
async fn a_machine_that_was_replaced_while_no_one_led_is_noticed() {
    let scene = prepared().await;
    let name = left_by_the_stock_attacher(&scene).await;
    replace_machine(&scene, "id-b").await;
    let _replica = scene.start(&[ABLE]).await;
    is_on(&scene, &name, "id-b").await;
    assert_eq!(
        [calls(&scene, "detach"), calls(&scene, "attach")],
        [["first@id-a"], ["first@id-b"]]
    );
}

#[tokio::test]
async fn a_machine_that_is_replaced_in_mid_attach_is_not_forgotten() {
    let scene = prepared().await;
    let _replica = scene.start(&[ABLE]).await;
    scene.backend.script("attach", |call| {
        if call["wish"] == "id-a" { vec![Fail("unknown")] } else { vec![] }
    });
    let name = request(&scene, "a", pv(scene.name())).await;
    scene.backend.called("attach", 1).await;
    replace_machine(&scene, "id-b").await;
    is_on(&scene, &name, "id-b").await;
    assert_eq!(calls(&scene, "detach"), ["first@id-a"]);
}

#[tokio::test]
async fn a_detach_that_is_stuck_on_a_replaced_machine_does_not_say_attached() {
    let (scene, _replica, name) = in_use().await;
    scene.backend.always("detach", &[Fail("retry")]);
    scene.delete(Kind::ATTACHMENT, &name).await;
    replace_machine(&scene, "id-b").await;
    scene
        .wait_for(Kind::ATTACHMENT, &name, "not attached", |it| it["status"]["attached"] == false)
        .await;
    scene.backend.always("detach", &[]);
    scene.gone(Kind::ATTACHMENT, &name).await;
    assert!(calls(&scene, "detach").iter().all(|call| call == "first@id-a"));
    assert_eq!(calls(&scene, "attach"), ["first@id-a"]);
}

#[tokio::test]
async fn a_node_plugin_that_is_away_for_a_while_moves_nothing() {
    let (scene, replica, name) = in_use().await;
    let before = scene.get(Kind::ATTACHMENT, &name).await;
    scene.remove(Kind::CSI_NODE, &scene.unique("a")).await;
    scene.crash(replica).await;
    let _replica = scene.start(&[ABLE]).await;
    // Each of these is served by the job that serves the first.
    register(&scene, "b").await;
    attached(&scene, &request(&scene, "b", pv(scene.name())).await).await;
    register(&scene, "a").await;
    register(&scene, "c").await;
    attached(&scene, &request(&scene, "c", pv(scene.name())).await).await;
    assert_eq!(scene.get(Kind::ATTACHMENT, &name).await, before);
    assert_eq!(calls(&scene, "detach"), [""; 0]);
}

#[tokio::test]
async fn a_volume_is_detached_without_its_pv_under_the_secret_that_it_named() {
    let scene = Scene::new().await;
    let _replica = scene.start(&[ABLE]).await;
    register(&scene, "a").await;
    scene.create(Kind::SECRET, "key", json!({"stringData": {"password": "hunter2"}})).await;
    let annotations = json!({
        "volume.kubernetes.io/provisioner-deletion-secret-name": "key",
        "volume.kubernetes.io/provisioner-deletion-secret-namespace": scene.name(),
    });
    scene.volume(scene.name(), "first", json!({"metadata": {"annotations": annotations}})).await;
    let name = request(&scene, "a", pv(scene.name())).await;
    assert!(!attached(&scene, &name).await.to_string().contains("hunter2"));
    force_delete_pv(&scene).await;
    scene.remove(Kind::ATTACHMENT, &name).await;
    assert_eq!(calls(&scene, "detach"), ["first@id-a"]);
    assert_eq!(scene.backend.calls("detach")[0]["secret"], json!({"password": "hunter2"}));
}

#[tokio::test]
async fn a_pv_that_is_made_again_for_other_storage_is_neither_attached_nor_detached() {
    let (scene, _replica, name) = in_use().await;
    force_delete_pv(&scene).await;
    scene.volume(scene.name(), "second", json!({})).await;
    replace_machine(&scene, "id-b").await;
    scene.event(&name, "VolumeAttachFailed", "other storage").await;
    scene.remove(Kind::ATTACHMENT, &name).await;
    assert_eq!(calls(&scene, "attach"), ["first@id-a"]);
    assert_eq!(calls(&scene, "detach"), ["first@id-a", "first@id-b"]);
}

#[tokio::test]
async fn an_attachment_without_a_record_is_given_one() {
    let scene = prepared().await;
    let name = left_by_the_stock_attacher(&scene).await;
    let _replica = scene.start(&[ABLE]).await;
    let has_record = |it: &Value| it["metadata"]["annotations"][RECORD].is_string();
    scene.wait_for(Kind::ATTACHMENT, &name, "a record", has_record).await;
    force_delete_pv(&scene).await;
    scene.remove(Kind::ATTACHMENT, &name).await;
    assert_eq!([calls(&scene, "attach"), calls(&scene, "detach")], [&[][..], &["first@id-a"]]);
}

#[tokio::test]
async fn with_neither_record_nor_pv_a_warning_gives_a_remedy_that_works() {
    let scene = prepared().await;
    let name = left_by_the_stock_attacher(&scene).await;
    force_delete_pv(&scene).await;
    let _replica = scene.start(&[ABLE]).await;
    scene.delete(Kind::ATTACHMENT, &name).await;
    scene.event(&name, "VolumeDetachFailed", "remove the finalizer").await;

    // Creation times are in whole seconds.
    let attachment = scene.get(Kind::ATTACHMENT, &name).await.unwrap();
    let created = |it: &Value| it["metadata"]["creationTimestamp"].to_string();
    until("a later second", async || {
        let probe = scene.create(Kind::CONFIG_MAP, "clock", json!({})).await;
        scene.remove(Kind::CONFIG_MAP, "clock").await;
        created(&probe) > created(&attachment)
    })
    .await;
    scene.volume(scene.name(), "second", json!({})).await;
    scene.event(&name, "VolumeDetachFailed", "other storage").await;
    force_delete_pv(&scene).await;
    scene.volume(scene.name(), "first", json!({})).await;
    scene.gone(Kind::ATTACHMENT, &name).await;
    assert_eq!(calls(&scene, "detach"), ["first@id-a"]);
}
