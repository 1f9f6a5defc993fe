//! A class that cannot be served takes no more than its turn at CreateVolume.

use aws_simulator::{Action, Fault, Stage};
use serde_json::json;
use testbed::until;

use crate::fixture::*;

const WORKERS: usize = 30;
/// At this rate the bad claims that have a place stay in the limiter's line for half a minute.
const RATE: &str = "--aws-rate=CreateVolume=1:1:1";

/// Has a healthy claim bind behind bad ones, whose calls meet `fault`. Without one, their volumes
/// stay `creating`. Returns how many calls went ahead once it had a place.
async fn creates_ahead(fault: Option<Fault>) -> usize {
    let fixture = Fixture::new().await;
    fixture.aws.hold(Stage::Creating);
    if let Some(fault) = fault {
        fixture.aws.inject(Action::CreateVolume, fault.mentioning("bad"));
    }
    let tagged = json!({"parameters": {"tagSpecification_1": "class=bad"}});
    fixture.claims(WORKERS + 10, &fixture.class_with("bad", tagged).await, json!({})).await;
    let _replica = fixture.start(&[RATE, &format!("--worker-threads={WORKERS}")]).await;
    until("the bad claims to take every place", async || fixture.journal().await.len() >= WORKERS)
        .await;
    fixture.more_calls(Action::CreateVolume, 1).await;

    let pv = fixture.ask_plainly("healthy").await;
    until("the healthy claim to get a place", async || {
        fixture.journal().await.iter().any(|entry| entry["request"]["volumeName"] == pv)
    })
    .await;
    let earlier = fixture.aws.count(Action::CreateVolume).calls;
    fixture.aws.finish(&fixture.created_for(&pv).await.id);
    fixture.bound("healthy").await;
    let creates = fixture.aws.requests(Action::CreateVolume);
    let own = creates.iter().position(|call| call.params.mentions(&pv)).unwrap();
    assert!(own < WORKERS, "it waited for the whole line: {own} calls");
    own.saturating_sub(earlier)
}

#[tokio::test]
async fn few_calls_go_ahead_of_a_healthy_claim_however_another_class_fails() {
    let faults = [
        None,
        Some(Fault::hold_request()),
        Some(Fault::error("VolumeLimitExceeded", "over quota")),
        Some(Fault::error("InvalidParameterValue", "no such setting")),
    ];
    let ahead = futures::future::join_all(faults.map(creates_ahead)).await;
    assert!(ahead.iter().all(|calls| *calls <= 3), "{ahead:?}");
}
