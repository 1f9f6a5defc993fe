//! The run loop.

use std::{sync::Arc, time::Duration};

use kube::Client;
use prometheus::Registry;
use tokio::{task::JoinSet, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    error::RunError,
    handle::Vitals,
    leases::{self, RoleLease},
    readiness::Readiness,
};
use crate::{
    metrics::{Reader, Server},
    runtime::{Runtime, Watches},
};

/// How long shutdown waits for queued events, after the Lease has been released.
const EVENT_FLUSH: Duration = Duration::from_secs(2);

/// Provisions and deletes volumes, and attaches, resizes and snapshots them if it can, through
/// a [`Provisioner`](crate::Provisioner).
pub struct Controller {
    pub(super) vitals: Arc<Vitals>,
    pub(super) watches: Arc<Watches>,
    pub(super) leases: Vec<RoleLease>,
    pub(super) readers: Arc<[Reader]>,
    pub(super) server: Option<Server>,
    pub(super) registry: Registry,
    pub(super) event_writers: JoinSet<()>,
}

impl Controller {
    /// The client that it works through. For a backend that needs one before the controller is
    /// built, see [`Options::connect`](crate::Options::connect).
    pub fn client(&self) -> Client {
        self.vitals.runtime.cluster.client()
    }

    /// Works, or stands by, until `shutdown` completes. It then gives running operations
    /// `--shutdown-timeout` to finish and releases the Lease.
    ///
    /// Losing the API server or the Lease is no error: it stops work until they are back.
    /// Dropping this future stops everything at once, which is as safe as a crash.
    pub async fn run(self, shutdown: impl Future<Output = ()>) -> Result<(), RunError> {
        let Self { vitals, watches, mut leases, readers, server, registry, mut event_writers } =
            self;
        let Vitals { runtime, readiness, .. } = &*vitals;
        tracing::info!(
            provisioner = runtime.identity.name,
            version = env!("CARGO_PKG_VERSION"),
            "starting"
        );
        let mut background = JoinSet::new();
        if let Some(server) = server {
            let (path, readiness, vitals) =
                (runtime.options.metrics_path.clone(), readiness.clone(), vitals.clone());
            let status = Box::new(move || vitals.status());
            let hindrance = move || readiness.hindrance();
            background.spawn(async move {
                server.serve_with(path, registry, hindrance, Some(status)).await
            });
        }

        let stop = CancellationToken::new();
        let outcome = tokio::select! {
            outcome = watch_and_serve(runtime, &watches, readiness, &mut leases, &stop) => outcome,
            Some(_) = background.join_next() => Err(RunError::died("the metrics server")),
            Some(_) = event_writers.join_next() => Err(RunError::died("a writer of events")),
            never = async {
                shutdown.await;
                tracing::info!("shutting down");
                stop.cancel();
                std::future::pending().await
            } => never,
        };
        leases::release(&mut leases).await;
        background.shutdown().await;
        drop((vitals, watches, leases, readers));
        let _ = timeout(EVENT_FLUSH, event_writers.join_all()).await;
        outcome
    }
}

/// Starts over whenever etcd has been restored: nothing that was known of the cluster holds then.
async fn watch_and_serve(
    runtime: &Arc<Runtime>,
    watches: &Arc<Watches>,
    readiness: &Readiness,
    leases: &mut [RoleLease],
    stop: &CancellationToken,
) -> Result<(), RunError> {
    loop {
        let (mut watching, all, cluster) =
            (JoinSet::new(), watches.clone(), runtime.cluster.clone());
        watching.spawn(async move { all.run(&cluster).await });
        let serving = async {
            match stop.run_until_cancelled(readiness.wait_for_backend(runtime)).await {
                Some(()) => leases::serve(runtime, leases, stop).await,
                None => Ok(()),
            }
        };
        tokio::select! {
            biased;
            () = runtime.cluster.rewinds.next() => {}
            _ = watching.join_next() => return Err(RunError::died("the task that watches the cluster")),
            outcome = serving => return outcome,
        }
        tracing::warn!(
            "the cluster went back in time, as when etcd is restored; any term has ended, and all is listed afresh"
        );
        watching.shutdown().await;
        watches.unload();
    }
}
