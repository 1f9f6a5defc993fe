//! Callbacks with no cluster behind them.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use parking_lot::Mutex;

use super::{Callbacks, Checkpoint, Clearance, Error, Provenance, RequestCallbacks, Verdict};
use crate::cluster::Severity;

/// The callbacks of a request that was made without a cluster.
#[derive(Default)]
pub(crate) struct Offline(Mutex<Vec<(Severity, String)>>);

impl Offline {
    /// What has been reported so far.
    pub(crate) fn events(&self) -> Vec<(Severity, String)> {
        self.0.lock().clone()
    }
}

impl Callbacks for Offline {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }

    fn report(&self, severity: Severity, _: &str, message: &str) {
        self.0.lock().push((severity, message.into()));
    }

    fn annotate<'a>(&'a self, _: &'a str, _: &'a str) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }
}

impl RequestCallbacks for Offline {
    fn save(&self, _: Checkpoint, _: Duration) -> BoxFuture<'_, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }

    fn is_held<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<bool, Error>> {
        Box::pin(async { Ok(false) })
    }

    fn reserve<'a>(&'a self, _: &'a str) -> BoxFuture<'a, Result<Box<dyn Send>, Error>> {
        Box::pin(async { Ok(Box::new(()) as Box<dyn Send>) })
    }

    fn withdrawn(&self) -> BoxFuture<'_, ()> {
        Box::pin(std::future::pending())
    }

    fn vouch(&self, _: &str, _: Provenance) {}

    fn may_remove(self: Arc<Self>, storage_id: &str) -> BoxFuture<'_, Result<Verdict, Error>> {
        Box::pin(async {
            Ok(Verdict::Remove(Clearance { storage_id: storage_id.into(), callbacks: self }))
        })
    }

    fn leave_unresolved<'a>(&'a self, _: &'a str, _: &'a str) -> BoxFuture<'a, Result<(), Error>> {
        Box::pin(async { Ok(()) })
    }
}
