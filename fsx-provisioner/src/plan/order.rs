//! From a request to the CreateFileSystem call for it.

use aws_sdk_fsx::{
    operation::create_file_system::builders::CreateFileSystemInputBuilder,
    types::{
        CreateFileSystemLustreConfiguration, CreateFileSystemLustreMetadataConfiguration,
        FileSystemType, Tag,
    },
};
use provisioner_lib::{Claim, Error, ProvisionRequest, aws::Tags};

use crate::{parameters::Parameters, tags};

/// The call less its token.
pub type Order = CreateFileSystemInputBuilder;

/// It has the stock driver's fields and no others, so that a token which either of us has used
/// gives the other the same file system.
pub fn order(request: &ProvisionRequest, extra_tags: &Tags) -> Result<Order, Error> {
    let (order, class) = order_anywhere(request, extra_tags)?;
    Ok(order.subnet_ids(class.network.subnet_for(request.node())?))
}

/// The order less its subnet, which may depend on the node, and the class that it came from.
pub fn order_anywhere(
    request: &ProvisionRequest,
    extra_tags: &Tags,
) -> Result<(Order, Parameters), Error> {
    let reading = Parameters::read(&request.class().parameters);
    let in_class = |text| format!("StorageClass {}: {text}", request.class().name);
    for warning in reading.warnings {
        request.warn("ParameterIgnored", &in_class(warning));
    }
    let class = reading.parameters.map_err(|problem| Error::invalid(in_class(problem)))?;
    let claim = request.claim();
    check_access_modes(claim)?;
    let gib = class.tier().round_up(claim.bytes, claim.limit_bytes).map_err(Error::invalid)?;
    let tags = tags::combine(request.volume_name(), extra_tags, &class.tags)
        .map_err(|problem| Error::invalid(in_class(format!("with --extra-tags, {problem}"))))?;
    let tags = tags.into_iter().map(|(key, value)| Tag::builder().key(key).value(value).build());
    let groups = &class.network.security_groups;
    let order = Order::default()
        .file_system_type(FileSystemType::Lustre)
        .storage_capacity(gib)
        .set_security_group_ids((!groups.is_empty()).then(|| groups.clone()))
        .set_storage_type(class.storage.clone())
        .set_kms_key_id(class.kms_key.clone())
        .set_file_system_type_version(class.version.clone())
        .set_tags(Some(tags.collect()))
        .lustre_configuration(lustre(class.clone()));
    Ok((order, class))
}

fn lustre(class: Parameters) -> CreateFileSystemLustreConfiguration {
    let metadata = class.metadata_mode.map(|mode| {
        let metadata = CreateFileSystemLustreMetadataConfiguration::builder();
        metadata.mode(mode).set_iops(class.metadata_iops).build()
    });
    CreateFileSystemLustreConfiguration::builder()
        .set_deployment_type(class.deployment)
        .set_drive_cache_type(class.drive_cache)
        .set_per_unit_storage_throughput(class.throughput)
        .set_import_path(class.import_path)
        .set_export_path(class.export_path)
        .set_auto_import_policy(class.auto_import)
        .set_automatic_backup_retention_days(class.backup_retention_days)
        .set_daily_automatic_backup_start_time(class.backup_time)
        .set_copy_tags_to_backups(class.copies_tags_to_backups.then_some(true))
        .set_data_compression_type(class.compression)
        .set_weekly_maintenance_start_time(class.maintenance_time)
        .set_efa_enabled(class.has_efa.then_some(true))
        .set_metadata_configuration(metadata)
        .build()
}

fn check_access_modes(claim: &Claim) -> Result<(), Error> {
    let has = |mode: &str| claim.access_modes.iter().any(|asked| asked == mode);
    if has("ReadOnlyMany") && !has("ReadWriteMany") {
        return Err(Error::invalid(
            "the FSx node plugin does not mount ReadOnlyMany volumes; ask for ReadWriteMany, and \
             set readOnly in the pod",
        ));
    }
    Ok(())
}
