use std::{future::pending, time::Duration};

use futures::future::join_all;
use proptest::prelude::*;
use provisioner_lib::cloud::{BatchError, Batcher, BatcherOptions, CallError};
use tokio::time::{sleep, timeout};

use crate::{Log, millis, on_paused_clock, secs, seeded};

type Tagger = Batcher<u8, u32, (), &'static str>;
type Reply = Result<(), BatchError<u32, &'static str>>;

const LATENCY: Duration = Duration::from_millis(300);

fn tagger(
    options: BatcherOptions,
    reply: impl Fn(usize, &[u32]) -> Reply + Copy + Send + Sync + 'static,
) -> (Tagger, Log<(u8, Vec<u32>)>) {
    let log = Log::new();
    let calls = log.clone();
    let batcher = Batcher::new(options, move |key, items: Vec<u32>| {
        let call = calls.record((key, items.clone()));
        async move {
            sleep(LATENCY).await;
            reply(call, &items)
        }
    });
    (batcher, log)
}

/// Submits `count` items, `gap` apart, and returns those that failed.
async fn submit(tagger: &Tagger, count: u32, gap: Duration) -> Vec<u32> {
    let submit = |item| async move {
        sleep(gap * item).await;
        tagger.submit(0, item).await.err().map(|_| item)
    };
    join_all((0..count).map(submit)).await.into_iter().flatten().collect()
}

fn sizes(log: &Log<(u8, Vec<u32>)>) -> Vec<usize> {
    log.arguments().iter().map(|(_, items)| items.len()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_batch_closes_on_size_idle_time_or_total_time() {
    for (size, count, gap, closed, items) in
        [(3, 3, 10, 20, 3), (100, 3, 10, 120, 3), (100, 20, 90, 1000, 12), (1, 2, 0, 0, 1)]
    {
        let (tagger, log) = tagger(BatcherOptions::new(size), |_, _| Ok(()));
        submit(&tagger, count, millis(gap)).await;
        assert_eq!((log.times()[0], sizes(&log)[0]), (millis(closed), items));
    }
}

#[tokio::test(start_paused = true)]
async fn workers_bound_the_calls_in_flight_and_not_the_batch_size() {
    for workers in [1, 2, 10] {
        let (tagger, log) = tagger(BatcherOptions::new(500).workers(workers), |_, _| Ok(()));
        assert_eq!(submit(&tagger, 5000, Duration::ZERO).await, [0; 0]);
        assert_eq!(sizes(&log), [500; 10]);
        assert_eq!(log.times().iter().filter(|time| **time < LATENCY).count(), workers);
    }
}

#[tokio::test(start_paused = true)]
async fn a_batch_fills_while_the_workers_are_busy() {
    let (tagger, log) = tagger(BatcherOptions::new(100).idle(millis(1)), |_, _| Ok(()));
    submit(&tagger, 6, millis(50)).await;
    assert_eq!(sizes(&log), [1, 5]);
}

#[tokio::test(start_paused = true)]
async fn three_dead_items_in_five_thousand_fail_alone() {
    const DEAD: [u32; 3] = [7, 8, 4321];
    // How many of the dead ids an error names, and the extra calls that may cost.
    for (named, extra) in [(1, 10), (3, 10), (0, 3 * 2 * 9)] {
        let (tagger, log) = tagger(BatcherOptions::new(500), move |_, items| {
            let dead: Vec<_> = DEAD.into_iter().filter(|id| items.contains(id)).collect();
            match dead.is_empty() {
                true => Ok(()),
                false => Err(BatchError::bad_items(dead.into_iter().take(named), "not found")),
            }
        });
        assert_eq!(submit(&tagger, 5000, Duration::ZERO).await, DEAD);
        assert!(log.calls().len() <= 10 + extra, "{:?}", sizes(&log));
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttled_batch_is_sent_again_whole() {
    let reply = |call, _: &[u32]| {
        if call < 3 { Err(BatchError::throttled()) } else { Ok(()) }
    };
    let (tagger, log) = tagger(BatcherOptions::new(50), reply);
    assert_eq!(submit(&tagger, 50, Duration::ZERO).await, [0; 0]);
    assert_eq!(sizes(&log), [50; 4]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_or_a_panic_ends_its_own_batch_only() {
    let (tagger, log) = tagger(BatcherOptions::new(2), |call, _| match call {
        0 => Err("access denied".into()),
        1 => panic!("a bug"),
        _ => Ok(()),
    });
    let replies = join_all((0..6).map(|item| tagger.submit(0, item))).await;
    assert!(matches!(replies[1], Err(CallError::Failed(_))));
    assert!(matches!(&replies[3], Err(CallError::Aborted(why)) if why.contains("a bug")));
    assert!(replies[5].is_ok());
    assert_eq!(sizes(&log), [2; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_item_is_left_out_and_a_repeated_one_sent_once() {
    let (tagger, log) = tagger(BatcherOptions::new(10), |_, _| Ok(()));
    let cancelled = timeout(millis(10), tagger.submit(0, 1));
    let (_, first, second) = tokio::join!(cancelled, tagger.submit(0, 2), tagger.submit(0, 2));
    assert!(first.is_ok() && second.is_ok());
    assert_eq!(log.arguments(), [(0, vec![2])]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_nobody_waits_for_frees_its_worker() {
    let tagger: Tagger = Batcher::new(BatcherOptions::new(1), |key, _| async move {
        if key == 0 { pending().await } else { Ok(()) }
    });
    timeout(secs(1), tagger.submit(0, 1)).await.unwrap_err();
    assert!(timeout(secs(1), tagger.submit(1, 1)).await.is_ok());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_good_item_succeeds_once_under_its_own_key(
        size in 1..20_usize,
        workers in 1..4_usize,
        suspect in 0..80_u32,
        arrivals in prop::collection::vec(0..3000_u64, 1..80),
    ) {
        let is_bad = |item: &u32| item % 11 == 5;
        let is_throttled = |call| call % 5 == 2;
        let key = |item: u32| (item % 3) as u8;
        let (replies, calls) = on_paused_clock(async {
            let options = BatcherOptions::new(size).workers(workers);
            let (tagger, log) = &tagger(options, move |call, items| match items.iter().any(is_bad) {
                _ if is_throttled(call) => Err(BatchError::throttled()),
                true => Err(BatchError::bad_items([suspect], "bad")),
                false => Ok(()),
            });
            let submits = (0..).zip(arrivals).map(|(item, arrival)| async move {
                sleep(millis(arrival)).await;
                tagger.submit(key(item), item).await
            });
            (join_all(submits).await, log.arguments())
        });
        let mut done = Vec::<u32>::new();
        for (call, (sent_key, items)) in calls.iter().enumerate() {
            prop_assert!((1..=size).contains(&items.len()));
            prop_assert!(items.iter().all(|item| key(*item) == *sent_key));
            if !is_throttled(call) && !items.iter().any(is_bad) {
                done.extend(items);
            }
        }
        for (item, reply) in (0..).zip(replies) {
            prop_assert_eq!(reply.is_err(), is_bad(&item));
            let successes = done.iter().filter(|done| **done == item).count();
            prop_assert_eq!(successes, usize::from(reply.is_ok()));
        }
    }
}
