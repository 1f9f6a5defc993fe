//! The first words with the API server.

use std::time::Duration;

use backon::Retryable;
use tokio::time::Instant;

use super::error::RunError;
use crate::{
    backoff::Backoff,
    cluster::{ApiError, Cluster, Permission},
};

/// Fails unless all are granted. A server that does not answer gets `patience` to come up.
pub(super) async fn check(
    cluster: &Cluster,
    server: &str,
    needed: Vec<Permission>,
    patience: Duration,
) -> Result<(), RunError> {
    let began = Instant::now();
    let unusable = |error: &ApiError| format!("cannot use {server}: {}", error.cause());
    let missing = (|| cluster.missing(needed.clone()))
        .retry(Backoff::PLUMBING.delays().map(|pause| pause.min(patience)))
        .when(|error| !error.is_refusal() && began.elapsed() < patience)
        .notify(|error, _| tracing::warn!("{}; waiting for it", unusable(error)));
    let missing = missing.await.map_err(|error| RunError::Cluster(unusable(&error)))?;
    let mut missing: Vec<_> = missing.iter().map(ToString::to_string).collect();
    missing.sort();
    missing.dedup();
    if missing.is_empty() { Ok(()) } else { Err(RunError::Permissions(missing)) }
}
