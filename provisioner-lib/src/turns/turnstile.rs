//! [`Places`] for futures to wait on.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout_at},
};

use super::{
    lines::{Ticket, Turn},
    places::{Places, Position},
};

#[derive(Clone)]
pub(crate) struct Turnstile(Arc<Mutex<Places<oneshot::Sender<()>>>>);

/// A place, or a spot in line for one, until it is dropped.
pub(crate) struct Entry<'a> {
    turnstile: &'a Turnstile,
    ticket: Ticket,
}

impl Turnstile {
    pub(crate) fn per_class(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Places::per_class(limit))))
    }

    pub(crate) fn in_all(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Places::in_all(limit))))
    }

    pub(crate) fn ticket(&self, turn: Turn) -> Ticket {
        self.0.lock().ticket(turn)
    }

    pub(crate) async fn enter(&self, ticket: Ticket) -> Entry<'_> {
        let (admit, mut admitted) = oneshot::channel();
        self.0.lock().join(&ticket, admit);
        let entry = Entry { turnstile: self, ticket };
        let opening = self.admit();
        if admitted.try_recv().is_err() {
            // Boxed, since most callers never wait.
            Box::pin(self.wait(admitted, opening)).await;
        }
        entry
    }

    /// Waits behind those who are waiting now.
    pub(crate) async fn give_way(&self) {
        let Some(turn) = self.0.lock().longest_line() else { return };
        self.enter(self.ticket(turn)).await;
    }

    pub(crate) fn position(&self, ticket: &Ticket) -> Option<Position> {
        self.0.lock().position(ticket)
    }

    async fn wait(&self, mut admitted: oneshot::Receiver<()>, mut opening: Option<Instant>) {
        while let Some(time) = opening {
            if timeout_at(time, &mut admitted).await.is_ok() {
                return;
            }
            opening = self.admit();
        }
        _ = admitted.await;
    }

    /// Lets in all who have a place, and says when to do so again.
    fn admit(&self) -> Option<Instant> {
        let mut places = self.0.lock();
        while let Some(admit) = places.admit() {
            _ = admit.send(());
        }
        places.next_look()
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        self.turnstile.0.lock().leave(&self.ticket);
        self.turnstile.admit();
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures::FutureExt;
    use tokio::time::timeout;

    use super::*;

    fn ticket(turnstile: &Turnstile, class: &str) -> Ticket {
        turnstile.ticket(Turn { class: class.into(), is_retry: false })
    }

    #[tokio::test(start_paused = true)]
    async fn work_that_hangs_holds_up_only_its_own_class() {
        let (turnstile, start) = (Turnstile::per_class(1), Instant::now());
        let _hanging = turnstile.enter(ticket(&turnstile, "bad")).await;
        drop(turnstile.enter(ticket(&turnstile, "good")).await);
        assert_eq!(start.elapsed().as_secs(), 2);
        let second = turnstile.enter(ticket(&turnstile, "bad"));
        assert!(timeout(Duration::from_secs(3600), second).await.is_err());
    }

    #[tokio::test(start_paused = true)]
    async fn a_limit_in_all_holds_for_good_and_a_caller_who_gives_up_takes_nothing() {
        let turnstile = Turnstile::in_all(1);
        let hanging = turnstile.enter(ticket(&turnstile, "bad")).await;
        let other = turnstile.enter(ticket(&turnstile, "good"));
        assert!(timeout(Duration::from_secs(3600), other).await.is_err());
        drop(hanging);
        assert!(turnstile.enter(ticket(&turnstile, "bad")).now_or_never().is_some());
    }
}
