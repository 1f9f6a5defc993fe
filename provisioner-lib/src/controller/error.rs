//! Why a controller stops.

use crate::runtime::TaskDied;

/// Why a controller could not start or go on. The message names the flag, server or permission.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// An option has a value that cannot work.
    #[error("{0}")]
    Options(String),
    /// The metrics port is taken, or the registry refuses a metric.
    #[error("{0}")]
    Metrics(String),
    /// No cluster is configured, or its API server cannot be used.
    #[error("{0}")]
    Cluster(String),
    /// RBAC does not allow these, each given as a verb and a resource.
    #[error("missing Kubernetes permissions: {}", .0.join(", "))]
    Permissions(Vec<String>),
    /// Earlier holders of the Lease kept their journal somewhere else.
    #[error("{0}")]
    JournalMismatch(String),
    /// A task that the controller cannot work without has panicked. Start the process again.
    #[error("{0}")]
    TaskDied(String),
}

impl RunError {
    pub(super) fn died(task: &str) -> Self {
        Self::TaskDied(format!("{task} has died; see its panic above"))
    }

    pub(super) fn registry(error: prometheus::Error) -> Self {
        Self::Metrics(format!("cannot register the metrics: {error}"))
    }
}

impl From<TaskDied> for RunError {
    fn from(TaskDied(task): TaskDied) -> Self {
        Self::died(task)
    }
}
