//! What is kept of the snapshot resources, which a cluster may lack, gain or lose at any time.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::future::join;
use jiff::Timestamp;
use kube::ResourceExt;
use tokio::time::sleep;

use super::{
    content::{Content, Step},
    kind::{Kind, with_type},
    wire::ContentObject,
};
use crate::{
    cluster::{Before, Cluster, Store, Subject, Unserved, kinds::ClassObject},
    provisioner::SnapshotClass,
    runtime::Identity,
    text,
};

/// How often a kind that could not be listed is tried again.
const PROBE_INTERVAL: Duration = Duration::from_secs(15);

/// Our writes during a step leave this as it is, so they cut no backoff short.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Summary {
    pub kind: Kind,
    /// Hashes of the ids that it names, which point out the contents that are worth a live read.
    pub snapshots: Box<[u64]>,
    /// Left out while there is nothing to do, as for most.
    pub unfinished: Option<Arc<Unfinished>>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Unfinished {
    pub step: Option<Step>,
    pub may_have_twins: bool,
    pub is_terminating: bool,
    pub subject: Subject,
    /// Its class, and its secret, which may lead to an account of its own.
    pub line: Arc<str>,
    pub volume_id: Option<Box<str>>,
    /// When the snapshot, or its deletion, was asked for.
    pub since: Timestamp,
    /// A failed deletion is tried again when this changes.
    deletes: bool,
}

impl Summary {
    fn new(content: &Content) -> Self {
        let (step, may_have_twins) = (content.step(), content.may_have_twins());
        let metadata = &content.metadata;
        let deleted = metadata.deletion_timestamp.as_ref().filter(|_| content.is_released());
        let secret = content.secret().map(|secret| (secret.namespace, secret.name));
        let unfinished = || Unfinished {
            step,
            may_have_twins,
            is_terminating: content.is_terminating(),
            subject: content.subject(),
            line: format!("{} {secret:?}", content.spec.class).into(),
            volume_id: content.volume_ids().first().map(|id| (*id).into()),
            since: deleted
                .or(metadata.creation_timestamp.as_ref())
                .map(|it| it.0)
                .unwrap_or_default(),
            deletes: content.deletes(),
        };
        Self {
            kind: content.kind,
            snapshots: content.snapshot_ids().into_iter().map(text::hash).collect(),
            unfinished: (step.is_some() || may_have_twins).then(|| Arc::new(unfinished())),
        }
    }
}

/// For single snapshots, or for groups.
#[derive(Default)]
pub(crate) struct Family {
    /// Our driver's.
    pub contents: Store<Summary>,
    pub classes: Store<Arc<SnapshotClass>>,
    /// Whether the cluster has been found to serve its contents to us in no version.
    is_off: AtomicBool,
}

#[derive(Default)]
pub(crate) struct Stores {
    pub singles: Family,
    pub groups: Family,
}

impl Stores {
    pub(crate) fn family(&self, is_group: bool) -> &Family {
        if is_group { &self.groups } else { &self.singles }
    }

    /// Whether every kind of content that we can see has been listed.
    pub(crate) fn are_whole(&self) -> bool {
        let Self { singles, groups } = self;
        singles.contents.loaded.get()
            && (groups.contents.loaded.get() || groups.is_off.load(SeqCst))
    }

    /// Keeps the stores true for as long as the cluster serves their kinds to us, and empty otherwise.
    pub(crate) async fn watch(&self, cluster: &Cluster, identity: &Identity) {
        let singles = keep_trying(&self.singles, "snapshots", &[Kind::Single], |kind| {
            self.singles.watch(kind, cluster, identity)
        });
        let groups =
            keep_trying(&self.groups, "group snapshots", &Kind::GROUPS, |kind| async move {
                self.singles.contents.loaded.wait().await;
                self.groups.watch(kind, cluster, identity).await
            });
        join(singles, groups).await;
    }
}

/// Says once why none of the kinds can be watched, until one has been.
async fn keep_trying<F: Future<Output = Unserved>>(
    family: &Family,
    what: &str,
    kinds: &[Kind],
    watch: impl Fn(Kind) -> F,
) {
    let mut said = None;
    loop {
        let mut reasons = Vec::new();
        for kind in kinds {
            reasons.push(watch(*kind).await);
        }
        family.is_off.store(true, SeqCst);
        let reason = reasons.into_iter().max().filter(|reason| *reason != Unserved::Unknown);
        if let Some(reason) =
            reason.filter(|reason| said.replace(reason.clone()).as_ref() != Some(reason))
        {
            tracing::info!("{what} are off for now, as {reason}");
        }
        sleep(PROBE_INTERVAL).await;
    }
}

impl Family {
    async fn watch(&self, kind: Kind, cluster: &Cluster, identity: &Identity) -> Unserved {
        let contents = async {
            with_type!(content of kind, K => {
                let summarize = |object: &ContentObject<K>, _: Before<'_, Summary>| {
                    let is_ours = identity.drives(&object.spec.driver);
                    is_ours.then(|| Summary::new(&Content::new(kind, object.clone())))
                };
                cluster.watch_while_served(|event| {
                    self.is_off.store(false, SeqCst);
                    self.contents.take_in(&event, ResourceExt::name_any, summarize);
                }).await
            })
        };
        let watch_classes = || async {
            self.contents.loaded.wait().await;
            with_type!(class of kind, K => {
                let summarize = |object: &ClassObject<K>, _: Before<'_, _>| Some(Arc::new(kind.class(object.clone())));
                cluster.watch_while_served(|event| self.classes.take_in(&event, ResourceExt::name_any, summarize)).await
            })
        };
        // Classes can be read one by one, so only the role's own check insists on watching them.
        let classes = async {
            loop {
                watch_classes().await;
                self.classes.clear();
                sleep(PROBE_INTERVAL).await;
            }
        };
        let reason = tokio::select! {
            reason = contents => reason,
            never = classes => never,
        };
        self.contents.clear();
        self.classes.clear();
        reason
    }
}
