//! Which storage a PV names, and whether any PV names a given one.

use std::{collections::HashSet, sync::Arc};

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeSpec};

use crate::{
    backoff::Backoff,
    cloud::{Batcher, BatcherOptions},
    cluster::{ApiError, Cluster, Lean},
    provisioner::storage_id,
};

/// Whether the storage `held` is `storage` itself, or a path inside it.
pub fn is_within(held: &str, storage: &str) -> bool {
    let mut held = held.split('/').filter(|part| !part.is_empty());
    storage.split('/').filter(|part| !part.is_empty()).all(|part| held.next() == Some(part))
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Question {
    Holds(String),
    Mentions(String),
}

/// Answers from live listings of every PV. Questions are rare, but come in bursts after a crash,
/// so those asked together share a listing.
pub struct Holders(Batcher<(), Question, Arc<HashSet<Question>>, ApiError>);

impl Holders {
    pub fn new(cluster: Cluster) -> Self {
        Self(Batcher::new(BatcherOptions::new(1000), move |(), questions| {
            let cluster = cluster.clone();
            async move { Ok(Arc::new(affirmed(&cluster, questions).await?)) }
        }))
    }

    pub async fn hold(&self, storage: &str) -> bool {
        self.ask(Question::Holds(storage.into())).await
    }

    /// Whether some PV's storage is named after this volume, as most backends name theirs.
    pub async fn mention(&self, volume: &str) -> bool {
        self.ask(Question::Mentions(volume.into())).await
    }

    /// Waits out an API server in trouble: that says nothing about the storage.
    async fn ask(&self, question: Question) -> bool {
        let mut failures = 0;
        loop {
            match self.0.submit((), question.clone()).await {
                Ok(affirmed) => return affirmed.contains(&question),
                Err(error) => tracing::warn!(%error, "cannot tell whether a PV holds the storage"),
            }
            tokio::time::sleep(Backoff::PLUMBING.delay(failures)).await;
            failures = failures.saturating_add(1);
        }
    }
}

async fn affirmed(
    cluster: &Cluster,
    questions: Vec<Question>,
) -> Result<HashSet<Question>, ApiError> {
    let mut affirmed = HashSet::new();
    let visit = |pv: Lean<PersistentVolume, Box<PersistentVolumeSpec>>| {
        let Some(held) = storage_id(&pv.spec) else { return };
        let is_affirmed = |question: &&Question| match question {
            Question::Holds(storage) => is_within(held, storage),
            Question::Mentions(volume) => held.contains(volume),
        };
        affirmed.extend(questions.iter().filter(is_affirmed).cloned());
    };
    cluster.list(None, None, visit).await?;
    Ok(affirmed)
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_directory_is_held_by_a_pv_inside_it_but_not_beside_or_above() {
        assert!(is_within("/data//a/", "/data/a") && is_within("/data/a/b", "/data/a"));
        assert!(!is_within("/data/ab", "/data/a") && !is_within("/data", "/data/a"));
    }
}
