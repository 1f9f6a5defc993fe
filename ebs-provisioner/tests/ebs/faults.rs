//! One volume per claim, whatever EC2 does.

use std::time::Duration;

use aws_simulator::{Action, Fault, Stage};
use serde_json::json;

use crate::fixture::*;

#[tokio::test]
async fn lost_replies_and_failed_describes_make_no_second_volume() {
    both_ways(async |rig| {
        let _replica = rig.start(&[]).await;
        rig.aws.inject(Action::CreateVolume, Fault::lose_request().times(1));
        rig.aws.inject(
            Action::CreateVolume,
            Fault::error_after_effect("InternalError", "Oops.").times(1),
        );
        rig.aws.inject(Action::CreateVolume, Fault::lose_reply().times(1));
        rig.aws.inject(
            Action::DescribeVolumes,
            Fault::error("Unavailable", "Later.").after(2).times(7),
        );
        rig.ask_plainly("data").await;
        let volume = rig.volume_of("data").await;
        assert_eq!(rig.aws.volumes_ever(), [volume]);
        rig.event("data", FAILED, "CreateVolume: InternalError: Oops.").await;
    })
    .await;
}

#[tokio::test]
async fn a_long_describe_lag_is_not_taken_for_a_vanished_volume() {
    both_ways(async |rig| {
        let _replica = rig.start(&[]).await;
        rig.aws.set_timing(|timing| timing.describe_lag = Duration::from_hours(1));
        rig.ask("data", json!({"encrypted": "true"}), json!({})).await;
        rig.more_calls(Action::CreateVolume, 2).await;
        rig.more_calls(Action::DescribeVolumes, 2).await;
        rig.aws.advance(Duration::from_hours(1));
        let volume = rig.volume_of("data").await;
        assert_eq!((rig.aws.volumes_ever(), rig.warnings().await), (vec![volume], vec![]));
    })
    .await;
}

#[tokio::test]
async fn a_quota_error_on_replay_finds_the_first_volume_and_a_real_one_is_reported() {
    both_ways(async |rig| {
        let _replica = rig.start(&[]).await;
        rig.aws.set_volume_quota(Some(1));
        rig.aws.set_timing(|timing| timing.describe_lag = Duration::from_hours(1));
        rig.aws.inject(Action::CreateVolume, Fault::lose_reply().times(1));
        rig.ask_plainly("first").await;
        rig.more_calls(Action::CreateVolume, 2).await;
        rig.aws.set_timing(|timing| timing.describe_lag = Duration::ZERO);
        rig.aws.advance(Duration::from_hours(1));
        let first = rig.volume_of("first").await;

        rig.ask_plainly("second").await;
        rig.event("second", FAILED, "VolumeLimitExceeded: You have exceeded").await;
        rig.aws.set_volume_quota(None);
        let second = rig.volume_of("second").await;
        assert_eq!(rig.aws.volumes_ever(), [first, second]);
    })
    .await;
}

#[tokio::test]
async fn a_bad_kms_key_is_named_and_the_claim_binds_once_it_is_mended() {
    both_ways(async |rig| {
        let replica = rig.start(&[]).await;
        rig.aws.break_kms_key("alias/team");
        rig.ask("data", json!({"kmsKeyId": "alias/team"}), json!({})).await;
        let event = rig.event("data", FAILED, "KMS key (alias/team)").await;
        assert!(event["message"].as_str().unwrap().contains("kms:CreateGrant"));
        // The next leader does not know which tokens are spent.
        rig.crash(replica).await;
        rig.aws.mend_kms_key("alias/team");
        let _replica = rig.start(&[]).await;
        rig.only(&[&rig.volume_of("data").await.id]).await;
    })
    .await;
}

#[tokio::test]
async fn a_volume_that_fails_or_is_deleted_behind_our_back_disturbs_no_other() {
    both_ways(async |rig| {
        let _replica = rig.start(&[]).await;
        rig.aws.hold(Stage::Creating);
        rig.aws.fail_next_volumes(1);
        let mut volumes = Vec::new();
        for claim in ["failed", "deleted", "other"] {
            volumes.push(rig.created_for(&rig.ask_plainly(claim).await).await);
        }
        rig.aws.remove_volume(&volumes[1].id);
        rig.event("deleted", FAILED, "vanished").await;
        rig.aws.release(Stage::Creating);
        rig.event("failed", FAILED, "ended in the state \"error\"").await;

        rig.all_bound(3).await;
        assert_eq!(rig.volume_of("other").await.id, volumes[2].id);
        assert!(rig.events("other").await.iter().all(|event| event["type"] == "Normal"));
        let replacements = [rig.volume_of("deleted").await, rig.volume_of("failed").await];
        rig.only(&[&volumes[2].id, &replacements[0].id, &replacements[1].id]).await;
    })
    .await;
}

#[tokio::test]
async fn a_crash_in_mid_create_is_resumed_even_under_other_tags() {
    both_ways(async |rig| {
        let replica = rig.start(&[]).await;
        let held = rig.aws.inject(Action::CreateVolume, Fault::hold_reply());
        rig.created_for(&rig.ask_plainly("data").await).await;
        rig.crash(replica).await;
        held.clear();
        let _replica = rig.start(&["--extra-tags=new=tag"]).await;
        let volume = rig.volume_of("data").await;
        assert_eq!(rig.aws.volumes_ever(), [volume]);
    })
    .await;
}
