//! One attempt at a request, and the steps that making and abandoning its file system share.

use provisioner_lib::{Clearance, Error, Provenance, ProvisionRequest};

use super::{
    delete::{Removal, remove},
    progress::Progress,
};
use crate::{
    fsx::Fsx,
    model::{FileSystem, State},
};

pub struct Provision<'a> {
    pub(super) fsx: &'a Fsx,
    pub(super) request: &'a ProvisionRequest,
    pub(super) progress: Progress,
}

impl<'a> Provision<'a> {
    pub fn new(fsx: &'a Fsx, request: &'a ProvisionRequest) -> Self {
        Self { fsx, request, progress: Progress::of(request) }
    }

    /// The file systems with the request's tag, fittest first, but for those that it has left.
    pub(super) async fn tagged(&self) -> Result<Vec<FileSystem>, Error> {
        let mut tagged = self.fsx.tagged(self.request.volume_name()).await?;
        tagged.retain(|fs| !self.progress.kept.contains(&fs.id));
        Ok(tagged)
    }

    /// Only for a fresh description, which the inventory's are not.
    pub(super) fn vouch(&self, fs: &FileSystem) {
        // Not for FAILED, which a file system can become after years of use.
        if fs.state == State::Creating {
            self.request.vouch(&fs.id, Provenance::NeverUsable);
        } else if fs.created.is_some_and(|time| self.request.predates(time)) {
            self.request.vouch(&fs.id, Provenance::Made);
        }
    }

    pub(super) async fn remove(&self, clearance: &Clearance) -> Result<Removal, Error> {
        let message = format!("Deleting {}", clearance.storage_id());
        remove(self.fsx, clearance, || self.request.inform("DeletingFileSystem", &message)).await
    }

    pub(super) async fn while_wanted<T>(&self, wait: impl Future<Output = T>) -> Result<T, Error> {
        tokio::select! {
            outcome = wait => Ok(outcome),
            () = self.request.withdrawn() => Err(Error::unknown("the claim has been withdrawn")),
        }
    }
}
