//! What a request for a new volume can also ask of the controller.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};

use super::{Callbacks, Error, Provenance, Verdict};

/// A little progress that a backend keeps in the journal, beside the request.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The CSI handle or path of the storage, once known. Operators see it in unresolved entries,
    /// and the framework uses it to recognise a PV that another controller made for the storage.
    /// While it is set the storage is taken to exist, whatever a call's error says; clear it once
    /// the storage is gone.
    pub storage_id: Option<String>,
    /// Anything else, in the backend's own format. No secrets.
    pub data: Option<String>,
    /// Apart from `storage_id`, where the framework also records storage that was only found.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) made: Option<String>,
    /// Storage that other requests and deletions must wait for, while the entry is open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reserved: Option<String>,
}

pub(crate) trait RequestCallbacks: Callbacks {
    /// Takes effect when called; the future only waits until it is durable. The write may wait
    /// for company for as long as `patience`.
    fn save(&self, checkpoint: Checkpoint, patience: Duration) -> BoxFuture<'_, Result<(), Error>>;
    fn is_held<'a>(&'a self, storage_id: &'a str) -> BoxFuture<'a, Result<bool, Error>>;
    /// The storage is held until the answer is dropped, by when the checkpoint must name it.
    fn reserve<'a>(&'a self, storage_id: &'a str) -> BoxFuture<'a, Result<Box<dyn Send>, Error>>;
    fn withdrawn(&self) -> BoxFuture<'_, ()>;
    fn vouch(&self, storage_id: &str, provenance: Provenance);
    fn may_remove(self: Arc<Self>, storage_id: &str) -> BoxFuture<'_, Result<Verdict, Error>>;
    fn leave_unresolved<'a>(
        &'a self,
        storage_id: &'a str,
        reason: &'a str,
    ) -> BoxFuture<'a, Result<(), Error>>;
}
