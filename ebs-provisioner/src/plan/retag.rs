//! Which tags of an existing volume change when `--extra-tags` does.
//!
//! Each PV records the flag's tags that its volume was given. So only the difference is sent, which
//! is mostly the same for every volume and so shares a call, and no other tag is ever removed.

use std::collections::BTreeMap;

use provisioner_lib::{Capabilities, ProvisionedVolume, Volume, aws::Tags, parameters::Mistake};
use sha2::{Digest, Sha256};

use super::{
    VolumeFlags, in_tree, parameters::Parameters, tags, template::Names, user_tag::check_key,
};
use crate::model::TagChange;

/// A stored format: a JSON object of keys and values.
pub const RECORD: &str = "provisioner-lib/extra-tags";

pub fn capabilities(flags: &VolumeFlags) -> Capabilities {
    let able = Capabilities::default();
    if flags.sync_tags { able.revision(revision(flags)) } else { able }
}

/// The same for any order and grouping of the flag's tags.
fn revision(flags: &VolumeFlags) -> String {
    let mut digest = hex::encode(Sha256::digest(to_json(&tags::extra_templates(flags))));
    digest.truncate(16);
    digest
}

/// Records the flag's tags on a new PV. A volume that was adopted may lack some that are wanted.
pub fn with_record(pv: Volume, wanted: &Tags, actual: &Tags, flags: &VolumeFlags) -> Volume {
    let extra = tags::extra_templates(flags);
    let is_ours =
        |&(key, value): &(&str, &str)| extra.get(key).is_some() && actual.get(key) == Some(value);
    let record = to_json(&wanted.iter().filter(is_ours).collect());
    if flags.sync_tags { pv.annotation(RECORD, record) } else { pv }
}

pub fn changes(recorded: &Tags, wanted: &Tags, overridden: &Tags) -> Vec<TagChange> {
    let mut set: Tags =
        wanted.iter().filter(|(key, value)| recorded.get(key) != Some(value)).collect();
    let mut remove = Tags::new();
    for (key, value) in recorded.iter().filter(|(key, _)| wanted.get(key).is_none()) {
        match overridden.get(key) {
            Some(original) => set.insert(key, original),
            None => remove.insert(key, value),
        };
    }
    TagChange::steps(remove, set)
}

/// The tags that the volume would have without the flag.
pub fn overridden(volume: &ProvisionedVolume, names: Names, flags: &VolumeFlags) -> Tags {
    // A class may have been replaced by a bad one, which must not hold up the flag's tags.
    let of_class =
        || volume.class().and_then(|it| Parameters::of_class(&in_tree::parameters(it)).ok());
    let attributes = volume.attributes_class().map(|class| &class.parameters);
    let parameters =
        attributes.and_then(|it| of_class().unwrap_or_default().with_attributes(it).ok());
    let parameters = parameters.or_else(of_class).unwrap_or_default();
    let flags = VolumeFlags { extra_tags: Vec::new(), warn_on_invalid_tag: true, ..flags.clone() };
    tags::for_volume(names, &parameters, &flags).unwrap_or_default().0
}

pub fn recorded(volume: &ProvisionedVolume) -> Result<Tags, Mistake> {
    let Some(text) = annotation(volume, RECORD) else { return Ok(Tags::new()) };
    let tags: BTreeMap<String, String> =
        serde_json::from_str(text).map_err(|error| error.to_string())?;
    tags.keys().try_for_each(|key| check_key(key))?;
    Ok(tags.into_iter().collect())
}

pub fn annotation<'a>(volume: &'a ProvisionedVolume, key: &str) -> Option<&'a str> {
    volume.pv().metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub fn to_json(tags: &Tags) -> String {
    serde_json::json!(tags.iter().collect::<BTreeMap<_, _>>()).to_string()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        volumes: VolumeFlags,
    }

    #[test]
    fn the_revision_is_stable_and_goes_by_the_tags_alone() {
        let of = |args: &[&str]| revision(&Flags::parse_from([&["ebs"], args].concat()).volumes);
        assert_eq!(of(&["--extra-tags=a=1,b=2"]), "21f76dfbfe6dfe21");
        assert_eq!(of(&["--extra-tags=b=2,a=0", "--extra-tags= a = 1"]), "21f76dfbfe6dfe21");
        assert_ne!(of(&["--extra-tags=a=1,b=3"]), "21f76dfbfe6dfe21");
    }
}
