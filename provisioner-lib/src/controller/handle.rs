//! A controller as its program and its backend see it while it runs.

use std::{
    fmt,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::readiness::Readiness;
use crate::{metrics::status::Status, runtime::Runtime};

/// Reaches a running [`Controller`](crate::Controller), from its backend or from a server of your own.
///
/// It exists before the controller, so that the backend can be made with a clone. Pass another to
/// [`Builder::handle`](crate::Builder::handle). It does not keep the controller alive.
#[derive(Clone, Default)]
pub struct Handle(Arc<Mutex<Weak<Vitals>>>);

pub(super) struct Vitals {
    pub runtime: Arc<Runtime>,
    pub readiness: Readiness,
    pub operations: Vec<String>,
}

impl Handle {
    /// Tries at once all work that waits for a retry, as after a reload of the backend's
    /// configuration. Work that is running goes once more if it does not finish, so a failing call
    /// that always asks for this would never pause. On a standby it does nothing.
    pub fn retry_waiting(&self) {
        self.vitals().inspect(|vitals| vitals.runtime.workers.wake_all());
    }

    /// What `/readyz` answers: whether this replica could do the work, and if not, why.
    pub fn readiness(&self) -> Result<(), String> {
        let vitals = self.vitals().ok_or("the controller is not running")?;
        vitals.readiness.hindrance().map_or(Ok(()), Err)
    }

    /// The JSON that `/status` answers with. `None` before the controller is built and after it ends.
    pub fn status(&self) -> Option<String> {
        Some(serde_json::json!(self.vitals()?.status()).to_string())
    }

    pub(super) fn connect(&self, vitals: &Arc<Vitals>) {
        *self.0.lock() = Arc::downgrade(vitals);
    }

    fn vitals(&self) -> Option<Arc<Vitals>> {
        self.0.lock().upgrade()
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Handle").finish_non_exhaustive()
    }
}

impl Vitals {
    pub(super) fn status(&self) -> Status {
        let Runtime { identity, workers, .. } = &*self.runtime;
        Status {
            driver: identity.driver().into(),
            operations: self.operations.clone(),
            ..workers.status(&identity.name)
        }
    }
}
