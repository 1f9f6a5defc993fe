//! How many calls a burst of claims costs.

use std::time::Duration;

use aws_simulator::{Action, Config, Fault, Rate};
use jiff::Timestamp;
use serde_json::json;
use testbed::{Replica, until};

use crate::fixture::{Rig, both_ways, sized};

/// The default intervals and rates, with time running twenty times as fast.
const SCALED_DEFAULTS: [&str; 3] = [
    "--poll-interval=750ms",
    "--inventory-interval=30s",
    "--aws-rate=CreateFileSystem=40:10,DescribeFileSystems=100:20",
];

/// The longest real time from a file system's being AVAILABLE to the log line for its PV.
fn slowest_volume(rig: &Rig, replica: &Replica) -> Duration {
    let log = replica.log();
    let delays = rig.aws.file_systems().into_iter().filter_map(|fs| {
        let success = format!("provisioned volume {}", fs.tag("CSIVolumeName")?);
        let line = log.lines().find(|line| line.contains(&success))?;
        let saved: Timestamp = line.split(' ').next()?.parse().ok()?;
        let available = fs.creation_time + rig.aws.real(fs.available_at? - fs.created_at);
        Some(saved.duration_since(available).unsigned_abs())
    });
    let delays: Vec<Duration> = delays.collect();
    assert_eq!(delays.len(), 50);
    delays.into_iter().max().unwrap()
}

#[tokio::test]
async fn fifty_claims_among_500_file_systems_take_at_most_130_calls() {
    let mut config = Config::scaled(20.0);
    config.timing.file_system_creating = Duration::from_mins(12);
    let rig = Rig::with(config).await;
    rig.aws.add_file_systems(500);
    rig.set_class(json!({})).await;
    let volumes = rig.claims(50, rig.name(), sized("1200Gi")).await;

    // However slow this machine is, the claims set off at once: when the first listing arrives.
    let gate = rig.aws.inject(Action::DescribeFileSystems, Fault::hold_request());
    let replica = rig.start(&SCALED_DEFAULTS).await;
    replica.metric_is(r#"provisioner_cloud_waiting_callers{helper="inventory"}"#, 50).await;
    gate.clear();

    let ours = || rig.aws.file_systems().split_off(500);
    until("fifty available file systems", async || {
        ours().iter().filter(|fs| fs.available_at.is_some()).count() == 50
    })
    .await;
    // One more poll must be enough for every claim.
    for fs in ours() {
        let second_poll = Fault::hold_request().mentioning(fs.id).after(1);
        rig.aws.inject(Action::DescribeFileSystems, second_poll);
    }
    rig.all_bound(50).await;

    let total = rig.aws.total();
    println!("{:?}; {} listings", rig.aws.counts(), rig.listings());
    println!("the slowest PV came {:?} after AVAILABLE", slowest_volume(&rig, &replica));
    assert!(total.calls <= 130, "{total:?}");
    assert!(volumes.iter().all(|volume| rig.ever_tagged(volume).len() == 1));
    assert_eq!((rig.calls(Action::CreateFileSystem), total.failed), (50, 0));
    assert_eq!(rig.warnings().await, [""; 0]);
}

#[tokio::test]
async fn throttling_delays_a_burst_and_fails_no_claim() {
    both_ways(async |rig| {
        let actions = [Action::CreateFileSystem, Action::DeleteFileSystem];
        for action in actions {
            rig.aws.set_rate(action, Rate::new(2, 0.02));
        }
        for action in [actions[0], actions[1], Action::DescribeFileSystems] {
            rig.aws.inject(action, Fault::throttle().times(2));
        }
        let rates =
            "--aws-rate=CreateFileSystem=20:10,DeleteFileSystem=20:10,DescribeFileSystems=100:50";
        let _replica = rig.start(&[rates]).await;
        rig.set_class(json!({})).await;
        rig.claims(8, rig.name(), sized("1200Gi")).await;
        rig.all_bound(8).await;
        assert_eq!(rig.aws.file_systems_ever().len(), 8);

        rig.remove_claims().await;
        until("the file systems to go", async || rig.aws.file_systems().is_empty()).await;
        assert!(rig.aws.total().throttled >= 6);
        assert_eq!((rig.warnings().await, rig.listings()), (vec![], 1 + 2));
    })
    .await;
}
