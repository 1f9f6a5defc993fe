//! All that a role runs during one term.

use std::sync::Arc;

use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use super::{
    handles::Runtime,
    reconciler::{Inbox, Reconciler},
    terms::Terms,
    worker::Worker,
};
use crate::Role;

/// Names a task that has panicked. The Lease must not be held without it.
pub struct TaskDied(pub &'static str);

/// Dropping it stops them all.
pub(crate) struct Tasks {
    pub terms: Terms,
    role: Role,
    runtime: Arc<Runtime>,
    stop: CancellationToken,
    workers: JoinSet<Result<(), JoinError>>,
    chores: JoinSet<()>,
}

impl Tasks {
    pub(crate) fn new(
        role: Role,
        runtime: Arc<Runtime>,
        terms: Terms,
        stop: CancellationToken,
    ) -> Self {
        Self { terms, role, runtime, stop, workers: JoinSet::new(), chores: JoinSet::new() }
    }

    /// Runs the jobs of the reconciler's backlog, and those that `inbox` wakes.
    pub(crate) fn reconcile<R: Reconciler>(&mut self, inbox: &Inbox<R::Key>, reconciler: R) {
        let worker = Worker::new(reconciler, self.role, self.runtime.clone(), self.terms.clone());
        inbox.open(Arc::<Worker<R>>::downgrade(&worker));
        self.runtime.workers.add(Arc::<Worker<R>>::downgrade(&worker));
        self.workers.spawn(self.terms.confine(worker.serve(self.stop.clone())));
    }

    /// Runs something beside the jobs, until the last of them has ended.
    pub(crate) fn chore(&mut self, chore: impl Future<Output = ()> + Send + 'static) {
        self.chores.spawn(self.terms.confine(chore));
    }

    /// Returns once `stop` has fired and running jobs have had their time.
    pub(crate) async fn finished(mut self) -> Result<(), TaskDied> {
        loop {
            tokio::select! {
                Some(chore) = self.chores.join_next() => chore.map_err(|_| TaskDied("a task of the leader"))?,
                worker = self.workers.join_next() => match worker {
                    Some(worker) => worker.flatten().map_err(|_| TaskDied("a task of the queue"))?,
                    None => return Ok(()),
                },
            }
        }
    }
}
