//! The signal that ends a provisioner.

use tokio::signal::unix::{Signal, SignalKind, signal};

/// Completes on SIGTERM or SIGINT. Pass it to [`Controller::run`](crate::Controller::run).
///
/// The handlers are installed by this call, which must be made inside a tokio runtime.
pub fn shutdown_signal() -> impl Future<Output = ()> + Send {
    let [terminate, interrupt] = [SignalKind::terminate(), SignalKind::interrupt()].map(signal);
    async {
        tokio::select! {
            () = received(terminate) => {}
            () = received(interrupt) => {}
        }
    }
}

async fn received(signal: std::io::Result<Signal>) {
    match signal {
        Ok(mut signal) => drop(signal.recv().await),
        Err(error) => {
            tracing::warn!(%error, "cannot handle signals, so a shutdown will not be graceful");
            std::future::pending().await
        }
    }
}
