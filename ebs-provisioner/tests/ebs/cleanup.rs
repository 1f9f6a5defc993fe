//! Deleting volumes, finished or not.

use std::time::Duration;

use aws_simulator::{Action, Attachment, Fault, Stage, Volume, VolumeState};
use serde_json::{Value, json};
use testbed::{Kind, merged, until};

use crate::fixture::*;

async fn released(fixture: &Fixture, suffix: &str, source: Value) -> String {
    let claim = json!({"namespace": fixture.name(), "name": "gone", "uid": "1"});
    fixture
        .static_pv(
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
    both_ways(async |fixture| {
        let _replica = fixture.start(&[]).await;
        let [in_tree, lost, missing, busy, foreign] =
            [(); 5].map(|()| fixture.aws.add_volume(Volume::default()));
        fixture.aws.hold(Stage::Deleting);
        fixture.aws.inject(Action::DeleteVolume, Fault::lose_reply().mentioning(&lost).times(1));
        fixture.aws.remove_volume(&missing);
        fixture.aws.change_volume(&busy, attach);
        let url = format!("aws://us-east-1a/{in_tree}");
        let deletable = [
            released(&fixture, "in-tree", json!({"awsElasticBlockStore": {"volumeID": url}})).await,
            released(&fixture, "lost", csi(&lost)).await,
            released(&fixture, "missing", csi(&missing)).await,
        ];
        let busy_pv = released(&fixture, "busy", csi(&busy)).await;
        let foreign_pv = released(
            &fixture,
            "foreign",
            merged(csi(&foreign), json!({"csi": {"driver": "other.example.com"}})),
        )
        .await;

        for pv in deletable {
            fixture.gone(Kind::VOLUME, &pv).await;
        }
        fixture.event(&busy_pv, "VolumeFailedDelete", "VolumeInUse").await;
        fixture.event(&foreign_pv, "VolumeFailedDelete", "neither of ebs.csi.aws.com").await;
        fixture.aws.release(Stage::Deleting);
        fixture.only(&[&busy, &foreign]).await;
    })
    .await;
}

#[tokio::test]
async fn a_denied_delete_succeeds_only_if_the_volume_is_gone() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    fixture.aws.deny(Action::DeleteVolume);
    let [missing, present] = [(); 2].map(|()| fixture.aws.add_volume(Volume::default()));
    fixture.aws.remove_volume(&missing);
    let present = released(&fixture, "present", csi(&present)).await;
    fixture.gone(Kind::VOLUME, &released(&fixture, "missing", csi(&missing)).await).await;
    fixture.event(&present, "VolumeFailedDelete", "UnauthorizedOperation").await;
}

#[tokio::test]
async fn a_call_that_waited_in_the_limiter_is_dropped_if_its_reason_has_lapsed() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    let throttles = [Action::CreateVolume, Action::DeleteVolume]
        .map(|action| fixture.aws.inject(action, Fault::throttle()));
    let id = fixture.aws.add_volume(Volume::default());
    let pv = released(&fixture, "spared", csi(&id)).await;
    fixture.ask_plainly("unwanted").await;
    until("both calls to queue", async || throttles.iter().all(|fault| fault.hits() > 0)).await;

    fixture
        .patch(Kind::VOLUME, &pv, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))
        .await;
    fixture.remove_claims().await;
    replica.metric_is(r#"provisioner_cloud_calls_total{outcome="unsent"}"#, 2).await;
    fixture.aws.clear_faults();
    fixture.journal_emptied().await;
    assert_eq!(fixture.aws.volumes_ever(), [fixture.aws.volume(&id).unwrap()]);
}

#[tokio::test]
async fn a_claim_deleted_while_we_are_down_leaks_nothing_though_its_volume_shows_late() {
    both_ways(async |fixture| {
        // Long enough for this test to reveal the volume in time on a busy machine.
        let start = || fixture.start(&["--visibility-lag=10s"]);
        let replica = start().await;
        fixture.aws.set_timing(|timing| timing.describe_lag = Duration::from_hours(1));
        fixture.aws.inject(Action::CreateVolume, Fault::hold_reply());
        fixture.created_for(&fixture.ask_plainly("data").await).await;
        fixture.crash(replica).await;
        fixture.remove_claims().await;

        let _replica = start().await;
        until("a first look", async || fixture.aws.count(Action::DescribeVolumes).calls > 0).await;
        fixture.aws.advance(Duration::from_hours(1));
        fixture.only(&[]).await;
        fixture.journal_emptied().await;
    })
    .await;
}

#[tokio::test]
async fn an_unfinished_volume_is_kept_if_it_is_attached_or_a_pv_holds_it() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    fixture.aws.inject(Action::CreateVolume, Fault::hold_reply());
    let mut ids = Vec::new();
    for claim in ["attached", "held", "free"] {
        ids.push(fixture.created_for(&fixture.ask_plainly(claim).await).await.id);
    }
    fixture.crash(replica).await;
    fixture.remove_claims().await;
    fixture.aws.change_volume(&ids[0], attach);
    fixture.static_pv("held", csi(&ids[1])).await;

    let _replica = fixture.start(&[]).await;
    fixture.only(&[&ids[0], &ids[1]]).await;
    until("two unresolved entries", async || {
        let journal = json!(fixture.journal().await).to_string();
        journal.contains("attached to an instance") && journal.contains("a PV holds it")
    })
    .await;
    assert_eq!(fixture.aws.count(Action::DeleteVolume).calls, 1);
}
