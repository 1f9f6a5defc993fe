//! What a cluster needs for snapshots, besides the provisioner: the resource definitions, and a
//! stand-in for the snapshot-controller.

mod controller;
mod definitions;
mod objects;

pub use controller::SnapshotController;
pub use objects::restore_of;
