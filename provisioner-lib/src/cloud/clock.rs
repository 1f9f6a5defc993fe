//! Times that come from flags.

use std::time::Duration;

use tokio::time::Instant;

/// Tokio's timers are no finer, and a poller with no interval at all would never yield.
pub(crate) const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);

/// Adds without overflow, since durations come from flags.
pub(crate) fn later(instant: Instant, duration: Duration) -> Instant {
    const THIRTY_YEARS: Duration = Duration::from_secs(30 * 365 * 24 * 3600);
    instant + duration.min(THIRTY_YEARS)
}
