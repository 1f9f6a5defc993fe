//! TagResource and UntagResource, for file systems.

use serde_json::{Value, json};

use super::{BAD_REQUEST, model::FileSystem, request};
use crate::{
    REGION,
    wire::{ApiError, Result, ensure, refuse},
    world::Call,
};

const MAX_TAGS: usize = 50;

pub(super) fn tag(call: &mut Call) -> Result<Value> {
    let new = request::tags(call.params)?;
    ensure!(!new.is_empty(), BAD_REQUEST, "Tags must have at least 1 member.");
    let fs = resource(call)?;
    let mut all = fs.tags.clone();
    all.extend(new);
    ensure!(
        all.keys().filter(|key| !key.starts_with("aws:")).count() <= MAX_TAGS,
        BAD_REQUEST,
        "A resource can have at most {MAX_TAGS} tags."
    );
    fs.tags = all;
    Ok(json!({}))
}

pub(super) fn untag(call: &mut Call) -> Result<Value> {
    let keys = Vec::from_iter(call.params.list("TagKeys").into_iter().map(str::to_owned));
    ensure!(
        (1..=MAX_TAGS).contains(&keys.len()),
        BAD_REQUEST,
        "TagKeys must have 1 to {MAX_TAGS} members."
    );
    ensure!(
        keys.iter().all(|key| !key.starts_with("aws:")),
        BAD_REQUEST,
        "Tag keys starting with 'aws:' are reserved."
    );
    resource(call)?.tags.retain(|key, _| !keys.contains(key));
    Ok(json!({}))
}

fn resource<'a>(call: &'a mut Call) -> Result<&'a mut FileSystem> {
    let arn = call.params.get("ResourceARN").unwrap_or_default().to_owned();
    let Some((_, id)) = arn.split_once(":file-system/") else {
        refuse!(BAD_REQUEST, "Tagging '{arn}' is not simulated, as it is no file system's ARN.");
    };
    let is_here = arn == format!("arn:aws:fsx:{REGION}:{}:file-system/{id}", call.account.id);
    let found = call.account.fsx.file_systems.get_mut(id).filter(|fs| is_here && fs.exists());
    found.ok_or_else(|| ApiError::new("ResourceNotFound", format!("'{arn}' does not exist.")))
}
