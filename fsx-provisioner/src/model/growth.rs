//! FSx's record of the latest increase of a file system's capacity.

use std::time::{Duration, SystemTime};

#[derive(Clone, Debug)]
pub struct Growth {
    pub progress: Progress,
    pub target_gib: u64,
    /// Actions have no id, so this tells one from the next.
    pub requested: Option<SystemTime>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// Or any status that is new to us, so that it is waited out.
    UnderWay,
    /// The room can be used, but the file system takes no other increase yet.
    Rebalancing,
    Completed,
    Failed(String),
}

impl Growth {
    pub fn age(&self) -> Duration {
        self.requested.map_or(Duration::MAX, |time| time.elapsed().unwrap_or_default())
    }
}
