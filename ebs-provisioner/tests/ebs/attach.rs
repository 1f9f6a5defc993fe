//! Attaching and detaching in numbers, and across a crash.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use aws_simulator::{Action, Fault, Instance, Stage};
use serde_json::Value;
use testbed::{Kind, eventually, until};

use crate::{attaching::*, fixture::*};

/// Waits until all are attached, and checks each device against EC2's.
async fn all_attached(fixture: &Fixture) {
    let all = eventually("every attachment", async || {
        Some(fixture.list(Kind::ATTACHMENT).await).filter(|all| all.iter().all(is_attached))
    });
    let mut devices = HashSet::new();
    for attachment in all.await {
        let Value::String(volume) = &attachment["spec"]["source"]["persistentVolumeName"] else {
            panic!("{attachment}")
        };
        let actual = fixture.attachments(volume).remove(0);
        assert_eq!(attachment["spec"]["nodeName"], actual.instance_id);
        assert_eq!(attachment["status"]["attachmentMetadata"]["devicePath"], actual.device);
        assert!(devices.insert((actual.instance_id, actual.device)));
    }
}

fn accepted(fixture: &Fixture, action: Action) -> usize {
    fixture.aws.requests(action).iter().filter(|call| call.error.is_none()).count()
}

#[tokio::test]
async fn three_hundred_pending_attachments_share_one_describe_per_interval() {
    const INTERVAL: Duration = Duration::from_millis(250);
    let fixture = Fixture::alone().await;
    for _ in 0..12 {
        let node = fixture.machine(Instance::default()).await;
        for _ in 0..25 {
            fixture.request(&fixture.plain_disk().await, &node).await;
        }
    }
    fixture.aws.hold(Stage::Attaching);
    let began = Instant::now();
    let flags =
        ["--poll-interval=250ms", "--aws-rate=AttachVolume=50:50", "--attachment-timeout=1h"];
    let _replica = fixture.start_as_stock(&flags).await;
    let is_pending = async || fixture.aws.volumes().iter().all(|it| !it.attachments.is_empty());
    until("300 pending attachments", is_pending).await;

    let (pending, before) = (Instant::now(), fixture.aws.counts());
    fixture.more_calls(Action::DescribeVolumes, 10).await;
    assert!(pending.elapsed() >= INTERVAL * 8, "{:?}", pending.elapsed());
    assert_eq!(fixture.aws.count(Action::DescribeInstances), before[&Action::DescribeInstances]);
    assert!(!fixture.list(Kind::ATTACHMENT).await.iter().any(is_attached));

    fixture.aws.release(Stage::Attaching);
    all_attached(&fixture).await;
    let (counts, intervals) = (fixture.aws.counts(), began.elapsed().div_duration_f64(INTERVAL));
    println!("{counts:?} in {intervals:.0} intervals");
    for action in [Action::DescribeVolumes, Action::DescribeInstances] {
        assert!(counts[&action].calls <= intervals as usize + 1, "{counts:?}");
    }
    let attaches = counts[&Action::AttachVolume];
    assert_eq!(attaches.calls - attaches.throttled, 300, "no name collided");
}

#[tokio::test]
async fn a_crash_in_mid_attach_or_mid_detach_loses_nothing() {
    let fixture = Fixture::alone().await;
    let node = fixture.machine(Instance::default()).await;
    let replica = fixture.start_as_stock(&[]).await;
    let mut names = Vec::new();
    let mut request = async |count| {
        for _ in 0..count {
            names.push(fixture.request(&fixture.plain_disk().await, &node).await);
        }
    };

    // Of twelve, four hear EC2's answer, four take effect unheard, and four never arrive.
    fixture.aws.hold(Stage::Attaching);
    request(4).await;
    until("four calls", async || accepted(&fixture, Action::AttachVolume) == 4).await;
    for fault in [Fault::hold_reply().times(4), Fault::lose_request()] {
        let fault = fixture.aws.inject(Action::AttachVolume, fault);
        request(4).await;
        until("four more calls", async || fault.hits() >= 4).await;
    }
    fixture.crash_as_stock(replica).await;
    fixture.aws.clear_faults();
    // The next process cannot learn from the instance which names are taken.
    for volume in fixture.aws.volumes().iter().filter(|it| !it.attachments.is_empty()).take(3) {
        fixture.aws.change_volume(&volume.id, |it| it.attachments[0].hidden_on_instance = true);
    }
    request(13).await;
    let replica = fixture.start_as_stock(&[]).await;
    let is_pending = async || fixture.aws.volumes().iter().all(|it| !it.attachments.is_empty());
    until("25 pending attachments", is_pending).await;
    fixture.aws.release(Stage::Attaching);
    all_attached(&fixture).await;
    assert_eq!(fixture.aws.count(Action::DetachVolume).calls, 0);

    fixture.aws.hold(Stage::Detaching);
    for name in &names {
        fixture.delete(Kind::ATTACHMENT, name).await;
    }
    until("every detach", async || accepted(&fixture, Action::DetachVolume) >= 25).await;
    fixture.crash_as_stock(replica).await;
    let _replica = fixture.start_as_stock(&[]).await;
    until("every detach again", async || accepted(&fixture, Action::DetachVolume) >= 50).await;
    fixture.more_calls(Action::DescribeVolumes, 3).await;
    assert_eq!(fixture.list(Kind::ATTACHMENT).await.len(), 25);
    fixture.aws.release(Stage::Detaching);
    until("no attachment", async || fixture.list(Kind::ATTACHMENT).await.is_empty()).await;
    assert!(fixture.aws.volumes().iter().all(|volume| volume.attachments.is_empty()));
}
