//! A link between a directory and S3, which AWS calls a data repository association.

use std::fmt;

/// What a link joins. Each path ends in a slash, so that overlaps are prefixes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ends {
    pub directory: String,
    pub s3: String,
}

/// What a create call asks for.
#[derive(Clone, Debug)]
pub struct LinkOrder {
    pub ends: Ends,
    pub imports_existing: bool,
    pub chunk_mib: Option<i32>,
    pub import_events: Vec<&'static str>,
    pub export_events: Vec<&'static str>,
}

/// What we keep of AWS's description.
#[derive(Clone, Debug)]
pub struct Link {
    pub id: String,
    pub file_system_id: String,
    pub ends: Ends,
    pub state: LinkState,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LinkState {
    Available,
    /// It is being created, updated or deleted.
    Changing,
    /// MISCONFIGURED, or a state that we don't know, with AWS's reason. It may yet recover.
    Troubled(String),
    Failed(String),
}

impl Ends {
    pub fn new(directory: &str, s3: &str) -> Self {
        let closed = |path: &str| format!("{}/", path.strip_suffix('/').unwrap_or(path));
        Self { directory: closed(directory), s3: closed(s3) }
    }
}

impl fmt::Display for Ends {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} to {}", self.directory, self.s3)
    }
}
