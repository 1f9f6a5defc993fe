//! What a PV records of its volume's tags, so that a later change touches no other tag.

use std::collections::BTreeMap;

use provisioner_lib::{Error, ProvisionedVolume, Volume, aws::Tags, parameters::Mistake};

use crate::rules::Rules;

// Stored formats: each a JSON object of keys and values.
pub(crate) const EXTRA: &str = "provisioner-lib/extra-tags";
pub(crate) const CLAIM: &str = "provisioner-lib/claim-tags";

/// Which of a volume's tags are whose.
#[derive(Debug, Default, PartialEq)]
pub struct Records {
    /// Those of `--extra-tags`. They are recorded only under `--sync-tags`.
    pub extra: Option<Tags>,
    /// Those of the claim.
    pub claim: Tags,
}

impl Records {
    /// Without those of the flag that the volume lacks, as one that was adopted may. The claim's keys
    /// are its own whatever their values, which the next refresh looks at.
    #[must_use]
    pub fn within(&self, actual: &Tags) -> Self {
        let had =
            |tags: &Tags| tags.iter().filter(|(key, it)| actual.get(key) == Some(it)).collect();
        Self { extra: self.extra.as_ref().map(had), claim: self.claim.clone() }
    }

    /// Puts them on a new PV.
    pub fn write(&self, pv: Volume) -> Volume {
        let claim = Some(&self.claim).filter(|tags| !tags.is_empty());
        let records = [(EXTRA, self.extra.as_ref()), (CLAIM, claim)].into_iter();
        let records = records.filter_map(|(key, tags)| Some((key, to_json(tags?))));
        records.fold(pv, |pv, (key, record)| pv.annotation(key, record))
    }
}

pub(crate) fn read(volume: &ProvisionedVolume, key: &str, rules: &Rules) -> Result<Tags, Error> {
    let parse = |text| -> Result<Tags, Mistake> {
        let tags: BTreeMap<String, String> =
            serde_json::from_str(text).map_err(|error| error.to_string())?;
        tags.keys().try_for_each(|key| rules.check(key, ""))?;
        Ok(tags.into_iter().collect())
    };
    annotation(volume, key).map_or(Ok(Tags::new()), parse).map_err(|problem| {
        Error::invalid(format!("mend or remove the PV's annotation {key}: {problem}"))
    })
}

pub(crate) fn annotation<'a>(volume: &'a ProvisionedVolume, key: &str) -> Option<&'a str> {
    volume.pv().metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

pub(crate) fn to_json(tags: &Tags) -> String {
    serde_json::json!(tags.iter().collect::<BTreeMap<_, _>>()).to_string()
}
