//! Helpers that keep a burst of work from becoming a burst of API calls.
//!
//! A cloud API meters its callers, and the obvious program (call, retry when throttled, poll until
//! done, all once per resource) spends its quota on retries and polls. Each helper removes one of
//! those costs. None knows Kubernetes or any one cloud, and each works alone.
//!
//! | Helper | Job |
//! |---|---|
//! | [`Limiter`] | Paces calls at the rate that the server turns out to allow |
//! | [`Waiter`] | Polls for any number of resources with one describe per interval |
//! | [`Batcher`] | Merges calls that share a key |
//! | [`Inventory`] | Answers look-ups by name from a polled listing |
//!
//! All need a Tokio runtime with time enabled, and follow its paused clock in tests. Any of their
//! futures may be dropped at any point. A callback that panics counts as one failed call.

mod batcher;
mod clock;
mod error;
mod inventory;
mod limiter;
mod metrics;
mod timeout;
mod waiter;

pub use batcher::{Batcher, BatcherOptions};
pub use error::{BatchError, CallError};
pub use inventory::{Creation, Inventory, InventoryOptions, Named};
pub use limiter::{InvalidQuota, Limiter, Permit, Quota};
pub use metrics::Metrics;
pub use timeout::{TimedOut, timeout};
pub use waiter::{Waiter, WaiterOptions, Watch};
