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
mod error;
mod inventory;
mod limiter;
mod metrics;
mod timeout;
mod waiter;

use std::time::Duration;

use tokio::time::Instant;

pub use batcher::{Batcher, BatcherOptions};
pub use error::{BatchError, CallError};
pub use inventory::{Creation, Inventory, InventoryOptions, Named};
pub use limiter::{InvalidQuota, Limiter, Permit, Quota};
pub use metrics::Metrics;
pub use timeout::{TimedOut, timeout};
pub use waiter::{Waiter, WaiterOptions, Watch};

/// Tokio's timers are no finer, and a poller with no interval at all would never yield.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

/// Adds without overflow, since durations come from flags.
fn later(instant: Instant, duration: Duration) -> Instant {
    const THIRTY_YEARS: Duration = Duration::from_secs(30 * 365 * 24 * 3600);
    instant + duration.min(THIRTY_YEARS)
}
