//! How many calls a burst of claims costs.

use std::time::Duration;

use aws_simulator::{Action, Config, Fault, Rate};
use jiff::Timestamp;
use serde_json::json;
use testbed::{Replica, until};

use crate::fixture::{Fixture, both_ways, sized};

/// The default intervals and rates, with time running twenty times as fast.
const SCALED_DEFAULTS: [&str; 3] = [
    "--poll-interval=750ms",
    "--inventory-interval=30s",
    "--aws-rate=CreateFileSystem=40:10,DescribeFileSystems=100:20",
];

/// The longest real time from a file system's being AVAILABLE to the log line for its PV.
fn slowest_volume(fixture: &Fixture, replica: &Replica) -> Duration {
    let log = replica.log();
    let delays = fixture.aws.file_systems().into_iter().filter_map(|fs| {
        let success = format!("provisioned volume {}", fs.tag("CSIVolumeName")?);
        let line = log.lines().find(|line| line.contains(&success))?;
        let saved: Timestamp = line.split(' ').next()?.parse().ok()?;
        let available = fs.creation_time + fixture.aws.real(fs.available_at? - fs.created_at);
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
    let fixture = Fixture::with(config).await;
    fixture.aws.add_file_systems(500);
    fixture.set_class(json!({})).await;
    let volumes = fixture.claims(50, fixture.name(), sized("1200Gi")).await;

    // However slow this machine is, the claims set off at once: when the first listing arrives.
    // The call before it is the check of readiness.
    let gate = fixture.aws.inject(Action::DescribeFileSystems, Fault::hold_request().after(1));
    let replica = fixture.start(&SCALED_DEFAULTS).await;
    replica.metric_is(r#"provisioner_cloud_waiting_callers{helper="inventory"}"#, 50).await;
    gate.clear();

    let ours = || fixture.aws.file_systems().split_off(500);
    until("fifty available file systems", async || {
        ours().iter().filter(|fs| fs.available_at.is_some()).count() == 50
    })
    .await;
    // One more poll must be enough for every claim.
    for fs in ours() {
        let second_poll = Fault::hold_request().mentioning(fs.id).after(1);
        fixture.aws.inject(Action::DescribeFileSystems, second_poll);
    }
    fixture.all_bound(50).await;

    let total = fixture.aws.total();
    println!("{:?}; {} listings", fixture.aws.counts(), fixture.listings());
    println!("the slowest PV came {:?} after AVAILABLE", slowest_volume(&fixture, &replica));
    assert!(total.calls <= 130, "{total:?}");
    assert!(volumes.iter().all(|volume| fixture.ever_tagged(volume).len() == 1));
    assert_eq!((fixture.calls(Action::CreateFileSystem), total.failed), (50, 0));
    assert_eq!(fixture.warnings().await, [""; 0]);
}

#[tokio::test]
async fn throttling_delays_a_burst_and_fails_no_claim() {
    both_ways(async |fixture| {
        let actions = [Action::CreateFileSystem, Action::DeleteFileSystem];
        for action in actions {
            fixture.aws.set_rate(action, Rate::new(2, 0.02));
            fixture.aws.inject(action, Fault::throttle().times(2));
        }
        fixture.aws.inject(Action::DescribeFileSystems, Fault::throttle().after(1).times(2));
        let rates =
            "--aws-rate=CreateFileSystem=20:10,DeleteFileSystem=20:10,DescribeFileSystems=100:50";
        let _replica = fixture.start(&[rates]).await;
        fixture.set_class(json!({})).await;
        fixture.claims(8, fixture.name(), sized("1200Gi")).await;
        fixture.all_bound(8).await;
        assert_eq!(fixture.aws.file_systems_ever().len(), 8);

        fixture.remove_claims().await;
        until("the file systems to go", async || fixture.aws.file_systems().is_empty()).await;
        assert!(fixture.aws.total().throttled >= 6);
        assert_eq!((fixture.warnings().await, fixture.listings()), (vec![], 1 + 2));
    })
    .await;
}
