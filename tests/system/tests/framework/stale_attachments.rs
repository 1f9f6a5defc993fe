//! VolumeAttachments whose node or PV changes under them.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use testbed::{Kind, Replica, until};

use crate::{attaching::*, backend::Step::*, fixture::*};

const NODE_ID: &str = "csi.alpha.kubernetes.io/node-id";
const RECORD: &str = "provisioner-lib/volume";

/// A static PV with the fixture's name for the disk `first`, and the node `a`.
async fn prepared() -> Fixture {
    let fixture = Fixture::new().await;
    fixture.volume(fixture.name(), "first", json!({})).await;
    register(&fixture, "a").await;
    fixture
}

async fn in_use() -> (Fixture, Replica, String) {
    let fixture = prepared().await;
    let replica = fixture.start(&[ABLE]).await;
    let name = request(&fixture, "a", pv(fixture.name())).await;
    attached(&fixture, &name).await;
    (fixture, replica, name)
}

/// An attachment as the external attacher leaves it, under the name that Kubernetes gives it.
async fn left_by_the_stock_attacher(fixture: &Fixture) -> String {
    let (driver, node) = (fixture.name(), fixture.unique("a"));
    let name = format!("csi-{}", hex::encode(Sha256::digest(format!("first{driver}{node}"))));
    let metadata = json!({"finalizers": [finalizer(fixture)], "annotations": {NODE_ID: "id-a"}});
    let spec = json!({"attacher": driver, "nodeName": node, "source": pv(fixture.name())});
    fixture.create(Kind::ATTACHMENT, &name, json!({"metadata": metadata, "spec": spec})).await;
    let status = json!({"status": {"attached": true}});
    fixture.patch(Kind::ATTACHMENT, &format!("{name}/status"), status).await;
    name
}

async fn replace_machine(fixture: &Fixture, id: &str) {
    fixture.remove(Kind::CSI_NODE, &fixture.unique("a")).await;
    fixture.csi_node(&fixture.unique("a"), fixture.name(), id, &[]).await;
}

async fn force_delete_pv(fixture: &Fixture) {
    fixture
        .patch(
            Kind::VOLUME,
            fixture.name(),
            json!({"metadata": {"finalizers": [ "example.com/last"]}}),
        )
        .await;
    fixture.delete(Kind::VOLUME, fixture.name()).await;
    fixture.patch(Kind::VOLUME, fixture.name(), json!({"metadata": {"finalizers": null}})).await;
    fixture.gone(Kind::VOLUME, fixture.name()).await;
}

async fn is_on(fixture: &Fixture, name: &str, id: &str) {
    let is_there = |it: &Value| {
        it["status"]["attached"] == true && it["metadata"]["annotations"][NODE_ID] == id
    };
    fixture.wait_for(Kind::ATTACHMENT, name, &format!("attached to {id}"), is_there).await;
}

/// Each call of a method, as `disk@machine`.
fn calls(fixture: &Fixture, method: &str) -> Vec<String> {
    let word = |call: &Value, at| call.pointer(at).and_then(Value::as_str).unwrap().to_owned();
    let pair =
        |call| format!("{}@{}", word(call, "/pv/spec/csi/volumeHandle"), word(call, "/wish"));
    fixture.backend.calls(method).iter().map(pair).collect()
}

#[tokio::test]
async fn a_volume_leaves_a_replaced_machine_before_it_joins_the_new_one() {
    let (fixture, replica, name) = in_use().await;
    fixture.backend.next("detach", &[&[Fail("retry")], &[Hold]]);
    replace_machine(&fixture, "id-b").await;
    fixture.backend.holding(1).await;
    let attachment = fixture.get(Kind::ATTACHMENT, &name).await.unwrap();
    assert_eq!(attachment["metadata"]["annotations"][NODE_ID], "id-a");
    assert_eq!(attachment["status"]["attached"], false);
    assert!(attachment["status"]["attachmentMetadata"].is_null());
    fixture.event(&name, "NodeReplaced", "id-b").await;
    fixture.event(&name, "VolumeAttachFailed", "id-a").await;

    fixture.crash(replica).await;
    let _replica = fixture.start(&[ABLE]).await;
    is_on(&fixture, &name, "id-b").await;
    assert_eq!(calls(&fixture, "detach"), ["first@id-a"; 3]);
    assert_eq!(calls(&fixture, "attach"), ["first@id-a", "first@id-b"]);
}

#[tokio::test]
async fn a_machine_that_was_replaced_while_no_one_led_is_noticed() {
    let fixture = prepared().await;
    let name = left_by_the_stock_attacher(&fixture).await;
    replace_machine(&fixture, "id-b").await;
    let _replica = fixture.start(&[ABLE]).await;
    is_on(&fixture, &name, "id-b").await;
    assert_eq!(
        [calls(&fixture, "detach"), calls(&fixture, "attach")],
        [["first@id-a"], ["first@id-b"]]
    );
}

#[tokio::test]
async fn a_machine_that_is_replaced_in_mid_attach_is_not_forgotten() {
    let fixture = prepared().await;
    let _replica = fixture.start(&[ABLE]).await;
    fixture.backend.script("attach", |call| {
        if call["wish"] == "id-a" { vec![Fail("unknown")] } else { vec![] }
    });
    let name = request(&fixture, "a", pv(fixture.name())).await;
    fixture.backend.called("attach", 1).await;
    replace_machine(&fixture, "id-b").await;
    is_on(&fixture, &name, "id-b").await;
    assert_eq!(calls(&fixture, "detach"), ["first@id-a"]);
}

#[tokio::test]
async fn a_detach_that_is_stuck_on_a_replaced_machine_does_not_say_attached() {
    let (fixture, _replica, name) = in_use().await;
    fixture.backend.always("detach", &[Fail("retry")]);
    fixture.delete(Kind::ATTACHMENT, &name).await;
    replace_machine(&fixture, "id-b").await;
    fixture
        .wait_for(Kind::ATTACHMENT, &name, "not attached", |it| it["status"]["attached"] == false)
        .await;
    fixture.backend.always("detach", &[]);
    fixture.gone(Kind::ATTACHMENT, &name).await;
    assert!(calls(&fixture, "detach").iter().all(|call| call == "first@id-a"));
    assert_eq!(calls(&fixture, "attach"), ["first@id-a"]);
}

#[tokio::test]
async fn a_node_plugin_that_is_away_for_a_while_moves_nothing() {
    let (fixture, replica, name) = in_use().await;
    let before = fixture.get(Kind::ATTACHMENT, &name).await;
    fixture.remove(Kind::CSI_NODE, &fixture.unique("a")).await;
    fixture.crash(replica).await;
    let _replica = fixture.start(&[ABLE]).await;
    // Each of these is served by the job that serves the first.
    register(&fixture, "b").await;
    attached(&fixture, &request(&fixture, "b", pv(fixture.name())).await).await;
    register(&fixture, "a").await;
    register(&fixture, "c").await;
    attached(&fixture, &request(&fixture, "c", pv(fixture.name())).await).await;
    assert_eq!(fixture.get(Kind::ATTACHMENT, &name).await, before);
    assert_eq!(calls(&fixture, "detach"), [""; 0]);
}

#[tokio::test]
async fn a_volume_is_detached_without_its_pv_under_the_secret_that_it_named() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[ABLE]).await;
    register(&fixture, "a").await;
    fixture.create(Kind::SECRET, "key", json!({"stringData": {"password": "hunter2"}})).await;
    let annotations = json!({
        "volume.kubernetes.io/provisioner-deletion-secret-name": "key",
        "volume.kubernetes.io/provisioner-deletion-secret-namespace": fixture.name(),
    });
    fixture
        .volume(fixture.name(), "first", json!({"metadata": {"annotations": annotations}}))
        .await;
    let name = request(&fixture, "a", pv(fixture.name())).await;
    assert!(!attached(&fixture, &name).await.to_string().contains("hunter2"));
    force_delete_pv(&fixture).await;
    fixture.remove(Kind::ATTACHMENT, &name).await;
    assert_eq!(calls(&fixture, "detach"), ["first@id-a"]);
    assert_eq!(fixture.backend.calls("detach")[0]["secret"], json!({"password": "hunter2"}));
}

#[tokio::test]
async fn a_pv_that_is_made_again_for_other_storage_is_neither_attached_nor_detached() {
    let (fixture, _replica, name) = in_use().await;
    force_delete_pv(&fixture).await;
    fixture.volume(fixture.name(), "second", json!({})).await;
    replace_machine(&fixture, "id-b").await;
    fixture.event(&name, "VolumeAttachFailed", "other storage").await;
    fixture.remove(Kind::ATTACHMENT, &name).await;
    assert_eq!(calls(&fixture, "attach"), ["first@id-a"]);
    assert_eq!(calls(&fixture, "detach"), ["first@id-a", "first@id-b"]);
}

#[tokio::test]
async fn an_attachment_without_a_record_is_given_one() {
    let fixture = prepared().await;
    let name = left_by_the_stock_attacher(&fixture).await;
    let _replica = fixture.start(&[ABLE]).await;
    let has_record = |it: &Value| it["metadata"]["annotations"][RECORD].is_string();
    fixture.wait_for(Kind::ATTACHMENT, &name, "a record", has_record).await;
    force_delete_pv(&fixture).await;
    fixture.remove(Kind::ATTACHMENT, &name).await;
    assert_eq!([calls(&fixture, "attach"), calls(&fixture, "detach")], [&[][..], &["first@id-a"]]);
}

#[tokio::test]
async fn with_neither_record_nor_pv_a_warning_gives_a_remedy_that_works() {
    let fixture = prepared().await;
    let name = left_by_the_stock_attacher(&fixture).await;
    force_delete_pv(&fixture).await;
    let _replica = fixture.start(&[ABLE]).await;
    fixture.delete(Kind::ATTACHMENT, &name).await;
    fixture.event(&name, "VolumeDetachFailed", "remove the finalizer").await;

    // Creation times are in whole seconds.
    let attachment = fixture.get(Kind::ATTACHMENT, &name).await.unwrap();
    let created = |it: &Value| it["metadata"]["creationTimestamp"].to_string();
    until("a later second", async || {
        let probe = fixture.create(Kind::CONFIG_MAP, "clock", json!({})).await;
        fixture.remove(Kind::CONFIG_MAP, "clock").await;
        created(&probe) > created(&attachment)
    })
    .await;
    fixture.volume(fixture.name(), "second", json!({})).await;
    fixture.event(&name, "VolumeDetachFailed", "other storage").await;
    force_delete_pv(&fixture).await;
    fixture.volume(fixture.name(), "first", json!({})).await;
    fixture.gone(Kind::ATTACHMENT, &name).await;
    assert_eq!(calls(&fixture, "detach"), ["first@id-a"]);
}

#[tokio::test]
async fn storage_is_not_deleted_while_it_is_attached_for_a_pv_that_has_gone() {
    let (fixture, _replica, name) = in_use().await;
    force_delete_pv(&fixture).await;
    let second = fixture.unique("second");
    let claim = fixture.claim_ref("gone", "pvc-1");
    let spec = json!({"claimRef": claim, "persistentVolumeReclaimPolicy": "Delete"});
    fixture.volume(&second, "first", json!({"spec": spec})).await;
    tokio::select! {
        _ = fixture.event(&second, "VolumeDeleteWaiting", "") => {}
        _ = fixture.backend.called("delete", 1) => panic!("deleted while {name} says attached"),
    }
    fixture.remove(Kind::ATTACHMENT, &name).await;
    fixture.gone(Kind::VOLUME, &second).await;
}

#[tokio::test]
async fn a_volume_stays_on_a_machine_that_has_it_under_another_nodes_name() {
    let (fixture, _replica, old) = in_use().await;
    fixture.remove(Kind::CSI_NODE, &fixture.unique("a")).await;
    fixture.csi_node(&fixture.unique("renamed"), fixture.name(), "id-a", &[]).await;
    let new = request(&fixture, "renamed", pv(fixture.name())).await;
    is_on(&fixture, &new, "id-a").await;
    fixture.remove(Kind::ATTACHMENT, &old).await;
    assert_eq!(calls(&fixture, "detach"), [""; 0], "{new} still says attached");
}
