//! Volumes that must not be deleted or taken for detached, in ways that only EBS has.

use aws_simulator::{Action, DEFAULT_ACCOUNT, Stage, Volume, VolumeState};
use serde_json::json;
use testbed::{Kind, until};

use crate::fixture::*;

/// Seeds a volume that bears a PV's name, in a zone that its class does not allow.
fn stray(rig: &Rig, pv: &str, state: VolumeState) -> String {
    let tags = [("CSIVolumeName".into(), pv.into())].into();
    rig.aws.add_volume(Volume { zone: "us-east-1b".into(), tags, state, ..Volume::default() })
}

#[tokio::test]
async fn the_in_tree_and_csi_forms_of_an_id_name_the_same_volume() {
    let rig = Rig::new().await;
    let _replica = rig.start(&[]).await;
    let in_tree = |url| json!({"spec": {"csi": null, "awsElasticBlockStore": {"volumeID": url}}});

    let id = rig.aws.add_volume(Volume::default());
    let other = rig.stock_pv("old", &id, in_tree(format!("aws://us-east-1a/{id}"))).await;
    rig.goes_and_leaves(&rig.released_pv("a", &id, json!({})).await, &id, &other).await;

    let id = rig.aws.add_volume(Volume::default());
    let other = rig.stock_pv("new", &id, json!({})).await;
    let released = rig.released_pv("b", &id, in_tree(format!("aws:///{id}"))).await;
    rig.goes_and_leaves(&released, &id, &other).await;
}

#[tokio::test]
async fn an_available_stray_is_kept_and_put_on_record_however_young() {
    let rig = Rig::new().await;
    let id = stray(&rig, &rig.ask_plainly("data").await, VolumeState::Available);
    let _replica = rig.start(&[]).await;
    assert_ne!(rig.volume_of("data").await.id, id);
    assert_eq!(rig.deletes_of(&id), 0);
    rig.event("data", "StrayVolumeKept", &id).await;
    rig.unresolved_entry(&id).await;
}

#[tokio::test]
async fn a_clean_up_deletes_the_volume_that_it_made_but_no_available_stray() {
    let rig = Rig::new().await;
    let _replica = rig.start(&[]).await;
    rig.aws.hold(Stage::Creating);
    let pv = rig.ask_plainly("data").await;
    let own = rig.created_for(&pv).await.id;
    let id = stray(&rig, &pv, VolumeState::Available);
    rig.remove_claims().await;
    rig.event("data", "ProvisioningWaiting", "").await;
    rig.aws.release(Stage::Creating);

    let is_open = |entry: &serde_json::Value| entry["state"] == "open";
    until("the entry to close", async || !rig.journal().await.iter().any(is_open)).await;
    assert_eq!((rig.deletes_of(&own), rig.deletes_of(&id)), (1, 0));
    assert!(json!(rig.journal().await).to_string().contains(&id));
}

#[tokio::test]
async fn a_stray_that_was_seen_while_still_creating_is_deleted() {
    let rig = Rig::new().await;
    let pv = rig.ask_plainly("data").await;
    let id = stray(&rig, &pv, VolumeState::Creating);
    let _replica = rig.start(&[]).await;
    until("a create", async || rig.aws.count(Action::CreateVolume).calls > 0).await;
    rig.more_calls(Action::DescribeVolumes, 3).await;
    rig.aws.change_volume(&id, |volume| volume.state = VolumeState::Available);

    rig.event("data", "StrayVolumeDeleted", &id).await;
    rig.only(&[&rig.volume_of("data").await.id]).await;
    rig.journal_emptied().await;
}

#[tokio::test]
async fn a_detach_waits_while_the_credentials_are_another_accounts() {
    let rig = Rig::alone().await;
    let replica = rig.start_as_stock(&[]).await;
    let node = rig.machine(Default::default()).await;
    rig.class("plain", DRIVER, confined_to(ZONE, "us-east-1a")).await;
    let pv = rig.claim("data", "plain", json!({})).await;
    let id = rig.volume_of("data").await.id;
    let attachment = rig.request(&pv, &node).await;
    rig.attached(&attachment).await;
    rig.crash_as_stock(replica).await;

    let other = rig.aws.account("222222222222");
    let replica = rig.launch(&mut rig.command(other.env())).await;
    rig.delete(Kind::ATTACHMENT, &attachment).await;
    tokio::select! {
        () = rig.warns_of(&attachment, "VolumeDetachFailed", [DEFAULT_ACCOUNT, other.id()]) => {}
        () = rig.gone(Kind::ATTACHMENT, &attachment) => panic!("{id} passes for detached"),
    }
    rig.crash_as_stock(replica).await;

    let _replica = rig.start_as_stock(&[]).await;
    rig.gone(Kind::ATTACHMENT, &attachment).await;
    assert_eq!(rig.attachments(&id), []);
}
