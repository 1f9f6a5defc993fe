//! Modifying volumes.

use std::time::Duration;

use aws_sdk_ec2::{
    operation::modify_volume::builders::ModifyVolumeFluentBuilder, types::VolumeModification,
};
use aws_simulator::{Stage, Volume, VolumeState};

use crate::support::*;

const HOUR: Duration = Duration::from_hours(1);

fn modify(aws: &Aws, id: &str) -> ModifyVolumeFluentBuilder {
    aws.ec2.modify_volume().volume_id(id)
}

async fn latest(aws: &Aws, id: &str) -> VolumeModification {
    let reply = aws.ec2.describe_volumes_modifications().volume_ids(id).send().await.unwrap();
    let [only] = reply.volumes_modifications() else { panic!("expected one: {reply:?}") };
    only.clone()
}

async fn state_and_size(aws: &Aws, id: &str) -> String {
    let state = latest(aws, id).await.modification_state.unwrap();
    format!("{state} {}", aws.describe(id).await.unwrap().size.unwrap())
}

#[tokio::test]
async fn a_volume_changes_on_optimizing_and_takes_no_other_change_until_completed() {
    let aws = Aws::new();
    let id = aws.add_volume(Volume::default());
    let started = modify(&aws, &id).size(20).send().await.unwrap().volume_modification.unwrap();
    assert_eq!((started.original_size, started.target_size), (Some(1), Some(20)));
    let lagging = aws.ec2.describe_volumes_modifications().volume_ids(&id).send().await;
    assert_eq!(code(lagging), "InvalidVolumeModification.NotFound");

    for (wait, expected) in [(SECOND, "modifying 1"), (2 * SECOND, "optimizing 20")] {
        aws.advance(wait);
        assert_eq!(state_and_size(&aws, &id).await, expected);
        assert_eq!(code(modify(&aws, &id).size(30).send().await), "IncorrectModificationState");
    }
    aws.advance(5 * MINUTE);
    assert_eq!(state_and_size(&aws, &id).await, "completed 20");

    modify(&aws, &id).size(30).send().await.unwrap();
    assert_eq!(state_and_size(&aws, &id).await, "completed 20", "the old one shows at first");
    aws.advance(HOUR);
    assert_eq!(state_and_size(&aws, &id).await, "completed 30");
}

#[tokio::test]
async fn a_modification_can_be_held_or_fail() {
    let aws = Aws::new();
    let id = aws.add_volume(Volume::default());
    aws.fail_next_modifications(1, "no room");
    modify(&aws, &id).size(2).send().await.unwrap();
    aws.advance(HOUR);
    assert_eq!(state_and_size(&aws, &id).await, "failed 1");
    assert_eq!(latest(&aws, &id).await.status_message(), Some("no room"));

    aws.hold(Stage::Modifying);
    aws.hold(Stage::Optimizing);
    modify(&aws, &id).size(2).send().await.unwrap();
    for (stage, expected) in
        [(Stage::Modifying, "modifying 1"), (Stage::Optimizing, "optimizing 2")]
    {
        aws.advance(HOUR);
        assert_eq!(state_and_size(&aws, &id).await, expected);
        aws.release(stage);
    }
    assert_eq!(state_and_size(&aws, &id).await, "completed 2");
}

#[tokio::test]
async fn four_fit_in_a_rolling_day_even_if_they_change_nothing() {
    let aws = Aws::new();
    let id = aws.add_volume(Volume::default());
    let refused = "VolumeModificationRateExceeded";
    for (hours_later, expected) in [
        (0, "ok"),
        (2, "ok"),
        (2, "ok"),
        (2, "ok"),
        (17, refused),
        (1, "ok"),
        (1, refused),
        (1, "ok"),
    ] {
        aws.advance(hours_later * HOUR);
        assert_eq!(code(modify(&aws, &id).size(1).send().await), expected, "at {:?}", aws.now());
    }
}

#[tokio::test]
async fn what_is_left_out_is_kept_or_takes_the_new_types_default() {
    let aws = Aws::new();
    let fast =
        Volume { size_gib: 200, iops: Some(6000), throughput: Some(500), ..Volume::default() };
    for (volume_type, iops, throughput) in [
        ("gp3", Some(6000), Some(500)),
        ("gp3a", Some(3000), Some(500)),
        ("io2", Some(3000), None),
        ("gp2", Some(900), None),
        ("st1", None, None),
    ] {
        let id = aws.add_volume(fast.clone());
        modify(&aws, &id).size(300).volume_type(volume_type.into()).send().await.unwrap();
        aws.advance(MINUTE);
        let volume = aws.describe(&id).await.unwrap();
        assert_eq!(
            (volume.volume_type, volume.iops, volume.throughput),
            (Some(volume_type.into()), iops, throughput)
        );
    }
}

#[tokio::test]
async fn impossible_changes_are_refused_and_not_counted() {
    let aws = Aws::new();
    let id = aws.add_volume(Volume { size_gib: 10, ..Volume::default() });
    let creating = aws.add_volume(Volume { state: VolumeState::Creating, ..Volume::default() });
    let shared = aws.add_volume(Volume {
        volume_type: "io1".into(),
        size_gib: 100,
        throughput: None,
        multi_attach: true,
        ..Volume::default()
    });
    aws.set_volume_quota(Some(21));
    let change = || modify(&aws, &id);
    for (request, expected) in [
        (change().size(9), "InvalidParameterValue"),
        (change().size(65_537), "InvalidParameterValue"),
        (change().iops(5001), "InvalidParameterValue"),
        (change().throughput(751), "InvalidParameterValue"),
        (change().volume_type("st1".into()), "InvalidParameterValue"),
        (change().volume_type("gp2".into()).iops(3000), "InvalidParameterCombination"),
        (change().multi_attach_enabled(true), "InvalidParameterCombination"),
        (change().size(21), "VolumeLimitExceeded"),
        (change().size(20).dry_run(true), "DryRunOperation"),
        (modify(&aws, &shared).size(200), "InvalidParameterCombination"),
        (modify(&aws, &creating).size(2), "IncorrectState"),
        (modify(&aws, UNKNOWN_VOLUME).size(2), "InvalidVolume.NotFound"),
        (change().size(20), "ok"),
    ] {
        assert_eq!(code(request.clone().send().await), expected, "{:?}", request.as_input());
    }
    assert_eq!(aws.volume(&id).unwrap().modifications.len(), 1);
}

#[tokio::test]
async fn a_volume_never_modified_fails_a_describe_by_ids_but_not_one_by_filter() {
    let aws = Aws::new();
    let ids = [(); 2].map(|()| aws.add_volume(Volume::default()));
    modify(&aws, &ids[0]).size(2).send().await.unwrap();
    aws.advance(SECOND);
    let describe = || aws.ec2.describe_volumes_modifications();
    let by_ids = describe().set_volume_ids(Some(ids.to_vec())).send().await;
    assert_eq!(code(by_ids), "InvalidVolumeModification.NotFound");
    assert_eq!(code(describe().volume_ids(UNKNOWN_VOLUME).send().await), "InvalidVolume.NotFound");
    for (filter, expected) in [
        (filter("volume-id", &ids), 1),
        (filter("modification-state", ["modifying"]), 1),
        (filter("modification-state", ["completed"]), 0),
    ] {
        let reply = describe().filters(filter).send().await.unwrap();
        assert_eq!(reply.volumes_modifications().len(), expected);
    }
}
