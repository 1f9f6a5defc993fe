use std::{
    sync::{
        Arc,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::FutureExt;
use tokio::time::{Instant, advance};

use super::*;
use crate::backoff::Backoff;

const SECOND: Duration = Duration::from_secs(1);

type Jobs = Arc<Queue<String, AtomicU8>>;
type Running = Run<String, AtomicU8>;

fn queue(limit: usize, locks: &Locks) -> Jobs {
    Queue::new(limit, Backoff { start: SECOND, max: 60 * SECOND }, locks.clone())
}

/// A key is `class/volume`, with anything after a further slash.
fn wake_for(queue: &Jobs, key: &str, access: Access) {
    let parts: Vec<_> = key.split('/').collect();
    let lock = Some(Lock { name: parts[1].into(), access });
    queue.wake(&key.into(), Some(Needs { class: parts[0].into(), lock, operation: "test" }));
}

fn wake(queue: &Jobs, key: &str) {
    wake_for(queue, key, Access::Exclusive);
}

fn one_job(limit: usize) -> Jobs {
    let queue = queue(limit, &Locks::default());
    wake(&queue, "a/1");
    queue
}

fn ready(queue: &Jobs) -> Option<Running> {
    tokio::task::unconstrained(queue.next()).now_or_never()
}

fn finish(queue: &Jobs, run: Running, next: Next) {
    drop(run.hold);
    if queue.finish(&run.key, next) {
        wake(queue, &run.key);
    }
}

async fn seconds_until_retry(queue: &Jobs, run: Running) -> (f64, Running) {
    let start = Instant::now();
    finish(queue, run, Next::Backoff);
    let run = queue.next().await;
    (start.elapsed().as_secs_f64(), run)
}

#[tokio::test(start_paused = true)]
async fn backoff_grows_to_its_cap_and_never_gives_up() {
    let queue = one_job(1);
    let mut run = queue.next().await;
    for attempt in 0..100 {
        let (waited, next) = seconds_until_retry(&queue, run).await;
        let nominal = 2_f64.powi(attempt).min(60.0);
        assert!((nominal * 0.75..=nominal + 0.002).contains(&waited), "{attempt}: {waited}");
        run = next;
    }
}

#[tokio::test(start_paused = true)]
async fn a_wake_cuts_a_backoff_short_without_resetting_it() {
    let queue = one_job(1);
    finish(&queue, queue.next().await, Next::Backoff);
    queue.wake(&"a/other".into(), None);
    assert!(ready(&queue).is_none());
    queue.wake(&"a/1".into(), None);
    let (waited, _) = seconds_until_retry(&queue, ready(&queue).unwrap()).await;
    assert!(waited >= 1.5);
}

#[tokio::test(start_paused = true)]
async fn wakes_during_a_run_earn_exactly_one_more() {
    let queue = one_job(9);
    let run = queue.next().await;
    wake(&queue, "a/1");
    wake(&queue, "a/1");
    assert!(ready(&queue).is_none());
    finish(&queue, run, Next::Done);
    finish(&queue, ready(&queue).unwrap(), Next::Done);
    assert!(ready(&queue).is_none() && queue.select(|_| true).is_empty());
}

#[tokio::test(start_paused = true)]
async fn one_volume_has_one_operation_across_queues_and_waiting_for_it_takes_no_place() {
    let locks = Locks::default();
    let (creates, deletes) = (queue(1, &locks), queue(1, &locks));
    wake(&creates, "a/1");
    let create = creates.next().await;
    wake(&deletes, "a/1");
    wake(&deletes, "a/2");
    let other = ready(&deletes).unwrap();
    assert_eq!(other.key, "a/2");
    finish(&deletes, other, Next::Done);
    assert!(ready(&deletes).is_none());
    finish(&creates, create, Next::Done);
    assert_eq!(ready(&deletes).unwrap().key, "a/1");
}

#[tokio::test(start_paused = true)]
async fn shared_holders_pass_an_exclusive_one_that_waits() {
    let queue = queue(9, &Locks::default());
    wake_for(&queue, "a/1/detach", Access::Shared);
    let stuck = queue.next().await;
    wake(&queue, "a/1/resize");
    wake_for(&queue, "a/1/attach", Access::Shared);
    finish(&queue, ready(&queue).unwrap(), Next::Done);
    assert!(ready(&queue).is_none());
    finish(&queue, stuck, Next::Done);
    assert_eq!(ready(&queue).unwrap().key, "a/1/resize");
}

#[tokio::test(start_paused = true)]
async fn only_a_holder_that_gives_way_is_asked_to_stop() {
    for (access, rival, must_yield) in [
        (Access::Yielding, Access::Exclusive, true),
        (Access::Yielding, Access::Interruptible, true),
        (Access::Interruptible, Access::Shared, true),
        (Access::Interruptible, Access::Yielding, false),
        (Access::Exclusive, Access::Exclusive, false),
    ] {
        let queue = queue(9, &Locks::default());
        wake_for(&queue, "a/1/first", access);
        let first = queue.next().await;
        assert!(!first.must_yield.is_cancelled());
        wake_for(&queue, "a/1/second", rival);
        assert!(ready(&queue).is_none());
        assert_eq!(first.must_yield.is_cancelled(), must_yield);
    }
}

#[tokio::test(start_paused = true)]
async fn a_class_that_hangs_in_every_place_delays_another_by_two_seconds() {
    for limit in [1, 7, 1000] {
        let queue = queue(limit, &Locks::default());
        (0..1100).for_each(|volume| wake(&queue, &format!("bad/{volume}")));
        let hanging: Vec<_> = std::iter::from_fn(|| ready(&queue)).collect();
        assert_eq!(hanging.len(), limit);
        wake(&queue, "good/new");
        let start = Instant::now();
        let good = queue.next().await;
        assert_eq!((&*good.key, start.elapsed()), ("good/new", 2 * SECOND));
        advance(60 * SECOND).await;
        assert!(ready(&queue).is_none());
    }
}

#[tokio::test(start_paused = true)]
async fn fresh_work_goes_ahead_of_retries() {
    let queue = one_job(1);
    wake(&queue, "a/slow");
    finish(&queue, queue.next().await, Next::Backoff);
    let slow = queue.next().await;
    advance(2 * SECOND).await;
    assert!(ready(&queue).is_none());
    wake(&queue, "a/fresh");
    finish(&queue, slow, Next::Done);
    assert_eq!(ready(&queue).unwrap().key, "a/fresh");
}

#[tokio::test(start_paused = true)]
async fn a_jobs_data_lasts_until_it_is_done() {
    let queue = one_job(1);
    let run = queue.next().await;
    run.data.store(7, Relaxed);
    finish(&queue, run, Next::Slow);
    let run = queue.next().await;
    assert_eq!(run.data.load(Relaxed), 7);
    wake(&queue, "a/1");
    finish(&queue, run, Next::Done);
    assert_eq!(queue.next().await.data.load(Relaxed), 0);
}

#[tokio::test(start_paused = true)]
async fn a_job_that_takes_a_withdrawn_ones_key_runs_once() {
    let queue = one_job(9);
    let holder = queue.next().await;
    for _ in 0..2 {
        queue.withdraw(&"a/1/blocked".into());
        wake(&queue, "a/1/blocked");
        assert!(ready(&queue).is_none());
    }
    assert!(!queue.withdraw(&holder.key));
    finish(&queue, holder, Next::Done);
    let _running = ready(&queue).unwrap();
    assert!(ready(&queue).is_none());
    assert!(matches!(queue.standing(&"a/1/blocked".into()), Some((Standing::Running, _))));
}
