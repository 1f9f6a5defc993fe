//! Provisions Amazon EBS volumes, in place of the stock CSI driver's controller or beside it.
//!
//! [`model`] is the bottom layer. On it stand [`plan`], which decides and calls nothing, and
//! [`ec2`], which calls and decides nothing. [`ops`] uses both, and [`backend`] offers it to the
//! framework.

mod backend;
mod ec2;
mod flags;
mod inspect;
mod model;
mod ops;
mod plan;

use std::{error::Error, process::ExitCode};

use clap::Parser;
use provisioner_lib::{Controller, aws, prometheus::Registry, shutdown_signal};

use crate::{
    backend::Ebs,
    flags::Flags,
    plan::{DRIVER, in_tree},
};

// The work is nearly all waiting, and a thread for each of the node's cores would only take memory.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let flags = Flags::parse();
    flags.controller.logging.init();
    if let Some(command) = &flags.command {
        return command.run(&flags.controller, &flags).await;
    }
    if let Err(error) = run(flags).await {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

async fn run(flags: Flags) -> Result<(), Box<dyn Error>> {
    let registry = Registry::new();
    let backend = Ebs::new(&flags, aws::Metrics::register(&registry)?).await?;
    let is_stock = flags.controller.provisioner_name.as_deref().is_none_or(|name| name == DRIVER);
    let mut controller = Controller::builder(DRIVER, backend).options(flags.controller);
    if is_stock {
        controller = controller.additional_name(in_tree::PLUGIN);
    }
    Ok(controller.registry(registry).run(shutdown_signal()).await?)
}
