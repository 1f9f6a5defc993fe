//! The operations on a volume: each carries out a plan through EC2.

mod attach;
mod create;
mod delete;
mod detach;
mod pair;
pub mod probe;
mod region;
mod resize;
mod retag;
pub mod snapshot;
mod snapshot_tags;

pub use attach::attach;
pub use create::Provision;
pub use delete::{Removal, abandon, delete};
pub use detach::detach;
pub use region::confirm_absence;
pub use resize::{MODIFIER_ANNOTATIONS, resize};
pub use retag::refresh;
