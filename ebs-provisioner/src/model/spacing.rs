//! EC2 takes one snapshot of a volume every 15 seconds, and a call that it refuses may restart that clock.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

pub const SNAPSHOT_SPACING: Duration = Duration::from_secs(15);

/// When each volume that was lately snapshotted may be again.
#[derive(Default)]
pub struct Spacing(Mutex<HashMap<String, Instant>>);

impl Spacing {
    /// How long until all of the volumes may be.
    pub fn wait_for(&self, volumes: &[String]) -> Option<Duration> {
        let (mut due, now) = (self.0.lock(), Instant::now());
        due.retain(|_, due| *due > now);
        volumes.iter().filter_map(|id| due.get(id)).max().map(|due| *due - now)
    }

    pub fn hold(&self, volumes: &[String], pause: Duration) {
        self.0.lock().extend(volumes.iter().map(|id| (id.clone(), Instant::now() + pause)));
    }
}
