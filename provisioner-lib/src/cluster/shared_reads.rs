//! Live reads that share a listing.
//!
//! A listing that begins after a read was asked for is as fresh as that read would be. So a burst
//! can have its objects in a few requests, and trust no cache.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, sleep, timeout},
};

use super::client::{ApiError, Cluster, Object};

/// Time for the reads of a burst to come together.
const GATHERING: Duration = Duration::from_millis(2);
/// Fewer reads than this cost the API server less than one page does.
const FEWEST: usize = 32;
/// How many objects a listing may go through for each read, and at the least: the first reads of a
/// burst are among all the others.
const SEARCH: usize = 8;
const LEAST_SEARCH: usize = 2000;
/// A listing that takes longer must not hold up reads that might succeed.
const PATIENCE: Duration = Duration::from_secs(2);
/// After a listing that served few, as among very many objects, all reads go by themselves.
const PAUSE: Duration = Duration::from_mins(1);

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
        match timeout(PATIENCE, listed).await {
            Ok(Ok(object)) => Ok(Some(*object)),
            _ => Box::pin(self.cluster.get(Some(namespace), name)).await,
        }
    }

    /// Must run for as long as anyone reads.
    pub(crate) async fn serve(&self) {
        let (lister, mut paused_until) = (self.cluster.separate(1), Instant::now());
        loop {
            self.asked.notified().await;
            sleep(GATHERING).await;
            let mut readers = std::mem::take(&mut *self.readers.lock());
            let count = readers.len();
            if count < FEWEST || Instant::now() < paused_until {
                continue;
            }
            if let Ok(Err(error)) = timeout(PATIENCE, list_for(&lister, &mut readers)).await {
                tracing::debug!(%error, "reading each object by itself");
            }
            if readers.len() > count / 2 {
                paused_until = Instant::now() + PAUSE;
            }
        }
    }
}

async fn list_for<K: Object>(cluster: &Cluster, readers: &mut Readers<K>) -> Result<(), ApiError> {
    let namespaces = || readers.keys().map(|(namespace, _)| namespace);
    let only = namespaces().next().filter(|first| namespaces().all(|it| it == *first)).cloned();
    let mut budget = (readers.len() * SEARCH).max(LEAST_SEARCH);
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
