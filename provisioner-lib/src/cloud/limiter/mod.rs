//! Pacing of calls to one metered action.

mod pace;
mod quota;

use std::{fmt, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use super::{
    Metrics,
    metrics::{Meter, Share},
    timeout::StoppedClocks,
};
use crate::{
    trail::{self, Delay, LASTING},
    turns::{Ticket, Turnstile},
};
use pace::{Admission, Outcome, Pace};
pub use quota::{InvalidQuota, Quota};

/// Paces calls at the rate that the server turns out to allow.
///
/// A fixed rate is wrong both ways: the quota may have been raised, and other clients share it.
/// So the limiter starts at the documented [`Quota`], slows down when a call is throttled, and
/// speeds up while callers are queueing and calls get through. After a quiet spell it starts afresh.
///
/// Callers are admitted in the order in which they came. Under a controller that holds for each
/// StorageClass: the classes take turns, and first attempts go ahead of retries. While 20 calls of a
/// burst are unanswered, the rest of it goes at twice the steady rate. Clones share one queue.
///
/// ```
/// use provisioner_lib::cloud::{Limiter, Quota};
///
/// # struct Throttled;
/// # async fn create_disk() -> Result<u32, Throttled> { Ok(7) }
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() {
/// let limiter = Limiter::new(Quota::per_second(5, 100));
///
/// let mut permit = limiter.acquire().await;
/// let disk = loop {
///     match create_disk().await {
///         Ok(disk) => break disk,
///         Err(Throttled) => permit = permit.retry().await,
///     }
/// };
/// permit.accepted();
/// # assert_eq!(disk, 7);
/// # }
/// ```
#[derive(Clone)]
pub struct Limiter(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    /// Lets in one caller at a time, to watch the bucket.
    front: Turnstile,
    settled: Notify,
    meter: Meter,
}

struct State {
    pace: Pace,
    queueing: usize,
    rate: Share,
    /// Since when no call has been accepted, if one has been throttled.
    throttled_since: Option<Instant>,
}

impl Limiter {
    /// A limiter with a full bucket.
    pub fn new(quota: Quota) -> Self {
        Self::with_meter(quota, Meter::default())
    }

    /// Like [`new`](Self::new), reporting to `metrics` under `name`.
    pub fn with_metrics(quota: Quota, metrics: &Metrics, name: &str) -> Self {
        Self::with_meter(quota, metrics.meter("limiter", name))
    }

    fn with_meter(quota: Quota, meter: Meter) -> Self {
        let mut rate = meter.rate();
        rate.set(quota.rate);
        let pace = Pace::new(quota, Instant::now());
        Self(Arc::new(Shared {
            state: Mutex::new(State { pace, queueing: 0, rate, throttled_since: None }),
            front: Turnstile::in_all(1),
            settled: Notify::new(),
            meter,
        }))
    }

    /// Waits for a turn to make one call. A caller that gives up has used nothing.
    ///
    /// The clock of an enclosing [`timeout`](super::timeout()) stops meanwhile.
    pub async fn acquire(&self) -> Permit {
        let ticket = self.0.front.ticket(trail::turn());
        let (shared, own) = (self.0.clone(), ticket.clone());
        let _waiting = trail::waiting(move || shared.explain(&own));
        self.queue(ticket).await
    }

    /// The calls a second that are allowed at present.
    pub fn rate(&self) -> f64 {
        self.0.state.lock().pace.rate()
    }

    async fn queue(&self, ticket: Ticket) -> Permit {
        let shared = &*self.0;
        let _guards = (Queueing::new(shared), StoppedClocks::new(), shared.meter.wait());
        let _front = shared.front.enter(ticket.clone()).await;
        loop {
            let settled = shared.settled.notified();
            match shared.update(|state| state.pace.admit(Instant::now())) {
                Ok(admission) => {
                    let (limiter, outcome) = (self.clone(), Outcome::Unknown);
                    return Permit { limiter, ticket, admission, outcome, throttle: None };
                }
                Err(ready) => _ = timeout_at(ready, settled).await,
            }
        }
    }
}

impl Shared {
    fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.state.lock();
        let output = change(&mut state);
        let rate = state.pace.rate();
        state.rate.set(rate);
        output
    }

    fn explain(&self, ticket: &Ticket) -> (Delay, String) {
        let (name, number) =
            (self.meter.name(), self.front.position(ticket).map_or(1, |at| at.number));
        let state = self.state.lock();
        if state.throttled_since.is_some_and(|since| since.elapsed() >= LASTING) {
            return (
                Delay::Trouble,
                format!("{name} is being throttled, and this call is number {number} in line"),
            );
        }
        let seconds = (number as f64 / state.pace.rate()).ceil();
        (
            Delay::Paced,
            format!("number {number} in line for {name}, about {seconds}s at the present rate"),
        )
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").field("rate", &self.rate()).finish_non_exhaustive()
    }
}

struct Queueing<'a>(&'a Shared);

impl<'a> Queueing<'a> {
    fn new(shared: &'a Shared) -> Self {
        shared.state.lock().queueing += 1;
        Self(shared)
    }
}

impl Drop for Queueing<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.queueing -= 1;
        if state.queueing == 0 {
            state.pace.end_of_queue();
        }
    }
}

/// Leave to make one call. Keep it until the server answers, then say how that went.
///
/// Dropping it says that the outcome is unknown, which leaves the rate as it is.
#[must_use = "the limiter learns the server's rate from what its permits report"]
pub struct Permit {
    limiter: Limiter,
    ticket: Ticket,
    admission: Admission,
    outcome: Outcome,
    /// Lasts from the first throttle of this call until its last attempt has ended.
    throttle: Option<trail::Waiting>,
}

impl Permit {
    /// The server did not throttle the call, whatever else it made of it.
    pub fn accepted(mut self) {
        self.outcome = Outcome::Accepted;
    }

    /// The server throttled the call, and it will not be repeated.
    pub fn throttled(mut self) {
        self.outcome = Outcome::Throttled;
    }

    /// The server throttled the call: waits for leave to repeat it, in its old place in the queue.
    pub async fn retry(mut self) -> Permit {
        let (limiter, ticket) = (self.limiter.clone(), self.ticket.clone());
        let throttle = self.throttle.take().unwrap_or_else(|| limiter.0.meter.throttled());
        self.throttled();
        let mut permit = limiter.queue(ticket).await;
        permit.throttle = Some(throttle);
        permit
    }

    /// The call was not sent after all, so the next caller may have its turn.
    pub fn unsent(mut self) {
        self.outcome = Outcome::Unsent;
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let shared = &self.limiter.0;
        shared.update(|state| {
            state.pace.settle(self.admission, self.outcome, Instant::now());
            match self.outcome {
                Outcome::Throttled => _ = state.throttled_since.get_or_insert_with(Instant::now),
                Outcome::Accepted => state.throttled_since = None,
                Outcome::Unsent | Outcome::Unknown => {}
            }
        });
        shared.settled.notify_waiters();
        shared.meter.call(match self.outcome {
            Outcome::Accepted => "ok",
            Outcome::Throttled => "throttled",
            Outcome::Unsent => "unsent",
            Outcome::Unknown => "unknown",
        });
    }
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Permit").finish_non_exhaustive()
    }
}
