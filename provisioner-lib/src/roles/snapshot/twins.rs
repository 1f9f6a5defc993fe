//! Removing the snapshots that calls of unknown outcome made beside the recorded one.

use std::collections::HashSet;

use serde_json::json;
use tokio::time::Instant;

use super::visit::Visit;
use crate::{
    Snapshot, keys,
    runtime::{Failure, Reason},
};

#[derive(Default)]
pub(crate) struct Search {
    /// No call is sent once a snapshot is recorded, so none came after this.
    began: Option<Instant>,
    dealt_with: HashSet<String>,
}

impl Visit<'_> {
    pub(crate) async fn remove_twins(&mut self, search: &mut Search) -> Result<(), Failure> {
        self.search(search).await.or_else(|failure| self.give_up_looking(failure))?;
        self.update(|_| Some(json!({"metadata": {"annotations": {keys::UNSETTLED: null}}}))).await
    }

    /// Succeeds once no more can show.
    async fn search(&self, search: &mut Search) -> Result<(), Failure> {
        let lag = self.runtime.capabilities.visibility_lag;
        let is_last_look = search.began.get_or_insert_with(Instant::now).elapsed() >= lag;
        let access = self.access(true).await?;
        let recorded = self.content.recorded();
        let (own, twins): (Vec<_>, Vec<_>) = self
            .find(&access)
            .await?
            .into_iter()
            .partition(|it| recorded.contains(&it.id.as_str()));
        let is_sound = own.len() == recorded.len() && !own.iter().any(Snapshot::has_failed);
        let is_unwanted = self.content.is_released() && self.content.deletes();
        for twin in twins {
            if search.dealt_with.contains(&twin.id) {
                continue;
            }
            if is_sound || is_unwanted || twin.has_failed() {
                match self.delete(&twin.id, &access, "the second snapshot").await {
                    Err(failure) if failure.reason.is_final() => {
                        self.report_kept(&twin.id, &failure.message)
                    }
                    outcome => outcome?,
                }
                search.dealt_with.insert(twin.id);
            } else if is_last_look {
                self.report_kept(
                    &twin.id,
                    "it was cut for the same request, whose recorded snapshot is unusable",
                );
            }
        }
        if !is_last_look {
            return Err(Reason::Pending
                .because("watching for a second snapshot that an earlier call may have made"));
        }
        self.confirm_absence(&access).await
    }
}
