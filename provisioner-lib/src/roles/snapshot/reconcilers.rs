//! The role's two kinds of job: one for each unfinished content, and one for each that may have twins.

use std::{fmt, sync::Arc, time::Duration};

use super::{
    content::Step,
    memory::Memory,
    stores::{Stores, Unfinished},
    twins::Search,
    visit::Visit,
    wire,
};
use crate::{
    metrics::Readings,
    queue::{Access, Lock, Next},
    runtime::{Failure, Job, Operation, Reason, Reconciler, Runtime, Work},
};

const SNAPSHOT: &Operation =
    &Operation::new("snapshot", "SnapshotCreationFailed", "SnapshotWaiting");
const DELETE: &Operation =
    &Operation::new("delete_snapshot", "SnapshotDeleteError", "SnapshotDeleteWaiting");
const CLEAN_UP: &Operation =
    &Operation::new("clean_up_snapshot", "SnapshotCleanupFailed", "SnapshotCleanupWaiting");

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    pub is_group: bool,
    pub name: Arc<str>,
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

#[derive(Clone)]
pub(crate) struct Contents {
    pub runtime: Arc<Runtime>,
    pub stores: Arc<Stores>,
}

impl Contents {
    pub(crate) fn read_into(&self, gauges: &Readings) {
        for operation in [SNAPSHOT, DELETE] {
            // Nobody has asked for the snapshot of a lingering content to be deleted.
            let pending = self.select(|it| {
                it.step.is_some_and(|step| step != Step::Linger && operation_of(step) == operation)
            });
            gauges.operations(
                operation.name,
                &Vec::from_iter(pending.iter().map(|(_, it)| it.since)),
            );
        }
    }

    /// Oldest first.
    fn select(&self, pick: impl Fn(&Unfinished) -> bool) -> Vec<(Key, Arc<Unfinished>)> {
        let of = |is_group| {
            self.stores.family(is_group).contents.select(|name, summary| {
                let unfinished = summary.unfinished.clone().filter(|it| pick(it))?;
                Some((Key { is_group, name: name.into() }, unfinished))
            })
        };
        let mut all = [false, true].map(of).concat();
        all.sort_by_key(|(_, it)| it.since);
        all
    }

    fn unfinished(&self, key: &Key) -> Option<Arc<Unfinished>> {
        self.stores.family(key.is_group).contents.get(&key.name)?.unfinished
    }

    async fn visit<'a>(&'a self, key: &Key, job: &'a Job) -> Result<Option<Visit<'a>>, Failure> {
        let Self { runtime, stores } = self;
        let Some(summary) = stores.family(key.is_group).contents.get(&key.name) else {
            return Ok(None);
        };
        let content = summary.kind.get(&runtime.cluster, &key.name).await?;
        let content = content.filter(|it| runtime.identity.drives(&it.spec.driver));
        Ok(content.map(|content| Visit { runtime, stores, job, content }))
    }
}

fn operation_of(step: Step) -> &'static Operation {
    if matches!(step, Step::Linger | Step::Remove) { DELETE } else { SNAPSHOT }
}

impl Reconciler for Contents {
    type Key = Key;
    type State = Memory;

    fn backlog(&self) -> Vec<Key> {
        self.select(|it| it.step.is_some()).into_iter().map(|(key, _)| key).collect()
    }

    fn work(&self, key: &Key) -> Option<Work> {
        let it = self.unfinished(key)?;
        let volume = it.volume_id.as_ref().filter(|_| it.step == Some(Step::Take));
        // Not the PV's lock: a snapshot need not wait for an attach or a resize.
        let lock = volume
            .map(|id| Lock { name: format!("snapshots/{id}").into(), access: Access::Exclusive });
        Some(Work {
            subject: it.subject.clone(),
            operation: operation_of(it.step?),
            class: it.line.clone(),
            lock,
        })
    }

    async fn reconcile(&self, key: &Key, job: &Job, memory: &mut Memory) -> Result<Next, Failure> {
        let Some(mut visit) = self.visit(key, job).await? else { return Ok(Next::Done) };
        memory.turn_to(&visit.content);
        let Err(failure) = visit.advance(memory).await else {
            // Its state has changed under it, and what the job remembers still counts.
            let is_unfinished = visit.content.step().is_some();
            return Ok(if is_unfinished {
                Next::After(Duration::from_millis(100))
            } else {
                Next::Done
            });
        };
        // Backup tools give up at the first error in a status, so it is for what a person must mend.
        let needs_person = matches!(
            failure.reason,
            Reason::Invalid | Reason::Unsupported | Reason::Secret | Reason::Blocked
        );
        if needs_person {
            let written = visit.update(|it| {
                let is_news = it
                    .status
                    .error
                    .as_ref()
                    .is_none_or(|old| old.message != wire::clipped(&failure.message));
                let is_asked_for = !(it.status.ready_to_use || it.is_released());
                (is_news && is_asked_for).then(|| wire::error(&failure.message))
            });
            if let Err(unwritten) = written.await {
                job.report(&failure);
                return Err(unwritten);
            }
        }
        Err(failure)
    }
}

impl Visit<'_> {
    async fn advance(&mut self, memory: &mut Memory) -> Result<(), Failure> {
        if !memory.cut.is_empty() {
            self.record(memory).await?;
        }
        if self.content.step() == Some(Step::Take) {
            Box::pin(self.take(memory)).await?;
        }
        if !self.content.is_imported() && !self.content.recorded().is_empty() {
            self.settle(memory).await?;
        }
        let Some(step) = self.content.step() else { return Ok(()) };
        self.job.turn_to(self.content.subject(), operation_of(step));
        match step {
            Step::Take => Ok(()),
            Step::Follow => Box::pin(self.follow(memory)).await,
            Step::Linger => {
                let (owner, names) = (self.content.kind.owner(), self.content.names());
                let message = format!(
                    "the content stays until its {owner} {}/{} is deleted too",
                    names.namespace, names.name
                );
                Err(Reason::Waiting.because(message).retry_after(Duration::from_hours(1)))
            }
            Step::Remove => Box::pin(self.remove(memory)).await,
        }
    }
}

pub(crate) struct Twins(pub Contents);

impl Reconciler for Twins {
    type Key = Key;
    type State = Search;

    fn backlog(&self) -> Vec<Key> {
        self.0.select(|it| it.may_have_twins).into_iter().map(|(key, _)| key).collect()
    }

    fn work(&self, key: &Key) -> Option<Work> {
        let it = self.0.unfinished(key).filter(|it| it.may_have_twins)?;
        Some(Work {
            subject: it.subject.clone(),
            operation: CLEAN_UP,
            class: it.line.clone(),
            lock: None,
        })
    }

    async fn reconcile(&self, key: &Key, job: &Job, search: &mut Search) -> Result<Next, Failure> {
        if let Some(mut visit) =
            self.0.visit(key, job).await?.filter(|it| it.content.may_have_twins())
        {
            visit.remove_twins(search).await?;
        }
        Ok(Next::Done)
    }
}
