//! One tag as an operator wrote it.

use provisioner_lib::parameters::Mistake;

use crate::{
    rules::Rules,
    template::{Fields, Names, Template},
};

/// A tag from a class or a flag.
#[derive(Clone, Debug, PartialEq)]
pub struct UserTag {
    /// The parameter or flag, for messages.
    pub origin: String,
    /// The key, which is never a template.
    pub key: String,
    /// The value as typed.
    pub template: String,
    /// What the template may use.
    pub fields: Fields,
}

impl UserTag {
    /// Checks all that does not depend on a claim.
    pub fn check(&self, rules: &Rules) -> Result<(), Mistake> {
        let is_plain = !self.template.contains("{{");
        rules.check(&self.key, if is_plain { &self.template } else { "" })?;
        self.parse().map(drop)
    }

    pub(crate) fn value(&self, names: Names, rules: &Rules) -> Result<String, Mistake> {
        rules.check(&self.key, "")?;
        let value = self.parse()?.render(names).map_err(|problem| self.bad_template(problem))?;
        rules.check(&self.key, &value).map(|()| value)
    }

    fn parse(&self) -> Result<Template, Mistake> {
        Template::new(&self.template, self.fields).map_err(|problem| self.bad_template(problem))
    }

    fn bad_template(&self, problem: Mistake) -> Mistake {
        format!("mend the template of the tag {:?}: {problem}", self.key).into()
    }
}
