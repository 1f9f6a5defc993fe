//! UpdateFileSystem: its request, and the settings and actions that describes show.

use aws_sdk_fsx::{
    operation::update_file_system::builders::UpdateFileSystemInputBuilder,
    types::{
        self, AdministrativeAction, AdministrativeActionType, AutoImportPolicyType,
        DataCompressionType, DriveCacheType, LustreDeploymentType, LustreReadCacheSizingMode,
        MetadataConfigurationMode, Status, StorageType, UpdateFileSystemLustreConfiguration,
        UpdateFileSystemLustreMetadataConfiguration,
    },
};

use super::request::read_cache;
use crate::model::{Change, Kind, Progress, Settings, Update};

/// The SDK gives each call a fresh token, so going back to an earlier value replays nothing.
pub fn request(Change { gib, settings: new }: Change) -> UpdateFileSystemInputBuilder {
    let is_set = new != Settings::default();
    let metadata = new.metadata_mode.map(|mode| {
        let metadata = UpdateFileSystemLustreMetadataConfiguration::builder();
        metadata.mode(mode.into()).set_iops(new.metadata_iops).build()
    });
    let read_cache = read_cache(&new);
    let lustre = UpdateFileSystemLustreConfiguration::builder()
        .set_metadata_configuration(metadata)
        .set_per_unit_storage_throughput(new.throughput)
        .set_throughput_capacity(new.throughput_capacity)
        .set_data_read_cache_configuration(read_cache)
        .set_data_compression_type(new.compression.map(Into::into))
        .set_weekly_maintenance_start_time(new.maintenance_time)
        .set_automatic_backup_retention_days(new.backup_retention_days)
        .set_daily_automatic_backup_start_time(new.backup_time)
        .set_auto_import_policy(new.auto_import.map(Into::into));
    UpdateFileSystemInputBuilder::default()
        .set_storage_capacity(gib)
        .set_lustre_configuration(is_set.then(|| lustre.build()))
}

/// Of a file system, or of what an action makes of it.
pub fn settings(described: &types::FileSystem) -> Settings {
    let Some(lustre) = described.lustre_configuration() else { return Settings::default() };
    let (metadata, cache) =
        (lustre.metadata_configuration(), lustre.data_read_cache_configuration());
    let repository = lustre.data_repository_configuration();
    Settings {
        deployment: known(LustreDeploymentType::values(), lustre.deployment_type()),
        storage: known(StorageType::values(), described.storage_type()),
        drive_cache: known(DriveCacheType::values(), lustre.drive_cache_type()),
        has_efa: lustre.efa_enabled == Some(true),
        import_path: repository.and_then(|it| it.import_path.clone()),
        throughput: lustre.per_unit_storage_throughput,
        throughput_capacity: lustre.throughput_capacity,
        metadata_mode: known(
            MetadataConfigurationMode::values(),
            metadata.and_then(|it| it.mode()),
        ),
        metadata_iops: metadata.and_then(|it| it.iops),
        read_cache_mode: known(
            LustreReadCacheSizingMode::values(),
            cache.and_then(|it| it.sizing_mode()),
        ),
        read_cache_gib: cache.and_then(|it| it.size_gib),
        compression: known(DataCompressionType::values(), lustre.data_compression_type()),
        maintenance_time: lustre.weekly_maintenance_start_time.clone(),
        backup_retention_days: lustre.automatic_backup_retention_days,
        backup_time: lustre.daily_automatic_backup_start_time.clone(),
        auto_import: known(
            AutoImportPolicyType::values(),
            repository.and_then(|it| it.auto_import_policy()),
        ),
        ..Settings::default()
    }
}

/// Of each kind.
pub fn latest(actions: &[AdministrativeAction]) -> Vec<Update> {
    let all = Vec::from_iter(actions.iter().filter_map(update));
    let of_kind =
        |kind| all.iter().filter(|it| it.change.kind() == kind).max_by_key(|it| it.requested);
    Kind::IN_ORDER.into_iter().filter_map(of_kind).cloned().collect()
}

fn update(action: &AdministrativeAction) -> Option<Update> {
    let kind = action.administrative_action_type()?;
    let target = action.target_file_system_values()?;
    let reason = action.failure_details().and_then(|details| details.message());
    (*kind == AdministrativeActionType::FileSystemUpdate).then(|| Update {
        change: Change { gib: target.storage_capacity, settings: settings(target) },
        progress: match action.status() {
            Some(Status::UpdatedOptimizing | Status::Optimizing) => Progress::Optimizing,
            Some(Status::Completed) => Progress::Completed,
            Some(Status::Failed | Status::Cancelled) => {
                Progress::Failed(reason.unwrap_or("AWS gives no reason").into())
            }
            _ => Progress::UnderWay,
        },
        requested: action.request_time.and_then(|time| time.try_into().ok()),
    })
}

fn known(values: &[&'static str], value: Option<&impl AsRef<str>>) -> Option<&'static str> {
    let value = value?.as_ref();
    values.iter().copied().find(|known| *known == value)
}
