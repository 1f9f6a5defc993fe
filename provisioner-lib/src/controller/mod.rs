//! The controller: it installs the roles, and runs each while it holds that role's Lease.

mod builder;
mod connection;
mod error;
mod handle;
mod leases;
mod permissions;
mod readiness;
mod run;
mod setup;

pub use builder::Builder;
pub(crate) use connection::Connection;
pub use error::RunError;
pub use handle::Handle;
pub use run::Controller;
