//! Which Lease to campaign for, and how.

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub(crate) struct Settings {
    pub namespace: String,
    pub name: String,
    pub identity: String,
    pub journal: JournalRecord,
    /// Whether the holder of this Lease is the one who keeps that journal.
    pub keeps_journal: bool,
    pub lease_duration: Duration,
    pub renew_deadline: Duration,
    pub retry_period: Duration,
}

/// Which journal the holders of a Lease keep.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct JournalRecord {
    pub namespace: String,
    pub scope: String,
    pub format: u32,
}
