//! Sets of resource tags.

use std::{
    collections::{BTreeMap, btree_map},
    str::FromStr,
};

use crate::parameters::Mistake;

const MAX_TAGS: usize = 50;
const MAX_KEY_CHARS: usize = 128;
const MAX_VALUE_CHARS: usize = 256;
const RESERVED_PREFIX: &str = "aws:";

/// A set of tags, ordered by key. Equal sets hash alike, so one can be a batcher's key.
///
/// It parses from a `key=value,key=value` list. Spaces around keys and values, and empty items,
/// are ignored; a value may be empty or hold `=`; of two values for one key the later wins.
///
/// ```
/// use provisioner_lib::aws::Tags;
///
/// let mut tags: Tags = "team = storage, query=a=b,".parse()?;
/// tags.insert("team", "data");
/// tags.check()?;
/// assert_eq!(tags.iter().collect::<Vec<_>>(), [("query", "a=b"), ("team", "data")]);
/// # Ok::<(), provisioner_lib::aws::TagError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tags(BTreeMap<String, String>);

/// A tag that cannot be read, or that AWS would refuse.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct TagError(String);

impl From<TagError> for Mistake {
    fn from(error: TagError) -> Self {
        error.0.into()
    }
}

impl Tags {
    /// No tags.
    pub fn new() -> Self {
        Self::default()
    }

    /// Splits one `key=value` into its trimmed parts. Here the value may hold commas.
    ///
    /// # Errors
    /// If there is no `=`, or no key before it.
    pub fn parse_pair(text: &str) -> Result<(&str, &str), TagError> {
        let pair = text.split_once('=').map(|(key, value)| (key.trim(), value.trim()));
        let malformed =
            || TagError(format!("the tag {:?} is not of the form key=value", text.trim()));
        pair.filter(|(key, _)| !key.is_empty()).ok_or_else(malformed)
    }

    /// Checks one tag against AWS's limits.
    ///
    /// # Errors
    /// If the key is empty, over 128 characters or begins with `aws:`, or the value is over 256.
    pub fn check_pair(key: &str, value: &str) -> Result<(), TagError> {
        let prefix = key.get(..RESERVED_PREFIX.len());
        let problem = if key.is_empty() {
            "has an empty key".to_owned()
        } else if prefix.is_some_and(|prefix| prefix.eq_ignore_ascii_case(RESERVED_PREFIX)) {
            format!("begins with {RESERVED_PREFIX:?}, which AWS reserves")
        } else if key.chars().count() > MAX_KEY_CHARS {
            format!("has a key of over {MAX_KEY_CHARS} characters")
        } else if value.chars().count() > MAX_VALUE_CHARS {
            format!("has a value of over {MAX_VALUE_CHARS} characters")
        } else {
            return Ok(());
        };
        Err(TagError(format!("the tag {key:?} {problem}")))
    }

    /// Checks the set against AWS's limits. Parsing does not, since a value may yet be a template.
    ///
    /// # Errors
    /// If there are over 50 tags, or one fails [`check_pair`](Self::check_pair).
    pub fn check(&self) -> Result<(), TagError> {
        if self.len() > MAX_TAGS {
            return Err(TagError(format!(
                "there are {} tags, and AWS allows {MAX_TAGS}",
                self.len()
            )));
        }
        self.iter().try_for_each(|(key, value)| Self::check_pair(key, value))
    }

    /// Sets a tag, and returns the value that it had.
    pub fn insert(&mut self, key: impl Into<String>, value: impl Into<String>) -> Option<String> {
        self.0.insert(key.into(), value.into())
    }

    /// Removes a tag, and returns the value that it had.
    pub fn remove(&mut self, key: &str) -> Option<String> {
        self.0.remove(key)
    }

    /// The value of a tag.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// The keys and values.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The number of tags.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether there are no tags.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl FromStr for Tags {
    type Err = TagError;

    fn from_str(list: &str) -> Result<Self, TagError> {
        list.split(',').filter(|item| !item.trim().is_empty()).map(Self::parse_pair).collect()
    }
}

impl<K: Into<String>, V: Into<String>> Extend<(K, V)> for Tags {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, tags: I) {
        self.0.extend(tags.into_iter().map(|(key, value)| (key.into(), value.into())));
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Tags {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut tags = Self::new();
        tags.extend(pairs);
        tags
    }
}

impl IntoIterator for Tags {
    type Item = (String, String);
    type IntoIter = btree_map::IntoIter<String, String>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
