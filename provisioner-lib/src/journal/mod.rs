//! The record of provisions that have begun and have no PV yet, kept in ConfigMaps.
//!
//! A change takes effect in memory at once, and the [`writer`] makes the API server follow. So
//! changes never fail, they only take longer to become durable, and all that arrive during one
//! write share the next.

mod commit;
mod entries;
mod entry;
mod hand_back;
mod location;
mod operator;
#[cfg(test)]
mod properties;
mod segment;
mod writer;

pub(crate) use commit::Commit;
pub(crate) use entries::{Journal, NotAdded};
pub(crate) use entry::{Open, Record, Unresolved};
pub(crate) use location::{Address, FORMAT, Location};
pub(crate) use segment::Tenure;
