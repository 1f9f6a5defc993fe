//! The tags of a new file system.

use provisioner_lib::{aws::Tags, parameters::Mistake};

use crate::model::VOLUME_NAME;

/// Reads `--extra-tags` or `extraTags`. FSx allows fewer characters than EC2 does.
pub fn parse(list: &str) -> Result<Tags, Mistake> {
    let tags = list.parse::<Tags>()?;
    if tags.get(VOLUME_NAME).is_some() {
        return Err(format!("the tag {VOLUME_NAME:?} is the provisioner's own").into());
    }
    let is_allowed = |c: char| {
        c.is_alphanumeric() || c.is_whitespace() && !c.is_control() || "_.:/=+-@".contains(c)
    };
    for (key, value) in tags.iter() {
        if let Some(bad) = key.chars().chain(value.chars()).find(|c| !is_allowed(*c)) {
            return Err(format!(
                "the tag {key:?} holds {bad:?}; FSx allows letters, digits, spaces and _.:/=+-@"
            )
            .into());
        }
    }
    combine("", &tags, &Tags::new())?;
    Ok(tags)
}

/// All the tags for a volume. The class's override the flag's.
pub fn combine(volume_name: &str, from_flag: &Tags, from_class: &Tags) -> Result<Tags, Mistake> {
    let own = [(VOLUME_NAME, volume_name)];
    let tags: Tags = from_flag.iter().chain(from_class.iter()).chain(own).collect();
    tags.check()?;
    Ok(tags)
}
