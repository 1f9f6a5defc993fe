//! Creating, copying and deleting volumes.

use aws_sdk_ec2::operation::create_volume::builders::CreateVolumeFluentBuilder;
use aws_simulator::{Config, Snapshot, SnapshotState, Stage, Switch, Volume, VolumeState};

use crate::support::*;

const NOT_FOUND: &str = "InvalidVolume.NotFound";
const MISMATCH: &str = "IdempotentParameterMismatch";
const VALUE: &str = "InvalidParameterValue";
const COMBINATION: &str = "InvalidParameterCombination";

async fn id(request: CreateVolumeFluentBuilder) -> String {
    request.send().await.unwrap().volume_id.unwrap()
}

#[tokio::test]
async fn a_volume_is_unseen_then_creating_then_available_then_deleting_then_gone() {
    for (lingers, aws) in Aws::either_way(Switch::DeletedVolumesLinger) {
        let id = id(aws.create_volume()).await;
        let delete = aws.ec2.delete_volume().volume_id(&id);
        assert_eq!(aws.state(&id).await, NOT_FOUND);
        aws.advance(SECOND);
        assert_eq!(aws.state(&id).await, "creating");
        assert_eq!(code(delete.clone().send().await), "IncorrectState");
        aws.advance(SECOND);
        assert_eq!(aws.state(&id).await, "available");
        delete.clone().send().await.unwrap();
        assert_eq!(aws.state(&id).await, "deleting");
        aws.advance(10 * SECOND);
        assert_eq!(aws.state(&id).await, if lingers { "deleted" } else { NOT_FOUND });
        assert_eq!(code(delete.send().await), NOT_FOUND);
        aws.advance(MINUTE);
        assert_eq!(aws.state(&id).await, NOT_FOUND);

        assert_eq!(aws.volumes(), []);
        let record = &aws.volumes_ever()[0];
        assert_eq!((record.available_at, record.gone_at), (Some(SECOND * 3 / 2), Some(7 * SECOND)));
    }
}

#[tokio::test]
async fn a_scaled_clock_runs_by_itself() {
    let mut config = Config::scaled(100_000.0);
    config.timing.volume_creating = 60 * MINUTE;
    let aws = Aws::start(config);
    let id = id(aws.create_volume()).await;
    until(|| aws.volume(&id).unwrap().state == VolumeState::Available).await;
    assert!(aws.now() >= 60 * MINUTE);
    assert_eq!(aws.real(100_000 * SECOND), SECOND);
}

#[tokio::test]
async fn what_was_asked_for_is_described() {
    let aws = Aws::new();
    let outpost = "arn:aws:outposts:us-east-1:111111111111:outpost/op-0123456789abcdef0";
    let request = aws.ec2.create_volume().availability_zone_id("use1-az1").outpost_arn(outpost);
    let request = request.volume_type("io2".into()).size(8).iops(4000).multi_attach_enabled(true);
    let tags = [tag("a&b", "<\"é\" + x=y>"), tag("empty", "")];
    let id = id(request
        .encrypted(true)
        .kms_key_id("1234")
        .tag_specifications(volume_tags(tags.clone())))
    .await;
    aws.advance(MINUTE);

    let volume = aws.describe(&id).await.unwrap();
    assert_eq!(volume.availability_zone(), Some("us-east-1b"));
    assert_eq!(volume.outpost_arn(), Some(outpost));
    assert_eq!((volume.size, volume.iops, volume.throughput), (Some(8), Some(4000), None));
    assert_eq!((volume.multi_attach_enabled, volume.encrypted), (Some(true), Some(true)));
    assert_eq!(volume.kms_key_id(), Some("arn:aws:kms:us-east-1:111111111111:key/1234"));
    assert_eq!(volume.tags(), tags);
    assert!(volume.create_time.is_some());
}

#[tokio::test]
async fn each_type_has_its_ranges() {
    let aws = Aws::new();
    for (kind, size, iops, throughput, expected) in [
        ("gp3", 1, Some(3000), None, "ok"),
        ("gp3", 65_536, Some(80_000), Some(2000), "ok"),
        ("gp3", 65_537, None, None, VALUE),
        ("gp3", 0, None, None, VALUE),
        ("gp3", -1, None, None, VALUE),
        ("gp3", 7, Some(3501), None, VALUE),
        ("gp3", 1000, Some(80_001), None, VALUE),
        ("gp3", 10, None, Some(750), "ok"),
        ("gp3", 10, None, Some(751), VALUE),
        ("gp3", 10, None, Some(124), VALUE),
        ("gp3a", 10, Some(1000), None, "ok"),
        ("GP3", 10, None, None, "UnknownVolumeType"),
        ("gp2", 10, Some(3000), None, COMBINATION),
        ("gp2", 10, None, Some(125), COMBINATION),
        ("io1", 4, Some(200), None, "ok"),
        ("io1", 4, Some(201), None, VALUE),
        ("io2", 4, None, None, COMBINATION),
        ("io2", 4, Some(99), None, VALUE),
        ("io2", 3, Some(100), None, VALUE),
        ("st1", 124, None, None, VALUE),
        ("sc1", 125, None, None, "ok"),
        ("standard", 1025, None, None, VALUE),
    ] {
        let request = aws
            .create_volume()
            .volume_type(kind.into())
            .size(size)
            .set_iops(iops)
            .set_throughput(throughput);
        assert_eq!(code(request.send().await), expected, "{kind} {size} {iops:?} {throughput:?}");
    }
    for (raises, aws) in Aws::either_way(Switch::Gp3RaisesLowIops) {
        let iops = aws.create_volume().iops(1500).send().await.ok().and_then(|volume| volume.iops);
        assert_eq!(iops, raises.then_some(3000));
    }
}

#[tokio::test]
async fn a_refused_request_makes_nothing() {
    let aws = Aws::new();
    let base = || aws.create_volume();
    for (request, expected) in [
        (base().availability_zone("eu-west-1a"), "InvalidZone.NotFound"),
        (base().availability_zone_id("use1-az1"), COMBINATION),
        (base().set_availability_zone(None), "MissingParameter"),
        (base().set_size(None), "MissingParameter"),
        (base().kms_key_id("alias/mine"), "InvalidParameterDependency"),
        (base().multi_attach_enabled(true), COMBINATION),
        (base().volume_initialization_rate(100), COMBINATION),
        (base().outpost_arn("op-1"), VALUE),
        (base().client_token("x".repeat(65)), VALUE),
        (base().snapshot_id("snap-00000000"), "InvalidSnapshot.NotFound"),
        (base().tag_specifications(volume_tags([tag("aws:x", "")])), VALUE),
        (base().tag_specifications(volume_tags([tag("a", "1"), tag("a", "2")])), VALUE),
        (base().dry_run(true), "DryRunOperation"),
    ] {
        assert_eq!(code(request.send().await), expected);
    }
    let probe = base().dry_run(true).iops(i32::MAX).send().await;
    assert!(message(probe).ends_with("is too high; maximum is 80000."));
    assert_eq!(aws.volumes_ever(), []);
}

#[tokio::test]
async fn a_token_replays_only_the_same_request() {
    let aws = Aws::new();
    let request =
        |tags| aws.create_volume().client_token("t").tag_specifications(volume_tags(tags));
    let first = id(request([tag("a", "1"), tag("b", "2")])).await;
    assert_eq!(id(request([tag("b", "2"), tag("a", "1")])).await, first);
    assert_eq!(code(request([tag("a", "1"), tag("b", "3")]).send().await), MISMATCH);
    assert_eq!(code(request([tag("a", "1"), tag("b", "2")]).size(11).send().await), MISMATCH);
    assert_eq!(aws.volumes().len(), 1);
}

#[tokio::test]
async fn a_token_in_another_zone_is_no_mismatch() {
    for (regional, aws) in Aws::either_way(Switch::RegionalTokens) {
        let request = aws.create_volume().client_token("t");
        let first = id(request.clone()).await;
        assert_eq!(id(request.availability_zone("us-east-1b")).await == first, regional);
    }
}

#[tokio::test]
async fn a_deleted_volume_keeps_its_token_for_twelve_hours() {
    for (replays, aws) in Aws::either_way(Switch::DeletedTokenReplays) {
        let request = aws.create_volume().client_token("t");
        let first = id(request.clone()).await;
        aws.remove_volume(&first);
        aws.advance(719 * MINUTE);
        match request.clone().send().await {
            Ok(replay) if replays => assert_eq!(replay.state.unwrap().as_str(), "deleted"),
            outcome => assert_eq!((replays, &*code(outcome)), (false, MISMATCH)),
        }
        aws.advance(MINUTE);
        assert_ne!(id(request).await, first);
    }
}

#[tokio::test]
async fn a_bad_key_makes_the_volume_vanish_and_spends_its_token() {
    for config in Config::scaled(0.0).both_ways() {
        let aws = Aws::start(config);
        aws.break_kms_key("alias/mine");
        let request = aws
            .create_volume()
            .encrypted(true)
            .kms_key_id("arn:aws:kms:us-east-1:111111111111:alias/mine");
        let doomed = id(request.clone().client_token("1")).await;
        aws.advance(SECOND);
        assert_eq!(aws.state(&doomed).await, "creating");
        aws.advance(SECOND);
        assert_eq!(aws.state(&doomed).await, NOT_FOUND);

        aws.mend_kms_key("alias/mine");
        assert_eq!(code(request.clone().client_token("1").send().await), MISMATCH);
        let sound = id(request.client_token("2")).await;
        aws.advance(MINUTE);
        assert_eq!(aws.state(&sound).await, "available");
    }
}

#[tokio::test]
async fn a_quota_counts_each_type_and_may_fail_a_replay() {
    for (fails_replay, aws) in Aws::either_way(Switch::QuotaErrorOnReplay) {
        aws.set_volume_quota(Some(10));
        let request = aws.create_volume().client_token("t");
        id(request.clone()).await;
        assert_eq!(
            code(request.send().await),
            if fails_replay { "VolumeLimitExceeded" } else { "ok" }
        );
        assert_eq!(code(aws.create_volume().size(1).send().await), "VolumeLimitExceeded");
        assert_eq!(code(aws.create_volume().volume_type("gp2".into()).send().await), "ok");
    }
}

#[tokio::test]
async fn a_zone_can_run_out_of_capacity() {
    let aws = Aws::new();
    aws.exhaust_zone("us-east-1a");
    let refused = aws.create_volume().send().await;
    assert!(refused.as_ref().unwrap_err().raw_response().unwrap().status().is_server_error());
    assert_eq!(code(refused), "InsufficientVolumeCapacity");
    id(aws.create_volume().availability_zone("us-east-1b")).await;
    aws.replenish_zone("us-east-1a");
    id(aws.create_volume()).await;
}

#[tokio::test]
async fn a_volume_can_end_in_error_and_be_deleted() {
    let aws = Aws::new();
    aws.fail_next_volumes(1);
    let (failed, sound) = (id(aws.create_volume()).await, id(aws.create_volume()).await);
    aws.advance(MINUTE);
    assert_eq!([aws.state(&failed).await, aws.state(&sound).await], ["error", "available"]);
    aws.ec2.delete_volume().volume_id(failed).send().await.unwrap();
}

#[tokio::test]
async fn held_volumes_stay_creating() {
    let aws = Aws::new();
    aws.hold(Stage::Creating);
    let (first, second) = (id(aws.create_volume()).await, id(aws.create_volume()).await);
    aws.advance(MINUTE);
    aws.finish(&first);
    assert_eq!([aws.state(&first).await, aws.state(&second).await], ["available", "creating"]);
    aws.advance(MINUTE);
    aws.release(Stage::Creating);
    assert_eq!(aws.volume(&second).unwrap().available_at, Some(2 * MINUTE));
}

#[tokio::test]
async fn a_restore_takes_size_and_key_from_its_snapshot() {
    let aws = Aws::new();
    let key = aws.kms_key_arn("alias/mine");
    let snapshot = aws.add_snapshot(Snapshot {
        size_gib: 20,
        kms_key_arn: Some(key.clone()),
        ..Snapshot::default()
    });
    let request = aws.create_volume().snapshot_id(&snapshot).set_size(None);
    let restored = request.clone().volume_initialization_rate(300).send().await.unwrap();
    assert_eq!((restored.size, restored.kms_key_id), (Some(20), Some(key)));
    assert_eq!(restored.snapshot_id.unwrap(), snapshot);
    assert_eq!(code(request.clone().size(19).send().await), VALUE);
    assert_eq!(code(request.clone().volume_initialization_rate(301).send().await), VALUE);
    aws.change_snapshot(&snapshot, |snapshot| snapshot.state = SnapshotState::Pending);
    assert_eq!(code(request.send().await), "IncorrectState");
}

#[tokio::test]
async fn a_copy_is_made_in_the_zone_of_its_source() {
    let aws = Aws::new();
    let source =
        aws.add_volume(Volume { size_gib: 5, zone: "us-east-1c".into(), ..Volume::default() });
    let request = aws.ec2.copy_volumes().source_volume_id(&source);
    let copy = request.clone().client_token("t").send().await.unwrap().volumes()[0].clone();
    assert_eq!((copy.size, copy.availability_zone()), (Some(5), Some("us-east-1c")));
    assert_eq!(
        (copy.source_volume_id(), copy.volume_type()),
        (Some(&*source), Some(&"gp2".into()))
    );
    assert_eq!(code(request.clone().size(4).send().await), VALUE);

    aws.remove_volume(&source);
    assert_eq!(request.clone().client_token("t").send().await.unwrap().volumes(), [copy]);
    assert_eq!(code(request.send().await), NOT_FOUND);
}
