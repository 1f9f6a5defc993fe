//! The kinds of value that several parameters have.

use aws_tagging::{Fields, UserTag};
use provisioner_lib::{
    aws::Tags,
    parameters::{Mistake, Reader},
};

pub fn word(text: &str) -> Result<String, Mistake> {
    Ok(text.to_ascii_lowercase())
}

pub fn switch(text: &str) -> Result<bool, Mistake> {
    match &*text.to_ascii_lowercase() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(format!("{text:?} is neither true nor false").into()),
    }
}

/// `kind` is that of the class, for messages.
pub fn tags(reader: &mut Reader, kind: &str, fields: Fields) -> Vec<UserTag> {
    let pairs = reader.family("tagSpecification_1");
    let tag = |(parameter, pair)| {
        let pair = Tags::parse_pair(pair).map_err(|error| reader.refuse(parameter, error));
        let origin = format!("{kind} parameter {parameter}");
        pair.ok().map(|(key, template)| UserTag {
            origin,
            fields,
            key: key.into(),
            template: template.into(),
        })
    };
    pairs.into_iter().filter_map(tag).collect()
}
