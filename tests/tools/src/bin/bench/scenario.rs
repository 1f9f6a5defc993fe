//! The names of the scenarios, and who takes part in each.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::Contender::{self, Ours, Peer, Tuned, Wide};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scenario {
    /// 1,000 waiting claims, instant backend
    Burst,
    /// 1,000 waiting claims, 5 s backend
    Slow,
    /// 10,000 settled claims and PVs, two relists
    Settled,
    /// 100,000 settled claims and PVs, two relists
    SettledLarge,
    /// EBS, 1,000 claims, documented quotas
    EbsBurst,
    /// EBS, 200 claims, one throttle as the bucket runs dry
    EbsDry,
    /// EBS, 1,000 claims, burst 400 and 20 a second
    EbsRaised,
    /// EBS, 1,000 claims, a rival takes half the quota
    EbsShared,
    /// EBS, one claim at a time
    EbsSingle,
    /// EBS, 1,000 pods: create, attach, detach, delete
    EbsPods,
    /// EBS, one claim behind 1,100 of another class that stay creating
    EbsBehindCreating,
    /// EBS, one claim behind 1,100 of another class whose calls hang
    EbsBehindHanging,
    /// EBS, one claim behind 1,100 of another class that are over quota
    EbsBehindQuota,
    /// EBS, one claim behind 1,100 of another class that are invalid
    EbsBehindInvalid,
    /// EBS, 500 snapshots that complete after 10 minutes
    EbsSnapshots,
    /// FSx, 50 claims among 500 file systems, then idle
    Fsx,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backend {
    Directory,
    Ebs,
    /// Of the stock controller, only the driver and its snapshot sidecar.
    EbsSnapshots,
    Fsx,
}

impl Scenario {
    pub fn backend(self) -> Backend {
        match self {
            Self::Burst | Self::Slow | Self::Settled | Self::SettledLarge => Backend::Directory,
            Self::EbsBurst
            | Self::EbsDry
            | Self::EbsRaised
            | Self::EbsShared
            | Self::EbsSingle
            | Self::EbsPods
            | Self::EbsBehindCreating
            | Self::EbsBehindHanging
            | Self::EbsBehindQuota
            | Self::EbsBehindInvalid => Backend::Ebs,
            Self::EbsSnapshots => Backend::EbsSnapshots,
            Self::Fsx => Backend::Fsx,
        }
    }

    pub fn contenders(self) -> &'static [Contender] {
        match self {
            // With its four workers the library would take 21 minutes.
            Self::Slow => &[Ours, Tuned, Wide],
            Self::EbsBehindCreating
            | Self::EbsBehindHanging
            | Self::EbsBehindQuota
            | Self::EbsBehindInvalid => &[Ours, Peer],
            _ => &[Ours, Peer, Tuned],
        }
    }

    pub fn title(self) -> String {
        let value = self.to_possible_value();
        value.and_then(|value| value.get_help().map(ToString::to_string)).unwrap_or_default()
    }
}

impl fmt::Display for Scenario {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
