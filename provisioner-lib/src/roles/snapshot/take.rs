//! Taking a snapshot so that one survives, though the call may have no token.
//!
//! The content is the journal. It is marked before each call, and a snapshot that it has recorded is
//! never cut again. If a call's outcome was ever in doubt, the mark stays until twins are removed.

use jiff::Timestamp;
use serde_json::json;
use tokio::time::Instant;

use super::{
    content::{Content, Step},
    memory::{Calls, Memory, PATIENCE},
    visit::{Access, Visit},
    wire,
};
use crate::{
    Snapshot,
    cluster::Severity,
    keys,
    provisioner::SnapshotState,
    runtime::{Failure, Reason},
};

impl Visit<'_> {
    pub(crate) async fn take(&mut self, memory: &mut Memory) -> Result<(), Failure> {
        if self.content.kind.is_group() && !self.runtime.capabilities.group_snapshots {
            return Err(Reason::Unsupported.because("this provisioner takes no group snapshots"));
        }
        let (mut calls, looked) = (memory.calls(&self.content), Instant::now());
        let access = self.access(calls != Calls::Answered).await?;
        // Even for a new content: etcd may have been restored to a time before its snapshot.
        let found = self.adopt(&access, memory).await?;
        if !self.content.recorded().is_empty() {
            return Ok(());
        }
        if self.content.is_terminating() {
            let owner = self.content.kind.owner();
            return Err(Reason::Blocked.because(format!(
                "the content is being deleted, so no snapshot is taken; delete its {owner} too"
            )));
        }
        if let Calls::InDoubt(since) = calls {
            let lag = self.runtime.capabilities.visibility_lag;
            if looked < since + PATIENCE.min(lag) {
                return Err(Reason::Pending.because("an earlier call may have taken the snapshot"));
            }
            self.confirm_absence(&access).await?;
            // Well past the lag the doubt is over. Or a content that is refused in a wrong account
            // would be tied to it for good.
            if found.is_empty() && looked.duration_since(since) >= lag.saturating_mul(2) {
                calls = Calls::Answered;
            }
        }
        self.send(&access, calls, memory).await
    }

    async fn send(
        &mut self,
        access: &Access,
        before: Calls,
        memory: &mut Memory,
    ) -> Result<(), Failure> {
        let request = self.request(access).await?;
        let place = access.places.merged().stamp(self.content.metadata.uid.as_deref());
        let is_wanted = |it: &Content| it.step() == Some(Step::Take) && !it.is_terminating();
        self.update(|content| {
            let mut finalizers = content.metadata.finalizers.clone().unwrap_or_default();
            finalizers.extend(Some(content.kind.finalizer()).filter(|it| !finalizers.contains(it)));
            let annotations = json!({
                content.kind.being_created(): "yes",
                keys::UNSETTLED: Timestamp::now(),
                keys::PLACE: place,
            });
            is_wanted(content).then(
                || json!({"metadata": {"finalizers": finalizers, "annotations": annotations}}),
            )
        })
        .await?;
        if !is_wanted(&self.content) {
            return Ok(());
        }

        memory.doubt();
        let made = match self.runtime.backend.take_snapshots(&request).await {
            Ok(made) => made,
            Err(failure) if failure.may_have_left_something() => {
                memory.doubt();
                return Err(failure);
            }
            Err(failure) => {
                memory.calls = Some(before);
                if failure.reason.is_final() {
                    self.settle(memory).await?;
                }
                return Err(failure);
            }
        };
        memory.doubt();
        memory.cut = whole_cut(&made, &self.content.volume_ids());
        if memory.cut.is_empty() {
            return Err(Reason::Unknown.because("the storage left out a volume that was asked for"));
        }
        if made.len() == memory.cut.len() {
            memory.calls = Some(before);
        }
        self.record(memory).await
    }

    /// Records what an earlier call has made, if that is whole. Returns all that was found.
    pub(crate) async fn adopt(
        &mut self,
        access: &Access,
        memory: &mut Memory,
    ) -> Result<Vec<Snapshot>, Failure> {
        let found = self.find(access).await?;
        memory.cut = earliest_cut(&found, &self.content.volume_ids());
        if !memory.cut.is_empty() {
            memory.doubt();
            memory.has_shown = true;
            self.mark_unsettled(access).await?;
            self.record(memory).await?;
        }
        Ok(found)
    }

    /// For snapshots that were found, whose calls nobody has counted.
    pub(crate) async fn mark_unsettled(&mut self, access: &Access) -> Result<(), Failure> {
        let place = access.places.merged().stamp(self.content.metadata.uid.as_deref());
        let annotations = json!({keys::UNSETTLED: Timestamp::now(), keys::PLACE: place});
        self.update(|_| Some(json!({"metadata": {"annotations": annotations}}))).await
    }

    /// Publishes the handles. The snapshot is not ready until it has been followed and finished.
    pub(crate) async fn record(&mut self, memory: &mut Memory) -> Result<(), Failure> {
        let group = self.content.kind.is_group().then(|| self.content.request_name());
        let status = wire::status(group.as_deref(), &memory.cut, false);
        let ids = Vec::from_iter(memory.cut.iter().map(|it| it.id.clone()));
        let outcome = self.update(|it| it.recorded().is_empty().then(|| status.clone())).await;
        if outcome.as_ref().is_err_and(|failure| failure.reason == Reason::Pending) {
            self.report_kept(&ids.join(", "), "its content went before it was recorded");
        }
        outcome?;
        if self.content.recorded() == ids {
            let is_pending = |it: &Snapshot| matches!(it.state, SnapshotState::Pending(_));
            let rest = if memory.cut.iter().any(is_pending) { "; it is not ready yet" } else { "" };
            self.job.announce(
                Severity::Normal,
                "SnapshotTaken",
                &format!("Took {}{rest}", ids.join(", ")),
            );
        } else {
            memory.doubt();
        }
        memory.cut.clear();
        self.settle(memory).await
    }

    /// Ends the time in which calls are sent. Only a doubt keeps the content marked.
    pub(crate) async fn settle(&mut self, memory: &mut Memory) -> Result<(), Failure> {
        let mark = (memory.calls(&self.content) != Calls::Answered).then(Timestamp::now);
        self.update(|content| {
            let annotations = json!({content.kind.being_created(): null, keys::UNSETTLED: mark});
            content.is_being_created().then(|| json!({"metadata": {"annotations": annotations}}))
        })
        .await
    }
}

/// A snapshot of each volume, in their order, or nothing.
fn whole_cut(snapshots: &[Snapshot], volumes: &[&str]) -> Vec<Snapshot> {
    let of = |volume: &&str| snapshots.iter().find(|it| it.volume_id == *volume).cloned();
    volumes.iter().map(of).collect::<Option<_>>().unwrap_or_default()
}

/// The sound cut that is nearest to the request, or else a failed one. Members share their time.
fn earliest_cut(found: &[Snapshot], volumes: &[&str]) -> Vec<Snapshot> {
    let mut found = found.to_vec();
    found.sort_by(|a, b| (a.cut, a.has_failed(), &a.id).cmp(&(b.cut, b.has_failed(), &b.id)));
    let cuts = found.chunk_by(|a, b| a.cut == b.cut).map(|call| whole_cut(call, volumes));
    let whole = cuts.filter(|cut| !cut.is_empty());
    whole.min_by_key(|cut| cut.iter().any(Snapshot::has_failed)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    fn at(second: u64, id: &str, volume: &str) -> Snapshot {
        Snapshot::new(id, volume, UNIX_EPOCH + Duration::from_secs(second))
    }

    fn chosen(found: &[Snapshot], volumes: &[&str]) -> Vec<String> {
        earliest_cut(found, volumes).into_iter().map(|it| it.id).collect()
    }

    #[test]
    fn the_earliest_sound_snapshot_is_chosen() {
        let found = [at(3, "late", "a"), at(1, "bad", "a").failed("why"), at(2, "early", "a")];
        assert_eq!(chosen(&found, &["a"]), ["early"]);
        assert_eq!(chosen(&found[1..2], &["a"]), ["bad"]);
        assert_eq!(chosen(&[found[1].clone(), at(1, "good", "a")], &["a"]), ["good"]);
    }

    #[test]
    fn a_group_is_never_put_together_from_two_calls() {
        let found = [at(1, "a1", "a"), at(2, "b2", "b"), at(2, "c2", "c"), at(2, "a2", "a")];
        assert_eq!(chosen(&found, &["a", "b"]), ["a2", "b2"]);
        assert_eq!(chosen(&found[..3], &["a", "b"]), [""; 0]);
    }
}
