//! What ModifyVolume changes, and EC2's record of a volume's latest change.

use std::time::{Duration, SystemTime};

use super::Volume;

/// The fields of a ModifyVolume. What is `None` is left to EC2.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    pub gib: Option<i32>,
    pub volume_type: Option<String>,
    pub iops: Option<i32>,
    pub throughput: Option<i32>,
}

impl Settings {
    pub fn of(volume: &Volume) -> Self {
        Self {
            gib: Some(volume.gib),
            volume_type: Some(volume.volume_type.clone()),
            iops: volume.iops,
            throughput: volume.throughput,
        }
    }

    pub fn are_met_by(&self, actual: &Self) -> bool {
        self.gib <= actual.gib
            && (self.volume_type.is_none() || self.volume_type == actual.volume_type)
            && (self.iops.is_none() || self.iops == actual.iops)
            && (self.throughput.is_none() || self.throughput == actual.throughput)
    }
}

#[derive(Clone, Debug)]
pub struct Modification {
    pub progress: Progress,
    pub target: Settings,
    /// Modifications have no id, so this tells one from the next.
    pub started: Option<SystemTime>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Progress {
    /// Or any state that is new to us, so that it is waited out.
    Modifying,
    /// The change can be used, but the volume takes no other yet.
    Optimizing,
    Completed,
    Failed(String),
}

impl Modification {
    pub fn age(&self) -> Duration {
        self.started.map_or(Duration::MAX, |time| time.elapsed().unwrap_or_default())
    }
}
