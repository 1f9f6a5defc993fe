//! The parts of CreateFileSystem that are not about Lustre: token, network and tags.

use std::sync::LazyLock;

use regex::Regex;

use super::{BAD_REQUEST, lustre, model::FileSystem};
use crate::{
    Params, Tags,
    wire::{ApiError, Result, ensure, is_id, refuse},
    world::Call,
};

const MAX_TAGS: usize = 50;
const MAX_SECURITY_GROUPS: usize = 50;

/// The file system that the call asks for, if FSx would make it.
pub(super) fn file_system(call: &mut Call) -> Result<FileSystem> {
    match call.params.get("FileSystemType") {
        Some("LUSTRE") => {}
        Some(other @ ("WINDOWS" | "ONTAP" | "OPENZFS")) => refuse!(
            "MissingFileSystemConfiguration",
            "Creating a {other} file system is not simulated."
        ),
        other => {
            refuse!(BAD_REQUEST, "FileSystemType '{}' is not valid.", other.unwrap_or_default())
        }
    }
    let subnet_ids = network(call, "SubnetIds", "subnet", "InvalidSubnetId")?;
    ensure!(
        subnet_ids.len() == 1,
        BAD_REQUEST,
        "A Lustre file system needs exactly one of SubnetIds."
    );
    let security_group_ids = network(call, "SecurityGroupIds", "sg", "InvalidSecurityGroupId")?;
    ensure!(
        security_group_ids.len() <= MAX_SECURITY_GROUPS,
        BAD_REQUEST,
        "SecurityGroupIds must have at most {MAX_SECURITY_GROUPS} members."
    );
    Ok(FileSystem {
        subnet_ids,
        security_group_ids,
        tags: tags(call.params)?,
        ..lustre::configure(call)?
    })
}

pub(super) fn token(params: &Params) -> Result<Option<&str>> {
    let Some(token) = params.get("ClientRequestToken") else {
        return Ok(None);
    };
    ensure!(
        (1..=63).contains(&token.len())
            && token.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c)),
        BAD_REQUEST,
        "ClientRequestToken must be 1 to 63 letters, digits or _.-"
    );
    Ok(Some(token))
}

fn network(call: &Call, list: &str, prefix: &str, member: &'static str) -> Result<Vec<String>> {
    let check = |id: &str| {
        ensure!(
            is_id(id, prefix, |digits| digits >= 8),
            BAD_REQUEST,
            "'{id}' in {list} must match ^({prefix}-[0-9a-f]{{8,}})$"
        );
        if call.account.fsx.missing_networks.contains(id) {
            return Err(ApiError::new("InvalidNetworkSettings", format!("'{id}' does not exist."))
                .with(member, id));
        }
        Ok(id.to_owned())
    };
    call.params.list(list).into_iter().map(check).collect()
}

pub(super) fn tags(params: &Params) -> Result<Tags> {
    static PATTERN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[\p{L}\p{Z}\p{N}_.:/=+\-@]*$").expect("a valid pattern"));
    let allowed = |text: &str| PATTERN.is_match(text);
    let mut tags = Tags::new();
    for (key, value) in params.tag_list("Tags") {
        let Some(value) = value else { refuse!(BAD_REQUEST, "Tag '{key}' has no value.") };
        ensure!(
            (1..=128).contains(&key.chars().count()),
            BAD_REQUEST,
            "Tag key '{key}' must have 1 to 128 characters."
        );
        ensure!(
            value.chars().count() <= 256,
            BAD_REQUEST,
            "The value of tag '{key}' must have at most 256 characters."
        );
        ensure!(
            allowed(key) && allowed(value),
            BAD_REQUEST,
            "Tag '{key}' may hold only letters, digits, spaces and _.:/=+-@"
        );
        ensure!(
            !key.to_ascii_lowercase().starts_with("aws:"),
            BAD_REQUEST,
            "Tag keys starting with 'aws:' are reserved."
        );
        ensure!(
            tags.insert(key.to_owned(), value.to_owned()).is_none(),
            BAD_REQUEST,
            "Duplicate tag key '{key}'."
        );
    }
    ensure!(tags.len() <= MAX_TAGS, BAD_REQUEST, "Tags must have at most {MAX_TAGS} members.");
    Ok(tags)
}
