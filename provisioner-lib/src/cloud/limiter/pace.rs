//! The limiter's arithmetic: a token bucket whose rate follows the server's answers.
//!
//! The rate saws around the server's true one. That wastes nothing: what we leave unused below it
//! collects in the server's bucket, and we spend it above. Every span is counted in *slots*, the
//! time of one call at the quota's rate, so the behaviour is the same at any scale.

use std::time::Duration;

use tokio::time::Instant;

use super::Quota;

/// What a throttle leaves of the rate.
const BACKOFF: f64 = 0.7;
/// The lowest rate, as a part of the quota's. Any lower and recovery would take many minutes.
const FLOOR: f64 = 0.1;
/// Growth per accepted call. It regains one backoff in about 240 slots, so about one call in 200
/// is throttled.
const CAUTIOUS_STEP: f64 = 0.0015;
/// Further growth while no throttle is remembered: the rate doubles every 35 slots.
const BOLD_STEP: f64 = 0.02;
/// Boldness sets in over this many slots, so that a quota which is just as documented can say so
/// before we are far above it.
const RAMP: f64 = 30.;
/// For how many slots a throttle is remembered: longer than one tooth of the saw.
const MEMORY: f64 = 400.;
/// For how many slots the rate is kept, once a first throttle has borne the quota out.
const HOLD: f64 = 200.;
/// That rate, as a part of the quota's. In step with the server's refills we could take every token
/// just ahead of another client, and never learn of it.
const HELD_RATE: f64 = 0.97;
/// How many calls of a burst may be unanswered. The server's bucket may be emptier than ours,
/// after a restart or through another client, and finding that out should not cost a whole burst.
const BURST_WINDOW: usize = 20;

pub(super) struct Pace {
    quota: Quota,
    rate: f64,
    tokens: f64,
    refilled: Instant,
    last_admitted: Instant,
    /// When the rate last held a call back or proved too high.
    last_strained: Instant,
    /// Whether the callers now queueing have run the bucket dry.
    saturated: bool,
    unanswered: usize,
    backoffs: u64,
    /// Slots of saturated, unthrottled calling still needed before we probe boldly.
    caution: f64,
    /// Slots still to pass before we probe at all.
    hold: f64,
}

/// The circumstances in which a call was admitted.
#[derive(Clone, Copy)]
pub(super) struct Admission {
    backoffs: u64,
    saturated: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Accepted,
    Throttled,
    Unsent,
    Unknown,
}

impl Pace {
    pub(super) fn new(quota: Quota, now: Instant) -> Self {
        Self {
            quota,
            rate: quota.rate,
            tokens: quota.burst.into(),
            refilled: now,
            last_admitted: now,
            last_strained: now,
            saturated: false,
            unanswered: 0,
            backoffs: 0,
            caution: 0.,
            hold: 0.,
        }
    }

    pub(super) fn rate(&self) -> f64 {
        self.rate
    }

    /// Admits a call, or says when to ask again.
    pub(super) fn admit(&mut self, now: Instant) -> Result<Admission, Instant> {
        self.refill(now);
        if (now - self.last_strained).as_secs_f64() * self.quota.rate > MEMORY && !self.saturated {
            // What an earlier burst taught us may no longer be true.
            self.rate = self.quota.rate;
            (self.caution, self.hold) = (0., 0.);
        }
        if self.tokens < 1. {
            self.saturated = true;
            self.last_strained = now;
            return Err(now + self.time_for(1. - self.tokens));
        }
        // Twice the rate, so that slow answers delay the burst and don't forfeit it.
        let paced = self.last_admitted + self.time_for(0.5);
        if self.unanswered >= BURST_WINDOW && !self.saturated && now < paced {
            return Err(paced);
        }
        let admission = Admission { backoffs: self.backoffs, saturated: self.saturated };
        self.tokens -= 1.;
        self.unanswered += 1;
        self.last_admitted = now;
        Ok(admission)
    }

    pub(super) fn end_of_queue(&mut self) {
        self.saturated = false;
    }

    pub(super) fn settle(&mut self, admission: Admission, outcome: Outcome, now: Instant) {
        self.refill(now);
        self.unanswered -= 1;
        // A call admitted before the last backoff says nothing about the rate since.
        let current = admission.backoffs == self.backoffs;
        match outcome {
            Outcome::Accepted if current && admission.saturated => self.probe(),
            Outcome::Throttled if current => self.back_off(now),
            Outcome::Unsent if current => self.add_tokens(1.),
            _ => {}
        }
    }

    fn probe(&mut self) {
        self.caution -= (self.quota.rate / self.rate).max(1.);
        if self.hold > 0. {
            self.hold -= 1.;
            return;
        }
        let boldness = (-self.caution / RAMP).clamp(0., 1.);
        let cautious = CAUTIOUS_STEP * self.rate.max(self.quota.rate);
        let step = cautious + boldness * BOLD_STEP * self.quota.rate;
        self.rate = (self.rate + step).min(self.quota.ceiling.unwrap_or(f64::MAX));
    }

    fn back_off(&mut self, now: Instant) {
        let mut rate = self.rate * BACKOFF;
        if self.caution <= -RAMP && rate > self.quota.rate {
            // Bold probing ran on the server's savings, so it may be far above the server's rate.
            rate = (rate / 2.).max(self.quota.rate);
        }
        // A first throttle near the quota's rate shows that the server's bucket is empty, and not
        // that the quota is wrong. If it is, a second will soon say so.
        let is_borne_out =
            self.caution <= 0. && (self.rate * BACKOFF..=self.rate).contains(&self.quota.rate);
        (self.rate, self.hold) = match is_borne_out {
            true => (self.quota.rate * HELD_RATE, HOLD),
            false => (rate.max(self.quota.rate * FLOOR), 0.),
        };
        self.tokens = 0.;
        self.backoffs += 1;
        self.caution = MEMORY;
        self.last_strained = now;
    }

    fn refill(&mut self, now: Instant) {
        self.add_tokens((now - self.refilled).as_secs_f64() * self.rate);
        self.refilled = now;
    }

    fn add_tokens(&mut self, tokens: f64) {
        self.tokens = (self.tokens + tokens).min(self.quota.burst.into());
    }

    /// Rounded up, or a wait could end with the token not quite there.
    fn time_for(&self, tokens: f64) -> Duration {
        Duration::from_nanos((tokens / self.rate * 1e9).ceil() as u64)
    }
}
