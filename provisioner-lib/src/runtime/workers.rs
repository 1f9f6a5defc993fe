//! All the reconcilers that are at work, whatever their types.

use std::{
    cmp::Reverse,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::progress::Dependency;
use crate::{
    Role,
    metrics::status::{JobStatus, MAX_JOBS, Status},
};

pub(crate) trait AnyWorker: Send + Sync {
    /// `None` once its term is over.
    fn role(&self) -> Option<Role>;
    fn wake_dependants(&self, dependency: &Dependency);
    fn wake_all(&self);
    /// How many jobs are unfinished, and the oldest [`MAX_JOBS`] of them.
    fn unfinished(&self) -> (usize, Vec<JobStatus>);
}

#[derive(Default)]
pub(crate) struct Workers(Mutex<Vec<Weak<dyn AnyWorker>>>);

impl Workers {
    pub(crate) fn add(&self, worker: Weak<dyn AnyWorker>) {
        let mut workers = self.0.lock();
        workers.retain(|worker| worker.strong_count() > 0);
        workers.push(worker);
    }

    pub(crate) fn wake_dependants(&self, dependency: &Dependency) {
        self.current().for_each(|(_, worker)| worker.wake_dependants(dependency));
    }

    pub(crate) fn wake_all(&self) {
        self.current().for_each(|(_, worker)| worker.wake_all());
    }

    pub(crate) fn status(&self, provisioner: &str) -> Status {
        let mut status = Status { provisioner: provisioner.into(), ..Status::default() };
        for (role, worker) in self.current() {
            let (total, jobs) = worker.unfinished();
            status.leading.push(role.to_string());
            status.total += total;
            status.jobs.extend(jobs);
        }
        status.leading.dedup();
        status.jobs.sort_by_key(|job| Reverse(job.age_seconds));
        status.jobs.truncate(MAX_JOBS);
        status
    }

    fn current(&self) -> impl Iterator<Item = (Role, Arc<dyn AnyWorker>)> {
        let workers = self.0.lock().clone();
        workers.into_iter().filter_map(|worker| {
            let worker = worker.upgrade()?;
            Some((worker.role()?, worker))
        })
    }
}
