//! Which tags a service takes, and which its provisioner keeps to itself.

use provisioner_lib::{aws::Tags, parameters::Mistake};

/// What differs between the services.
pub struct Rules {
    /// Whether a key is one that no user may set or remove.
    pub is_reserved: fn(&str) -> bool,
    /// Whether the service takes a character.
    pub allows: fn(char) -> bool,
    /// The same, in words.
    pub alphabet: &'static str,
}

impl Rules {
    /// Refuses a tag that is not a user's to set, or that the service would refuse.
    pub fn check(&self, key: &str, value: &str) -> Result<(), Mistake> {
        if (self.is_reserved)(key) {
            return Err(reserved(key));
        }
        Tags::check_pair(key, value)?;
        self.check_alphabet(key, value)
    }

    pub(crate) fn check_alphabet(&self, key: &str, value: &str) -> Result<(), Mistake> {
        match key.chars().chain(value.chars()).find(|c| !(self.allows)(*c)) {
            Some(bad) => Err(format!("the tag {key:?} holds {bad:?}; {}", self.alphabet).into()),
            None => Ok(()),
        }
    }
}

pub(crate) fn reserved(key: &str) -> Mistake {
    format!("the tag {key:?} is reserved, as the provisioner's own; choose another key").into()
}
