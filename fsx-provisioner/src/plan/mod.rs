//! What classes, claims and PVs call for. Nothing here calls AWS or waits.

pub mod backup;
mod goal;
mod links;
mod metadata;
mod order;
mod parameters;
pub mod pv;
pub mod restore;
pub mod tags;
mod tuning;

pub use goal::Goal;
pub use links::links;
pub use order::order;
pub use parameters::Network;
pub use pv::DRIVER;
pub use tuning::preview_attributes;
