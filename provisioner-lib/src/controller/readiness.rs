//! Whether this replica could do the work, and if not, why.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::{
    backoff::Backoff,
    runtime::{Runtime, Watches},
    text,
};

/// A call that is throttled without end must still say so.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub(super) struct Readiness {
    watches: Arc<Watches>,
    /// `None` for good once the backend's check has passed: a later outage is no reason to restart
    /// or to hold up a roll-out.
    backend_trouble: Arc<Mutex<Option<String>>>,
}

impl Readiness {
    pub(super) fn new(watches: Arc<Watches>) -> Self {
        let trouble = Some("the backend has yet to answer its check".into());
        Self { watches, backend_trouble: Arc::new(Mutex::new(trouble)) }
    }

    /// Why it is not ready, if it is not.
    pub(super) fn hindrance(&self) -> Option<String> {
        let loading = || (!self.watches.are_loaded()).then(|| "caches are loading".into());
        self.backend_trouble.lock().clone().or_else(loading)
    }

    /// Returns once the backend's check has passed.
    pub(super) async fn wait_for_backend(&self, runtime: &Runtime) {
        for pause in Backoff::PLUMBING.delays() {
            if !runtime.options.wait_for_backend || self.backend_trouble.lock().is_none() {
                break;
            }
            let cause = match timeout(PATIENCE, runtime.backend.check_ready()).await {
                Ok(Ok(())) => break,
                Ok(Err(failure)) => text::for_log(&failure.message),
                Err(_) => format!("it is throttled, or has had no answer in {PATIENCE:?}"),
            };
            let trouble = format!("the backend's check fails: {cause}");
            if self.backend_trouble.lock().replace(trouble.clone()).as_ref() != Some(&trouble) {
                tracing::warn!("not ready, and taking no Lease, while {trouble}");
            }
            sleep(pause).await;
        }
        *self.backend_trouble.lock() = None;
    }
}
