//! What `GET /status` answers with. Its serialised form is public, and may only gain fields.

use serde::{Deserialize, Serialize};

/// The most jobs that one answer lists.
pub(crate) const MAX_JOBS: usize = 500;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Status {
    pub provisioner: String,
    /// The name that CSI objects know it by.
    pub driver: String,
    /// What it does when it leads.
    pub operations: Vec<String>,
    /// The roles whose work this replica does. A standby has none, and no jobs.
    pub leading: Vec<String>,
    /// How many jobs are unfinished, listed or not.
    pub total: usize,
    /// Oldest first.
    pub jobs: Vec<JobStatus>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct JobStatus {
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
    pub role: String,
    pub operation: String,
    /// What it is doing or waiting for, as a sentence.
    pub step: String,
    pub age_seconds: u64,
    pub attempts: u32,
    pub last_error: Option<String>,
    /// `None` while it runs or waits in line.
    pub next_try_seconds: Option<u64>,
}
