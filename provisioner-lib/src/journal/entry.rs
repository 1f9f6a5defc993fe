//! What the journal stores. The serialised form of these types is format 1.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Checkpoint, Place, provisioner::Intent};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub(crate) enum Record {
    Open(Open),
    Unresolved(Unresolved),
}

/// A provision that has no PV yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Open {
    pub created: Timestamp,
    /// The era in which it was written.
    pub era: String,
    /// Once set, the request is never replayed: its storage may be half removed.
    pub abandoning: bool,
    /// The checkpoint's storage is a duplicate, which must not be looked up by its name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub duplicate: bool,
    #[serde(default, skip_serializing_if = "Place::is_empty")]
    pub place: Place,
    pub request: Arc<Intent>,
    pub checkpoint: Checkpoint,
}

/// Storage that may exist without a PV, and that only an operator may remove.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unresolved {
    pub created: Timestamp,
    pub volume: String,
    pub reason: String,
    #[serde(default, skip_serializing_if = "Place::is_empty")]
    pub place: Place,
    /// `None` unless a request ended here: for a stray, or a PV that went without being Released.
    pub request: Option<Arc<Intent>>,
    pub checkpoint: Checkpoint,
}

impl Record {
    pub(crate) fn volume(&self) -> &str {
        match self {
            Self::Open(open) => &open.request.volume_name,
            Self::Unresolved(unresolved) => &unresolved.volume,
        }
    }

    pub(crate) fn as_open(&self) -> Option<&Open> {
        match self {
            Self::Open(open) => Some(open),
            Self::Unresolved(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_entries_open_whole() {
        let stored: Vec<serde_json::Value> =
            serde_json::from_str(include_str!("format-1.json")).unwrap();
        assert_eq!(stored.len(), 4);
        for entry in stored {
            let record: Record = serde_json::from_value(entry.clone()).unwrap();
            assert_eq!(serde_json::to_value(record).unwrap(), entry);
        }
    }
}
