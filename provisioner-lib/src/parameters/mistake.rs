//! A fault in what a user asked for.

use std::fmt;

use crate::Error;

/// What is wrong with a class, claim, PV or flag, in words for whoever wrote it.
///
/// `?` turns it into an [`Error::invalid`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mistake(String);

impl From<String> for Mistake {
    fn from(words: String) -> Self {
        Self(words)
    }
}

impl From<&str> for Mistake {
    fn from(words: &str) -> Self {
        Self(words.into())
    }
}

impl From<Mistake> for Error {
    fn from(mistake: Mistake) -> Self {
        Self::invalid(mistake)
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
