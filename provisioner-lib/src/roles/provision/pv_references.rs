//! Whether any PV names a given piece of storage.

use std::{collections::HashMap, sync::Arc};

use backon::Retryable;

use super::volume::VolumeSummary;
use crate::{
    backoff::Backoff,
    cloud::{Batcher, BatcherOptions, CallError},
    cluster::ApiError,
    provisioner::storage_id,
    runtime::{LeanVolume, Runtime, is_within, overlap},
    trail::{self, Delay},
};

#[derive(Clone, PartialEq, Eq, Hash)]
enum Question {
    Holds(String),
    Mentions(String),
    Needs(String),
}

/// The questions that some PV affirms, each with the name of one.
type Affirmed = HashMap<Question, String>;

/// Answers from live listings of every PV. Questions are rare, but come in bursts after a crash,
/// so those asked together share a listing.
pub(crate) struct PvReferences(Batcher<(), Question, Arc<Affirmed>, ApiError>);

impl PvReferences {
    pub(crate) fn new(runtime: Arc<Runtime>) -> Self {
        Self(Batcher::new(BatcherOptions::new(1000), move |(), questions| {
            let runtime = runtime.clone();
            async move { Ok(Arc::new(affirmed(&runtime, questions).await?)) }
        }))
    }

    pub(crate) async fn hold(&self, storage: &str) -> bool {
        self.ask(Question::Holds(storage.into())).await.is_some()
    }

    /// Whether some PV's storage is named after this volume, as most backends name theirs.
    pub(crate) async fn mention(&self, volume: &str) -> bool {
        self.ask(Question::Mentions(volume.into())).await.is_some()
    }

    /// A PV of ours that uses some of this storage, or is yet to have it deleted.
    pub(crate) async fn user(&self, storage: &str) -> Option<String> {
        self.ask(Question::Needs(storage.into())).await
    }

    /// Waits out an API server in trouble: that says nothing about the storage.
    async fn ask(&self, question: Question) -> Option<String> {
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
        answer
            .map_or_else(|_| Some("(unknown)".into()), |affirmed| affirmed.get(&question).cloned())
    }
}

async fn affirmed(runtime: &Runtime, questions: Vec<Question>) -> Result<Affirmed, ApiError> {
    let mut affirmed = Affirmed::new();
    let visit = |pv: LeanVolume| {
        let Some(held) = storage_id(&pv.spec) else { return };
        let is_affirmed = |question: &&Question| match question {
            Question::Holds(storage) => {
                is_within(held, storage)
                    || runtime.identity.hosted_storage(&pv.spec) == Some(storage)
            }
            Question::Mentions(volume) => held.contains(volume),
            Question::Needs(storage) => {
                let phase = pv.status.phase.as_deref();
                overlap(held, storage)
                    && VolumeSummary::new(&runtime.identity, &pv.metadata, &pv.spec, phase)
                        .needs_storage()
            }
        };
        let name = || pv.metadata.name.clone().unwrap_or_default();
        affirmed.extend(questions.iter().filter(is_affirmed).map(|it| (it.clone(), name())));
    };
    runtime.cluster.list(None, None, visit).await?;
    Ok(affirmed)
}
