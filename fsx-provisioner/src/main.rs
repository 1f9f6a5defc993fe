//! Provisions Amazon FSx for Lustre file systems.
//!
//! [`model`] is the bottom layer. On it stand [`plan`], which decides and calls nothing, and
//! [`fsx`], which calls and decides nothing. [`ops`] uses both, and [`backend`] offers it to the
//! framework.

mod backend;
mod flags;
mod fsx;
mod inspect;
mod model;
mod ops;
mod plan;

use std::{error::Error, process::ExitCode};

use clap::Parser;
use provisioner_lib::{Controller, aws, prometheus::Registry, shutdown_signal};

use crate::{backend::Lustre, flags::Flags, fsx::Fsx, plan::DRIVER};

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
