use std::{future::pending, time::Duration};

use provisioner_lib::cloud::{Limiter, timeout};
use tokio::time::{Instant, sleep};

use crate::secs;

/// A limiter whose next turn is 100 s away.
async fn exhausted() -> Limiter {
    let limiter = Limiter::new("0.01:1:0.01".parse().unwrap());
    limiter.acquire().await.accepted();
    limiter
}

#[tokio::test(start_paused = true)]
async fn only_time_outside_the_limiter_counts() {
    let (limiter, start) = (exhausted().await, Instant::now());
    let work = async {
        sleep(secs(4)).await;
        limiter.acquire().await.accepted();
        pending::<()>().await;
    };
    let error = timeout(secs(10), work).await.unwrap_err();
    assert_eq!(error.to_string(), "timed out after 10s");
    assert_eq!(start.elapsed().as_secs(), 106);
}

#[tokio::test(start_paused = true)]
async fn queueing_stops_every_enclosing_clock() {
    let limiter = exhausted().await;
    let inner = timeout(secs(2), async { limiter.acquire().await.retry().await.accepted() });
    assert_eq!(timeout(secs(1), inner).await, Ok(Ok(())));
}

#[tokio::test(start_paused = true)]
async fn the_clock_restarts_when_queueing_is_given_up() {
    let (limiter, start) = (exhausted().await, Instant::now());
    let work = async {
        tokio::time::timeout(secs(20), limiter.acquire()).await.unwrap_err();
        pending::<()>().await;
    };
    timeout(secs(10), work).await.unwrap_err();
    assert_eq!(start.elapsed(), secs(30));
}

#[tokio::test(start_paused = true)]
async fn queueing_beside_a_timeout_does_not_stop_it() {
    let limiter = exhausted().await;
    let (_permit, outcome) = tokio::join!(limiter.acquire(), timeout(secs(1), sleep(secs(2))));
    assert!(outcome.is_err());
}

#[tokio::test(start_paused = true)]
async fn the_longest_limit_does_not_overflow() {
    assert_eq!(timeout(Duration::MAX, sleep(secs(1))).await, Ok(()));
}
