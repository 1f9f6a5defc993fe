//! A volume's tags: the stock driver's, which its IAM policies go by, and the user's.

use aws_tagging::{Chosen, Names, Records, TagFlags};
use provisioner_lib::{Claim, ProvisionedVolume, parameters::Mistake};

use super::{
    in_tree,
    parameters::{Iops, Parameters},
};
use crate::model::tags::{IOPS_PER_GIB, RESCALE_IOPS, RULES, VOLUME_NAME, own};

/// A new volume's tags, and which of them its PV is to record.
pub fn for_volume(
    names: Names,
    claim: &Claim,
    parameters: &Parameters,
    flags: &TagFlags,
) -> Result<(Chosen, Records), Mistake> {
    let mut all = without_extra(names, parameters, flags)?;
    let extra = flags.extra(names, &RULES)?;
    let recorded = flags.sync_tags.then(|| extra.tags.clone());
    all.add(extra);
    let claim = flags.listed().of_claim(claim, &all.taken(), &RULES);
    let records = Records { extra: recorded, claim: claim.tags.clone() };
    all.add(claim);
    Ok((all, records))
}

/// The tags that an existing volume would have without `--extra-tags` and its claim.
pub fn overridden(volume: &ProvisionedVolume, flags: &TagFlags) -> Chosen {
    // A class may have been replaced by a bad one, which must not hold up the flag's tags.
    let of_class =
        || volume.class().and_then(|it| Parameters::of_class(&in_tree::parameters(it)).ok());
    let attributes = volume.attributes_class().map(|class| &class.parameters);
    let parameters =
        attributes.and_then(|it| of_class().unwrap_or_default().with_attributes(it).ok());
    let parameters = parameters.or_else(of_class).unwrap_or_default();
    let flags = TagFlags { warn_on_invalid_tag: true, ..flags.clone() };
    without_extra(volume.into(), &parameters, &flags).unwrap_or_default()
}

/// The part of [`for_volume`] that comes from classes.
pub fn for_parameters(
    names: Names,
    parameters: &Parameters,
    flags: &TagFlags,
) -> Result<Chosen, Mistake> {
    let mut chosen = flags.render(parameters.tags.iter().cloned(), names, &RULES)?;
    if let Some(Iops::PerGib(iops)) = parameters.iops {
        chosen.tags.insert(IOPS_PER_GIB, iops.to_string());
    }
    if let Some(rescale) = parameters.rescale_iops_on_resize {
        chosen.tags.insert(RESCALE_IOPS, rescale.to_string());
    }
    Ok(chosen)
}

fn without_extra(
    names: Names,
    parameters: &Parameters,
    flags: &TagFlags,
) -> Result<Chosen, Mistake> {
    let mut all = Chosen::from(own(VOLUME_NAME, names.volume, flags));
    all.tags.extend([
        ("kubernetes.io/created-for/pv/name", names.volume),
        ("kubernetes.io/created-for/pvc/name", names.claim),
        ("kubernetes.io/created-for/pvc/namespace", names.namespace),
    ]);
    all.add(for_parameters(names, parameters, flags)?);
    Ok(all)
}
