//! One unbroken spell as leader.

use std::{pin::pin, sync::Arc, task::Poll, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(crate) struct Term(Arc<Shared>);

struct Shared {
    era: String,
    began: Instant,
    /// `None` without an election, until the term is ended.
    deadline: Mutex<Option<Instant>>,
    ended: CancellationToken,
}

impl Term {
    pub(super) fn until(deadline: Instant, era: String) -> Self {
        Self::new(Some(deadline), era)
    }

    /// The endless term of an instance that runs alone.
    pub(crate) fn unelected() -> Self {
        Self::new(None, "unelected".into())
    }

    fn new(deadline: Option<Instant>, era: String) -> Self {
        Self(Arc::new(Shared {
            era,
            began: Instant::now(),
            deadline: Mutex::new(deadline),
            ended: CancellationToken::new(),
        }))
    }

    /// The same for all terms between which no other implementation held the Lease.
    pub(crate) fn era(&self) -> &str {
        &self.0.era
    }

    /// Goes by the clock, so it is right even in a process that has just been unfrozen.
    pub(crate) fn is_current(&self) -> bool {
        self.0.deadline.lock().is_none_or(|deadline| Instant::now() < deadline)
    }

    /// Polls `work` only while the term is current. After that it waits to be dropped.
    pub(crate) async fn confine<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        std::future::poll_fn(|context| {
            if self.is_current() { work.as_mut().poll(context) } else { Poll::Pending }
        })
        .await
    }

    /// Moves the deadline, unless it has passed: work may have been stopped for good by then.
    pub(super) fn extend(&self, until: Instant) {
        let mut deadline = self.0.deadline.lock();
        if deadline.is_some_and(|deadline| Instant::now() < deadline) {
            *deadline = Some(until);
        }
    }

    pub(crate) fn end(&self) {
        *self.0.deadline.lock() = Some(self.0.began);
        self.0.ended.cancel();
    }

    pub(crate) fn end_on_drop(&self) -> impl Drop + use<> {
        struct Guard(Term);
        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.end();
            }
        }
        Guard(self.clone())
    }

    /// Completes when the term is over, with about how long the process had just stood still.
    pub(crate) async fn final_stall(&self) -> Duration {
        loop {
            let awake = Instant::now();
            if timeout(Duration::from_secs(1), self.lapsed()).await.is_ok() {
                return awake.elapsed();
            }
        }
    }

    /// Completes when the term is over.
    pub(crate) async fn lapsed(&self) {
        while self.is_current() {
            let deadline = *self.0.deadline.lock();
            match deadline {
                Some(deadline) => drop(timeout_at(deadline, self.0.ended.cancelled()).await),
                None => self.0.ended.cancelled().await,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{advance, sleep};

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_late_renewal_does_not_revive_a_term() {
        let term = Term::until(Instant::now() + SECOND, String::new());
        term.extend(Instant::now() + 2 * SECOND);
        advance(SECOND).await;
        assert!(term.is_current());
        advance(SECOND).await;
        term.extend(Instant::now() + SECOND);
        assert!(!term.is_current());
    }

    #[tokio::test(start_paused = true)]
    async fn work_takes_no_step_after_the_deadline() {
        let term = Term::until(Instant::now() + 5 * SECOND, String::new());
        let mut steps = 0;
        let work = async {
            loop {
                sleep(2 * SECOND).await;
                steps += 1;
            }
        };
        timeout(60 * SECOND, term.confine(work)).await.unwrap_err();
        assert_eq!(steps, 2);
    }
}
