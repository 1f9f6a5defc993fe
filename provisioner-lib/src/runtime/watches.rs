//! One watch for each kind of object, decoded once for all who subscribe.

use std::{fmt::Debug, sync::Arc};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use k8s_openapi::api::{
    core::v1::{
        Node, PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec,
        PersistentVolumeClaimStatus, PersistentVolumeSpec,
    },
    storage::v1::{
        CSINode, CSINodeSpec, StorageClass, VolumeAttachment, VolumeAttachmentSpec,
        VolumeAttachmentStatus,
    },
};
use kube::{Api, Resource, ResourceExt, core::PartialObjectMeta, runtime::watcher::Event};
use serde::Deserialize;

use super::{
    handles::Runtime,
    labels::Labels,
    progress::Dependency,
    stores::{Registration, attachment_key, recorded_storage},
};
use crate::cluster::{Before, Cluster, Lean, Loaded, Object, Store};

pub(crate) type LeanClaim =
    Lean<PersistentVolumeClaim, PersistentVolumeClaimSpec, PersistentVolumeClaimStatus>;
pub(crate) type LeanVolume = Lean<PersistentVolume, Box<PersistentVolumeSpec>, VolumeStatus>;
pub(crate) type LeanAttachment =
    Lean<VolumeAttachment, VolumeAttachmentSpec, Option<VolumeAttachmentStatus>>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct VolumeStatus {
    pub phase: Option<String>,
    pub last_phase_transition_time: Option<String>,
}

type Subscriber<K> = Box<dyn Fn(&Event<K>) + Send + Sync>;

type OwnWatch = Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

/// A kind that nobody subscribes to is not watched.
pub(crate) struct Feed<K>(Vec<(Loaded, Subscriber<K>)>);

impl<K: Resource> Feed<K> {
    pub(super) fn mirror<T: Clone + PartialEq + Send + 'static>(
        &mut self,
        runtime: &Arc<Runtime>,
        store: &Arc<Store<T>>,
        key: impl Fn(&K) -> String + Send + Sync + 'static,
        summarize: impl Fn(&Runtime, &K, Before<'_, T>) -> Option<T> + Send + Sync + 'static,
    ) {
        let (runtime, store, loaded) = (runtime.clone(), store.clone(), store.loaded.clone());
        let take_in = move |event: &Event<K>| {
            store.take_in(event, &key, |object, old| summarize(&runtime, object, old));
        };
        self.0.push((loaded, Box::new(take_in)));
    }
}

trait AnyFeed: Sync {
    fn watch<'a>(&'a self, cluster: &'a Cluster) -> BoxFuture<'a, ()>;
    fn stores(&self) -> Vec<&Loaded>;
}

impl<K: Object + Clone + Debug + Send + 'static> AnyFeed for Feed<K> {
    fn watch<'a>(&'a self, cluster: &'a Cluster) -> BoxFuture<'a, ()> {
        let publish = |event| self.0.iter().for_each(|(_, subscriber)| subscriber(&event));
        cluster.watch(Api::all(cluster.client()), None, publish).boxed()
    }

    fn stores(&self) -> Vec<&Loaded> {
        self.0.iter().map(|(loaded, _)| loaded).collect()
    }
}

pub(crate) struct Watches {
    pub claims: Feed<LeanClaim>,
    pub volumes: Feed<LeanVolume>,
    pub attachments: Feed<LeanAttachment>,
    classes: Feed<StorageClass>,
    nodes: Feed<PartialObjectMeta<Node>>,
    csi_nodes: Feed<Lean<CSINode, CSINodeSpec>>,
    pub(super) apart: Vec<(Vec<Loaded>, OwnWatch)>,
}

impl Watches {
    /// The shared stores subscribe first, so a role's summary is never ahead of them.
    pub(crate) fn new(runtime: &Arc<Runtime>) -> Self {
        let mut watches = Self {
            claims: Feed(Vec::new()),
            volumes: Feed(Vec::new()),
            attachments: Feed(Vec::new()),
            classes: Feed(Vec::new()),
            nodes: Feed(Vec::new()),
            csi_nodes: Feed(Vec::new()),
            apart: Vec::new(),
        };
        let stores = &runtime.stores;
        watches.volumes.mirror(
            runtime,
            &stores.volumes,
            ResourceExt::name_any,
            |runtime, pv, _| {
                let is_bound = pv.status.phase.as_deref() == Some("Bound");
                runtime.stores.summarize_volume(&runtime.identity, &pv.metadata, &pv.spec, is_bound)
            },
        );
        let key =
            |attachment: &LeanAttachment| attachment_key(&attachment.metadata, &attachment.spec);
        watches.attachments.mirror(runtime, &stores.attachments, key, |runtime, attachment, _| {
            let is_ours = runtime.identity.drives(&attachment.spec.attacher);
            Some(is_ours.then(|| recorded_storage(&attachment.metadata)).flatten())
        });

        watches.classes.mirror(
            runtime,
            &stores.classes,
            ResourceExt::name_any,
            |runtime, class, _| Some(runtime.identity.own_class(class.clone())),
        );
        let (workers, metrics) = (runtime.workers.clone(), runtime.reporter.metrics.clone());
        stores.classes.listen(move |change| {
            change.new.iter().flatten().for_each(|class| metrics.show_class(&class.name));
            workers.wake_dependants(&Dependency::Class(change.key.to_string()));
        });

        watches.nodes.mirror(runtime, &stores.nodes, ResourceExt::name_any, |_, node, _| {
            Some(Labels::new(node.labels()))
        });
        wake_on_nodes(runtime, &stores.nodes);
        watches
    }

    pub(super) fn mirror_csi_nodes(&mut self, runtime: &Arc<Runtime>) {
        if self.csi_nodes.0.is_empty() {
            let store = &runtime.stores.csi_nodes;
            self.csi_nodes.mirror(runtime, store, ResourceExt::name_any, |runtime, node, _| {
                Registration::of(runtime.identity.driver(), &node.spec).map(Arc::new)
            });
            wake_on_nodes(runtime, store);
        }
    }

    /// Keeps the stores true, on a standby too, so that it can take over at once.
    pub(crate) async fn run(&self, cluster: &Cluster) {
        let wanted = self.feeds().into_iter().filter(|feed| !feed.stores().is_empty());
        // Unlike a join, this polls only the watch that has news.
        let watches = FuturesUnordered::from_iter(wanted.map(|feed| feed.watch(cluster)));
        self.apart.iter().for_each(|(_, watch)| watches.push(watch()));
        watches.collect().await
    }

    pub(crate) fn are_loaded(&self) -> bool {
        self.feeds().iter().flat_map(|feed| feed.stores()).all(Loaded::get)
    }

    /// Distrusts every store until its next whole listing.
    pub(crate) fn unload(&self) {
        let apart = self.apart.iter().flat_map(|(stores, _)| stores);
        let feeds = self.feeds().into_iter().flat_map(AnyFeed::stores);
        feeds.chain(apart).for_each(|loaded| loaded.set(false));
    }

    fn feeds(&self) -> [&dyn AnyFeed; 6] {
        [
            &self.claims,
            &self.volumes,
            &self.attachments,
            &self.classes,
            &self.nodes,
            &self.csi_nodes,
        ]
    }
}

fn wake_on_nodes<T: Clone + PartialEq>(runtime: &Runtime, store: &Store<T>) {
    let workers = runtime.workers.clone();
    store.listen(move |change| {
        workers.wake_dependants(&Dependency::Node(change.key.to_string()));
        workers.wake_dependants(&Dependency::AnyNode);
    });
}
