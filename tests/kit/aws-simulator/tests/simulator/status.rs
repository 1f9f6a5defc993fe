//! The initialization of restored and copied volumes.

use aws_sdk_ec2::types::VolumeStatusName;
use aws_simulator::{Snapshot, Stage, Volume};

use crate::support::*;

/// The state, then the kind, the progress and the seconds left where there are any.
async fn initialization(aws: &Aws, id: &str) -> String {
    let reply = aws.ec2.describe_volume_status().volume_ids(id).send().await.unwrap();
    let item = &reply.volume_statuses()[0];
    let mut checks = item.volume_status().unwrap().details().iter();
    let check = checks.find(|it| it.name == Some(VolumeStatusName::InitializationState)).unwrap();
    let details = item.initialization_status_details().map(|it| {
        let (kind, progress) = (it.initialization_type().unwrap(), it.progress().unwrap());
        format!(" {kind} {progress}% {:?}", it.estimated_time_to_complete_in_seconds())
    });
    format!("{}{}", check.status().unwrap(), details.unwrap_or_default())
}

#[tokio::test]
async fn a_restore_initializes_at_its_rate_once_available() {
    let aws = Aws::new();
    let snapshot = aws.add_snapshot(Snapshot { size_gib: 10, ..Snapshot::default() });
    let restore = aws.create_volume().snapshot_id(snapshot).volume_initialization_rate(256);
    let id = restore.send().await.unwrap().volume_id.unwrap();
    aws.advance(SECOND * 3 / 2 + 10 * SECOND);
    assert_eq!(aws.state(&id).await, "available");
    assert_eq!(initialization(&aws, &id).await, "initializing provisioned-rate 25% Some(30)");
    aws.advance(30 * SECOND);
    assert_eq!(initialization(&aws, &id).await, "completed provisioned-rate 100% Some(0)");
}

#[tokio::test]
async fn a_copy_can_be_held_initializing_and_a_blank_volume_never_is() {
    let aws = Aws::new();
    aws.hold(Stage::Initializing);
    let blank = aws.add_volume(Volume::default());
    let reply = aws.ec2.copy_volumes().source_volume_id(&blank).send().await.unwrap();
    let copy = reply.volumes()[0].volume_id().unwrap();
    aws.advance(60 * MINUTE);
    assert_eq!(initialization(&aws, &blank).await, "completed");
    assert_eq!(initialization(&aws, copy).await, "initializing volume-copy 99% None");
    aws.release(Stage::Initializing);
    assert_eq!(initialization(&aws, copy).await, "completed volume-copy 100% None");
    let unknown = aws.ec2.describe_volume_status().volume_ids(UNKNOWN_VOLUME).send().await;
    assert_eq!(code(unknown), "InvalidVolume.NotFound");
}
