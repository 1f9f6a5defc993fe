//! Sharing a limited thing between StorageClasses.
//!
//! In one line, a thousand bad claims of one class hold up the next claim of any other. Here each
//! class has its own line, the lines take turns, and fresh work goes ahead of retries.

mod lines;
mod places;
mod turnstile;

pub(crate) use lines::{Ticket, Turn};
pub(crate) use places::{Places, Position};
pub(crate) use turnstile::Turnstile;
