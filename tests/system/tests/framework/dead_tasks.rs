//! A process must not keep its Lease while a task that it needs is dead.

use serde_json::json;
use testbed::{Link, Proxy};

use crate::{backend::Step::*, fixture::*};

/// Cuts the network in mid-provision, which makes the task that logs `words` panic.
async fn log_after_the_death_of(words: &str) -> String {
    let fixture = Fixture::new().await;
    let proxy = Proxy::start(fixture.plane().port()).await;
    let mut replica = fixture.start_behind(&proxy, &["--panic-on-log", words]).await;
    fixture.backend.next("provision", &[&[Make, Hold, Checkpoint]]);
    fixture.ask("data", json!({})).await;
    fixture.backend.holding(1).await;
    proxy.set(Link::Down);
    fixture.backend.release();
    replica.logged("tripped").await;
    proxy.set(Link::Up);
    assert!(!replica.ended().await.success());
    replica.log()
}

#[tokio::test]
async fn the_process_ends_with_its_watch_task() {
    let log = log_after_the_death_of("watch persistentvolumes").await;
    assert!(log.contains("error: the task that watches the cluster has died"), "{log}");
}

#[tokio::test]
async fn the_process_ends_with_its_journals_writer() {
    let log = log_after_the_death_of("cannot write the journal").await;
    assert!(
        log.lines().any(|line| line.starts_with("error: ") && line.contains("has died")),
        "{log}"
    );
}
