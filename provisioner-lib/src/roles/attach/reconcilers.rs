//! The role's two kinds of job: one for each attachment, and one for each PV that is going.

use std::sync::Arc;

use k8s_openapi::{
    api::core::v1::PersistentVolume,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};

use super::{
    moves::Moving,
    summary::{AttachmentSummary, Move, finalizer},
};
use crate::{
    cluster::{Store, Subject},
    metrics::Readings,
    queue::{Access, Lock, Next},
    runtime::{Failure, Job, Reconciler, Runtime, Work, attached_volume},
};

#[derive(Clone)]
pub(crate) struct Attach {
    pub runtime: Arc<Runtime>,
    /// Ours, by [`attachment_key`](crate::runtime::attachment_key).
    pub attachments: Arc<Store<AttachmentSummary>>,
}

impl Attach {
    pub(crate) fn read_into(&self, gauges: &Readings) {
        for step in [Move::Attach, Move::Detach] {
            let since = self
                .attachments
                .select(|_, it| (it.step(&self.runtime.stores) == Some(step)).then_some(it.since));
            gauges.operations(step.operation().name, &since);
        }
    }
}

impl Reconciler for Attach {
    type Key = Arc<str>;
    type State = ();

    fn backlog(&self) -> Vec<Arc<str>> {
        let mut moves = self
            .attachments
            .select(|key, it| Some((it.step(&self.runtime.stores)?, Arc::from(key))));
        moves.sort();
        moves.into_iter().map(|(_, key)| key).collect()
    }

    fn work(&self, key: &Arc<str>) -> Option<Work> {
        let Runtime { stores, capabilities, .. } = &*self.runtime;
        let (attachment, (volume, name)) = (self.attachments.get(key)?, attached_volume(key));
        let operation = attachment.step(stores)?.operation();
        let is_shared = capabilities.parallel_attachments
            && stores.volumes.get(volume).is_some_and(|it| it.is_for_many_nodes);
        Some(Work {
            subject: Subject::attachment(name, attachment.uid.as_deref()),
            operation,
            class: stores.class_of(volume),
            lock: Some(Lock {
                name: volume.into(),
                access: if is_shared { Access::Shared } else { Access::Exclusive },
            }),
        })
    }

    async fn reconcile(&self, key: &Arc<str>, job: &Job, (): &mut ()) -> Result<Next, Failure> {
        let (Self { runtime, attachments }, (volume, name)) = (self, attached_volume(key));
        let moving =
            Moving { runtime, attachments, job, volume, finalizer: &finalizer(&runtime.identity) };
        let untried = attachments.get(key).and_then(|it| it.untried.0);
        Ok(
            match moving
                .make(name, untried.as_deref())
                .await
                .map_err(|failure| job.report(&failure))
            {
                Ok(()) => Next::Done,
                // A pod is waiting, and no change of class will come to cut a long pause short.
                Err(Next::Slow) => Next::Backoff,
                Err(next) => next,
            },
        )
    }
}

/// Lets a terminating PV go once no attachment names it.
pub(crate) struct Release {
    pub runtime: Arc<Runtime>,
    /// The UID and time of deletion of each terminating PV that has the attacher's finalizer.
    pub held: Arc<Store<(Option<String>, Time)>>,
}

impl Reconciler for Release {
    type Key = Arc<str>;
    type State = ();

    fn backlog(&self) -> Vec<Arc<str>> {
        self.held.keys()
    }

    fn work(&self, name: &Arc<str>) -> Option<Work> {
        let (uid, _) = self.held.get(name).filter(|_| !self.runtime.stores.is_attached(name))?;
        Some(Work {
            subject: Subject::volume(name, uid.as_deref()),
            operation: Move::Detach.operation(),
            class: self.runtime.stores.class_of(name),
            lock: Some(Lock { name: name.clone(), access: Access::Exclusive }),
        })
    }

    async fn reconcile(&self, name: &Arc<str>, _: &Job, (): &mut ()) -> Result<Next, Failure> {
        let Runtime { cluster, identity, .. } = &*self.runtime;
        // The write holds only for this very PV, and only while it is terminating.
        if let Some((uid, deleted)) = self.held.get(name) {
            let (name, deletion_timestamp) = (Some(name.to_string()), Some(deleted));
            let pv = ObjectMeta { name, uid, deletion_timestamp, ..Default::default() };
            cluster.drop_finalizer::<PersistentVolume>(&pv, &finalizer(identity)).await?;
        }
        Ok(Next::Done)
    }
}
