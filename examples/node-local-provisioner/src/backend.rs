//! The three methods.

use std::{io, os::unix::fs::PermissionsExt, path::Path, time::Duration};

use provisioner_lib::{
    Abandoned, Capabilities, Clearance, Error, ProvisionRequest, ProvisionedVolume, Provisioner,
    Verdict, Volume, k8s_openapi::api::core::v1::LocalVolumeSource, tracing,
};
use tokio::{
    fs,
    sync::{Mutex, Notify},
    time::timeout,
};

use crate::{capacity::Publisher, disk::Disk};

/// How soon a new class gets this node's capacity, or a failure to publish it is made good.
const REPUBLISH: Duration = Duration::from_secs(15);

pub struct NodeLocal {
    disk: Disk,
    publisher: Publisher,
    /// Held from the look at the budget until the directory is there to be counted.
    spending: Mutex<()>,
    changed: Notify,
}

impl NodeLocal {
    pub fn new(disk: Disk, publisher: Publisher) -> Self {
        Self { disk, publisher, spending: Mutex::default(), changed: Notify::new() }
    }

    fn path(&self, request: &ProvisionRequest) -> String {
        self.disk.path(request.volume_name(), request.claim().bytes).display().to_string()
    }

    async fn remove(&self, clearance: Clearance) -> Result<(), Error> {
        let path = Path::new(clearance.storage_id());
        let foreign = || Error::invalid(format!("{path:?} is not a directory of this provisioner"));
        let removed = fs::remove_dir_all(self.disk.directory(path).ok_or_else(foreign)?.path).await;
        self.changed.notify_one();
        match removed {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }
}

impl Provisioner for NodeLocal {
    async fn provision(&self, request: &ProvisionRequest) -> Result<Volume, Error> {
        let (path, bytes) = (self.path(request), request.claim().bytes);
        if request.claim().access_modes.iter().any(|mode| mode.ends_with("Many")) {
            return Err(Error::invalid(
                "only one node can use a directory, so ask for ReadWriteOnce",
            ));
        }
        let _spending = self.spending.lock().await;
        if !fs::try_exists(&path).await? {
            // The scheduler goes by what was last published, and may send several claims at once.
            let free = self.disk.free().await?;
            if bytes > free {
                let node = &self.publisher.node;
                return Err(Error::reschedule(format!(
                    "{node} has {free} bytes left, short of {bytes}"
                )));
            }
            request.will_make(&path).await?;
            fs::create_dir(&path).await?;
            self.changed.notify_one();
        }
        if request.made().is_some() {
            // Pods run as any user.
            fs::set_permissions(&path, PermissionsExt::from_mode(0o777)).await?;
        }
        Ok(Volume::new(LocalVolumeSource { path, fs_type: None }))
    }

    async fn delete(&self, volume: &ProvisionedVolume) -> Result<(), Error> {
        self.remove(volume.clearance()?).await
    }

    async fn abandon(&self, request: &ProvisionRequest) -> Result<Abandoned, Error> {
        let path = self.path(request);
        if !fs::try_exists(&path).await? {
            return Ok(Abandoned::Absent);
        }
        match request.may_remove(&path).await? {
            Verdict::Remove(clearance) => self.remove(clearance).await.map(|()| Abandoned::Removed),
            Verdict::Keep(reason) => Ok(Abandoned::CannotTell(reason)),
        }
    }

    fn capabilities(&self) -> Capabilities {
        let able = Capabilities::default().node_local(&self.publisher.node).gated_cleanup();
        able.visibility_lag(Duration::from_secs(1))
    }

    async fn while_leading(&self) {
        loop {
            let published = async { self.publisher.publish(self.disk.free().await?).await };
            if let Err(error) = published.await {
                tracing::warn!(%error, "cannot publish this node's capacity");
            }
            _ = timeout(REPUBLISH, self.changed.notified()).await;
        }
    }
}
