//! Several replicas, and a network that fails.

use std::time::Duration;

use serde_json::json;
use testbed::{Kind, Link, Proxy, Replica};
use tokio::time::Instant;

use crate::{backend::Step::*, fixture::*};

const LEADER: &str = "provisioner_leader";
const SHORT_LEASE: [&str; 2] =
    ["--leader-election-lease-duration=8s", "--leader-election-renew-deadline=6s"];

fn callers(scene: &Scene) -> Vec<u64> {
    let mut callers: Vec<_> = scene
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
    let scene = Scene::new().await;
    let mut first = scene.start(&["--shutdown-timeout=1m"]).await;
    leading(&first).await;
    let second = scene.start(&[]).await;
    scene.claims(10, scene.name(), json!({})).await;
    scene.all_bound(10).await;
    assert_eq!(callers(&scene), [u64::from(first.id())]);
    second.metric_is(LEADER, 0).await;

    scene.backend.next("provision", &[&[Hold]]);
    scene.ask("draining", json!({})).await;
    scene.backend.holding(1).await;
    first.signal("TERM");
    first.logged("shutting down").await;
    scene.backend.release();
    assert!(first.ended().await.success());
    scene.bound("draining").await;
    scene.provisioned("after").await;
    assert_eq!(callers(&scene), [first.id(), second.id()].map(u64::from));
    assert_eq!(scene.backend.calls("provision").len(), 12);
}

#[tokio::test]
async fn shutdown_does_not_wait_for_a_hanging_call_and_releases_the_lease() {
    let scene = Scene::new().await;
    let mut replica = scene.start(&["--shutdown-timeout=200ms"]).await;
    scene.backend.always("provision", &[Hold]);
    scene.ask("data", json!({})).await;
    scene.backend.holding(1).await;
    replica.stop().await;
    assert_eq!(scene.get(Kind::LEASE, scene.name()).await.unwrap()["spec"]["holderIdentity"], "");
    assert_eq!(scene.journal().await.len(), 1);
}

#[tokio::test]
async fn both_replicas_survive_losing_the_api_server_for_longer_than_the_lease() {
    for outage in [Link::Down, Link::Silent] {
        let scene = Scene::new().await;
        let proxy = Proxy::start(scene.plane().port()).await;
        let mut first = scene.start_behind(&proxy, &SHORT_LEASE).await;
        leading(&first).await;
        let mut second = scene.start_behind(&proxy, &SHORT_LEASE).await;
        scene.backend.always("provision", &[Make, Hold]);
        scene.ask("before", json!({})).await;
        scene.backend.holding(1).await;

        proxy.set(outage);
        let cut = Instant::now();
        first.metric_is(LEADER, 0).await;
        scene.backend.holding(0).await;
        scene.backend.always("provision", &[]);
        let calls = scene.backend.calls("provision").len();
        scene.ask("during", json!({})).await;
        // The outage's length is the input here: a second more than the Lease.
        tokio::time::sleep_until(cut + Duration::from_secs(9)).await;
        assert_eq!(scene.backend.calls("provision").len(), calls);

        proxy.set(Link::Up);
        scene.all_bound(2).await;
        scene.journal_emptied().await;
        assert_eq!((first.status(), second.status()), (None, None));
        assert_eq!(scene.backend.disks().len(), 2);
    }
}

#[tokio::test]
async fn a_leader_that_was_frozen_takes_no_further_step() {
    let scene = Scene::new().await;
    let mut frozen = scene.start(&SHORT_LEASE).await;
    leading(&frozen).await;
    let standby = scene.start(&[]).await;
    scene.backend.next("provision", &[&[Hold]]);
    let volume = scene.ask("data", json!({})).await;
    scene.backend.holding(1).await;
    frozen.signal("STOP");
    scene.backend.release();
    scene.bound("data").await;
    scene.remove_claims().await;
    scene.gone(Kind::VOLUME, &volume).await;

    // It wakes with the backend's answer in hand, and must not make a PV of it.
    frozen.signal("CONT");
    frozen.metric_is(LEADER, 0).await;
    scene.provisioned("later").await;
    frozen.metric_is(PROVISIONED, 0).await;
    standby.metric_is(PROVISIONED, 2).await;
    assert_eq!(scene.backend.calls("delete").len(), 1);
}

#[tokio::test]
async fn a_client_go_holder_is_respected_until_it_lets_go() {
    let scene = Scene::new().await;
    let lease = scene.unique("shared");
    scene.take_lease(&lease, "sidecar", 3600).await;
    // Its clock is wrong, which must not matter.
    scene
        .patch(Kind::LEASE, &lease, json!({"spec": {"renewTime": "2001-01-01T00:00:00.000000Z"}}))
        .await;
    let replica = scene.start(&["--leader-election-lease-name", &lease]).await;
    scene.ask("data", json!({})).await;
    replica.metric_is("provisioner_lease_foreign_holder", 1).await;
    replica.metric_is("provisioner_pending_claims", 1).await;
    assert!(scene.backend.calls("provision").is_empty());

    scene.patch(Kind::LEASE, &lease, json!({"spec": {"holderIdentity": ""}})).await;
    scene.bound("data").await;
    replica.metric_is("provisioner_lease_foreign_holder", 0).await;

    scene.backend.always("provision", &[Hold]);
    scene.ask("interrupted", json!({})).await;
    scene.backend.holding(1).await;
    scene.take_lease(&lease, "sidecar", 3600).await;
    scene.backend.holding(0).await;
    replica.metric_is(LEADER, 0).await;
    assert_eq!(scene.get(Kind::LEASE, &lease).await.unwrap()["spec"]["holderIdentity"], "sidecar");
}

#[tokio::test]
async fn a_replica_with_another_journal_is_refused() {
    let scene = Scene::new().await;
    leading(&scene.start(&[]).await).await;
    let mut stray = scene.spawn(&mut scene.command(&["--journal-namespace=default"]));
    assert!(!stray.ended().await.success());
    assert!(stray.log().contains(&format!("records a journal in namespace {}", scene.name())));
}
