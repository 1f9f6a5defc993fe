//! The outcome of choosing tags.

use provisioner_lib::aws::Tags;

/// Tags, and what is wrong with those that were left out.
#[derive(Debug, Default)]
pub struct Chosen {
    /// Those that are to be set.
    pub tags: Tags,
    /// A message for each of the others.
    pub dropped: Vec<String>,
    /// The keys of those of them that are an operator's.
    pub(crate) withheld: Vec<String>,
}

impl Chosen {
    /// Adds tags that win over these.
    pub fn add(&mut self, stronger: Self) {
        self.tags.extend(stronger.tags);
        self.dropped.extend(stronger.dropped);
        self.withheld.extend(stronger.withheld);
    }

    /// The tags that a claim cannot set. Its owner can pick a name that breaks a template, so those
    /// that were left out count too, with a value that no tag has.
    pub fn taken(&self) -> Tags {
        self.withheld.iter().map(|key| (&**key, "\0")).chain(self.tags.iter()).collect()
    }

    /// Tells of each tag that was left out, with an event's reason and message.
    pub fn report(&self, warn: impl Fn(&str, &str)) {
        for problem in &self.dropped {
            warn("InvalidTag", &format!("Leaving out a tag: {problem}"));
        }
    }
}

impl From<Tags> for Chosen {
    fn from(tags: Tags) -> Self {
        Self { tags, ..Self::default() }
    }
}
