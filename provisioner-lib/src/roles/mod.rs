//! The roles. Each plugs into the runtime through its `install`, and knows no other.

pub mod attach;
pub mod provision;
pub mod resize;
