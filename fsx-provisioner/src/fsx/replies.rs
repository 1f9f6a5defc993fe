//! From the SDK's replies to the model.

use aws_sdk_fsx::types::{self, FileSystemLifecycle, FileSystemType};
use provisioner_lib::aws::Tags;

use super::updates;
use crate::model::{
    ELASTIC_VOLUME_NAME, FileSystem, State, Tier, VOLUME_NAME,
    tier::{SCRATCH_1, SSD},
};

/// AWS's model makes every field optional. One without an id is of no use.
pub fn file_system(described: types::FileSystem) -> Option<FileSystem> {
    let is_lustre = described.file_system_type == Some(FileSystemType::Lustre);
    let tag = |key| described.tags().iter().find(|tag| tag.key() == Some(key));
    let name_tag = tag(VOLUME_NAME).or_else(|| tag(ELASTIC_VOLUME_NAME));
    Some(FileSystem {
        volume_name: name_tag.and_then(|tag| tag.value.clone()).filter(|_| is_lustre),
        tags: tags(described.tags()),
        tier: tier(&described),
        gib: gib(&described),
        settings: updates::settings(&described),
        updates: updates::latest(described.administrative_actions()),
        arn: described.resource_arn,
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
        created: described.creation_time.and_then(|time| time.try_into().ok()),
        dns_name: described.dns_name.filter(|name| !name.is_empty()),
        mount_name: described.lustre_configuration.and_then(|lustre| lustre.mount_name),
    })
}

pub fn tier(described: &types::FileSystem) -> Option<Tier> {
    described.lustre_configuration().map(|lustre| Tier {
        deployment: lustre.deployment_type().map_or(SCRATCH_1, |it| it.as_str()).into(),
        storage: described.storage_type().map_or(SSD, |it| it.as_str()).into(),
        throughput: lustre.per_unit_storage_throughput,
        has_efa: lustre.efa_enabled == Some(true),
    })
}

/// Whatever figure AWS gives for Intelligent-Tiering is no size.
pub fn gib(described: &types::FileSystem) -> Option<u64> {
    let is_elastic = described.storage_type == Some(types::StorageType::IntelligentTiering);
    described.storage_capacity.filter(|_| !is_elastic)?.try_into().ok()
}

pub fn tags(described: &[types::Tag]) -> Tags {
    described.iter().filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or_default()))).collect()
}

pub fn reason(message: Option<&str>) -> String {
    message.unwrap_or("AWS gives no reason").into()
}
