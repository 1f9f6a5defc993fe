//! What we keep of AWS's description of a file system.

use std::time::SystemTime;

use provisioner_lib::{aws::Tags, cloud::Named};

use super::{Kind, Settings, Tier, Update};

/// Holds the PV's name, as with the stock driver. A claim's file system is found by it.
pub const VOLUME_NAME: &str = "CSIVolumeName";
/// Takes its place on a file system that has no size. Every stock controller in the account reads
/// the size of whatever has the other tag, and crashes if there is none.
pub const ELASTIC_VOLUME_NAME: &str = "provisioner-lib/volume-name";

#[derive(Clone, Debug)]
pub struct FileSystem {
    pub id: String,
    pub state: State,
    /// What AWS says is wrong with it.
    pub failure: Option<String>,
    /// Set only for a Lustre file system that was made for a claim.
    pub volume_name: Option<String>,
    pub tags: Tags,
    pub arn: Option<String>,
    pub gib: Option<u64>,
    pub created: Option<SystemTime>,
    /// Set only for Lustre.
    pub tier: Option<Tier>,
    /// Those that can change, and what decides how.
    pub settings: Settings,
    /// The latest of each kind.
    pub updates: Vec<Update>,
    pub dns_name: Option<String>,
    pub mount_name: Option<String>,
}

/// Ordered by how fit a file system is to serve a claim, best first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Available,
    Updating,
    Creating,
    /// MISCONFIGURED, or a state that we don't know, by name. It may yet recover.
    Troubled(String),
    Failed,
    Deleting,
}

impl FileSystem {
    pub fn is_for_a_claim(&self) -> bool {
        self.volume_name.is_some()
    }

    pub fn is_elastic(&self) -> bool {
        self.tier.as_ref().is_some_and(Tier::is_elastic)
    }

    pub fn latest(&self, kind: Kind) -> Option<&Update> {
        self.updates.iter().find(|update| update.change.kind() == kind)
    }

    pub fn failure(&self) -> &str {
        self.failure.as_deref().unwrap_or("AWS gives no reason")
    }
}

impl Named for FileSystem {
    fn id(&self) -> &str {
        &self.id
    }

    fn name(&self) -> &str {
        self.volume_name.as_deref().unwrap_or_default()
    }
}
