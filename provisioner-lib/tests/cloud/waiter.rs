use std::{collections::HashMap, future::pending, time::Duration};

use futures::future::join_all;
use proptest::prelude::*;
use provisioner_lib::cloud::{BatchError, CallError, Waiter, WaiterOptions};
use tokio::time::{Instant, sleep, timeout};

use crate::{Log, millis, on_paused_clock, secs, seeded};

/// A resource's description is the number of the describe that saw it.
type Disks = Waiter<u32, usize, &'static str>;
type Reply = Result<HashMap<u32, usize>, BatchError<u32, &'static str>>;

const LATENCY: Duration = Duration::from_millis(100);

fn options() -> WaiterOptions {
    WaiterOptions::new(secs(2)).batch_size(100)
}

fn all_exist(call: usize, ids: &[u32]) -> Reply {
    Ok(ids.iter().map(|id| (*id, call)).collect())
}

fn batched(options: WaiterOptions, reply: fn(usize, &[u32]) -> Reply) -> (Disks, Log<Vec<u32>>) {
    let log = Log::new();
    let calls = log.clone();
    let waiter = Waiter::batched(options, move |ids: Vec<u32>| {
        let call = calls.record(ids.clone());
        async move {
            sleep(LATENCY).await;
            reply(call, &ids)
        }
    });
    (waiter, log)
}

async fn wait_in_vain(waiter: &Disks, ids: u32, duration: Duration) {
    let waits = (0..ids).map(|id| waiter.watch(id).until(|_| None::<()>));
    timeout(duration, tokio::task::unconstrained(join_all(waits))).await.unwrap_err();
}

async fn seen_from(waiter: &Disks, id: u32, call: usize) -> Result<usize, CallError<&'static str>> {
    waiter.watch(id).until(|seen| seen.copied().filter(|seen| *seen >= call)).await
}

#[tokio::test(start_paused = true)]
async fn three_hundred_ids_cost_one_describe_per_interval_and_take_turns() {
    let (waiter, log) = batched(options(), all_exist);
    wait_in_vain(&waiter, 300, secs(59)).await;
    assert_eq!(log.times(), (0..30).map(|n| secs(2 * n)).collect::<Vec<_>>());
    for id in 0..300 {
        let calls = log.calls().into_iter().filter(|(_, ids)| ids.contains(&id));
        let seen: Vec<_> = calls.map(|(time, _)| time).collect();
        assert_eq!(seen.len(), 10);
        assert!(seen.windows(2).all(|pair| pair[1] - pair[0] == secs(6)));
    }
}

#[tokio::test(start_paused = true)]
async fn one_id_over_a_batch_does_not_double_the_rate_and_idle_costs_nothing() {
    let (waiter, log) = batched(options(), all_exist);
    sleep(secs(100)).await;
    wait_in_vain(&waiter, 101, secs(19)).await;
    sleep(secs(100)).await;
    assert_eq!(log.arguments().iter().map(Vec::len).collect::<Vec<_>>(), [100; 10]);
}

#[tokio::test(start_paused = true)]
async fn callers_on_one_id_have_their_own_conditions() {
    let (waiter, log) = batched(options(), all_exist);
    let seen = tokio::try_join!(seen_from(&waiter, 7, 0), seen_from(&waiter, 7, 2));
    assert_eq!(seen.unwrap(), (0, 2));
    assert_eq!(log.arguments(), [[7]; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_describe_in_flight_does_not_answer_a_newcomer() {
    let (waiter, _) = batched(options(), all_exist);
    let newcomer = async {
        sleep(LATENCY / 2).await;
        seen_from(&waiter, 7, 0).await
    };
    assert_eq!(tokio::try_join!(seen_from(&waiter, 7, 0), newcomer).unwrap(), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn a_late_first_look_costs_no_calls_and_holds_up_no_one() {
    let (waiter, log) = batched(options(), all_exist);
    let late = waiter.watch(1).after(secs(300)).until(|seen| seen.copied());
    let prompt = async {
        sleep(secs(10)).await;
        seen_from(&waiter, 2, 0).await
    };
    tokio::try_join!(late, prompt).unwrap();
    assert_eq!(log.calls(), [(secs(10), vec![2]), (secs(300), vec![1])]);
}

#[tokio::test(start_paused = true)]
async fn an_absent_id_is_shown_to_its_caller_alone() {
    let (waiter, log) = batched(options(), |call, _| all_exist(call, &[1]));
    let (present, absent) = tokio::try_join!(waiter.get(1), waiter.get(2)).unwrap();
    assert_eq!((present.as_deref(), absent), (Some(&0), None));
    assert_eq!(log.calls().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn failures_panics_and_throttles_that_pass_fail_no_one() {
    let (waiter, log) = batched(options().patience(3), |call, ids| match call % 6 {
        0 => Err("reset".into()),
        1 => panic!("a bug"),
        2..5 => Err(BatchError::throttled()),
        _ => all_exist(call, ids),
    });
    let seen = tokio::try_join!(seen_from(&waiter, 1, 6), seen_from(&waiter, 2, 6));
    assert_eq!(seen.unwrap(), (11, 11));
    assert_eq!(log.times().last(), Some(&secs(22)));
}

#[tokio::test(start_paused = true)]
async fn a_lasting_failure_reaches_the_caller() {
    let (waiter, log) = batched(options(), |_, _| Err("access denied".into()));
    assert_eq!(waiter.get(1).await.unwrap_err().to_string(), "access denied");
    assert_eq!(log.calls().len(), 5);
    assert_eq!(waiter.watch(1).next().await.unwrap_err().cause(), Some(&"access denied"));
    assert_eq!(log.calls().len(), 6);
}

#[tokio::test(start_paused = true)]
async fn an_id_that_spoils_its_batch_fails_alone() {
    let (waiter, _) = batched(options(), |call, ids| match ids.contains(&13) {
        true => Err(BatchError::bad_items([], "malformed")),
        false => all_exist(call, ids),
    });
    let answers = join_all((0..20).map(|id| waiter.get(id))).await;
    assert!(matches!(answers[13], Err(CallError::Rejected(_))));
    assert_eq!(answers.iter().filter(|answer| matches!(answer, Ok(Some(_)))).count(), 19);
}

#[tokio::test(start_paused = true)]
async fn a_describe_that_nobody_waits_for_is_dropped() {
    let waiter: Disks = Waiter::batched(options(), |ids: Vec<u32>| async move {
        if ids == [1] { pending().await } else { all_exist(0, &ids) }
    });
    timeout(secs(5), waiter.get(1)).await.unwrap_err();
    assert!(timeout(secs(1), waiter.get(2)).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn unbatched_callers_each_poll_for_themselves() {
    let log = Log::new();
    let (calls, start) = (log.clone(), Instant::now());
    let waiter: Disks = Waiter::unbatched(options().patience(2), move |id| {
        calls.record(id);
        async move {
            match id {
                1 => Ok(Some(start.elapsed().as_secs() as usize)),
                2 => Ok(None),
                _ => Err("access denied"),
            }
        }
    });
    let ready = waiter.watch(1).after(secs(1)).until(|seen| seen.copied().filter(|at| *at > 3));
    let (ready, absent, denied) = tokio::join!(ready, waiter.get(2), waiter.get(3));
    assert_eq!((ready.unwrap(), absent.unwrap()), (5, None));
    assert_eq!(denied.unwrap_err().cause(), Some(&"access denied"));
    assert_eq!(log.arguments(), [2, 3, 1, 3, 1, 1]);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn everyone_is_answered_by_a_later_describe_at_a_bounded_rate(
        batch_size in 1..6_usize,
        callers in prop::collection::vec(
            (0..12_u32, 0..20_000_u64, 0..3000_u64, prop::option::of(0..4000_u64)),
            1..40,
        ),
    ) {
        let (answers, calls) = on_paused_clock(async {
            let (waiter, log) = batched(options().batch_size(batch_size), all_exist);
            let waiter = &waiter;
            let waits = callers.iter().map(|&(id, arrival, delay, patience)| async move {
                sleep(millis(arrival)).await;
                let wait = waiter.watch(id).after(millis(delay)).until(|seen| seen.copied());
                // The longest that taking turns can last: a round of all twelve ids, and one more.
                timeout(patience.map_or(millis(delay) + secs(2 * 14), millis), wait).await
            });
            (join_all(waits).await, log.calls())
        });
        prop_assert!(calls.windows(2).all(|pair| pair[1].0 - pair[0].0 >= secs(2)));
        prop_assert!(calls.iter().all(|(_, ids)| (1..=batch_size).contains(&ids.len())));
        for (answer, (_, arrival, delay, patience)) in answers.into_iter().zip(callers) {
            match answer {
                Ok(call) => prop_assert!(calls[call.unwrap()].0 >= millis(arrival + delay)),
                Err(_) => prop_assert!(patience.is_some()),
            }
        }
    }
}
