//! A backend that its program goes on using, or that several controllers share.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    Abandoned, Attachment, Capabilities, Error, Place, ProvisionRequest, ProvisionedVolume,
    Provisioner, Resize, Resized, Secret, Snapshot, SnapshotRequest, StoredSnapshot, Volume,
};

// A method that fell back to its default here would be lost without a word.
#[warn(clippy::missing_trait_methods)]
impl<P: Provisioner> Provisioner for Arc<P> {
    async fn provision(&self, request: &ProvisionRequest) -> Result<Volume, Error> {
        P::provision(self, request).await
    }

    async fn delete(&self, volume: &ProvisionedVolume) -> Result<(), Error> {
        P::delete(self, volume).await
    }

    async fn abandon(&self, request: &ProvisionRequest) -> Result<Abandoned, Error> {
        P::abandon(self, request).await
    }

    fn capabilities(&self) -> Capabilities {
        P::capabilities(self)
    }

    async fn check_ready(&self) -> Result<(), Error> {
        P::check_ready(self).await
    }

    async fn place(&self, secret: Option<&Secret>) -> Result<Place, Error> {
        P::place(self, secret).await
    }

    async fn should_provision(&self, request: &ProvisionRequest) -> Result<bool, Error> {
        P::should_provision(self, request).await
    }

    async fn should_delete(&self, volume: &ProvisionedVolume) -> Result<bool, Error> {
        P::should_delete(self, volume).await
    }

    async fn attach(
        &self,
        volume: &ProvisionedVolume,
        attachment: &Attachment,
    ) -> Result<BTreeMap<String, String>, Error> {
        P::attach(self, volume, attachment).await
    }

    async fn detach(
        &self,
        volume: &ProvisionedVolume,
        attachment: &Attachment,
    ) -> Result<(), Error> {
        P::detach(self, volume, attachment).await
    }

    async fn resize(&self, volume: &ProvisionedVolume, resize: &Resize) -> Result<Resized, Error> {
        P::resize(self, volume, resize).await
    }

    async fn refresh(&self, volume: &ProvisionedVolume) -> Result<BTreeMap<String, String>, Error> {
        P::refresh(self, volume).await
    }

    async fn take_snapshot(&self, request: &SnapshotRequest) -> Result<Snapshot, Error> {
        P::take_snapshot(self, request).await
    }

    async fn take_group_snapshot(&self, request: &SnapshotRequest) -> Result<Vec<Snapshot>, Error> {
        P::take_group_snapshot(self, request).await
    }

    async fn find_snapshots(&self, request: &SnapshotRequest) -> Result<Vec<Snapshot>, Error> {
        P::find_snapshots(self, request).await
    }

    async fn describe_snapshot(
        &self,
        snapshot: &StoredSnapshot,
    ) -> Result<Option<Snapshot>, Error> {
        P::describe_snapshot(self, snapshot).await
    }

    async fn finish_snapshot(
        &self,
        request: &SnapshotRequest,
        snapshot: &StoredSnapshot,
    ) -> Result<(), Error> {
        P::finish_snapshot(self, request, snapshot).await
    }

    async fn delete_snapshot(&self, snapshot: &StoredSnapshot) -> Result<(), Error> {
        P::delete_snapshot(self, snapshot).await
    }

    async fn while_leading(&self) {
        P::while_leading(self).await
    }
}
