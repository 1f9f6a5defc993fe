//! The roles. Each plugs into the runtime through its `install`, and knows no other.

pub(crate) mod attach;
pub(crate) mod provision;
pub(crate) mod resize;
pub(crate) mod snapshot;
