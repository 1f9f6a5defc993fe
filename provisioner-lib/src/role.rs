//! The jobs of the CSI sidecars, each of which has its own Lease.

use std::fmt;

/// A part of the controller's work.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Role {
    /// Create and delete volumes
    Provision,
    /// Attach and detach them
    Attach,
    /// Expand and modify them
    Resize,
    /// Take and delete snapshots of them
    Snapshot,
}

impl fmt::Display for Role {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Provision => "provision",
            Self::Attach => "attach",
            Self::Resize => "resize",
            Self::Snapshot => "snapshot",
        })
    }
}
