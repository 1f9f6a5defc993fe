//! The operator's subcommands, `check` and `orphans`, for a provisioner's own command line.
//!
//! Add [`Command`] as an optional subcommand, implement [`Inspector`], and call [`Command::run`]
//! in place of the controller when one is given.

mod check;
mod command;
mod connect;
mod inspector;
mod manifest;
mod orphans;
mod report;

pub use check::Check;
pub use command::Command;
pub use inspector::{Inspector, Listing, Storage};
pub use orphans::Orphans;
