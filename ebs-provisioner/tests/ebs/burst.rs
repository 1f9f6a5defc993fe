//! A thousand claims at once, under EC2's documented quotas.

use std::time::{Duration, Instant};

use aws_simulator::{Action, Count, Stage};
use serde_json::json;
use testbed::{Sandbox, until};

use crate::fixture::*;

const CLAIMS: usize = 1000;

/// Has them all bind, with another client taking this share of CreateVolume's quota.
async fn burst(rival: f64) -> Count {
    // A control plane of its own, so that other tests' claims do not queue behind these.
    let fixture = Fixture::on(Sandbox::alone().await, config());
    fixture.claims(CLAIMS, &fixture.class_with("gp3", json!({})).await, json!({})).await;
    fixture.aws.set_rival(Action::CreateVolume, rival);
    // With no PVs to write meanwhile, claims reach the limiter faster than EC2's quota refills.
    fixture.aws.hold(Stage::Creating);
    let began = Instant::now();
    // CreateVolume's default rate, in simulated time.
    let replica = fixture.start(&["--aws-rate=CreateVolume=50:100", "--poll-interval=1s"]).await;
    until("every create", async || {
        let creates = fixture.aws.count(Action::CreateVolume);
        creates.calls - creates.throttled >= CLAIMS
    })
    .await;
    let status = replica.unfinished().await;
    let listed = status["jobs"].as_array().unwrap().len();
    assert_eq!((&status["total"], listed), (&json!(CLAIMS), 500), "the status page is bounded");
    fixture.aws.release(Stage::Creating);
    fixture.all_bound(CLAIMS).await;
    let (intervals, counts) = (began.elapsed().as_secs() as usize, fixture.aws.counts());
    let sent = fixture.aws.requests(Action::CreateVolume);
    println!("{counts:?}; the creates took {:?}", sent[sent.len() - 1].at - sent[0].at);

    assert_eq!((fixture.aws.volumes_ever().len(), fixture.warnings().await), (CLAIMS, vec![]));
    let creates = counts[&Action::CreateVolume];
    assert_eq!(creates.calls - creates.throttled, CLAIMS);
    // These claims are older than the leader, so each is searched for once, beside the wait by id.
    assert!(counts[&Action::DescribeVolumes].calls <= 2 * (intervals + 1), "{counts:?}");
    assert_eq!((counts.len(), counts[&Action::GetCallerIdentity].calls), (4, 1), "{counts:?}");

    fixture.journal_emptied().await;
    let settled = fixture.aws.total();
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_eq!(fixture.aws.total(), settled, "an idle provisioner makes no calls");
    settled
}

#[tokio::test]
async fn a_thousand_claims_bind_with_hardly_a_throttle() {
    let total = burst(0.0).await;
    assert!(total.throttled * 50 <= total.calls, "{total:?}");
}

#[tokio::test]
async fn they_all_bind_beside_a_client_that_takes_half_the_quota() {
    let total = burst(0.5).await;
    assert!(total.throttled * 20 <= total.calls, "{total:?}");
}
