//! The seam between a role and the runtime.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{failure::Failure, job::Job, progress::Dependency, reporter::Operation};
use crate::{
    cluster::Subject,
    queue::{Key, Lock, Next},
};

/// One kind of job. Each has its own queue, so that one kind cannot starve another.
pub(crate) trait Reconciler: Send + Sync + 'static {
    type Key: Key;
    /// Kept between the runs of one job, until it is done.
    type State: Default + Send + 'static;

    /// Every key that may have work. These are woken when the term begins, and by the sweep.
    fn backlog(&self) -> Vec<Self::Key>;

    /// What the stores show is to be done, if anything. It is asked at each wake and before each
    /// run, so all that it reads must wake the key when it changes.
    fn work(&self, key: &Self::Key) -> Option<Work>;

    /// The runtime reports a failure, and tries again as that calls for.
    fn reconcile(
        &self,
        key: &Self::Key,
        job: &Job,
        state: &mut Self::State,
    ) -> impl Future<Output = Result<Next, Failure>> + Send;
}

pub(crate) struct Work {
    pub subject: Subject,
    pub operation: &'static Operation,
    /// The StorageClass whose line it stands in.
    pub class: Arc<str>,
    pub lock: Option<Lock>,
}

pub(super) trait Wake<K>: Send + Sync {
    /// With a dependency, only a job that has it is woken.
    fn wake(&self, key: &K, dependency: Option<&Dependency>);
}

/// Wakes a reconciler's jobs, in whichever term is current. A standby gathers no work.
pub(crate) struct Inbox<K>(Arc<Mutex<Option<Weak<dyn Wake<K>>>>>);

impl<K> Inbox<K> {
    pub(crate) fn wake(&self, key: &K) {
        self.worker().inspect(|worker| worker.wake(key, None));
    }

    pub(crate) fn wake_if_dependent(&self, key: &K, dependency: &Dependency) {
        self.worker().inspect(|worker| worker.wake(key, Some(dependency)));
    }

    pub(crate) fn is_open(&self) -> bool {
        self.worker().is_some()
    }

    pub(super) fn open(&self, worker: Weak<dyn Wake<K>>) {
        *self.0.lock() = Some(worker);
    }

    fn worker(&self) -> Option<Arc<dyn Wake<K>>> {
        self.0.lock().as_ref()?.upgrade()
    }
}

impl<K> Default for Inbox<K> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K> Clone for Inbox<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}
