//! Following a recorded or imported snapshot until it is ready.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    content::Step,
    memory::Memory,
    visit::{Access, Visit},
    wire,
};
use crate::{
    Snapshot,
    backoff::Backoff,
    cluster::{Severity, annotation},
    keys,
    provisioner::SnapshotState,
    runtime::{Failure, Reason},
    trail::{self, Delay},
};

const POLL: Backoff = Backoff { start: Duration::from_secs(1), max: Duration::from_secs(15) };
/// Keeps a backend that answers at once from being asked in a tight loop.
const SHORTEST_POLL: Duration = Duration::from_millis(100);

impl Visit<'_> {
    pub(crate) async fn follow(&mut self, memory: &mut Memory) -> Result<(), Failure> {
        // It can take hours, which must not keep other snapshots from being taken.
        self.job.step_aside();
        let (job, name) = (self.job, self.content.name().to_owned());
        let contents = &self.stores.family(self.content.kind.is_group()).contents;
        let subject = job.subject();
        let withdrawn = async {
            loop {
                let woken = job.woken.notified();
                let Some(summary) = contents.get(&name) else { return };
                if summary
                    .unfinished
                    .is_some_and(|it| it.step == Some(Step::Remove) || it.subject != subject)
                {
                    return;
                }
                woken.await;
            }
        };
        tokio::select! {
            biased;
            outcome = self.poll(memory) => outcome,
            () = withdrawn => Ok(()),
        }
    }

    async fn poll(&mut self, memory: &mut Memory) -> Result<(), Failure> {
        let access = self.access(true).await?;
        let progress = Arc::new(Mutex::new("looking for the snapshot".to_owned()));
        let shown = progress.clone();
        let _waiting = trail::waiting(move || (Delay::Ordinary, shown.lock().clone()));
        for delay in POLL.delays() {
            let (asked, mut delay) = (Instant::now(), delay);
            if let Some(snapshots) = self.look(&access, memory).await? {
                let pending = Vec::from_iter(snapshots.iter().filter_map(|it| match &it.state {
                    SnapshotState::Pending(progress) => {
                        Some(format!("{} is pending: {progress}", it.id))
                    }
                    _ => None,
                }));
                self.finish(&access, memory, pending.is_empty()).await?;
                self.publish(&snapshots, pending.is_empty()).await?;
                if pending.is_empty() {
                    break;
                }
                *progress.lock() = pending.join("; ");
                delay = snapshots.iter().filter_map(|it| it.look_again).min().unwrap_or(delay);
            }
            sleep(delay.max(SHORTEST_POLL).saturating_sub(asked.elapsed())).await;
        }
        Ok(())
    }

    /// Describes each snapshot. `None` if one does not show.
    pub(crate) async fn describe(&self, access: &Access) -> Result<Option<Vec<Snapshot>>, Failure> {
        let describe = async |id: String| {
            let snapshot =
                self.runtime.backend.describe_snapshot(&self.stored(&id, access)).await?;
            Ok::<_, Failure>(snapshot.map(|snapshot| Snapshot { id, ..snapshot }))
        };
        let ids = Vec::from_iter(self.content.snapshot_ids().into_iter().map(String::from));
        Ok(try_join_all(ids.into_iter().map(describe)).await?.into_iter().collect())
    }

    /// Like [`describe`](Self::describe), but fails for a snapshot that will never be ready.
    async fn look(
        &self,
        access: &Access,
        memory: &mut Memory,
    ) -> Result<Option<Vec<Snapshot>>, Failure> {
        let ids = self.content.snapshot_ids().join(", ");
        if ids.is_empty() {
            return Err(
                Reason::Invalid.because("the content names neither a volume nor a snapshot")
            );
        }
        // An outage must not put off the look that finds it ready.
        let soon =
            |failure: Failure| match failure.reason.is_final() || failure.retry_after.is_some() {
                true => failure,
                false => failure.retry_after(POLL.max),
            };
        let Some(snapshots) = self.describe(access).await.map_err(soon)? else {
            if memory.may_yet_show(&self.content, self.runtime.capabilities.visibility_lag) {
                return Ok(None);
            }
            self.confirm_absence(access).await?;
            let which = if self.content.kind.is_group() { "one of " } else { "" };
            return Err(Reason::Invalid.because(match self.content.is_imported() {
                true => format!("{which}{ids} does not exist"),
                false => {
                    format!("{which}{ids} has vanished before it was ready; take a new snapshot")
                }
            }));
        };
        (memory.has_shown, memory.absent_since) = (true, None);
        for snapshot in &snapshots {
            if let SnapshotState::Failed(cause) = &snapshot.state {
                return Err(
                    Reason::Invalid.because(format!("{} is unusable: {cause}", snapshot.id))
                );
            }
        }
        Ok(Some(snapshots))
    }

    /// Does what the class asks for beyond the cut. An imported snapshot is not ours to change.
    async fn finish(
        &mut self,
        access: &Access,
        memory: &mut Memory,
        is_ready: bool,
    ) -> Result<(), Failure> {
        let metadata = &self.content.metadata;
        if memory.is_finished
            || self.content.is_imported()
            || annotation(metadata, keys::FINISHED).is_some()
        {
            return Ok(());
        }
        // Another sidecar took it, and may have left twins.
        if self.content.place().is_none() {
            self.mark_unsettled(access).await?;
        }
        let request = self.request(access).await?;
        let snapshots =
            Vec::from_iter(self.content.recorded().into_iter().map(|id| self.stored(id, access)));
        for snapshot in snapshots {
            self.runtime.backend.finish_snapshot(&request, &snapshot).await?;
        }
        memory.is_finished = true;
        // A later leader may come hours from now, when a lock can no longer be asked for again.
        if !is_ready && !request.parameters().is_empty() {
            self.update(|_| Some(json!({"metadata": {"annotations": {keys::FINISHED: "yes"}}})))
                .await?;
        }
        Ok(())
    }

    async fn publish(&mut self, snapshots: &[Snapshot], is_ready: bool) -> Result<(), Failure> {
        let group = self.content.group().filter(|_| self.content.kind.is_group());
        let mut status = wire::status(group, snapshots, is_ready);
        // A describe may give the time more finely than the first reply did.
        if let Some(fields) =
            status["status"].as_object_mut().filter(|_| self.content.status.cut().is_some())
        {
            fields.remove("creationTime");
        }
        self.update(|it| {
            let is_news = is_ready || it.recorded().is_empty() || it.status.error.is_some();
            (is_news && !it.status.ready_to_use).then(|| status.clone())
        })
        .await?;
        if is_ready {
            let ids = self.content.snapshot_ids().join(", ");
            self.job.announce(
                Severity::Normal,
                "SnapshotCompleted",
                &format!("{ids} can be restored"),
            );
        }
        Ok(())
    }
}
