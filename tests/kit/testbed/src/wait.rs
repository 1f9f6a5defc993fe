//! Waiting on conditions.

use std::time::Duration;

use tokio::time::{Instant, sleep};

/// Only a failing test waits this long, so it allows for a very busy machine.
const PATIENCE: Duration = Duration::from_secs(180);

/// Polls until `probe` gives a value. Panics, naming `what`, if it never does.
pub async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        let began = Instant::now();
        if let Some(value) = probe().await {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        // A costly probe must not starve what it waits for.
        sleep((began.elapsed() * 3).clamp(Duration::from_millis(100), Duration::from_secs(2)))
            .await;
    }
}

/// Polls until `condition` holds. Panics, naming `what`, if it never does.
pub async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    eventually(what, async || condition().await.then_some(())).await;
}
