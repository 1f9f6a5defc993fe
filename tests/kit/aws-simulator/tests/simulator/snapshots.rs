//! CreateSnapshot and DeleteSnapshot.

use aws_sdk_ec2::error::ProvideErrorMetadata;
use aws_simulator::Volume;

use crate::support::*;

impl Aws {
    /// The new snapshot's id, or the error's code.
    async fn snapshot_of(&self, volume: &str) -> String {
        let reply = self.ec2.create_snapshot().volume_id(volume).send().await;
        reply.map_or_else(|error| error.code().unwrap().into(), |it| it.snapshot_id.unwrap())
    }

    async fn snapshot_state(&self, id: &str) -> String {
        match self.ec2.describe_snapshots().snapshot_ids(id).send().await {
            Ok(reply) => format!(
                "{} {}",
                reply.snapshots()[0].state().unwrap(),
                reply.snapshots()[0].progress().unwrap()
            ),
            Err(error) => error.code().unwrap().into(),
        }
    }
}

#[tokio::test]
async fn a_snapshot_is_unseen_then_pending_and_a_delete_waits_for_its_end() {
    let aws = Aws::new();
    aws.fail_next_snapshots(1, "why");
    let mut ids = Vec::new();
    for _ in 0..3 {
        ids.push(aws.snapshot_of(&aws.add_volume(Volume::default())).await);
    }
    assert_eq!(aws.snapshot_state(&ids[1]).await, "InvalidSnapshot.NotFound");
    aws.advance(30 * SECOND);
    aws.ec2.delete_snapshot().snapshot_id(&ids[2]).send().await.unwrap();
    assert_eq!(aws.snapshot_state(&ids[2]).await, "pending 50%");
    aws.advance(30 * SECOND);
    for (id, state) in ids.iter().zip(["error 0%", "completed 100%", "InvalidSnapshot.NotFound"]) {
        assert_eq!(aws.snapshot_state(id).await, state);
    }
}

#[tokio::test]
async fn each_call_makes_another_within_the_volumes_rate_and_limit() {
    let aws = Aws::new();
    aws.set_timing(|timing| timing.snapshot_pending = 10 * MINUTE);
    let volume = aws.add_volume(Volume::default());
    for _ in 0..5 {
        aws.snapshot_of(&volume).await;
        aws.advance(14 * SECOND);
        assert_eq!(aws.snapshot_of(&volume).await, "SnapshotCreationPerVolumeRateExceeded");
        aws.advance(SECOND);
    }
    assert_eq!(aws.snapshot_of(&volume).await, "ConcurrentSnapshotLimitExceeded");
    assert_eq!(aws.snapshots().len(), 5);
}
