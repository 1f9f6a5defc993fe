//! Letting a released content go, after its snapshots if its policy is Delete.

use serde_json::json;
use tokio::time::Instant;

use super::{
    memory::{Calls, Memory},
    visit::Visit,
};
use crate::runtime::{Failure, Reason};

impl Visit<'_> {
    pub(crate) async fn remove(&mut self, memory: &mut Memory) -> Result<(), Failure> {
        if !self.content.is_member() {
            if !self.content.is_imported() && self.content.recorded().is_empty() {
                self.find_unrecorded(memory).await?;
            }
            if self.content.deletes() && !memory.is_deleted {
                self.delete_all(memory).await?;
            }
        }
        if self.content.may_have_twins() {
            return Err(Reason::Pending.because("an earlier call may have left a second snapshot"));
        }
        self.release(memory.is_deleted).await
    }

    /// Returns once the content has recorded what its calls made, or they can have made nothing whole.
    async fn find_unrecorded(&mut self, memory: &mut Memory) -> Result<(), Failure> {
        if memory.calls == Some(Calls::Answered) {
            return Ok(());
        }
        let (calls, looked) = (memory.calls(&self.content), Instant::now());
        let outcome = async {
            let access = self.access(calls != Calls::Answered).await?;
            let found = self.adopt(&access, memory).await?;
            if !self.content.recorded().is_empty() {
                return Ok(());
            }
            let lag = self.runtime.capabilities.visibility_lag;
            if matches!(calls, Calls::InDoubt(since) if looked.duration_since(since) < lag) {
                return Err(Reason::Pending.because("an earlier call may have taken a snapshot"));
            }
            for snapshot in found {
                self.delete(&snapshot.id, &access, "the unrecorded snapshot").await?;
            }
            self.confirm_absence(&access).await
        };
        let outcome = outcome.await.or_else(|failure| self.give_up_looking(failure));
        // It takes a look that succeeds to know that a content with no mark has no snapshot.
        if outcome.is_err() && memory.calls == Some(Calls::Answered) {
            memory.calls = None;
        }
        outcome
    }

    /// A secret may never come, or have gone with its namespace. That holds a released content only
    /// if its policy is Delete and a call is known to be unaccounted for.
    pub(crate) fn give_up_looking(&self, failure: Failure) -> Result<(), Failure> {
        let content = &self.content;
        let must_look = !content.is_released() || content.deletes() && content.is_marked();
        if must_look || failure.reason != Reason::Secret {
            return Err(failure);
        }
        let unknown = format!("any unrecorded snapshot named {}", content.request_name());
        self.report_kept(&unknown, &failure.message);
        Ok(())
    }

    async fn delete_all(&self, memory: &mut Memory) -> Result<(), Failure> {
        let (content, lag) = (&self.content, self.runtime.capabilities.visibility_lag);
        let ids = content.snapshot_ids();
        if ids.is_empty() {
            return Ok(());
        }
        let access = self.access(true).await?;
        // The storage may call a new snapshot "not found", which would pass for deleted.
        let is_unseen =
            !(memory.has_shown || content.status.ready_to_use) && content.is_younger_than(lag);
        if is_unseen && self.describe(&access).await?.is_none() && memory.may_yet_show(content, lag)
        {
            return Err(Reason::Pending.because("the snapshot will be deleted once it shows"));
        }
        memory.has_shown = true;
        // One that cannot be deleted is no reason to go on paying for the others.
        let mut outcome = Ok(());
        for id in ids {
            outcome = outcome.and(self.delete(id, &access, "the snapshot").await);
        }
        memory.is_deleted = outcome.is_ok();
        outcome
    }

    async fn release(&mut self, is_deleted: bool) -> Result<(), Failure> {
        let (cluster, ours) = (&self.runtime.cluster, self.content.kind.finalizer());
        let released = self.content.update(cluster, |content| {
            let others = content.metadata.finalizers.iter().flatten().filter(|it| **it != ours);
            // A policy that has become Delete meanwhile calls for another run.
            (content.deletes() == self.content.deletes())
                .then(|| json!({"metadata": {"finalizers": Vec::from_iter(others)}}))
        });
        // Someone else's finalizer can keep it, and it must not go on looking usable.
        let held = released.await?.filter(|it| {
            it.step().is_none()
                && it.metadata.finalizers.as_ref().is_some_and(|all| !all.is_empty())
        });
        if let Some(held) = held.filter(|_| is_deleted) {
            held.update(cluster, |_| Some(json!({"status": {"readyToUse": false}}))).await?;
        }
        Ok(())
    }
}
