//! Whether any PV names a given piece of storage.

use std::{collections::HashSet, sync::Arc};

use backon::Retryable;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeSpec};

use crate::{
    backoff::Backoff,
    cloud::{Batcher, BatcherOptions, CallError},
    cluster::{ApiError, Lean},
    provisioner::storage_id,
    runtime::{Runtime, is_within},
    trail::{self, Delay},
};

#[derive(Clone, PartialEq, Eq, Hash)]
enum Question {
    Holds(String),
    Mentions(String),
}

/// Answers from live listings of every PV. Questions are rare, but come in bursts after a crash,
/// so those asked together share a listing.
pub(crate) struct PvReferences(Batcher<(), Question, Arc<HashSet<Question>>, ApiError>);

impl PvReferences {
    pub(crate) fn new(runtime: Arc<Runtime>) -> Self {
        Self(Batcher::new(BatcherOptions::new(1000), move |(), questions| {
            let runtime = runtime.clone();
            async move { Ok(Arc::new(affirmed(&runtime, questions).await?)) }
        }))
    }

    pub(crate) async fn hold(&self, storage: &str) -> bool {
        self.ask(Question::Holds(storage.into())).await
    }

    /// Whether some PV's storage is named after this volume, as most backends name theirs.
    pub(crate) async fn mention(&self, volume: &str) -> bool {
        self.ask(Question::Mentions(volume.into())).await
    }

    /// Waits out an API server in trouble: that says nothing about the storage.
    async fn ask(&self, question: Question) -> bool {
        let _waiting = trail::waiting(|| {
            (
                Delay::Trouble,
                "the API server has yet to list the PVs, any of which may hold the storage".into(),
            )
        });
        let report = |error: &CallError<ApiError>, _| tracing::warn!(%error, "cannot tell whether a PV holds the storage");
        let answer = (|| self.0.submit((), question.clone()))
            .retry(Backoff::PLUMBING.delays())
            .notify(report)
            .await;
        answer.map_or(true, |affirmed| affirmed.contains(&question))
    }
}

async fn affirmed(
    runtime: &Runtime,
    questions: Vec<Question>,
) -> Result<HashSet<Question>, ApiError> {
    let mut affirmed = HashSet::new();
    let visit = |pv: Lean<PersistentVolume, Box<PersistentVolumeSpec>>| {
        let Some(held) = storage_id(&pv.spec) else { return };
        let is_affirmed = |question: &&Question| match question {
            Question::Holds(storage) => {
                is_within(held, storage)
                    || runtime.identity.hosted_storage(&pv.spec) == Some(storage)
            }
            Question::Mentions(volume) => held.contains(volume),
        };
        affirmed.extend(questions.iter().filter(is_affirmed).cloned());
    };
    runtime.cluster.list(None, None, visit).await?;
    Ok(affirmed)
}
