//! The one watch loop.

use std::{fmt::Debug, pin::pin, time::Duration};

use futures::StreamExt;
use kube::{
    Api,
    runtime::watcher::{self, Event, watcher},
};
use tokio::time::{sleep, timeout};

use super::{
    client::{ApiError, Cluster, Object, PAGE_SIZE},
    rewind::shown_version,
};
use crate::backoff::Backoff;

/// A watch that a network fault has silenced is noticed only when it is due to end.
const WATCH_SECONDS: u32 = 60;
/// After this long with no event, a watch checks that it is not waiting for an undone future.
const SILENCE: Duration = Duration::from_secs(30);

/// Why a kind is not watched, from the least telling reason to the most.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum Unserved {
    #[error("the API server does not answer")]
    Unknown,
    #[error("the cluster has no resource {0}")]
    Missing(String),
    #[error("this process may not list and watch {0}")]
    Forbidden(String),
}

impl Unserved {
    fn of<K: Object>(status: u16) -> Option<Self> {
        let resource = format!("{}.{}", K::plural(&()), K::group(&()));
        match status {
            403 => Some(Self::Forbidden(resource)),
            404 => Some(Self::Missing(resource)),
            _ => None,
        }
    }
}

impl Cluster {
    /// Lists and then watches for ever, listing again whenever the watch cannot be resumed.
    pub(crate) async fn watch<K>(
        &self,
        api: Api<K>,
        labels: Option<&str>,
        handle: impl FnMut(Event<K>),
    ) where
        K: Object + Clone + Debug + Send + 'static,
    {
        self.watch_until(api, labels, handle, |_| None::<()>).await;
    }

    /// Like [`watch`](Self::watch), for a kind that the cluster may lack or keep from us.
    pub(crate) async fn watch_while_served<K>(&self, handle: impl FnMut(Event<K>)) -> Unserved
    where
        K: Object + Clone + Debug + Send + 'static,
    {
        // Bare requests first, since kube would log each refusal. The stock provisioner's role may
        // list snapshot contents but not watch them, which must not cost a whole listing to learn.
        for query in ["limit=1", "watch=1&timeoutSeconds=1&labelSelector=provisioner-lib/none"] {
            let probe = http::Request::get(format!("{}?{query}", K::url_path(&(), None)))
                .body(Vec::new().into());
            let Ok(probe) = probe else { return Unserved::Unknown };
            let Ok(Ok(reply)) = timeout(self.timeout, self.client().send(probe)).await else {
                break;
            };
            if let Some(reason) = Unserved::of::<K>(reply.status().as_u16()) {
                return reason;
            }
        }
        self.watch_until(Api::all(self.client()), None, handle, Unserved::of::<K>).await
    }

    /// `end` is asked about the status of each refusal.
    async fn watch_until<K, End>(
        &self,
        api: Api<K>,
        labels: Option<&str>,
        mut handle: impl FnMut(Event<K>),
        end: impl Fn(u16) -> Option<End>,
    ) -> End
    where
        K: Object + Clone + Debug + Send + 'static,
    {
        let mut config = watcher::Config::default().page_size(PAGE_SIZE).timeout(WATCH_SECONDS);
        config.label_selector = labels.map(Into::into);
        let kind = K::plural(&());
        // On its own, so that a burst of work cannot keep a restore from being noticed.
        let prober = self.separate(1);
        let check = async |latest: u64| {
            let current = prober.current_version::<K>(api.namespace()).await;
            current.into_iter().for_each(|current| self.rewinds.compare(current, latest));
        };
        let (mut failures, mut latest, mut has_listed) = (0, 0, false);
        loop {
            let mut events = pin!(watcher(api.clone(), config.clone()));
            let mut is_listing = true;
            loop {
                // kube puts no deadline on a list request.
                let patience = if is_listing { self.timeout } else { SILENCE };
                match timeout(patience, events.next()).await {
                    Ok(Some(Ok(event))) => {
                        is_listing = matches!(event, Event::Init | Event::InitApply(_));
                        // A listing that fails on a later page starts again, so its first show no progress.
                        if !is_listing {
                            failures = 0;
                        }
                        if matches!(event, Event::InitDone)
                            && std::mem::replace(&mut has_listed, true)
                        {
                            check(latest).await;
                        }
                        latest = latest.max(shown_version(&event));
                        handle(event);
                    }
                    Ok(Some(Err(watcher::Error::WatchError(status)))) if status.code == 410 => {
                        tracing::debug!(%kind, "the watch is out of date; listing again");
                        sleep(Backoff::PLUMBING.delay(0)).await;
                    }
                    Ok(Some(Err(error))) => {
                        if let Some(end) = status(&error).and_then(&end) {
                            return end;
                        }
                        let is_refusal = is_refusal(&error);
                        tracing::warn!("{}", describe(&kind, error));
                        sleep(Backoff::PLUMBING.delay(failures)).await;
                        failures = failures.saturating_add(1);
                        // The server that answers next may have been restored, so nothing is resumed.
                        if !is_refusal {
                            break;
                        }
                    }
                    Err(_) if !is_listing => check(latest).await,
                    Err(_) | Ok(None) => {
                        tracing::warn!(
                            "cannot list {kind}: no answer from the API server in {:?}",
                            self.timeout
                        );
                        break;
                    }
                }
            }
        }
    }
}

fn status(error: &watcher::Error) -> Option<u16> {
    use watcher::Error::{InitialListFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status)) => Some(status.code),
        _ => None,
    }
}

fn is_refusal(error: &watcher::Error) -> bool {
    use watcher::Error::{WatchError, WatchStartFailed};
    matches!(error, WatchError(status) | WatchStartFailed(kube::Error::Api(status)) if status.code < 500)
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
