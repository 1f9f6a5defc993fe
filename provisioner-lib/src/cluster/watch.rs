//! The one watch loop.

use std::{fmt::Debug, pin::pin};

use futures::StreamExt;
use kube::{
    Api,
    runtime::watcher::{self, Event, watcher},
};
use tokio::time::{sleep, timeout};

use super::{ApiError, Cluster, Object, PAGE_SIZE};
use crate::backoff::Backoff;

/// A watch that a network fault has silenced is noticed only when it is due to end.
const WATCH_SECONDS: u32 = 60;

impl Cluster {
    /// Lists and then watches for ever, listing again whenever the watch cannot be resumed.
    pub async fn watch<K>(
        &self,
        api: Api<K>,
        labels: Option<&str>,
        mut handle: impl FnMut(Event<K>),
    ) where
        K: Object + Clone + Debug + Send + 'static,
    {
        let mut config = watcher::Config::default().page_size(PAGE_SIZE).timeout(WATCH_SECONDS);
        config.label_selector = labels.map(Into::into);
        let kind = K::plural(&());
        let mut failures = 0;
        loop {
            let mut events = pin!(watcher(api.clone(), config.clone()));
            let mut is_listing = true;
            // kube puts no deadline on a list request.
            while let Ok(Some(event)) = if is_listing {
                timeout(self.timeout, events.next()).await
            } else {
                Ok(events.next().await)
            } {
                match event {
                    Ok(event) => {
                        is_listing = matches!(event, Event::Init | Event::InitApply(_));
                        // A listing that fails on a later page starts again, so its first show no progress.
                        if !is_listing {
                            failures = 0;
                        }
                        handle(event);
                    }
                    Err(watcher::Error::WatchError(status)) if status.code == 410 => {
                        tracing::debug!(%kind, "the watch is out of date; listing again");
                        sleep(Backoff::PLUMBING.delay(0)).await;
                    }
                    Err(error) => {
                        tracing::warn!("{}", describe(&kind, error));
                        sleep(Backoff::PLUMBING.delay(failures)).await;
                        failures = failures.saturating_add(1);
                    }
                }
            }
            tracing::warn!(
                "cannot list {kind}: no answer from the API server in {:?}",
                self.timeout
            );
        }
    }
}

fn describe(kind: &str, error: watcher::Error) -> String {
    use watcher::Error::{InitialListFailed, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(error) => ApiError::new(format!("list {kind}"), &error).to_string(),
        WatchStartFailed(error) | WatchFailed(error) => {
            ApiError::new(format!("watch {kind}"), &error).to_string()
        }
        error => format!("cannot watch {kind}: {error}"),
    }
}
