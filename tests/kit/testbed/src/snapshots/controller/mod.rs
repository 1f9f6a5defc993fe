//! A stand-in for the cluster's snapshot-controller, which no package registry has.
//!
//! Watches only say what to look at. Each job then reads its objects afresh and writes on condition
//! that they are unchanged, so a job can be repeated at any time, and is after any failure.

mod api;
mod binding;
mod group;
mod single;

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    time::Duration,
};

use anyhow::Result;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use self::api::{Api, name};
use crate::{Kind, Sandbox, text};

const WORKERS: usize = 16;
const RETRY: Duration = Duration::from_millis(500);

/// Does the snapshot-controller's work for one namespace, until it is dropped.
///
/// It may start before the definitions are installed, and outlives restarts of the API server. It
/// knows no default classes, and raises no events.
#[must_use = "it stops when it is dropped"]
pub struct SnapshotController {
    _task: AbortOnDropHandle<()>,
}

impl Sandbox {
    /// Starts a stand-in for the snapshot-controller, for this namespace's snapshots and groups.
    pub fn snapshot_controller(&self) -> SnapshotController {
        let controller = Controller {
            api: Api(self.clone()),
            snapshots: Cache::default(),
            claims: Cache::default(),
            due: Mutex::default(),
            woken: Notify::new(),
        };
        SnapshotController { _task: AbortOnDropHandle::new(tokio::spawn(controller.run())) }
    }
}

/// The objects of one kind as a watch last showed them, by name.
type Cache = Mutex<BTreeMap<String, Value>>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Job {
    Snapshot(String),
    Group(String),
    /// A claim that may no longer be the source of an unfinished snapshot.
    Source(String),
    /// A content, or a group's, that lacks its finalizer.
    Content(String),
    GroupContent(String),
}

struct Controller {
    api: Api,
    snapshots: Cache,
    claims: Cache,
    due: Mutex<BTreeSet<Job>>,
    woken: Notify,
}

impl Controller {
    async fn run(self) {
        let [contents, groups, group_contents] = <[Cache; 3]>::default();
        let both_versions = |kind: Kind| [kind, kind.v1beta2()];
        let group_kinds = both_versions(Kind::GROUP_SNAPSHOT);
        let group_content_kinds = both_versions(Kind::GROUP_SNAPSHOT_CONTENT);
        tokio::join!(
            self.work(),
            self.api.follow(&[Kind::SNAPSHOT], &self.snapshots, |it| self.on_snapshot(it)),
            self.api.follow(&[Kind::CLAIM], &self.claims, |it| self.on_claim(it)),
            self.api.follow(&[Kind::SNAPSHOT_CONTENT], &contents, |it| {
                self.on_content(&binding::SINGLE, it, Job::Snapshot, Job::Content);
            }),
            self.api.follow(&group_kinds, &groups, |it| self.on_group(it)),
            self.api.follow(&group_content_kinds, &group_contents, |it| {
                self.on_content(&binding::GROUP, it, Job::Group, Job::GroupContent);
            }),
        );
    }

    fn on_snapshot(&self, snapshot: &Value) {
        self.wake(Job::Snapshot(name(snapshot).into()));
        if let Some(claim) = self.claims.lock().get(single::source_claim(snapshot)) {
            self.on_claim(claim);
        }
    }

    fn on_claim(&self, claim: &Value) {
        if api::has_finalizer(claim, single::CLAIM_FINALIZER) {
            self.wake(Job::Source(name(claim).into()));
        }
    }

    fn on_group(&self, group: &Value) {
        self.wake(Job::Group(name(group).into()));
    }

    fn on_content(
        &self,
        family: &binding::Family,
        content: &Value,
        owner: fn(String) -> Job,
        own: fn(String) -> Job,
    ) {
        let reference = &content["spec"][family.reference];
        if reference["namespace"] == self.api.namespace() {
            self.wake(owner(text(&reference["name"]).into()));
            if family.needs_finalizer(content) {
                self.wake(own(name(content).into()));
            }
        }
    }

    fn wake(&self, job: Job) {
        self.due.lock().insert(job);
        self.woken.notify_one();
    }

    async fn work(&self) {
        loop {
            let _ = tokio::time::timeout(RETRY, self.woken.notified()).await;
            let jobs = mem::take(&mut *self.due.lock());
            let attempts = stream::iter(jobs).for_each_concurrent(WORKERS, |job| async move {
                if self.attempt(&job).await.is_err() {
                    self.due.lock().insert(job);
                }
            });
            attempts.await;
        }
    }

    async fn attempt(&self, job: &Job) -> Result<()> {
        match job {
            Job::Snapshot(name) => self.sync_snapshot(name).await,
            Job::Group(name) => self.sync_group(name).await,
            Job::Source(name) => self.release_source(name).await,
            Job::Content(name) => binding::SINGLE.protect(&self.api, name).await,
            Job::GroupContent(name) => {
                binding::GROUP.served(&self.api).await.protect(&self.api, name).await
            }
        }
    }
}
