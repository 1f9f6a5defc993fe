//! Bringing changed `--extra-tags`, and a claim's edits, to an existing file system.

use std::collections::BTreeMap;

use aws_tagging::{Retagging, TagFlags};
use provisioner_lib::{Error, ProvisionedVolume, aws::Class};

use crate::{
    fsx::Fsx,
    plan::{
        pv,
        tags::{RULES, around_extra},
    },
};

/// The describes are shared, but FSx tags one resource in a call.
pub async fn refresh(
    fsx: &Fsx,
    volume: &ProvisionedVolume,
    flags: &TagFlags,
) -> Result<BTreeMap<String, String>, Error> {
    let others = around_extra(volume, flags);
    let Some(mut retagging) = Retagging::new(volume, flags, &RULES, others)? else {
        return Ok(BTreeMap::new());
    };
    if retagging.has_work() {
        let id = pv::file_system_id(volume)?;
        let fs = fsx.watch(id).next().await.map_err(Error::retry)?;
        let fs = fs.ok_or_else(|| Error::invalid(format!("{id} does not exist")))?;
        let arn = fs.arn.as_ref().ok_or_else(|| Error::retry(format!("{id} has no ARN")))?;
        for change in retagging.begin(Some(&fs.tags)).await? {
            fsx.api.change_tags(arn, &change).await.map_err(|error| match error.class() {
                Class::Invalid | Class::NotFound => Error::invalid(error),
                _ => Error::retry(error),
            })?;
        }
    }
    Ok(retagging.finish())
}
