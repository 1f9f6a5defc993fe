//! A provisioner that makes one directory per volume, for a cluster of one machine.

use std::io::ErrorKind::{DirectoryNotEmpty, NotFound};
use std::path::{Path, PathBuf};
use std::{io, os::unix::fs::PermissionsExt, process::ExitCode, time::Duration};

use clap::Parser;
use provisioner_lib::k8s_openapi::api::core::v1::HostPathVolumeSource;
use provisioner_lib::{Abandoned, Capabilities, Controller, Error, Options, Provisioner};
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

impl Provisioner for Hostpath {
    async fn provision(&self, request: &ProvisionRequest) -> Result<Volume, Error> {
        let directory = self.0.join(request.volume_name());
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
        // Only a direct child of the root, so that neither `..` nor a link can lead outside.
        let name = path.file_name().filter(|_| path.parent() == Some(&self.0));
        let name =
            name.ok_or_else(|| Error::invalid(format!("{path:?} is not in {:?}", self.0)))?;
        match fs::remove_dir_all(self.0.join(name)).await {
            Err(error) if error.kind() != NotFound => Err(cannot_remove(path, error)),
            _ => Ok(()),
        }
    }

    async fn abandon(&self, request: &ProvisionRequest) -> Result<Abandoned, Error> {
        let directory = self.0.join(request.volume_name());
        if request.is_held(&directory.to_string_lossy()).await? {
            return Ok(Abandoned::CannotTell("a PV holds the directory".into()));
        }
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

    fn capabilities(&self) -> Capabilities {
        Capabilities::default().visibility_lag(Duration::from_secs(1))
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
