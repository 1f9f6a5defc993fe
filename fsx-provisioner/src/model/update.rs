//! Changes to an existing file system, and FSx's records of them.

use std::{
    fmt,
    time::{Duration, SystemTime},
};

use super::Settings;

/// FSx takes one kind of change in a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Compression, backups, maintenance and import, which keep the file system online.
    Upkeep,
    Metadata,
    Capacity,
    Throughput,
    ReadCache,
}

impl Kind {
    /// FSx grows a file system only once its metadata IOPS suit the new size, and the limits of a
    /// read cache go by the throughput.
    pub const IN_ORDER: [Self; 5] =
        [Self::Upkeep, Self::Metadata, Self::Capacity, Self::Throughput, Self::ReadCache];
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Upkeep => "settings",
            Self::Metadata => "metadata IOPS",
            Self::Capacity => "capacity",
            Self::Throughput => "throughput",
            Self::ReadCache => "read cache",
        })
    }
}

/// What one UpdateFileSystem call asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    pub gib: Option<i32>,
    /// Only those that are to change.
    pub settings: Settings,
}

impl Change {
    pub fn growth(gib: i32) -> Self {
        Self { gib: Some(gib), ..Self::default() }
    }

    pub fn kind(&self) -> Kind {
        let new = &self.settings;
        if self.gib.is_some() {
            Kind::Capacity
        } else if new.metadata_mode.is_some() || new.metadata_iops.is_some() {
            Kind::Metadata
        } else if new.throughput.is_some() || new.throughput_capacity.is_some() {
            Kind::Throughput
        } else if new.read_cache_mode.is_some() || new.read_cache_gib.is_some() {
            Kind::ReadCache
        } else {
            Kind::Upkeep
        }
    }
}

/// A change that FSx has taken on, from anyone.
#[derive(Clone, Debug)]
pub struct Update {
    pub change: Change,
    pub progress: Progress,
    /// Actions have no id, so this tells one from the next.
    pub requested: Option<SystemTime>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// Or any status that is new to us, so that it is waited out.
    UnderWay,
    /// The change can be used, but the file system takes no other yet.
    Optimizing,
    Completed,
    Failed(String),
}

impl Update {
    pub fn age(&self) -> Duration {
        self.requested.map_or(Duration::MAX, |time| time.elapsed().unwrap_or_default())
    }
}
