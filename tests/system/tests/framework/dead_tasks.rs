//! A process must not keep its Lease while a task that it needs is dead.

use serde_json::json;
use testbed::{Link, Proxy};

use crate::{backend::Step::*, fixture::*};

/// Cuts the network in mid-provision, which makes the task that logs `words` panic.
async fn log_after_the_death_of(words: &str) -> String {
    let scene = Scene::new().await;
    let proxy = Proxy::start(scene.plane().port()).await;
    let mut replica = scene.start_behind(&proxy, &["--panic-on-log", words]).await;
    scene.backend.next("provision", &[&[Make, Hold, Checkpoint]]);
    scene.ask("data", json!({})).await;
    scene.backend.holding(1).await;
    proxy.set(Link::Down);
    scene.backend.release();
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
