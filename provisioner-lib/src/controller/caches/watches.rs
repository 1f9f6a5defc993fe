//! The watches that fill the caches, and the jobs that each change wakes.

use std::{fmt::Debug, sync::Arc};

use futures::{FutureExt, StreamExt, stream::FuturesUnordered};
use k8s_openapi::api::{
    core::v1::{Node, PersistentVolume, PersistentVolumeSpec},
    storage::v1::{
        CSINode, CSINodeSpec, StorageClass, VolumeAttachment, VolumeAttachmentSpec,
        VolumeAttachmentStatus,
    },
};
use kube::{Api, ResourceExt, core::PartialObjectMeta};

use super::{
    Registration, attached_volume,
    store::{Change, Store},
};
use crate::{
    cluster::{Lean, Object},
    controller::{
        Context,
        attachments::{AttachmentSummary, volume_of},
        claims::{ClaimSummary, Labels, LeanClaim},
        queue::{Cause, Lane},
        volumes::{Fingerprint, LeanStatus, VolumeSummary},
    },
    keys,
};

impl Context {
    /// Keeps the caches true, on a standby too, so that it can take over at once.
    pub async fn watch_cluster(&self) {
        let watches = [
            self.watch_claims().boxed(),
            self.watch_volumes().boxed(),
            self.watch_classes().boxed(),
            self.watch_nodes().boxed(),
            self.watch_csi_nodes().boxed(),
            self.watch_attachments().boxed(),
        ];
        // Unlike a join, this polls only the watch that has news.
        FuturesUnordered::from_iter(watches).collect().await
    }

    async fn watch_claims(&self) {
        let key = |claim: &LeanClaim| {
            keys::volume_name(claim.metadata.uid.as_deref().unwrap_or_default())
        };
        let summarize = |claim: LeanClaim, old: Option<&Arc<ClaimSummary>>| {
            ClaimSummary::new(self, &claim, old.map(Arc::as_ref), self.caches.claims.is_loaded())
                .map(Arc::new)
        };
        let changed = |Change { key, old, new }: Change<Arc<ClaimSummary>>| {
            // A replay ignores metadata, so only a claim that is to be planned afresh hears of it.
            if old
                .as_ref()
                .zip(new.as_ref())
                .is_some_and(|(old, new)| old.differs_only_in_metadata(new))
            {
                return self.wake_dependants(&Cause::ClaimMetadata(key.into()));
            }
            old.iter()
                .chain(&new)
                .for_each(|claim| claim.each_job(&key, |lane, name| self.wake(lane, name)));
        };
        self.mirror(&self.caches.claims, key, summarize, changed).await;
    }

    async fn watch_volumes(&self) {
        let summarize = |pv: Lean<PersistentVolume, Box<PersistentVolumeSpec>, LeanStatus>,
                         _: Option<&_>| {
            let mut summary = VolumeSummary::new(
                &self.identity,
                &pv.metadata,
                &pv.spec,
                pv.status.phase.as_deref(),
            );
            summary.storage = Fingerprint::of(self, &pv.metadata, &pv.spec);
            Some(summary).filter(VolumeSummary::is_worth_keeping)
        };
        let changed = |Change { key, old, new }: Change<VolumeSummary>| {
            old.iter()
                .chain(&new)
                .for_each(|volume| volume.each_job(&key, |lane, name| self.wake(lane, name)));
            if old.is_some() != new.is_some() {
                self.wake(Lane::Claims, &key);
            }
        };
        self.mirror(&self.caches.volumes, ResourceExt::name_any, summarize, changed).await;
    }

    async fn watch_classes(&self) {
        let summarize = |class: StorageClass, _: Option<&_>| Some(self.own_class(class));
        let changed = |Change { key, new, .. }: Change<Option<_>>| {
            new.flatten().inspect(|_| self.metrics.show_class(&key));
            self.wake_dependants(&Cause::Class(key.into()));
        };
        self.mirror(&self.caches.classes, ResourceExt::name_any, summarize, changed).await;
    }

    async fn watch_nodes(&self) {
        let summarize =
            |node: PartialObjectMeta<Node>, _: Option<&_>| Some(Labels::new(node.labels()));
        let changed = |change| self.node_changed(change);
        self.mirror(&self.caches.nodes, ResourceExt::name_any, summarize, changed).await;
    }

    async fn watch_csi_nodes(&self) {
        if !self.capabilities.needs_csi_nodes(&self.roles) {
            return self.caches.csi_nodes.stay_empty();
        }
        let summarize = |node: Lean<CSINode, CSINodeSpec>, _: Option<&_>| {
            Registration::of(self.identity.driver(), node.spec).map(Arc::new)
        };
        let changed = |change: Change<Arc<Registration>>| {
            change.new.as_ref().inspect(|now| self.wake_stale_attachments(&change.key, now));
            self.node_changed(change);
        };
        self.mirror(&self.caches.csi_nodes, ResourceExt::name_any, summarize, changed).await;
    }

    /// Wakes the volumes that are attached to a machine that the node no longer is.
    fn wake_stale_attachments(&self, node: &str, now: &Registration) {
        // A term begins by looking at them all, so the first listing need not, once for each node.
        if self.leader().is_none() {
            return;
        }
        self.caches.attachments.each(|key, attachment| {
            let place = attachment.attached_to.as_ref();
            if place.is_some_and(|to| to.node_name == node && to.node_id != now.node_id) {
                self.wake(Lane::Attachments, attached_volume(key));
            }
        });
    }

    fn node_changed<T>(&self, change: Change<T>) {
        self.wake_dependants(&Cause::Node(change.key.into()));
        self.wake_dependants(&Cause::AnyNode);
    }

    async fn watch_attachments(&self) {
        type Attachment =
            Lean<VolumeAttachment, VolumeAttachmentSpec, Option<VolumeAttachmentStatus>>;
        let key = |attachment: &Attachment| {
            format!("{}\n{}", volume_of(&attachment.spec), attachment.name_any())
        };
        let summarize = |Lean { metadata, spec, status, .. }: Attachment, _: Option<&_>| {
            Some(AttachmentSummary::new(&self.identity, &metadata, &spec, status.as_ref()))
        };
        let changed = |Change { key, new, .. }: Change<AttachmentSummary>| {
            if new.as_ref().is_none_or(|new| self.caches.move_for(new).is_some()) {
                self.wake(Lane::Attachments, attached_volume(&key));
            }
            if new.is_none() {
                self.wake(Lane::Volumes, attached_volume(&key));
            }
        };
        self.mirror(&self.caches.attachments, key, summarize, changed).await;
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
        let apply = |event| {
            let changes = store.track(event, |event| store.apply(event, &key, &summarize));
            changes.into_iter().for_each(&changed)
        };
        self.cluster.watch(Api::all(self.cluster.client()), None, apply).await;
    }
}
