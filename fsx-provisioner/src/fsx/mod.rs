//! The calls to FSx, and the only user of its SDK.

mod account;
mod api;
mod flags;
mod replies;
mod request;

pub use account::{Fsx, Watch};
pub use api::{Answer, Api};
pub use flags::Timing;
