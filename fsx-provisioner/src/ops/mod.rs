//! The operations on a file system: each carries out a plan through FSx.

mod abandon;
mod attempt;
pub mod backup;
mod create;
mod delete;
mod link;
pub mod probe;
mod progress;
mod provision;
mod resize;
mod restore;
mod retag;

pub use attempt::Provision;
pub use delete::{Removal, remove};
pub use resize::resize;
pub use retag::refresh;
