//! The library's side of the directory scenarios: a backend that waits, then makes a directory. Like
//! its Go peer it calls the file system directly, and like the AWS provisioners it has one thread.

use std::{fs, io, path::PathBuf, time::Duration};

use clap::Parser;
use provisioner_lib::{
    Abandoned, Controller, Error, Options, ProvisionRequest, ProvisionedVolume, Provisioner,
    Volume, k8s_openapi::api::core::v1::HostPathVolumeSource, parse_duration, shutdown_signal,
};

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    backend: Directories,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Directories {
    /// Directory that holds the volumes
    #[arg(long)]
    root: PathBuf,
    /// How long each volume takes
    #[arg(long, value_parser = parse_duration)]
    delay: Duration,
}

impl Directories {
    fn remove(&self, name: &str) -> Result<Abandoned, Error> {
        match fs::remove_dir_all(self.root.join(name)) {
            Ok(()) => Ok(Abandoned::Removed),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Abandoned::Absent),
            Err(error) => Err(error.into()),
        }
    }
}

impl Provisioner for Directories {
    async fn provision(&self, request: &ProvisionRequest) -> Result<Volume, Error> {
        tokio::time::sleep(self.delay).await;
        let directory = self.root.join(request.volume_name());
        fs::create_dir_all(&directory)?;
        Ok(Volume::new(HostPathVolumeSource { path: directory.display().to_string(), type_: None }))
    }

    async fn delete(&self, volume: &ProvisionedVolume) -> Result<(), Error> {
        self.remove(volume.name()).map(drop)
    }

    async fn abandon(&self, request: &ProvisionRequest) -> Result<Abandoned, Error> {
        self.remove(request.volume_name())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let Flags { backend, options } = Flags::parse();
    options.logging.init();
    let controller = Controller::builder("example.com/directory", backend).options(options);
    Ok(controller.run(shutdown_signal()).await?)
}
