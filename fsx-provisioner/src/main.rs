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

use std::process::ExitCode;

use clap::Parser;
use provisioner_lib::commands;

use crate::{backend::Lustre, flags::Flags};

// The work is nearly all waiting, and a thread for each of the node's cores would only take memory.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let flags = Flags::parse_from(commands::arguments());
    let backend = async |registry: &_| Lustre::new(&flags, registry).await;
    commands::main(flags.command.as_ref(), &flags.controller, &flags, backend).await
}
