//! The tags of a file system.

use std::sync::LazyLock;

use aws_tagging::{Chosen, Fields, Names, Records, Rules, TagFlags, UserTag, VOLUME_FIELDS};
use provisioner_lib::{
    Class, ProvisionRequest, ProvisionedVolume,
    aws::Tags,
    parameters::{Mistake, Reader},
};
use regex::Regex;

use crate::model::{ELASTIC_VOLUME_NAME, SNAPSHOT_NAME, VOLUME_NAME};

/// By Unicode's categories, under which a vowel mark is no letter.
static ALPHABET: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"[\p{L}\p{Z}\p{N}_.:/=+\-@]").expect("a valid pattern"));

/// FSx allows fewer characters than EC2 does.
pub const RULES: Rules = Rules {
    is_reserved: |key| [VOLUME_NAME, ELASTIC_VOLUME_NAME, SNAPSHOT_NAME].contains(&key),
    allows: |c| ALPHABET.is_match(c.encode_utf8(&mut [0; 4])),
    alphabet: "FSx allows letters, digits, spaces and _.:/=+-@",
};

/// Reads a class's `extraTags` and then its `tagSpecification*`, whose values can hold commas.
pub fn read(reader: &mut Reader, fields: Fields) -> Vec<UserTag> {
    let tag = |origin: &str, (key, template): (&str, &str)| UserTag {
        origin: origin.into(),
        key: key.into(),
        template: template.into(),
        fields,
    };
    let list = reader.read("extraTags", |list| Ok(list.parse::<Tags>()?)).unwrap_or_default();
    let mut tags = Vec::from_iter(list.iter().map(|pair| tag("extraTags", pair)));
    for (parameter, pair) in reader.family("tagSpecification_1") {
        match Tags::parse_pair(pair) {
            Ok(pair) => tags.push(tag(parameter, pair)),
            Err(error) => reader.refuse(parameter, error),
        }
    }
    tags
}

/// A new file system's tags, and which of them its PV is to record. The class's override the flag's.
pub fn for_volume(
    request: &ProvisionRequest,
    flags: &TagFlags,
) -> Result<(Chosen, Records), Mistake> {
    let of_class = of_class(request.class(), request.into(), flags)?;
    let mut extra = flags.extra(request.into(), &RULES)?;
    of_class.tags.iter().for_each(|(key, _)| _ = extra.tags.remove(key));
    let recorded = flags.sync_tags.then(|| extra.tags.clone());

    let mut all = Chosen::from(flags.cluster_tags(request.volume_name()));
    all.tags.insert(VOLUME_NAME, request.volume_name());
    all.add(extra);
    all.add(of_class);
    all.tags.check().map_err(|problem| format!("with the flags' tags, {problem}"))?;
    let claim = flags.listed().of_claim(request.claim(), &all.taken(), &RULES);
    let records = Records { extra: recorded, claim: claim.tags.clone() };
    all.add(claim);
    Ok((all, records))
}

/// The tags of an existing file system that `--extra-tags` overrides, and those that override it.
pub fn around_extra(volume: &ProvisionedVolume, flags: &TagFlags) -> [Chosen; 2] {
    // A class may have been replaced by a bad one, which must not hold up the flag's tags.
    let lenient = TagFlags { warn_on_invalid_tag: true, ..flags.clone() };
    let of_class = volume.class().and_then(|class| of_class(class, volume.into(), &lenient).ok());
    [flags.cluster_tags(volume.name()).into(), of_class.unwrap_or_default()]
}

fn of_class(class: &Class, names: Names, flags: &TagFlags) -> Result<Chosen, Mistake> {
    flags.render(read(&mut Reader::new(&class.parameters), VOLUME_FIELDS), names, &RULES)
}

#[cfg(test)]
mod tests {
    #[test]
    fn letters_of_any_script_are_allowed_but_not_marks_or_symbols() {
        assert_eq!(
            ['é', 'ह', '7', ' ', 'ि', 'Ⓐ', '\n'].map(super::RULES.allows),
            [true, true, true, true, false, false, false]
        );
    }
}
