//! What classes, claims, PVs and flags call for. Nothing here calls AWS or waits.

pub mod advice;
mod driver;
mod flags;
mod goal;
pub mod group;
pub mod in_tree;
pub mod node_local;
mod parameters;
pub mod pv;
mod spec;
pub mod tags;
mod tokens;

pub use driver::{DEVICE_PATH, DRIVER};
pub use flags::VolumeFlags;
pub use goal::Goal;
pub use parameters::{Remark, snapshot_order};
pub use spec::{Spec, plain_order, source};
pub use tokens::tokens;
