//! A class that cannot be served takes no more than its turn at CreateVolume.

use aws_simulator::{Action, Fault, Stage};
use serde_json::{Value, json};
use testbed::until;

use crate::fixture::*;

const WORKERS: usize = 30;
const BAD_CLAIMS: usize = WORKERS + 10;
/// At this rate the bad claims that have a place stay in the limiter's line for half a minute.
const RATE: &str = "--aws-rate=CreateVolume=1:1:1";

/// The CreateVolume calls that went ahead of a claim's own.
#[derive(Debug)]
struct Ahead {
    since_seen: usize,
    since_journaled: usize,
}

/// Has a healthy claim bind behind bad ones, whose calls meet `fault`. Without one, their volumes
/// stay `creating`.
async fn creates_ahead(fault: Option<Fault>) -> Ahead {
    let fixture = Fixture::new().await;
    fixture.aws.hold(Stage::Creating);
    if let Some(fault) = fault {
        fixture.aws.inject(Action::CreateVolume, fault.mentioning("bad"));
    }
    let healthy = fixture.class_with("healthy", json!({})).await;
    let tagged = json!({"parameters": {"tagSpecification_1": "class=bad"}});
    // As the controller manager would, so that its pace plays no part.
    let handed_over = json!({"metadata": {"annotations": {"volume.kubernetes.io/storage-provisioner": fixture.name()}}});
    fixture.claims(BAD_CLAIMS, &fixture.class_with("bad", tagged).await, handed_over.clone()).await;
    let replica = fixture.start(&[RATE, &format!("--worker-threads={WORKERS}")]).await;
    fixture.more_calls(Action::CreateVolume, 2).await;

    let pv = fixture.claim("healthy", &healthy, handed_over).await;
    let is_listed = |job: &Value| job["name"] == "healthy";
    until("the claim to be seen", async || {
        replica.unfinished().await["jobs"].as_array().unwrap().iter().any(is_listed)
    })
    .await;
    let seen = fixture.aws.count(Action::CreateVolume).calls;
    let is_its_entry = |entry: &Value| entry["request"]["volumeName"] == pv;
    until("its entry", async || fixture.journal().await.iter().any(is_its_entry)).await;
    let journaled = fixture.aws.count(Action::CreateVolume).calls;

    fixture.aws.finish(&fixture.created_for(&pv).await.id);
    fixture.bound("healthy").await;
    let creates = fixture.aws.requests(Action::CreateVolume);
    let own = creates.iter().position(|call| call.params.mentions(&pv)).unwrap();
    // On a busy machine its call can be made before the test has seen the steps to it.
    Ahead { since_seen: own.saturating_sub(seen), since_journaled: own.saturating_sub(journaled) }
}

#[tokio::test]
async fn few_calls_go_ahead_of_a_healthy_claim_however_another_class_fails() {
    let faults = [
        None,
        Some(Fault::hold_request()),
        Some(Fault::error("VolumeLimitExceeded", "over quota")),
        Some(Fault::error("InvalidParameterValue", "no such setting")),
    ];
    let all = futures::future::join_all(faults.map(creates_ahead)).await;
    println!("{all:?}");
    // In one line for all, ten would go ahead for a place and thirty in the limiter.
    let is_few = |ahead: &Ahead| ahead.since_journaled <= 4 && ahead.since_seen < WORKERS * 2 / 3;
    assert!(all.iter().all(is_few), "{all:?}");
}
