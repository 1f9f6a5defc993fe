//! Bringing changed `--extra-tags` to existing volumes.
//!
//! Each PV records the flag's tags that its volume was given. So only the difference is sent, which
//! is mostly the same for every volume and so shares a call, and no other tag is ever removed.

use std::{collections::BTreeMap, time::Duration};

use provisioner_lib::{
    Capabilities, Error, ProvisionedVolume, Volume,
    aws::{self, Tags},
    cloud::{self, Batcher, BatcherOptions, CallError},
};
use sha2::{Digest, Sha256};

use crate::{
    ec2::{Api, Ec2, TagChange},
    flags::{Ec2Flags, VolumeFlags},
    in_tree,
    parameters::Parameters,
    pv, tags,
    template::Names,
};

/// A stored format: a JSON object of keys and values.
const RECORD: &str = "provisioner-lib/extra-tags";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

/// Volumes come only as fast as their PVs are read and written, with gaps on a busy API server.
const IDLE: Duration = Duration::from_secs(3);
const MAX_WAIT: Duration = Duration::from_secs(20);
/// Between looks at a PV that has no claim.
const UNCLAIMED_PAUSE: Duration = Duration::from_mins(5);

/// A change, and who made the volumes. IAM refuses a whole call for one volume, and the stock policy
/// covers those of the CSI driver but not those of the in-tree one.
type Batch = (TagChange, String);
pub type Tagger = Batcher<Batch, String, (), aws::Error>;

pub fn tagger(api: Api, flags: &Ec2Flags, metrics: &cloud::Metrics) -> Tagger {
    let options = BatcherOptions::new(flags.tag_batch_size).workers(flags.tag_workers.get());
    let options = options.idle(IDLE).max_wait(MAX_WAIT).metrics(metrics, "tags");
    Batcher::new(options, move |(change, _): Batch, ids: Vec<String>| {
        let api = api.clone();
        async move { api.change_tags(&change, &ids).await.map_err(|error| error.blame(&ids)) }
    })
}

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

pub async fn refresh(
    ec2: &Ec2,
    volume: &ProvisionedVolume,
    flags: &VolumeFlags,
) -> Result<BTreeMap<String, String>, Error> {
    // A static PV's volume is its administrator's, and never had the flag's tags.
    let Some(maker) = annotation(volume, PROVISIONED_BY) else { return Ok(BTreeMap::new()) };
    let id = pv::volume_id(volume.pv()).map_err(Error::invalid)?;
    let names = pv::names(volume);
    let templates = tags::extra_templates(flags);
    if names.claim.is_empty() && templates.iter().any(|(_, template)| template.contains(".PVC")) {
        let wait = Error::wait("--extra-tags uses the names of a claim, and the PV has none");
        return Err(wait.retry_after(UNCLAIMED_PAUSE));
    }
    let (wanted, dropped) = tags::extra(names, flags).map_err(Error::invalid)?;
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

fn changes(recorded: &Tags, wanted: &Tags, overridden: &Tags) -> Vec<TagChange> {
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
fn overridden(volume: &ProvisionedVolume, names: Names, flags: &VolumeFlags) -> Tags {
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

fn recorded(volume: &ProvisionedVolume) -> Result<Tags, String> {
    let Some(text) = annotation(volume, RECORD) else { return Ok(Tags::new()) };
    let tags: BTreeMap<String, String> =
        serde_json::from_str(text).map_err(|error| error.to_string())?;
    tags.keys().try_for_each(|key| tags::check_key(key))?;
    Ok(tags.into_iter().collect())
}

fn annotation<'a>(volume: &'a ProvisionedVolume, key: &str) -> Option<&'a str> {
    volume.pv().metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

fn to_json(tags: &Tags) -> String {
    serde_json::json!(tags.iter().collect::<BTreeMap<_, _>>()).to_string()
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::flags::Flags;

    #[test]
    fn the_revision_is_stable_and_goes_by_the_tags_alone() {
        let of = |args: &[&str]| revision(&Flags::parse_from([&["ebs"], args].concat()).volumes);
        assert_eq!(of(&["--extra-tags=a=1,b=2"]), "21f76dfbfe6dfe21");
        assert_eq!(of(&["--extra-tags=b=2,a=0", "--extra-tags= a = 1"]), "21f76dfbfe6dfe21");
        assert_ne!(of(&["--extra-tags=a=1,b=3"]), "21f76dfbfe6dfe21");
    }
}
