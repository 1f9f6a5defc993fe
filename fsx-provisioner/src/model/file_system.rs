//! What we keep of AWS's description of a file system.

use std::time::SystemTime;

use aws_sdk_fsx::types::{
    self, FileSystemLifecycle, FileSystemType, LustreDeploymentType, StorageType,
};
use provisioner_lib::{
    Volume, cloud::Named, k8s_openapi::api::core::v1::CSIPersistentVolumeSource,
};

use crate::{
    DRIVER,
    capacity::{GIB, Tier},
    growth::Growth,
    tags,
};

/// The mount name of SCRATCH_1 file systems, for which AWS may give none.
const DEFAULT_MOUNT_NAME: &str = "fsx";

#[derive(Clone, Debug)]
pub struct FileSystem {
    pub id: String,
    pub state: State,
    /// What AWS says is wrong with it.
    failure: Option<String>,
    /// Set only for a Lustre file system that was made for a claim.
    volume_name: Option<String>,
    pub gib: Option<u64>,
    pub created: Option<SystemTime>,
    /// Set only for Lustre.
    pub tier: Option<Tier>,
    pub growth: Option<Growth>,
    dns_name: Option<String>,
    mount_name: Option<String>,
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
    /// AWS's model makes every field optional. One without an id is of no use.
    pub fn from_aws(described: types::FileSystem) -> Option<Self> {
        let is_lustre = described.file_system_type == Some(FileSystemType::Lustre);
        let name_tag = described.tags().iter().find(|tag| tag.key() == Some(tags::VOLUME_NAME));
        Some(Self {
            volume_name: name_tag.and_then(|tag| tag.value.clone()).filter(|_| is_lustre),
            tier: described.lustre_configuration().map(|lustre| Tier {
                deployment: lustre
                    .deployment_type
                    .clone()
                    .unwrap_or(LustreDeploymentType::Scratch1),
                storage: described.storage_type.clone().unwrap_or(StorageType::Ssd),
                throughput: lustre.per_unit_storage_throughput,
                has_efa: lustre.efa_enabled == Some(true),
            }),
            growth: Growth::latest(described.administrative_actions()),
            id: described.file_system_id?,
            state: match described.lifecycle {
                Some(FileSystemLifecycle::Available) => State::Available,
                Some(FileSystemLifecycle::Updating) => State::Updating,
                Some(FileSystemLifecycle::Creating) => State::Creating,
                Some(FileSystemLifecycle::Failed) => State::Failed,
                Some(FileSystemLifecycle::Deleting) => State::Deleting,
                Some(other) => State::Troubled(other.as_str().into()),
                None => State::Troubled("in no state".into()),
            },
            failure: described.failure_details.and_then(|details| details.message),
            gib: described.storage_capacity.and_then(|gib| gib.try_into().ok()),
            created: described.creation_time.and_then(|time| time.try_into().ok()),
            dns_name: described.dns_name.filter(|name| !name.is_empty()),
            mount_name: described.lustre_configuration.and_then(|lustre| lustre.mount_name),
        })
    }

    pub fn is_for_a_claim(&self) -> bool {
        self.volume_name.is_some()
    }

    pub fn failure(&self) -> &str {
        self.failure.as_deref().unwrap_or("AWS gives no reason")
    }

    /// The volume as the stock node plugin needs it, which it cannot mount without a DNS name.
    pub fn volume(&self) -> Option<Volume> {
        let mount_name = self.mount_name.as_deref().unwrap_or(DEFAULT_MOUNT_NAME);
        let attributes = [("dnsname", self.dns_name.as_deref()?), ("mountname", mount_name)];
        let volume = Volume::new(CSIPersistentVolumeSource {
            driver: DRIVER.into(),
            volume_handle: self.id.clone(),
            volume_attributes: Some(attributes.map(|(k, v)| (k.into(), v.into())).into()),
            ..Default::default()
        });
        Some(match self.gib {
            Some(gib) => volume.bytes(gib * GIB),
            None => volume,
        })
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
