//! One tag as a user wrote it.

use provisioner_lib::{aws::Tags, parameters::Mistake};

use super::template::{Fields, Names, Template};
use crate::model::tags::{SNAPSHOT_NAME, VOLUME_NAME};

const RESERVED_KEYS: [&str; 2] = [VOLUME_NAME, SNAPSHOT_NAME];
const RESERVED_PREFIXES: [&str; 2] = ["kubernetes.io", "ebs.csi.aws.com/"];

/// A tag from a class or a flag.
#[derive(Clone, Debug, PartialEq)]
pub struct UserTag {
    /// The parameter or flag, for messages.
    pub origin: String,
    pub key: String,
    pub template: String,
    pub fields: Fields,
}

impl UserTag {
    /// Checks all that does not depend on a claim.
    pub fn parse(&self) -> Result<Template, Mistake> {
        check_key(&self.key)?;
        Template::new(&self.template, self.fields).map_err(|problem| self.bad_template(problem))
    }

    pub fn value(&self, names: Names) -> Result<String, Mistake> {
        let value = self.parse()?.render(names).map_err(|problem| self.bad_template(problem))?;
        Tags::check_pair(&self.key, &value)?;
        Ok(value)
    }

    fn bad_template(&self, problem: Mistake) -> Mistake {
        format!("mend the template of the tag {:?}: {problem}", self.key).into()
    }
}

/// Refuses a key that is not the user's to set or remove.
pub fn check_key(key: &str) -> Result<(), Mistake> {
    if RESERVED_KEYS.contains(&key) || RESERVED_PREFIXES.iter().any(|it| key.starts_with(it)) {
        return Err(
            format!("the tag {key:?} is reserved for the driver; choose another key").into()
        );
    }
    Ok(Tags::check_pair(key, "")?)
}
