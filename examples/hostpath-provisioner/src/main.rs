//! A provisioner that makes one directory per volume, for a cluster of one machine.

mod snapshots;

use std::io::ErrorKind::{DirectoryNotEmpty, NotFound};
use std::path::{Path, PathBuf};
use std::{io, os::unix::fs::PermissionsExt, process::ExitCode, time::Duration};

use clap::Parser;
use provisioner_lib::k8s_openapi::api::core::v1::HostPathVolumeSource;
use provisioner_lib::{Abandoned, Capabilities, Controller, Error, Options, Provisioner};
use provisioner_lib::{DataSource, Snapshot, SnapshotRequest, StoredSnapshot};
use provisioner_lib::{ProvisionRequest, ProvisionedVolume, Volume, commands};
use tokio::fs;

/// Provisions a directory for each claim whose class names example.com/hostpath.
#[derive(Parser)]
#[command(version)]
struct Flags {
    /// Directory that holds the volumes; it is made if need be
    #[arg(long, value_name = "DIR", value_parser = prepare_root)]
    root: PathBuf,
    #[command(flatten)]
    options: Options,
}

fn prepare_root(root: &str) -> io::Result<PathBuf> {
    std::fs::create_dir_all(root).and_then(|()| std::fs::canonicalize(root))
}

struct Hostpath(PathBuf);

impl Hostpath {
    /// Only a direct child of the root, so that neither `..` nor a link can lead outside.
    fn inside(&self, path: &Path) -> Result<PathBuf, Error> {
        let name = path.file_name().filter(|_| path.parent() == Some(&self.0));
        name.map(|name| self.0.join(name))
            .ok_or_else(|| Error::invalid(format!("{path:?} is not in {:?}", self.0)))
    }
}

impl Provisioner for Hostpath {
    async fn provision(&self, request: &ProvisionRequest) -> Result<Volume, Error> {
        let directory = self.0.join(request.volume_name());
        if let Some(DataSource::Snapshot { handle, .. }) = request.source() {
            snapshots::restore(&snapshots::directory(&self.0, handle)?, &directory).await?;
        }
        fs::create_dir_all(&directory).await?;
        // Pods run as any user.
        fs::set_permissions(&directory, PermissionsExt::from_mode(0o777)).await?;
        let path = directory.display().to_string();
        Ok(Volume::new(HostPathVolumeSource { path, type_: None }))
    }

    async fn delete(&self, volume: &ProvisionedVolume) -> Result<(), Error> {
        let spec = volume.pv().spec.as_ref();
        let source = spec.and_then(|spec| spec.host_path.as_ref());
        let path = Path::new(source.map_or("", |source| &source.path));
        snapshots::remove(&self.inside(path)?).await.map_err(|error| cannot_remove(path, error))
    }

    async fn abandon(&self, request: &ProvisionRequest) -> Result<Abandoned, Error> {
        let directory = self.0.join(request.volume_name());
        if request.is_held(&directory.to_string_lossy()).await? {
            return Ok(Abandoned::CannotTell("a PV holds the directory".into()));
        }
        snapshots::fresh_draft(&directory).await?;
        // Only if it is empty: after a restore of etcd, a used volume can look unfinished.
        match fs::remove_dir(&directory).await {
            Ok(()) => Ok(Abandoned::Removed),
            Err(error) if error.kind() == NotFound => Ok(Abandoned::Absent),
            Err(error) if error.kind() == DirectoryNotEmpty => {
                Ok(Abandoned::CannotTell("the directory has files in it".into()))
            }
            Err(error) => Err(cannot_remove(&directory, error)),
        }
    }

    async fn take_snapshot(&self, request: &SnapshotRequest) -> Result<Snapshot, Error> {
        let (name, volume_id) = (request.name(), request.volume_id());
        let (volume, snapshot) =
            (self.inside(&self.0.join(volume_id))?, snapshots::directory(&self.0, name)?);
        snapshots::take(&volume, volume_id, &snapshot).await?;
        snapshots::describe(&snapshot, name)
            .await?
            .ok_or_else(|| Error::unknown("the copy has gone"))
    }

    async fn find_snapshots(&self, request: &SnapshotRequest) -> Result<Vec<Snapshot>, Error> {
        let snapshot = snapshots::directory(&self.0, request.name())?;
        snapshots::fresh_draft(&snapshot).await?;
        Ok(Vec::from_iter(snapshots::describe(&snapshot, request.name()).await?))
    }

    async fn describe_snapshot(&self, stored: &StoredSnapshot) -> Result<Option<Snapshot>, Error> {
        snapshots::describe(&snapshots::directory(&self.0, stored.id())?, stored.id()).await
    }

    async fn delete_snapshot(&self, stored: &StoredSnapshot) -> Result<(), Error> {
        Ok(snapshots::remove(&snapshots::directory(&self.0, stored.id())?).await?)
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities::default().snapshots().snapshotting().visibility_lag(Duration::from_secs(1))
    }
}

fn cannot_remove(directory: &Path, error: io::Error) -> Error {
    Error::unknown(format!("removing {directory:?}: {error}"))
}

#[tokio::main]
async fn main() -> ExitCode {
    let Flags { root, options } = Flags::parse();
    commands::serve(Controller::builder("example.com/hostpath", Hostpath(root)), options).await
}
