//! What classes, claims and PVs call for. Nothing here calls AWS or waits.

mod order;
mod parameters;
pub mod pv;
pub mod tags;

pub use order::order;
pub use parameters::Network;
pub use pv::DRIVER;
