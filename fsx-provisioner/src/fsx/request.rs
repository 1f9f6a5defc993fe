//! From an order to the SDK's request.

use aws_sdk_fsx::{
    operation::{
        create_file_system::builders::CreateFileSystemInputBuilder,
        create_file_system_from_backup::builders::CreateFileSystemFromBackupInputBuilder,
    },
    types::{
        CreateFileSystemLustreConfiguration, CreateFileSystemLustreMetadataConfiguration,
        FileSystemType, LustreReadCacheConfiguration, Tag,
    },
};
use provisioner_lib::aws::Tags;

use crate::model::{Order, Settings};

/// It has the stock driver's fields and no others, so that a token which either of us has used
/// gives the other the same file system.
pub fn create(order: &Order) -> CreateFileSystemInputBuilder {
    let Order { gib, security_groups: groups, settings, .. } = order;
    CreateFileSystemInputBuilder::default()
        .file_system_type(FileSystemType::Lustre)
        .set_storage_capacity(*gib)
        .set_security_group_ids((!groups.is_empty()).then(|| groups.clone()))
        .set_storage_type(settings.storage.map(Into::into))
        .set_kms_key_id(settings.kms_key.clone())
        .set_file_system_type_version(settings.version.clone())
        .set_tags(tags(&order.tags))
        .lustre_configuration(lustre(settings.clone()))
}

/// The size is left to the backup.
pub fn restore(order: &Order) -> CreateFileSystemFromBackupInputBuilder {
    let Order { backup_id, security_groups: groups, settings, .. } = order;
    CreateFileSystemFromBackupInputBuilder::default()
        .set_backup_id(backup_id.clone())
        .set_security_group_ids((!groups.is_empty()).then(|| groups.clone()))
        .set_storage_type(settings.storage.map(Into::into))
        .set_kms_key_id(settings.kms_key.clone())
        .set_file_system_type_version(settings.version.clone())
        .set_tags(tags(&order.tags))
        .lustre_configuration(lustre(settings.clone()))
}

/// FSx takes no empty list.
pub fn tags(tags: &Tags) -> Option<Vec<Tag>> {
    let list = tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build());
    (!tags.is_empty()).then(|| list.collect())
}

pub(super) fn read_cache(settings: &Settings) -> Option<LustreReadCacheConfiguration> {
    let cache = LustreReadCacheConfiguration::builder().set_size_gib(settings.read_cache_gib);
    Some(cache.sizing_mode(settings.read_cache_mode?.into()).build())
}

fn lustre(class: Settings) -> CreateFileSystemLustreConfiguration {
    let metadata = class.metadata_mode.map(|mode| {
        let metadata = CreateFileSystemLustreMetadataConfiguration::builder();
        metadata.mode(mode.into()).set_iops(class.metadata_iops).build()
    });
    let read_cache = read_cache(&class);
    CreateFileSystemLustreConfiguration::builder()
        .set_deployment_type(class.deployment.map(Into::into))
        .set_drive_cache_type(class.drive_cache.map(Into::into))
        .set_per_unit_storage_throughput(class.throughput)
        .set_throughput_capacity(class.throughput_capacity)
        .set_data_read_cache_configuration(read_cache)
        .set_import_path(class.import_path)
        .set_export_path(class.export_path)
        .set_auto_import_policy(class.auto_import.map(Into::into))
        .set_automatic_backup_retention_days(class.backup_retention_days)
        .set_daily_automatic_backup_start_time(class.backup_time)
        .set_copy_tags_to_backups(class.copies_tags_to_backups.then_some(true))
        .set_data_compression_type(class.compression.map(Into::into))
        .set_weekly_maintenance_start_time(class.maintenance_time)
        .set_efa_enabled(class.has_efa.then_some(true))
        .set_metadata_configuration(metadata)
        .build()
}
