//! A provisioner's command line: its `main`, and the operator's subcommands.
//!
//! [`Program`] is the usual `main`. For a command line of your own making, add [`Command`] as an
//! optional subcommand, implement [`Inspector`], and call [`main`], or with no subcommands [`serve`].

mod check;
mod command;
mod command_line;
mod connect;
mod documents;
mod inspector;
mod manifest;
mod orphans;
mod probe;
mod program;
mod report;
mod secrets;
mod status;
mod stray_snapshots;
mod usual_main;
#[cfg(feature = "aws-commands")]
mod values;

pub use check::Check;
pub use command::Command;
pub use inspector::{Inspector, Listing, Storage};
pub use orphans::Orphans;
pub use program::{arguments, main, serve};
pub use status::Status;
pub use usual_main::{Context, Program};

pub use crate::finding::Finding;
#[cfg(feature = "aws-commands")]
pub use values::Values;
