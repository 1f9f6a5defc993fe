//! Several replicas, and a network that fails.

use std::time::Duration;

use serde_json::json;
use testbed::{Kind, Link, Proxy, Replica};
use tokio::time::Instant;

use crate::{backend::Step::*, fixture::*};

const LEADER: &str = "provisioner_leader";
const SHORT_LEASE: [&str; 2] =
    ["--leader-election-lease-duration=8s", "--leader-election-renew-deadline=6s"];

fn callers(fixture: &Fixture) -> Vec<u64> {
    let mut callers: Vec<_> = fixture
        .backend
        .calls("provision")
        .iter()
        .map(|call| call["process"].as_u64().unwrap())
        .collect();
    callers.dedup();
    callers
}

async fn leading(replica: &Replica) {
    replica.metric_is(LEADER, 1).await;
}

#[tokio::test]
async fn only_one_of_two_replicas_calls_the_backend_and_sigterm_hands_over() {
    let fixture = Fixture::new().await;
    let mut first = fixture.start(&["--shutdown-timeout=1m"]).await;
    leading(&first).await;
    let second = fixture.start(&[]).await;
    fixture.claims(10, fixture.name(), json!({})).await;
    fixture.all_bound(10).await;
    assert_eq!(callers(&fixture), [u64::from(first.id())]);
    second.metric_is(LEADER, 0).await;

    fixture.backend.next("provision", &[&[Hold]]);
    fixture.ask("draining", json!({})).await;
    fixture.backend.holding(1).await;
    first.signal("TERM");
    first.logged("shutting down").await;
    fixture.backend.release();
    assert!(first.ended().await.success());
    fixture.bound("draining").await;
    fixture.provisioned("after").await;
    assert_eq!(callers(&fixture), [first.id(), second.id()].map(u64::from));
    assert_eq!(fixture.backend.calls("provision").len(), 12);
}

#[tokio::test]
async fn shutdown_does_not_wait_for_a_hanging_call_and_releases_the_lease() {
    let fixture = Fixture::new().await;
    let mut replica = fixture.start(&["--shutdown-timeout=200ms"]).await;
    fixture.backend.always("provision", &[Hold]);
    fixture.ask("data", json!({})).await;
    fixture.backend.holding(1).await;
    replica.stop().await;
    assert_eq!(
        fixture.get(Kind::LEASE, fixture.name()).await.unwrap()["spec"]["holderIdentity"],
        ""
    );
    assert_eq!(fixture.journal().await.len(), 1);
}

#[tokio::test]
async fn both_replicas_survive_losing_the_api_server_for_longer_than_the_lease() {
    for outage in [Link::Down, Link::Silent] {
        let fixture = Fixture::new().await;
        let proxy = Proxy::start(fixture.plane().port()).await;
        let mut first = fixture.start_behind(&proxy, &SHORT_LEASE).await;
        leading(&first).await;
        let mut second = fixture.start_behind(&proxy, &SHORT_LEASE).await;
        fixture.backend.always("provision", &[Make, Hold]);
        fixture.ask("before", json!({})).await;
        fixture.backend.holding(1).await;

        proxy.set(outage);
        let cut = Instant::now();
        first.metric_is(LEADER, 0).await;
        fixture.backend.holding(0).await;
        fixture.backend.always("provision", &[]);
        let calls = fixture.backend.calls("provision").len();
        fixture.ask("during", json!({})).await;
        // The outage's length is the input here: a second more than the Lease.
        tokio::time::sleep_until(cut + Duration::from_secs(9)).await;
        assert_eq!(fixture.backend.calls("provision").len(), calls);

        proxy.set(Link::Up);
        fixture.all_bound(2).await;
        fixture.journal_emptied().await;
        assert_eq!((first.status(), second.status()), (None, None));
        assert_eq!(fixture.backend.disks().len(), 2);
    }
}

#[tokio::test]
async fn a_leader_that_was_frozen_takes_no_further_step() {
    let fixture = Fixture::new().await;
    let mut frozen = fixture.start(&SHORT_LEASE).await;
    leading(&frozen).await;
    let standby = fixture.start(&[]).await;
    fixture.backend.next("provision", &[&[Hold]]);
    let volume = fixture.ask("data", json!({})).await;
    fixture.backend.holding(1).await;
    frozen.signal("STOP");
    fixture.backend.release();
    fixture.bound("data").await;
    fixture.remove_claims().await;
    fixture.gone(Kind::VOLUME, &volume).await;

    // It wakes with the backend's answer in hand, and must not make a PV of it.
    frozen.signal("CONT");
    frozen.metric_is(LEADER, 0).await;
    fixture.provisioned("later").await;
    frozen.metric_is(PROVISIONED, 0).await;
    standby.metric_is(PROVISIONED, 2).await;
    assert_eq!(fixture.backend.calls("delete").len(), 1);

    // Its call might as well have been sent on waking, so the successor is told of it again.
    fixture.event(&volume, "VolumeUnresolved", "").await;
    assert_eq!(fixture.backend.calls("abandon").len(), 0);
}

#[tokio::test]
async fn a_client_go_holder_is_respected_until_it_lets_go() {
    let fixture = Fixture::new().await;
    let lease = fixture.unique("shared");
    fixture.take_lease(&lease, "sidecar", 3600).await;
    // Its clock is wrong, which must not matter.
    fixture
        .patch(Kind::LEASE, &lease, json!({"spec": {"renewTime": "2001-01-01T00:00:00.000000Z"}}))
        .await;
    let replica = fixture.start(&["--leader-election-lease-name", &lease]).await;
    fixture.ask("data", json!({})).await;
    replica.metric_is("provisioner_lease_foreign_holder", 1).await;
    replica.metric_is("provisioner_pending_claims", 1).await;
    assert!(fixture.backend.calls("provision").is_empty());

    fixture.patch(Kind::LEASE, &lease, json!({"spec": {"holderIdentity": ""}})).await;
    fixture.bound("data").await;
    replica.metric_is("provisioner_lease_foreign_holder", 0).await;

    fixture.backend.always("provision", &[Hold]);
    fixture.ask("interrupted", json!({})).await;
    fixture.backend.holding(1).await;
    fixture.take_lease(&lease, "sidecar", 3600).await;
    fixture.backend.holding(0).await;
    replica.metric_is(LEADER, 0).await;
    assert_eq!(
        fixture.get(Kind::LEASE, &lease).await.unwrap()["spec"]["holderIdentity"],
        "sidecar"
    );
}

#[tokio::test]
async fn a_replica_with_another_journal_is_refused() {
    let fixture = Fixture::new().await;
    leading(&fixture.start(&[]).await).await;
    let mut stray = fixture.spawn(&mut fixture.command(&["--journal-namespace=default"]));
    assert!(!stray.ended().await.success());
    assert!(stray.log().contains(&format!("records a journal in namespace {}", fixture.name())));
}
