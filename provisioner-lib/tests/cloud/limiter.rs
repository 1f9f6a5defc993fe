use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::join_all};
use parking_lot::Mutex;
use proptest::prelude::*;
use provisioner_lib::cloud::{Limiter, Quota};
use tokio::time::{Instant, sleep, timeout};

use crate::{Log, millis, on_paused_clock, secs, seeded};

/// A server's token bucket.
struct Bucket {
    rate: f64,
    burst: f64,
    tokens: f64,
    refilled: Instant,
}

impl Bucket {
    fn take(&mut self) -> bool {
        let refill = self.refilled.elapsed().as_secs_f64() * self.rate;
        self.tokens = (self.tokens + refill).min(self.burst);
        self.refilled = Instant::now();
        let allowed = self.tokens >= 1.;
        self.tokens -= f64::from(u8::from(allowed));
        allowed
    }
}

/// Many calls at once through a limiter set to 5 a second and a burst of 100.
#[derive(Clone, Copy, Debug)]
struct Scenario {
    rate: f64,
    burst: f64,
    tokens: f64,
    /// Calls a second by another client.
    rival: f64,
    /// Seconds until its first call.
    rival_delay: f64,
    latency: f64,
    /// How many times faster than life everything runs.
    scale: f64,
    calls: u16,
}

const DOCUMENTED: Scenario = Scenario {
    rate: 5.,
    burst: 100.,
    tokens: 100.,
    rival: 0.,
    rival_delay: 0.,
    latency: 0.,
    scale: 1.,
    calls: 1000,
};

#[derive(Debug)]
struct Figures {
    seconds: f64,
    throttled_percent: f64,
    rival_throttles: u32,
}

impl Scenario {
    /// The figures at several latencies and time scales.
    fn variants(self) -> impl Iterator<Item = Figures> {
        let variants = [0., 0.05, 0.3, 1.]
            .into_iter()
            .flat_map(move |latency| [1., 20., 100.].map(|scale| Self { latency, scale, ..self }));
        variants.map(|scenario| {
            let figures = on_paused_clock(scenario.run());
            println!("{scenario:?}: {figures:.1?}");
            figures
        })
    }

    async fn run(self) -> Figures {
        let start = Instant::now();
        let Self { burst, tokens, scale, .. } = self;
        let bucket = Bucket { rate: self.rate * scale, burst, tokens, refilled: start };
        let bucket = Arc::new(Mutex::new(bucket));
        let rival_throttles = Arc::new(Mutex::new(0));
        if self.rival > 0. {
            let (bucket, throttles) = (bucket.clone(), rival_throttles.clone());
            let [delay, period] =
                [self.rival_delay, 1. / self.rival].map(|it| Duration::from_secs_f64(it / scale));
            let mut ticks = tokio::time::interval_at(start + delay, period);
            tokio::spawn(async move {
                loop {
                    ticks.tick().await;
                    *throttles.lock() += u32::from(!bucket.lock().take());
                }
            });
        }
        let limiter = Limiter::new(Quota::new(5. * scale, 100).unwrap());
        let random = Mutex::new(fastrand::Rng::with_seed(1));
        let one_way = || {
            let jitter = 0.5 + random.lock().f64();
            sleep(Duration::from_secs_f64(self.latency / 2. * jitter / scale))
        };
        let call = || async {
            let mut permit = limiter.acquire().await;
            for throttles in 0.. {
                one_way().await;
                let allowed = bucket.lock().take();
                one_way().await;
                if allowed {
                    permit.accepted();
                    return f64::from(throttles);
                }
                permit = permit.retry().await;
            }
            unreachable!()
        };
        let throttled: f64 = join_all((0..self.calls).map(|_| call())).await.iter().sum();
        Figures {
            seconds: start.elapsed().as_secs_f64() * scale,
            throttled_percent: 100. * throttled / (f64::from(self.calls) + throttled),
            rival_throttles: *rival_throttles.lock(),
        }
    }
}

#[test]
fn the_documented_quota_is_used_in_full_with_few_throttles() {
    for figures in DOCUMENTED.variants() {
        assert!(figures.seconds <= 180. * 1.05 && figures.throttled_percent <= 2., "{figures:?}");
    }
}

#[test]
fn a_throttle_as_the_bucket_runs_dry_costs_a_short_burst_little() {
    // The last three have a latency whose jitter alone draws a second throttle.
    for figures in (Scenario { calls: 200, tokens: 99., ..DOCUMENTED }).variants().take(9) {
        assert!(figures.seconds <= 20. * 1.15 && figures.throttled_percent > 0., "{figures:?}");
    }
}

#[test]
fn a_raised_quota_is_found_without_being_told() {
    for figures in (Scenario { rate: 20., burst: 400., tokens: 400., ..DOCUMENTED }).variants() {
        assert!(figures.seconds <= 30. * 1.5, "{figures:?}");
    }
}

#[test]
fn another_client_taking_half_draws_few_throttles() {
    for figures in (Scenario { rival: 2.5, ..DOCUMENTED }).variants() {
        assert!(figures.seconds <= 360. * 1.05 && figures.throttled_percent <= 5., "{figures:?}");
    }
}

/// In step with the server's refills, we would take each token first and see no throttle.
#[test]
fn a_client_that_calls_at_even_intervals_is_seldom_starved() {
    let mut throttles = Vec::new();
    for tokens in [90.1, 90.3, 90.5, 90.7, 90.9] {
        for rival_delay in [0.01, 0.05, 0.09, 0.13, 0.17] {
            let scenario = Scenario { tokens, rival: 2.5, rival_delay, calls: 400, ..DOCUMENTED };
            throttles.push(on_paused_clock(scenario.run()).rival_throttles);
        }
    }
    throttles.sort_unstable();
    assert!(throttles[throttles.len() / 2] <= 15, "{throttles:?}");
}

#[test]
fn a_bucket_that_others_have_emptied_does_not_cost_a_whole_burst() {
    for figures in (Scenario { tokens: 0., rival: 2.5, ..DOCUMENTED }).variants() {
        assert!(figures.seconds <= 400. * 1.05 && figures.throttled_percent <= 5., "{figures:?}");
    }
}

fn one_a_second() -> Limiter {
    Limiter::new("1:1:1".parse().unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_caller_wastes_no_slot() {
    let (limiter, start) = (one_a_second(), Instant::now());
    limiter.acquire().await.accepted();
    let quitters = join_all((0..10).map(|_| timeout(millis(900), limiter.acquire())));
    let (quitters, _permit) = tokio::join!(quitters, limiter.acquire());
    assert!(quitters.iter().all(Result::is_err));
    assert_eq!(start.elapsed(), secs(1));
}

#[tokio::test(start_paused = true)]
async fn an_unsent_call_gives_its_slot_back() {
    let limiter = one_a_second();
    limiter.acquire().await.unsent();
    limiter.acquire().now_or_never().expect("the slot").accepted();
    assert!(limiter.acquire().now_or_never().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_throttled_call_does_not_go_to_the_back() {
    let (limiter, done) = (&one_a_second(), &Log::new());
    let call = |caller| async move {
        let mut permit = limiter.acquire().await;
        if caller == 0 {
            sleep(millis(10)).await;
            permit = permit.retry().await;
        }
        permit.accepted();
        done.record(caller);
    };
    join_all((0..5).map(call)).await;
    assert_eq!(done.arguments(), [1, 0, 2, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn calls_throttled_together_count_once_and_only_a_second_throttle_slows_the_rate_much() {
    let limiter = Limiter::new(Quota::per_second(10, 10));
    for rate in [10. * 0.97, 10. * 0.97 * 0.7] {
        for permit in join_all((0..10).map(|_| limiter.acquire())).await {
            permit.throttled();
        }
        assert_eq!(limiter.rate(), rate);
    }
}

#[tokio::test(start_paused = true)]
async fn the_rate_rises_only_under_pressure_and_never_past_the_ceiling() {
    let limiter = Limiter::new("5:10:8".parse().unwrap());
    for _ in 0..100 {
        limiter.acquire().await.accepted();
        sleep(secs(1)).await;
    }
    assert_eq!(limiter.rate(), 5.);
    for _ in 0..100 {
        limiter.acquire().await.accepted();
    }
    assert_eq!(limiter.rate(), 8.);
}

#[tokio::test(start_paused = true)]
async fn the_rate_recovers_from_a_storm_of_throttles_busy_or_idle() {
    for busy in [true, false] {
        let limiter = Limiter::new(Quota::per_second(5, 100));
        for _ in 0..100 {
            limiter.acquire().await.throttled();
        }
        assert_eq!(limiter.rate(), 0.5);
        let start = Instant::now();
        while limiter.rate() < 5. {
            sleep(secs(if busy { 0 } else { 100 })).await;
            limiter.acquire().await.accepted();
            assert!(start.elapsed() < secs(120));
        }
    }
}

#[test]
fn a_bad_quota_says_what_is_wrong() {
    assert_eq!(" 0.5 : 10 ".parse(), Quota::new(0.5, 10));
    for (text, cause) in [
        ("5", "RATE:BURST"),
        ("1:2:3:4", "RATE:BURST"),
        ("fast:1", "rate must be a number"),
        ("0:1", "rate must be from"),
        ("NaN:1", "rate must be from"),
        ("inf:1", "rate must be from"),
        ("5:0", "at least 1"),
        ("5:1.5", "whole number"),
        ("5:100:4", "ceiling must be at least"),
    ] {
        let error = text.parse::<Quota>().unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn callers_are_admitted_in_order_and_within_the_quota(
        rate in 1..50_u16,
        burst in 1..30_u16,
        callers in prop::collection::vec((0..100_u64, prop::option::of(0..2000_u64)), 1..100),
    ) {
        let admitted = on_paused_clock(async {
            let quota = Quota::per_second(rate, burst).with_ceiling(rate.into()).unwrap();
            let (limiter, log) = (Limiter::new(quota), Log::new());
            let mut tasks = Vec::new();
            for (caller, &(gap, patience)) in callers.iter().enumerate() {
                let (limiter, log) = (limiter.clone(), log.clone());
                tasks.push(tokio::spawn(timeout(patience.map_or(secs(3600), millis), async move {
                    limiter.acquire().await.accepted();
                    log.record(caller);
                })));
                sleep(millis(gap)).await;
            }
            join_all(tasks).await;
            log.calls()
        });
        prop_assert!(admitted.is_sorted_by_key(|(_, caller)| caller));
        for (caller, (_, patience)) in callers.iter().enumerate() {
            prop_assert!(patience.is_some() || admitted.iter().any(|(_, who)| *who == caller));
        }
        for (first, (from, _)) in admitted.iter().enumerate() {
            for (more, (to, _)) in admitted[first..].iter().enumerate() {
                let allowed = f64::from(burst) + (*to - *from).as_secs_f64() * f64::from(rate);
                prop_assert!((more + 1) as f64 <= allowed + 1e-6);
            }
        }
    }
}
