//! Waiting for a change to be stored.

use tokio::sync::watch;

use crate::{
    cluster::ApiError,
    trail::{self, Delay},
};

#[derive(Default)]
pub(crate) struct Progress {
    /// Changes up to this number are stored.
    pub durable: u64,
    pub trouble: Option<ApiError>,
}

/// One change, by its number.
#[must_use]
pub(crate) struct Commit(pub(super) Option<(watch::Receiver<Progress>, u64)>);

impl Commit {
    /// A write is retried until it succeeds.
    pub(crate) async fn durable(self) {
        _ = self.until(|_| false).await;
    }

    pub(super) async fn first_try(self) -> Result<(), ApiError> {
        self.until(|progress| progress.trouble.is_some()).await
    }

    async fn until(self, gives_up: fn(&Progress) -> bool) -> Result<(), ApiError> {
        let Some((mut progress, change)) = self.0 else { return Ok(()) };
        let latest = progress.clone();
        let _waiting = trail::waiting(move || match &latest.borrow().trouble {
            Some(error) => (Delay::Trouble, format!("the journal is held up: {error}")),
            None => (Delay::Trouble, "the API server has yet to answer the journal".into()),
        });
        if let Ok(now) = progress.wait_for(|now| now.durable >= change || gives_up(now)).await {
            return now.trouble.clone().filter(|_| now.durable < change).map_or(Ok(()), Err);
        }
        // The term is over, and so is the caller's right to go on.
        std::future::pending().await
    }
}
