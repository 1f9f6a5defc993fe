//! What the controller remembers of the cluster, and what each change sets off.
//!
//! The caches only say where to look: a claim or PV is read live before the backend is called.
//! So a settled claim costs nothing here, and a settled PV its name and a few flags.

mod store;

use std::{fmt::Debug, sync::Arc};

use jiff::Timestamp;
use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, PersistentVolumeClaim, PersistentVolumeClaimSpec},
    storage::v1::{CSINode, CSINodeSpec, StorageClass, VolumeAttachment, VolumeAttachmentSpec},
};
use kube::{Api, ResourceExt, core::PartialObjectMeta};

use super::{
    Context,
    claims::{ClaimSummary, Labels},
    queue::{Cause, Lane},
    volumes::{LeanSpec, LeanStatus, VolumeSummary},
};
use crate::{
    Class,
    cluster::{Lean, Object},
    keys,
    provisioner::TopologyKeys,
};
use store::{Change, Store};

#[derive(Default)]
pub struct Caches {
    /// By the name that the claim's PV would have.
    pub claims: Store<Arc<ClaimSummary>>,
    pub volumes: Store<VolumeSummary>,
    /// `None` for a class of another provisioner.
    pub classes: Store<Option<Arc<Class>>>,
    pub nodes: Store<Labels>,
    /// The topology keys that our driver has registered, by node.
    pub topology_keys: Store<Arc<[String]>>,
    /// By `<PV name>/<attachment name>`.
    attachments: Store<()>,
}

impl Caches {
    pub fn is_attached(&self, volume: &str) -> bool {
        self.attachments.has_key_starting(&format!("{volume}/"))
    }

    /// When each claim that waits for this provisioner was handed to it.
    pub fn pending_since(&self) -> Vec<Timestamp> {
        self.claims.select(|volume, claim| {
            let demand = claim.demand.as_ref().filter(|demand| !demand.is_populated)?;
            let is_anothers = self.classes.get(&demand.class) == Some(None);
            (!is_anothers && self.volumes.get(volume).is_none()).then_some(claim.handed_off)
        })
    }

    pub fn are_loaded(&self) -> bool {
        self.claims.is_loaded()
            && self.volumes.is_loaded()
            && self.classes.is_loaded()
            && self.nodes.is_loaded()
            && self.topology_keys.is_loaded()
            && self.attachments.is_loaded()
    }

    pub async fn loaded(&self) {
        tokio::join!(
            self.claims.loaded(),
            self.volumes.loaded(),
            self.classes.loaded(),
            self.nodes.loaded(),
            self.topology_keys.loaded(),
            self.attachments.loaded(),
        );
    }
}

impl Context {
    /// Keeps the caches true, on a standby too, so that it can take over at once.
    pub(super) async fn watch_cluster(&self) {
        tokio::join!(
            self.watch_claims(),
            self.watch_volumes(),
            self.watch_classes(),
            self.watch_nodes(),
            self.watch_csi_nodes(),
            self.watch_attachments(),
        );
    }

    /// Queues everything that may need work, as a term begins.
    pub(super) fn wake_all(&self) {
        for (volume, claim) in
            self.caches.claims.select(|volume, claim| Some((volume.to_owned(), claim.clone())))
        {
            self.wake_for_claim(&volume, &claim);
        }
        for volume in
            self.caches.volumes.select(|name, volume| volume.needs_work().then(|| name.to_owned()))
        {
            self.wake(Lane::Volumes, &volume);
        }
    }

    fn wake_for_claim(&self, volume: &str, claim: &ClaimSummary) {
        if claim.demand.is_some() {
            self.wake(Lane::Claims, volume);
        }
        for source in claim.reads.iter().chain(&claim.protected_as) {
            self.wake(Lane::Sources, &source.to_string());
        }
    }

    async fn watch_claims(&self) {
        type Claim = Lean<PersistentVolumeClaim, PersistentVolumeClaimSpec>;
        let key =
            |claim: &Claim| keys::volume_name(claim.metadata.uid.as_deref().unwrap_or_default());
        let summarize = |claim: Claim, old: Option<&Arc<ClaimSummary>>| {
            let is_news = self.caches.claims.is_loaded();
            ClaimSummary::new(self, &claim.metadata, &claim.spec, old.map(Arc::as_ref), is_news)
                .map(Arc::new)
        };
        self.mirror(&self.caches.claims, key, summarize, |Change { key, old, new }| {
            old.iter().chain(&new).for_each(|claim| self.wake_for_claim(&key, claim));
        })
        .await;
    }

    async fn watch_volumes(&self) {
        let summarize = |pv: Lean<PersistentVolume, LeanSpec, LeanStatus>, _: Option<&_>| {
            let summary =
                VolumeSummary::new(&self.names, &pv.metadata, &pv.spec, pv.status.phase.as_deref());
            Some(summary).filter(VolumeSummary::is_worth_keeping)
        };
        self.mirror(
            &self.caches.volumes,
            ResourceExt::name_any,
            summarize,
            |Change { key, old, new }| {
                if old.iter().chain(&new).any(VolumeSummary::needs_work) {
                    self.wake(Lane::Volumes, &key);
                }
                if old.is_some() != new.is_some() {
                    self.wake(Lane::Claims, &key);
                }
            },
        )
        .await;
    }

    async fn watch_classes(&self) {
        let summarize = |class: StorageClass, _: Option<&_>| Some(self.own_class(class));
        self.mirror(
            &self.caches.classes,
            ResourceExt::name_any,
            summarize,
            |Change { key, new, .. }| {
                if new.flatten().is_some() {
                    self.metrics.show_class(&key);
                }
                self.wake_dependants(&Cause::Class(key.into()));
            },
        )
        .await;
    }

    async fn watch_nodes(&self) {
        let summarize =
            |node: PartialObjectMeta<Node>, _: Option<&_>| Some(Labels::new(node.labels()));
        self.mirror(&self.caches.nodes, ResourceExt::name_any, summarize, |change| {
            self.node_changed(change)
        })
        .await;
    }

    async fn watch_csi_nodes(&self) {
        let store = &self.caches.topology_keys;
        if self.capabilities.topology != TopologyKeys::FromCsiNode {
            return store.stay_empty();
        }
        let summarize = |node: Lean<CSINode, CSINodeSpec>, _: Option<&_>| {
            let driver =
                node.spec.drivers.into_iter().find(|driver| driver.name == self.driver())?;
            driver.topology_keys.filter(|keys| !keys.is_empty()).map(Arc::from)
        };
        self.mirror(store, ResourceExt::name_any, summarize, |change| self.node_changed(change))
            .await;
    }

    fn node_changed<T>(&self, change: Change<T>) {
        self.wake_dependants(&Cause::Node(change.key.into()));
        self.wake_dependants(&Cause::AnyNode);
    }

    async fn watch_attachments(&self) {
        let key = |attachment: &Lean<VolumeAttachment, VolumeAttachmentSpec>| {
            let volume = attachment.spec.source.persistent_volume_name.as_deref();
            format!("{}/{}", volume.unwrap_or_default(), attachment.name_any())
        };
        self.mirror(
            &self.caches.attachments,
            key,
            |_, _| Some(()),
            |Change { key, new, .. }| {
                if let (Some((volume, _)), None) = (key.split_once('/'), new) {
                    self.wake(Lane::Volumes, volume);
                }
            },
        )
        .await;
    }

    async fn mirror<K, T: Clone + PartialEq>(
        &self,
        store: &Store<T>,
        key: impl Fn(&K) -> String,
        summarize: impl Fn(K, Option<&T>) -> Option<T>,
        changed: impl Fn(Change<T>),
    ) where
        K: Object + Clone + Debug + Send + 'static,
    {
        let apply = |event| store.apply(event, &key, &summarize).into_iter().for_each(&changed);
        self.cluster.watch(Api::all(self.cluster.client()), None, apply).await;
    }
}
