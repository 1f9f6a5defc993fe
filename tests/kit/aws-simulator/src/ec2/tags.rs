//! Tags: at creation, and through CreateTags and DeleteTags.

use super::{
    INVALID_VALUE,
    lookup::{self, INSTANCE, SNAPSHOT, VOLUME},
    render, required,
};
use crate::{
    Action, Params, Switch, Tags,
    wire::{Result, ensure, refuse},
    world::Call,
};

const MAX_TAGS: usize = 50;
const MAX_RESOURCES: usize = 1000;
const MAX_KEY: usize = 128;
const MAX_VALUE: usize = 256;

pub(super) fn at_creation(params: &Params, kind: &str) -> Result<Tags> {
    let Some(resource_type) = params.get("TagSpecification.1.ResourceType") else {
        ensure!(
            params.tags().is_empty(),
            INVALID_VALUE,
            "A tag specification needs a resource type."
        );
        return Ok(Tags::new());
    };
    ensure!(
        resource_type == kind,
        INVALID_VALUE,
        "'{resource_type}' is not a valid taggable resource type for this operation."
    );
    ensure!(
        params.get("TagSpecification.2.ResourceType").is_none(),
        INVALID_VALUE,
        "A resource type may have only one tag specification."
    );
    let tags = parse(params, "TagSpecification.1.Tag")?;
    ensure!(!tags.is_empty(), INVALID_VALUE, "Tag specification must have at least one tag");
    check_count(&tags)?;
    Ok(tags)
}

pub(super) fn create(call: &mut Call) -> Result<String> {
    let new = parse(call.params, "Tag")?;
    ensure!(!new.is_empty(), "MissingParameter", "The request must contain the parameter Tag");
    change_all(call, |tags| tags.extend(new.clone()))?;
    Ok(render::done(Action::CreateTags))
}

pub(super) fn delete(call: &mut Call) -> Result<String> {
    let doomed = call.params.tag_list("Tag");
    doomed.iter().try_for_each(|(key, _)| check_key(key))?;
    change_all(call, |tags| {
        tags.retain(|key, value| {
            let named = doomed.iter().any(|(k, v)| k == key && v.is_none_or(|v| v == value));
            // With no list at all, every user tag goes.
            is_reserved(key) || !(named || doomed.is_empty())
        });
    })?;
    Ok(render::done(Action::DeleteTags))
}

fn change_all(call: &mut Call, change: impl Fn(&mut Tags)) -> Result<()> {
    required(call.params, "ResourceId.1")?;
    let ids = call.params.list("ResourceId");
    ensure!(
        ids.len() <= MAX_RESOURCES,
        INVALID_VALUE,
        "At most {MAX_RESOURCES} resources may be given."
    );
    let mut changed = Vec::new();
    let outcome = ids.into_iter().try_for_each(|id| {
        let mut tags = tags_mut(call, id)?.clone();
        change(&mut tags);
        check_count(&tags)?;
        changed.push((id, tags));
        Ok(())
    });
    if outcome.is_ok() || call.is_on(Switch::PartialTagging) {
        for (id, tags) in changed {
            *tags_mut(call, id)? = tags;
        }
    }
    outcome
}

fn tags_mut<'a>(call: &'a mut Call, id: &str) -> Result<&'a mut Tags> {
    if VOLUME.is_id(id) {
        Ok(&mut lookup::volume_mut(call, id)?.tags)
    } else if SNAPSHOT.is_id(id) {
        Ok(&mut lookup::snapshot_mut(call, id)?.tags)
    } else if INSTANCE.is_id(id) {
        Ok(&mut lookup::instance_mut(call, id)?.tags)
    } else {
        refuse!("InvalidID", "The ID '{id}' is not valid");
    }
}

fn parse(params: &Params, list: &str) -> Result<Tags> {
    let mut tags = Tags::new();
    for (key, value) in params.tag_list(list) {
        let value = value.unwrap_or_default();
        check_key(key)?;
        ensure!(
            value.chars().count() <= MAX_VALUE,
            INVALID_VALUE,
            "The value of tag '{key}' exceeds the maximum length of {MAX_VALUE} characters"
        );
        ensure!(
            tags.insert(key.to_owned(), value.to_owned()).is_none(),
            INVALID_VALUE,
            "Duplicate tag key '{key}' specified."
        );
    }
    Ok(tags)
}

fn check_key(key: &str) -> Result<()> {
    ensure!(
        (1..=MAX_KEY).contains(&key.chars().count()),
        INVALID_VALUE,
        "Tag key '{key}' must have 1 to {MAX_KEY} characters"
    );
    ensure!(
        !is_reserved(key),
        INVALID_VALUE,
        "Tag keys starting with 'aws:' are reserved for internal use"
    );
    Ok(())
}

fn check_count(tags: &Tags) -> Result<()> {
    let count = tags.keys().filter(|key| !is_reserved(key)).count();
    ensure!(
        count <= MAX_TAGS,
        "TagLimitExceeded",
        "The maximum number of tags for a resource is {MAX_TAGS}."
    );
    Ok(())
}

fn is_reserved(key: &str) -> bool {
    key.get(..4).is_some_and(|prefix| prefix.eq_ignore_ascii_case("aws:"))
}
