//! What classes, claims and PVs call for. Nothing here calls AWS or waits.

pub mod backup;
mod links;
mod order;
mod parameters;
pub mod pv;
pub mod restore;
pub mod tags;

pub use links::links;
pub use order::order;
pub use parameters::Network;
pub use pv::DRIVER;
