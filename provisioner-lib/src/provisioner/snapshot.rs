//! The snapshots that a backend takes, and gets back to follow and delete.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use super::{Callbacks, Clearance, Error, Offline, Secret};
use crate::cluster::Severity;

/// A snapshot of one volume, as the storage describes it.
///
/// ```
/// use provisioner_lib::Snapshot;
///
/// let cut = std::time::SystemTime::now();
/// let snapshot = Snapshot::new("snap-1", "disk-7", cut).bytes(1 << 30).pending("40%");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Snapshot {
    pub(crate) id: String,
    pub(crate) volume_id: String,
    pub(crate) cut: SystemTime,
    pub(crate) bytes: Option<u64>,
    pub(crate) state: SnapshotState,
    pub(crate) look_again: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SnapshotState {
    Pending(String),
    Ready,
    Failed(String),
}

impl Snapshot {
    /// A snapshot that can be restored. It holds the volume as it was at the time `cut`.
    pub fn new(id: impl Into<String>, volume_id: impl Into<String>, cut: SystemTime) -> Self {
        let (id, volume_id) = (id.into(), volume_id.into());
        Self { id, volume_id, cut, bytes: None, state: SnapshotState::Ready, look_again: None }
    }

    /// The least size of a volume that is restored from it.
    pub fn bytes(mut self, bytes: u64) -> Self {
        self.bytes = Some(bytes);
        self
    }

    /// It cannot be restored yet. `progress` goes into events.
    pub fn pending(mut self, progress: impl Into<String>) -> Self {
        self.state = SnapshotState::Pending(progress.into());
        self
    }

    /// It will never be usable.
    pub fn failed(mut self, cause: impl Into<String>) -> Self {
        self.state = SnapshotState::Failed(cause.into());
        self
    }

    /// The time from one description of a pending snapshot to the next, which otherwise grows from
    /// 1 to 15 seconds. Give zero if a [`Waiter`](crate::cloud::Waiter) paces them.
    pub fn look_again_after(mut self, delay: Duration) -> Self {
        self.look_again = Some(delay);
        self
    }

    /// Its handle.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn has_failed(&self) -> bool {
        matches!(self.state, SnapshotState::Failed(_))
    }
}

/// An existing snapshot, to describe, finish or delete.
pub struct StoredSnapshot {
    pub(crate) id: String,
    pub(crate) secret: Option<Secret>,
    /// Whether the gate has let its deletion through.
    pub(crate) is_cleared: bool,
    pub(crate) callbacks: Arc<dyn Callbacks>,
}

impl StoredSnapshot {
    /// A snapshot with no cluster behind it, for a backend's unit tests.
    pub fn offline(id: impl Into<String>) -> Self {
        let callbacks = Arc::new(Offline::default());
        Self { id: id.into(), secret: None, is_cleared: true, callbacks }
    }

    /// Its handle. An administrator may have typed it, so check its form.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The secret that its content or class names, if any.
    pub fn secret(&self) -> Option<&Secret> {
        self.secret.as_ref()
    }

    /// Leave to destroy it. Only [`delete_snapshot`](crate::Provisioner::delete_snapshot) gets it.
    pub fn clearance(&self) -> Result<Clearance, Error> {
        let clearance =
            Clearance { storage_id: self.id.clone(), callbacks: self.callbacks.clone() };
        let refusal = || Error::invalid(format!("{} is not to be deleted", self.id));
        self.is_cleared.then_some(clearance).ok_or_else(refusal)
    }

    /// Puts a Warning on the snapshot and its content, in the background.
    pub fn warn(&self, reason: &str, message: &str) {
        self.callbacks.report(Severity::Warning, reason, message);
    }
}

impl fmt::Debug for StoredSnapshot {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("StoredSnapshot").field(&self.id).finish()
    }
}
