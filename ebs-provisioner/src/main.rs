//! Provisions Amazon EBS volumes, in place of the stock CSI driver's controller or beside it.
//!
//! A request becomes a [`spec::Spec`] with no call to AWS. [`provision`] makes exactly one volume
//! of it through [`ec2`], [`pv`] describes that to Kubernetes, and [`removal`] deletes it.
//! In between, [`attach`] moves it from node to node.

mod advice;
mod attach;
mod backend;
mod ec2;
mod flags;
mod in_tree;
mod inspect;
mod parameters;
mod placement;
mod provision;
mod pv;
mod region;
mod removal;
mod resize;
mod retag;
mod spec;
mod tags;
mod template;

use std::{error::Error, process::ExitCode};

use clap::Parser;
use provisioner_lib::{Controller, aws, prometheus::Registry, shutdown_signal};

use crate::{backend::Ebs, flags::Flags};

/// The stock driver's name. Its node plugin mounts our volumes, whatever we are called.
const DRIVER: &str = "ebs.csi.aws.com";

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
