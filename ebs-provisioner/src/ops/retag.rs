//! Bringing changed `--extra-tags` to an existing volume.

use std::{collections::BTreeMap, time::Duration};

use provisioner_lib::{Error, ProvisionedVolume, cloud::CallError};

use crate::{
    ec2::Ec2,
    plan::{
        VolumeFlags, pv,
        retag::{RECORD, annotation, changes, overridden, recorded, to_json},
        tags,
    },
};

const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
/// Between looks at a PV that has no claim.
const UNCLAIMED_PAUSE: Duration = Duration::from_mins(5);

pub async fn refresh(
    ec2: &Ec2,
    volume: &ProvisionedVolume,
    flags: &VolumeFlags,
) -> Result<BTreeMap<String, String>, Error> {
    // A static PV's volume is its administrator's, and never had the flag's tags.
    let Some(maker) = annotation(volume, PROVISIONED_BY) else { return Ok(BTreeMap::new()) };
    let id = pv::volume_id(volume.pv())?;
    let names = pv::names(volume);
    let templates = tags::extra_templates(flags);
    if names.claim.is_empty() && templates.iter().any(|(_, template)| template.contains(".PVC")) {
        let wait = Error::wait("--extra-tags uses the names of a claim, and the PV has none");
        return Err(wait.retry_after(UNCLAIMED_PAUSE));
    }
    let (wanted, dropped) = tags::extra(names, flags)?;
    for problem in dropped {
        volume.warn("InvalidTag", &format!("Leaving out a tag: {problem}"));
    }
    let recorded = recorded(volume).map_err(|problem| {
        Error::invalid(format!("mend or remove the PV's annotation {RECORD}: {problem}"))
    })?;
    for change in changes(&recorded, &wanted, &overridden(volume, names, flags)) {
        ec2.tagger.submit((change, maker.into()), id.into()).await.map_err(
            |error| match error {
                // It is gone, or has no room for tags; no quick retry will mend that.
                CallError::Rejected(_) => Error::invalid(error),
                _ => Error::retry(error),
            },
        )?;
    }
    Ok([(RECORD.into(), to_json(&wanted))].into())
}
