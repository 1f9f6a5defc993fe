//! The calls to FSx, and the only user of the SDKs.

mod account;
mod api;
mod backups;
mod flags;
mod links;
mod network;
mod replies;
mod request;
mod updates;

pub use account::{Fsx, Watch};
pub use api::{Answer, Api};
pub use flags::Timing;
pub use network::Placed;
