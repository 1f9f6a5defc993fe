//! Deleting volumes, finished or not.

use std::time::Duration;

use aws_simulator::{Action, Attachment, Fault, Stage, Volume, VolumeState};
use serde_json::{Value, json};
use testbed::{Kind, merged, until};

use crate::fixture::*;

async fn released(rig: &Rig, suffix: &str, source: Value) -> String {
    let claim = json!({"namespace": rig.name(), "name": "gone", "uid": "1"});
    rig.static_pv(
        suffix,
        merged(json!({"claimRef": claim, "persistentVolumeReclaimPolicy": "Delete"}), source),
    )
    .await
}

fn csi(handle: &str) -> Value {
    json!({"csi": {"driver": DRIVER, "volumeHandle": handle}})
}

fn attach(volume: &mut Volume) {
    volume.state = VolumeState::InUse;
    volume
        .attachments
        .push(Attachment { instance_id: "i-00000001".into(), ..Attachment::default() });
}

#[tokio::test]
async fn a_released_volume_is_deleted_in_any_form_and_state() {
    both_ways(async |rig| {
        let _replica = rig.start(&[]).await;
        let [in_tree, lost, missing, busy, foreign] =
            [(); 5].map(|()| rig.aws.add_volume(Volume::default()));
        rig.aws.hold(Stage::Deleting);
        rig.aws.inject(Action::DeleteVolume, Fault::lose_reply().mentioning(&lost).times(1));
        rig.aws.remove_volume(&missing);
        rig.aws.change_volume(&busy, attach);
        let url = format!("aws://us-east-1a/{in_tree}");
        let deletable = [
            released(&rig, "in-tree", json!({"awsElasticBlockStore": {"volumeID": url}})).await,
            released(&rig, "lost", csi(&lost)).await,
            released(&rig, "missing", csi(&missing)).await,
        ];
        let busy_pv = released(&rig, "busy", csi(&busy)).await;
        let foreign_pv = released(
            &rig,
            "foreign",
            merged(csi(&foreign), json!({"csi": {"driver": "other.example.com"}})),
        )
        .await;

        for pv in deletable {
            rig.gone(Kind::VOLUME, &pv).await;
        }
        rig.event(&busy_pv, "VolumeFailedDelete", "VolumeInUse").await;
        rig.event(&foreign_pv, "VolumeFailedDelete", "neither of ebs.csi.aws.com").await;
        rig.aws.release(Stage::Deleting);
        rig.only(&[&busy, &foreign]).await;
    })
    .await;
}

#[tokio::test]
async fn a_denied_delete_succeeds_only_if_the_volume_is_gone() {
    let rig = Rig::new().await;
    let _replica = rig.start(&[]).await;
    rig.aws.deny(Action::DeleteVolume);
    let [missing, present] = [(); 2].map(|()| rig.aws.add_volume(Volume::default()));
    rig.aws.remove_volume(&missing);
    let present = released(&rig, "present", csi(&present)).await;
    rig.gone(Kind::VOLUME, &released(&rig, "missing", csi(&missing)).await).await;
    rig.event(&present, "VolumeFailedDelete", "UnauthorizedOperation").await;
}

#[tokio::test]
async fn a_call_that_waited_in_the_limiter_is_dropped_if_its_reason_has_lapsed() {
    let rig = Rig::new().await;
    let replica = rig.start(&[]).await;
    let throttles = [Action::CreateVolume, Action::DeleteVolume]
        .map(|action| rig.aws.inject(action, Fault::throttle()));
    let id = rig.aws.add_volume(Volume::default());
    let pv = released(&rig, "spared", csi(&id)).await;
    rig.ask_plainly("unwanted").await;
    until("both calls to queue", async || throttles.iter().all(|fault| fault.hits() > 0)).await;

    rig.patch(Kind::VOLUME, &pv, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))
        .await;
    rig.remove_claims().await;
    replica.metric_is(r#"provisioner_cloud_calls_total{outcome="unsent"}"#, 2).await;
    rig.aws.clear_faults();
    rig.journal_emptied().await;
    assert_eq!(rig.aws.volumes_ever(), [rig.aws.volume(&id).unwrap()]);
}

#[tokio::test]
async fn a_claim_deleted_while_we_are_down_leaks_nothing_though_its_volume_shows_late() {
    both_ways(async |rig| {
        // Long enough for this test to reveal the volume in time on a busy machine.
        let start = || rig.start(&["--visibility-lag=10s"]);
        let replica = start().await;
        rig.aws.set_timing(|timing| timing.describe_lag = Duration::from_hours(1));
        rig.aws.inject(Action::CreateVolume, Fault::hold_reply());
        rig.created_for(&rig.ask_plainly("data").await).await;
        rig.crash(replica).await;
        rig.remove_claims().await;

        let _replica = start().await;
        until("a first look", async || rig.aws.count(Action::DescribeVolumes).calls > 0).await;
        rig.aws.advance(Duration::from_hours(1));
        rig.only(&[]).await;
        rig.journal_emptied().await;
    })
    .await;
}

#[tokio::test]
async fn an_unfinished_volume_is_kept_if_it_is_attached_or_a_pv_holds_it() {
    let rig = Rig::new().await;
    let replica = rig.start(&[]).await;
    rig.aws.inject(Action::CreateVolume, Fault::hold_reply());
    let mut ids = Vec::new();
    for claim in ["attached", "held", "free"] {
        ids.push(rig.created_for(&rig.ask_plainly(claim).await).await.id);
    }
    rig.crash(replica).await;
    rig.remove_claims().await;
    rig.aws.change_volume(&ids[0], attach);
    rig.static_pv("held", csi(&ids[1])).await;

    let _replica = rig.start(&[]).await;
    rig.only(&[&ids[0], &ids[1]]).await;
    until("two unresolved entries", async || {
        let journal = json!(rig.journal().await).to_string();
        journal.contains("attached to an instance") && journal.contains("a PV holds it")
    })
    .await;
    assert_eq!(rig.aws.count(Action::DeleteVolume).calls, 1);
}
