//! One volume per claim, whatever EC2 does.

use std::time::Duration;

use aws_simulator::{Action, Fault, Stage};
use serde_json::json;

use crate::fixture::*;

#[tokio::test]
async fn lost_replies_and_failed_describes_make_no_second_volume() {
    both_ways(async |fixture| {
        let _replica = fixture.start(&[]).await;
        fixture.aws.inject(Action::CreateVolume, Fault::lose_request().times(1));
        fixture.aws.inject(
            Action::CreateVolume,
            Fault::error_after_effect("InternalError", "Oops.").times(1),
        );
        fixture.aws.inject(Action::CreateVolume, Fault::lose_reply().times(1));
        fixture.aws.inject(
            Action::DescribeVolumes,
            Fault::error("Unavailable", "Later.").after(2).times(7),
        );
        fixture.ask_plainly("data").await;
        let volume = fixture.volume_of("data").await;
        assert_eq!(fixture.aws.volumes_ever(), [volume]);
        fixture.event("data", FAILED, "CreateVolume: InternalError: Oops.").await;
    })
    .await;
}

#[tokio::test]
async fn a_long_describe_lag_is_not_taken_for_a_vanished_volume() {
    both_ways(async |fixture| {
        let _replica = fixture.start(&[]).await;
        fixture.aws.set_timing(|timing| timing.describe_lag = Duration::from_hours(1));
        fixture.ask("data", json!({"encrypted": "true"}), json!({})).await;
        fixture.more_calls(Action::CreateVolume, 2).await;
        fixture.more_calls(Action::DescribeVolumes, 2).await;
        fixture.aws.advance(Duration::from_hours(1));
        let volume = fixture.volume_of("data").await;
        assert_eq!((fixture.aws.volumes_ever(), fixture.warnings().await), (vec![volume], vec![]));
    })
    .await;
}

#[tokio::test]
async fn a_quota_error_on_replay_finds_the_first_volume_and_a_real_one_is_reported() {
    both_ways(async |fixture| {
        let _replica = fixture.start(&[]).await;
        fixture.aws.set_volume_quota(Some(1));
        fixture.aws.set_timing(|timing| timing.describe_lag = Duration::from_hours(1));
        fixture.aws.inject(Action::CreateVolume, Fault::lose_reply().times(1));
        fixture.ask_plainly("first").await;
        fixture.more_calls(Action::CreateVolume, 2).await;
        fixture.aws.set_timing(|timing| timing.describe_lag = Duration::ZERO);
        fixture.aws.advance(Duration::from_hours(1));
        let first = fixture.volume_of("first").await;

        fixture.ask_plainly("second").await;
        fixture.event("second", FAILED, "VolumeLimitExceeded: You have exceeded").await;
        fixture.aws.set_volume_quota(None);
        let second = fixture.volume_of("second").await;
        assert_eq!(fixture.aws.volumes_ever(), [first, second]);
    })
    .await;
}

#[tokio::test]
async fn a_bad_kms_key_is_named_and_the_claim_binds_once_it_is_mended() {
    both_ways(async |fixture| {
        let replica = fixture.start(&[]).await;
        fixture.aws.break_kms_key("alias/team");
        fixture.ask("data", json!({"kmsKeyId": "alias/team"}), json!({})).await;
        let event = fixture.event("data", FAILED, "KMS key (alias/team)").await;
        assert!(event["message"].as_str().unwrap().contains("kms:CreateGrant"));
        // The next leader does not know which tokens are spent.
        fixture.crash(replica).await;
        fixture.aws.mend_kms_key("alias/team");
        let _replica = fixture.start(&[]).await;
        fixture.only(&[&fixture.volume_of("data").await.id]).await;
    })
    .await;
}

#[tokio::test]
async fn a_volume_that_fails_or_is_deleted_behind_our_back_disturbs_no_other() {
    both_ways(async |fixture| {
        let _replica = fixture.start(&[]).await;
        fixture.aws.hold(Stage::Creating);
        fixture.aws.fail_next_volumes(1);
        let mut volumes = Vec::new();
        for claim in ["failed", "deleted", "other"] {
            volumes.push(fixture.created_for(&fixture.ask_plainly(claim).await).await);
        }
        fixture.aws.remove_volume(&volumes[1].id);
        fixture.event("deleted", FAILED, "vanished").await;
        fixture.aws.release(Stage::Creating);
        fixture.event("failed", FAILED, "ended in the state \"error\"").await;

        fixture.all_bound(3).await;
        assert_eq!(fixture.volume_of("other").await.id, volumes[2].id);
        assert!(fixture.events("other").await.iter().all(|event| event["type"] == "Normal"));
        let replacements = [fixture.volume_of("deleted").await, fixture.volume_of("failed").await];
        fixture.only(&[&volumes[2].id, &replacements[0].id, &replacements[1].id]).await;
    })
    .await;
}

#[tokio::test]
async fn a_crash_in_mid_create_is_resumed_even_under_other_tags() {
    both_ways(async |fixture| {
        let replica = fixture.start(&[]).await;
        let held = fixture.aws.inject(Action::CreateVolume, Fault::hold_reply());
        fixture.created_for(&fixture.ask_plainly("data").await).await;
        fixture.crash(replica).await;
        held.clear();
        let _replica = fixture.start(&["--extra-tags=new=tag"]).await;
        let volume = fixture.volume_of("data").await;
        assert_eq!(fixture.aws.volumes_ever(), [volume]);
    })
    .await;
}
