//! A timeout that does not count time spent queueing.

use std::{future::poll_fn, pin::pin, sync::Arc, task::Poll, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use super::clock::later;

tokio::task_local! {
    /// The clocks of all the timeouts around the running future.
    static CLOCKS: Vec<Arc<Mutex<Clock>>>;
}

/// The error of [`timeout`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("timed out after {0:?}")]
pub struct TimedOut(Duration);

/// Gives `future` a time limit whose clock stops while it waits in a [`Limiter`](super::Limiter).
///
/// In a burst a healthy call can queue for minutes; an ordinary timeout would send it to the back
/// of that queue. The clock stops while any branch of `future` is queueing, and timeouts may nest.
/// It does not stop for other tasks, such as the one that polls for a [`Waiter`](super::Waiter).
///
/// ```
/// use provisioner_lib::cloud::{Limiter, timeout};
/// use std::time::Duration;
///
/// # #[tokio::main(flavor = "current_thread", start_paused = true)]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let one_a_minute = Limiter::new("0.0167:1".parse()?);
/// let two_calls = async {
///     one_a_minute.acquire().await.accepted();
///     one_a_minute.acquire().await.accepted();
/// };
/// timeout(Duration::from_secs(1), two_calls).await?;
/// # Ok(()) }
/// ```
///
/// # Errors
/// When the time is up; `future` is then dropped.
pub async fn timeout<F: Future>(limit: Duration, future: F) -> Result<F::Output, TimedOut> {
    let clock = Arc::new(Mutex::new(Clock { left: limit, since: Instant::now(), stops: 0 }));
    let mut clocks = CLOCKS.try_with(Vec::clone).unwrap_or_default();
    clocks.push(clock.clone());
    let mut future = pin!(CLOCKS.scope(clocks, future));
    let mut alarm = pin!(sleep(limit));
    poll_fn(|cx| {
        if let Poll::Ready(output) = future.as_mut().poll(cx) {
            return Poll::Ready(Ok(output));
        }
        // The clock restarts only while the future is polled, so a stopped one needs no alarm.
        let Some(deadline) = clock.lock().deadline() else {
            return Poll::Pending;
        };
        if alarm.deadline() != deadline {
            alarm.as_mut().reset(deadline);
        }
        alarm.as_mut().poll(cx).map(|()| Err(TimedOut(limit)))
    })
    .await
}

struct Clock {
    /// The time that was left at `since`.
    left: Duration,
    since: Instant,
    stops: usize,
}

impl Clock {
    fn deadline(&self) -> Option<Instant> {
        (self.stops == 0 || self.left.is_zero()).then(|| later(self.since, self.left))
    }

    fn settle(&mut self) {
        let now = Instant::now();
        if self.stops == 0 {
            self.left = self.left.saturating_sub(now - self.since);
        }
        self.since = now;
    }
}

/// Stops the clocks of the enclosing timeouts until it is dropped.
pub(super) struct StoppedClocks(Vec<Arc<Mutex<Clock>>>);

impl StoppedClocks {
    pub(super) fn new() -> Self {
        let clocks = CLOCKS.try_with(Vec::clone).unwrap_or_default();
        for mut clock in clocks.iter().map(|clock| clock.lock()) {
            clock.settle();
            clock.stops += 1;
        }
        Self(clocks)
    }
}

impl Drop for StoppedClocks {
    fn drop(&mut self) {
        for mut clock in self.0.iter().map(|clock| clock.lock()) {
            clock.settle();
            clock.stops -= 1;
        }
    }
}
