//! The controller: it installs the roles, and runs each while it holds that role's Lease.

mod builder;
mod error;
mod leases;
mod permissions;
mod readiness;
mod run;
mod setup;

pub use builder::Builder;
pub use error::RunError;
pub use run::Controller;
