//! Provisions Amazon FSx for Lustre file systems.
//!
//! [`parameters`], [`capacity`] and [`tags`] turn a class and a claim into a request, and call
//! nothing. [`fsx`] makes one account's calls. [`provision`], [`expand`] and [`remove`] decide
//! which to make, and [`backend`] offers them to the framework.

mod backend;
mod capacity;
mod expand;
mod file_system;
mod flags;
mod fsx;
mod growth;
mod inspect;
mod parameters;
mod provision;
mod remove;
mod tags;

use std::{error::Error, process::ExitCode};

use clap::Parser;
use provisioner_lib::{Controller, aws, prometheus::Registry, shutdown_signal};

use crate::{backend::Lustre, flags::Flags, fsx::Fsx};

/// The stock CSI driver, whose node plugin mounts our volumes under any provisioner name.
const DRIVER: &str = "fsx.csi.aws.com";

// The work is nearly all waiting, and a thread for each of the node's cores would only take memory.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let flags = Flags::parse();
    flags.controller.logging.init();
    if let Some(command) = &flags.command {
        return command.run(&flags.controller, &flags).await;
    }
    match serve(flags).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(flags: Flags) -> Result<(), Box<dyn Error>> {
    let Flags { extra_tags, timing, aws, controller, .. } = flags;
    let registry = Registry::new();
    let metrics = aws::Metrics::register(&registry)?;
    let helpers = metrics.cloud().clone();
    let connect = move |account| Fsx::new(account, timing, &helpers);
    let accounts = aws::Accounts::load(&aws, aws::fsx::ACTIONS, &metrics, connect).await?;
    let backend = Lustre::new(accounts, extra_tags.unwrap_or_default());
    let controller = Controller::builder(DRIVER, backend).options(controller).registry(registry);
    Ok(controller.run(shutdown_signal()).await?)
}
