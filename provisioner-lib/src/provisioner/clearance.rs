//! How a backend's own removals pass the gate.

use std::{fmt, sync::Arc};

use super::{Callbacks, Error};

/// What a backend knows of storage that shows it to be empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Provenance {
    /// A fresh description shows that it is still being made. A failed state does not show as much,
    /// unless storage can reach it only while it is being made.
    NeverUsable,
    /// A call with this request made it. Storage that was found under the request's name, or came
    /// back for a replayed token, may be older than the request and full of data.
    Made,
}

/// The answer of [`ProvisionRequest::may_remove`](super::ProvisionRequest::may_remove).
#[derive(Debug)]
#[must_use]
pub enum Verdict {
    /// The storage may be removed.
    Remove(Clearance),
    /// It must be kept, for the reason given.
    Keep(String),
}

/// Leave to destroy one piece of storage. A function that takes the id from this, and from nowhere
/// else, cannot delete what the framework would keep.
pub struct Clearance {
    pub(crate) storage_id: String,
    pub(crate) callbacks: Arc<dyn Callbacks>,
}

impl Clearance {
    /// The storage that may be destroyed.
    pub fn storage_id(&self) -> &str {
        &self.storage_id
    }

    /// Checks that this process still leads and that the storage may still be destroyed. Call it
    /// after any wait, just before the call that destroys.
    pub async fn confirm(&self) -> Result<(), Error> {
        self.callbacks.confirm().await
    }
}

impl fmt::Debug for Clearance {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Clearance").field(&self.storage_id).finish()
    }
}
