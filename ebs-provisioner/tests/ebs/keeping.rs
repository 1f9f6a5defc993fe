//! Volumes that must not be deleted or taken for detached, in ways that only EBS has.

use aws_simulator::{Action, DEFAULT_ACCOUNT, Fault, Stage, Volume, VolumeState};
use serde_json::json;
use testbed::{Kind, until};

use crate::fixture::*;

/// Seeds a volume that bears a PV's name, in a zone that its class does not allow.
fn stray(fixture: &Fixture, pv: &str, state: VolumeState) -> String {
    let tags = [("CSIVolumeName".into(), pv.into())].into();
    fixture.aws.add_volume(Volume { zone: "us-east-1b".into(), tags, state, ..Volume::default() })
}

#[tokio::test]
async fn the_in_tree_and_csi_forms_of_an_id_name_the_same_volume() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    let in_tree = |url| json!({"spec": {"csi": null, "awsElasticBlockStore": {"volumeID": url}}});

    let id = fixture.aws.add_volume(Volume::default());
    let other = fixture.stock_pv("old", &id, in_tree(format!("aws://us-east-1a/{id}"))).await;
    fixture.goes_and_leaves(&fixture.released_pv("a", &id, json!({})).await, &id, &other).await;

    let id = fixture.aws.add_volume(Volume::default());
    let other = fixture.stock_pv("new", &id, json!({})).await;
    let released = fixture.released_pv("b", &id, in_tree(format!("aws:///{id}"))).await;
    fixture.goes_and_leaves(&released, &id, &other).await;
}

#[tokio::test]
async fn an_available_stray_is_kept_and_put_on_record_however_young() {
    let fixture = Fixture::new().await;
    let id = stray(&fixture, &fixture.ask_plainly("data").await, VolumeState::Available);
    let _replica = fixture.start(&[]).await;
    assert_ne!(fixture.volume_of("data").await.id, id);
    assert_eq!(fixture.deletes_of(&id), 0);
    fixture.event("data", "StrayVolumeKept", &id).await;
    fixture.unresolved_entry(&id).await;
}

#[tokio::test]
async fn a_volume_that_is_found_in_the_state_error_is_kept_and_put_on_record() {
    let fixture = Fixture::new().await;
    let id = stray(&fixture, &fixture.ask_plainly("data").await, VolumeState::Error);
    let _replica = fixture.start(&[]).await;
    assert_ne!(fixture.volume_of("data").await.id, id);
    assert_eq!(fixture.deletes_of(&id), 0);
    fixture.unresolved_entry(&id).await;
}

#[tokio::test]
async fn a_volume_that_our_own_call_made_is_deleted_if_it_is_first_seen_in_the_state_error() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    fixture.aws.fail_next_volumes(1);
    fixture.aws.inject(Action::CreateVolume, Fault::lose_reply().times(1));
    let outage = fixture.aws.inject(Action::DescribeVolumes, Fault::lose_request());
    let id = fixture.created_for(&fixture.ask_plainly("data").await).await.id;
    until("its failure", async || fixture.aws.volume(&id).unwrap().state == VolumeState::Error)
        .await;
    outage.clear();
    fixture.only(&[&fixture.volume_of("data").await.id]).await;
    fixture.journal_emptied().await;
}

#[tokio::test]
async fn a_clean_up_deletes_the_volume_that_it_made_but_no_available_stray() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    fixture.aws.hold(Stage::Creating);
    let pv = fixture.ask_plainly("data").await;
    let own = fixture.created_for(&pv).await.id;
    let id = stray(&fixture, &pv, VolumeState::Available);
    fixture.remove_claims().await;
    fixture.event("data", "ProvisioningWaiting", "").await;
    fixture.aws.release(Stage::Creating);

    let is_open = |entry: &serde_json::Value| entry["state"] == "open";
    until("the entry to close", async || !fixture.journal().await.iter().any(is_open)).await;
    assert_eq!((fixture.deletes_of(&own), fixture.deletes_of(&id)), (1, 0));
    assert!(json!(fixture.journal().await).to_string().contains(&id));
}

#[tokio::test]
async fn a_stray_that_was_seen_while_still_creating_is_deleted() {
    let fixture = Fixture::new().await;
    let pv = fixture.ask_plainly("data").await;
    let id = stray(&fixture, &pv, VolumeState::Creating);
    let _replica = fixture.start(&[]).await;
    until("a create", async || fixture.aws.count(Action::CreateVolume).calls > 0).await;
    fixture.more_calls(Action::DescribeVolumes, 3).await;
    fixture.aws.change_volume(&id, |volume| volume.state = VolumeState::Available);

    fixture.event("data", "StrayVolumeDeleted", &id).await;
    fixture.only(&[&fixture.volume_of("data").await.id]).await;
    fixture.journal_emptied().await;
}

#[tokio::test]
async fn a_detach_waits_while_the_credentials_are_another_accounts() {
    let fixture = Fixture::alone().await;
    let replica = fixture.start_as_stock(&[]).await;
    let node = fixture.machine(Default::default()).await;
    fixture.class("plain", DRIVER, confined_to(ZONE, "us-east-1a")).await;
    let pv = fixture.claim("data", "plain", json!({})).await;
    let id = fixture.volume_of("data").await.id;
    let attachment = fixture.request(&pv, &node).await;
    fixture.attached(&attachment).await;
    fixture.crash_as_stock(replica).await;

    let other = fixture.aws.account("222222222222");
    let replica = fixture.launch(&mut fixture.command_with(other.env())).await;
    fixture.delete(Kind::ATTACHMENT, &attachment).await;
    tokio::select! {
        () = fixture.warns_of(&attachment, "VolumeDetachFailed", [DEFAULT_ACCOUNT, other.id()]) => {}
        () = fixture.gone(Kind::ATTACHMENT, &attachment) => panic!("{id} passes for detached"),
    }
    fixture.crash_as_stock(replica).await;

    let _replica = fixture.start_as_stock(&[]).await;
    fixture.gone(Kind::ATTACHMENT, &attachment).await;
    assert_eq!(fixture.attachments(&id), []);
}

#[tokio::test]
async fn a_request_for_a_zone_of_another_region_gives_way_to_a_mended_class() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    fixture.aws.inject(Action::CreateVolume, Fault::lose_request().times(1));
    let class = fixture.class_with("copied", confined_to(ZONE, "eu-west-1a")).await;
    fixture.claim("data", &class, json!({})).await;
    fixture.event("data", FAILED, "").await;

    fixture.remove(Kind::CLASS, &class).await;
    fixture.class_with("copied", json!({})).await;
    until("the claim to bind", async || {
        let tries = replica.log().matches("ProvisioningCleanupFailed").count();
        assert!(tries < 20, "{:?}", fixture.warnings().await);
        fixture.get(Kind::CLAIM, "data").await.unwrap()["status"]["phase"] == "Bound"
    })
    .await;
}
