//! The controller: watches feed a queue, and the leader runs its jobs against the backend.

mod attachments;
mod backend;
mod builder;
mod caches;
mod claims;
mod context;
mod failure;
mod gate;
mod gauges;
mod handover;
mod identity;
pub(crate) mod journal;
mod leader;
mod office;
mod queue;
mod refresh;
mod report;
mod resize;
mod setup;
mod sources;
mod storage;
mod volumes;

use std::{sync::Arc, time::Duration};

use prometheus::Registry;
use tokio::{task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;

use crate::{Provisioner, metrics::Server};
pub use builder::Builder;
use context::Context;
use office::Office;

/// How long shutdown waits for queued events, after the Lease has been released.
const EVENT_FLUSH: Duration = Duration::from_secs(2);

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
    fn died(task: &str) -> Self {
        Self::TaskDied(format!("{task} has died; see its panic above"))
    }

    fn registry(error: prometheus::Error) -> Self {
        Self::Metrics(format!("cannot register the metrics: {error}"))
    }
}

/// Provisions and deletes volumes, and attaches and resizes them if it can, through
/// a [`Provisioner`].
pub struct Controller {
    context: Arc<Context>,
    offices: Vec<Office>,
    server: Option<Server>,
    registry: Registry,
    event_writers: JoinSet<()>,
}

impl Controller {
    /// Begins a controller for the StorageClasses whose provisioner is `name`.
    pub fn builder(name: impl Into<String>, provisioner: impl Provisioner) -> Builder {
        Builder::new(name.into(), provisioner)
    }

    /// Works, or stands by, until `shutdown` completes. It then gives running operations
    /// `--shutdown-timeout` to finish and releases the Lease.
    ///
    /// Losing the API server or the Lease is no error: it stops work until they are back.
    /// Dropping this future stops everything at once, which is as safe as a crash.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), RunError> {
        let Self { context, mut offices, server, registry, mut event_writers } = self;
        tracing::info!(
            provisioner = context.identity.name,
            version = env!("CARGO_PKG_VERSION"),
            "starting"
        );
        let mut background = JoinSet::new();
        if let Some(server) = server {
            let caches = context.caches.clone();
            background.spawn(server.serve(
                context.options.metrics_path.clone(),
                registry,
                move || caches.are_loaded(),
            ));
        }

        let stop = CancellationToken::new();
        let outcome = tokio::select! {
            outcome = watch_and_serve(&context, &mut offices, &stop) => outcome,
            Some(_) = background.join_next() => Err(RunError::died("the metrics server")),
            Some(_) = event_writers.join_next() => Err(RunError::died("a writer of events")),
            never = async {
                shutdown.await;
                tracing::info!("shutting down");
                stop.cancel();
                std::future::pending().await
            } => never,
        };
        office::release(&mut offices).await;
        background.shutdown().await;
        drop(context);
        let _ = timeout(EVENT_FLUSH, event_writers.join_all()).await;
        outcome
    }
}

/// Starts over whenever etcd has been restored: nothing that was known of the cluster holds then.
async fn watch_and_serve(
    context: &Arc<Context>,
    offices: &mut [Office],
    stop: &CancellationToken,
) -> Result<(), RunError> {
    loop {
        let (mut watches, watcher) = (JoinSet::new(), context.clone());
        watches.spawn(async move { watcher.watch_cluster().await });
        tokio::select! {
            biased;
            () = context.cluster.rewinds.next() => {}
            _ = watches.join_next() => return Err(RunError::died("the task that watches the cluster")),
            outcome = office::serve(context, offices, stop) => return outcome,
        }
        tracing::warn!(
            "the cluster went back in time, as when etcd is restored; any term has ended, and all is listed afresh"
        );
        watches.shutdown().await;
        context.caches.unload();
    }
}
