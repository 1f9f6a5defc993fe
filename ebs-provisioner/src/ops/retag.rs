//! Bringing changed `--extra-tags`, and a claim's edits, to an existing volume.

use std::collections::BTreeMap;

use aws_tagging::{Retagging, TagFlags};
use provisioner_lib::{Error, ProvisionedVolume, cloud::CallError};

use crate::{
    ec2::Ec2,
    model::tags::RULES,
    plan::{pv, tags},
};

pub async fn refresh(
    ec2: &Ec2,
    volume: &ProvisionedVolume,
    flags: &TagFlags,
) -> Result<BTreeMap<String, String>, Error> {
    let others = [tags::overridden(volume, flags), Default::default()];
    let Some(mut retagging) = Retagging::new(volume, flags, &RULES, others)? else {
        return Ok(BTreeMap::new());
    };
    let id = pv::volume_id(volume.pv())?;
    let mut described = None;
    if retagging.concerns_claim() {
        let found = ec2.by_id.get(id.into()).await.map_err(Error::retry)?;
        described = Some(found.ok_or_else(|| Error::invalid(format!("{id} does not exist")))?);
    }
    for change in retagging.begin(described.as_ref().map(|it| &it.tags)).await? {
        let sent = ec2.tagger.submit((change, retagging.maker.into()), id.into()).await;
        sent.map_err(|error| match error {
            // It is gone, or has no room for tags; no quick retry will mend that.
            CallError::Rejected(_) => Error::invalid(error),
            _ => Error::retry(error),
        })?;
    }
    Ok(retagging.finish())
}
