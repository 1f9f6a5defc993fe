//! Live reads that share a listing.
//!
//! A listing that begins after a read was asked for is as fresh as that read would be. So a burst
//! can have its objects in a few requests, and trust no cache.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    time::{sleep, timeout},
};

use super::client::{ApiError, Cluster, Object};

/// Time for the reads of a burst to come together.
const GATHERING: Duration = Duration::from_millis(2);
/// Fewer reads than this cost the API server less than one page does.
const FEWEST: usize = 32;
/// For each read, how many objects a listing may go through.
const SEARCH: usize = 8;
/// A listing that takes longer must not hold up reads that might succeed.
const PATIENCE: Duration = Duration::from_secs(2);

/// Who waits for each object, by namespace and name.
type Readers<K> = HashMap<(String, String), oneshot::Sender<Box<K>>>;

pub(crate) struct SharedReads<K> {
    cluster: Cluster,
    readers: Mutex<Readers<K>>,
    asked: Notify,
}

impl<K: Object> SharedReads<K> {
    pub(crate) fn new(cluster: &Cluster) -> Self {
        Self { cluster: cluster.clone(), readers: Mutex::default(), asked: Notify::new() }
    }

    /// Whatever no listing finds is read by itself.
    pub(crate) async fn get(&self, namespace: &str, name: &str) -> Result<Option<K>, ApiError> {
        let (reader, listed) = oneshot::channel();
        self.readers.lock().insert((namespace.into(), name.into()), reader);
        self.asked.notify_one();
        match listed.await {
            Ok(object) => Ok(Some(*object)),
            Err(_) => Box::pin(self.cluster.get(Some(namespace), name)).await,
        }
    }

    /// Must run for as long as anyone reads.
    pub(crate) async fn serve(&self) {
        let lister = self.cluster.separate(1);
        loop {
            self.asked.notified().await;
            sleep(GATHERING).await;
            let readers = std::mem::take(&mut *self.readers.lock());
            if readers.len() >= FEWEST
                && let Ok(Err(error)) = timeout(PATIENCE, list_for(&lister, readers)).await
            {
                tracing::debug!(%error, "reading each object by itself");
            }
        }
    }
}

async fn list_for<K: Object>(cluster: &Cluster, mut readers: Readers<K>) -> Result<(), ApiError> {
    let namespaces = || readers.keys().map(|(namespace, _)| namespace);
    let only = namespaces().next().filter(|first| namespaces().all(|it| it == *first)).cloned();
    let mut budget = readers.len() * SEARCH;
    let hand_out = |page: Vec<K>| {
        budget = budget.saturating_sub(page.len());
        for object in page {
            let key = object.meta().namespace.clone().zip(object.meta().name.clone());
            if let Some(reader) = key.and_then(|key| readers.remove(&key)) {
                _ = reader.send(Box::new(object));
            }
        }
        budget > 0 && !readers.is_empty()
    };
    cluster.list_while(only.as_deref(), None, hand_out).await
}
