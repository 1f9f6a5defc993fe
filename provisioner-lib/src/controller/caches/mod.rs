//! What the controller remembers of the cluster.
//!
//! The caches only say where to look: an object is read live before the backend is called for it.
//! So a settled claim costs nothing here, and a settled PV its name and a few flags.

mod store;
mod watches;

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::storage::v1::CSINodeSpec;

use super::{
    attachments::{AttachmentSummary, Move},
    claims::{ClaimSummary, Labels},
    queue::Lane,
    volumes::{Folders, VolumeSummary},
};
use crate::Class;
use store::Store;

/// What our CSI driver has registered on a node.
#[derive(Debug, PartialEq)]
pub struct Registration {
    pub node_id: String,
    pub topology_keys: Vec<String>,
}

impl Registration {
    pub fn of(driver: &str, node: CSINodeSpec) -> Option<Self> {
        let entry = node.drivers.into_iter().find(|entry| entry.name == driver)?;
        Some(Self {
            node_id: entry.node_id,
            topology_keys: entry.topology_keys.unwrap_or_default(),
        })
    }
}

#[derive(Default)]
pub struct Caches {
    /// By the name that the claim's PV would have.
    pub claims: Store<Arc<ClaimSummary>>,
    pub volumes: Store<VolumeSummary>,
    pub folders: Folders,
    /// `None` for a class of another provisioner.
    pub classes: Store<Option<Arc<Class>>>,
    pub nodes: Store<Labels>,
    pub csi_nodes: Store<Arc<Registration>>,
    /// By `<volume>\n<attachment>`.
    attachments: Store<AttachmentSummary>,
}

impl Caches {
    /// A volume's attachments by name, with what we must do about each.
    pub fn attachments_of(&self, volume: &str) -> Vec<(String, Option<Move>)> {
        let attachments = self.attachments.with_prefix(&format!("{volume}\n"));
        attachments.into_iter().map(|(name, it)| (name, self.move_for(&it))).collect()
    }

    fn move_for(&self, attachment: &AttachmentSummary) -> Option<Move> {
        attachment.step(|to| {
            self.csi_nodes.get(&to.node_name).is_some_and(|now| now.node_id != to.node_id)
        })
    }

    pub fn is_attached(&self, volume: &str) -> bool {
        !self.attachments_of(volume).is_empty()
    }

    /// Whether a pod's inline volume is attached by this id.
    pub fn is_attached_inline(&self, storage: &str) -> bool {
        self.is_attached(&format!("inline:{storage}"))
    }

    /// When each claim that waits for this provisioner was handed to it.
    pub fn pending_since(&self) -> Vec<Timestamp> {
        self.claims.select(|volume, claim| {
            let demand = claim.demand.as_ref().filter(|demand| !demand.is_populated)?;
            let is_anothers = self.classes.get(&demand.class) == Some(None);
            (!is_anothers && self.volumes.get(volume).is_none()).then_some(claim.handed_off)
        })
    }

    /// Names every job that may have work.
    pub fn each_job(&self, wake: impl Fn(Lane, &str)) {
        self.claims.each(|volume, claim| claim.each_job(volume, &wake));
        self.volumes.each(|name, volume| volume.each_job(name, &wake));
        self.attachments.each(|key, attachment| {
            self.move_for(attachment)
                .iter()
                .for_each(|_| wake(Lane::Attachments, attached_volume(key)))
        });
    }

    pub fn are_loaded(&self) -> bool {
        futures::FutureExt::now_or_never(tokio::task::unconstrained(self.loaded())).is_some()
    }

    pub fn unload(&self) {
        self.claims.unload();
        self.volumes.unload();
        self.classes.unload();
        self.nodes.unload();
        self.csi_nodes.unload();
        self.attachments.unload();
    }

    pub async fn loaded(&self) {
        self.claims.loaded().await;
        self.volumes.loaded().await;
        self.classes.loaded().await;
        self.nodes.loaded().await;
        self.csi_nodes.loaded().await;
        self.attachments.loaded().await;
    }
}

fn attached_volume(key: &str) -> &str {
    key.rsplit_once('\n').map_or(key, |(volume, _)| volume)
}
