//! From a request to the file system that it asks for.

use aws_tagging::TagFlags;
use provisioner_lib::{Claim, Error, ProvisionRequest, aws::Tags};

use super::{
    DRIVER,
    links::shared_exports,
    metadata,
    parameters::{Network, Parameters, attributes},
    restore, tags,
};
use crate::model::{Backup, ELASTIC_VOLUME_NAME, Order, VOLUME_NAME};

/// With the network in which to choose its subnet.
pub fn order(
    request: &ProvisionRequest,
    flags: &TagFlags,
    backup: Option<&Backup>,
) -> Result<(Order, Network), Error> {
    let attributes = request.attributes_class();
    let overrides = attributes.map(|it| format!(" with VolumeAttributesClass {}", it.name));
    let title = format!("StorageClass {}{}", request.class().name, overrides.unwrap_or_default());
    let in_class = |text| format!("{title}: {text}");
    let parameters = attributes::override_class(&request.class().parameters, attributes)?;
    let origin = backup.map(restore::origin).transpose()?;
    let parameters = restore::parameters(&parameters, origin)
        .map_err(|problem| Error::invalid(in_class(problem.to_string())))?;
    let reading = Parameters::read(&parameters);
    for warning in reading.warnings {
        request.warn("ParameterIgnored", &in_class(warning));
    }
    let Parameters { network, settings, links } =
        reading.parameters.map_err(|problem| Error::invalid(in_class(problem.to_string())))?;
    for warning in shared_exports(&links) {
        request.warn("SharedExportPath", &in_class(warning));
    }
    let claim = request.claim();
    check_access_modes(claim)?;
    let tier = settings.tier();
    let gib = match origin {
        _ if tier.is_elastic() => None,
        Some(origin) => Some(restore::size(claim, origin)?),
        None => Some(tier.round_up(claim.bytes, claim.limit_bytes)?),
    };
    if let Some(gib) = gib.filter(|gib| origin.is_some_and(|it| it.gib < u64::try_from(*gib).ok()))
    {
        metadata::check_growth(&settings, gib)
            .map_err(|it| in_class(it.to_string()))
            .map_err(Error::invalid)?;
    }
    let (chosen, _) = tags::for_volume(request, flags)
        .map_err(|problem| Error::invalid(in_class(problem.to_string())))?;
    chosen.report(|reason, message| request.warn(reason, message));
    let mut tags = chosen.tags;
    if tier.is_elastic() {
        keep_from_stock(request, &mut tags);
    }
    let backup_id = backup.map(|backup| backup.id.clone());
    let security_groups = network.security_groups.clone();
    Ok((
        Order { gib, backup_id, has_links: !links.is_empty(), security_groups, tags, settings },
        network,
    ))
}

/// A stock controller crashes when it meets a file system that has no size.
fn keep_from_stock(request: &ProvisionRequest, tags: &mut Tags) {
    tags.remove(VOLUME_NAME);
    tags.insert(ELASTIC_VOLUME_NAME, request.volume_name());
    let class = request.class();
    if class.allows_expansion && class.provisioner != DRIVER {
        let message = format!(
            "StorageClass {}: turn allowVolumeExpansion off. The stock controller grows this \
             class's volumes, and crashes on one of storageType INTELLIGENT_TIERING",
            class.name
        );
        request.warn("ExpansionUnsafe", &message);
    }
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
