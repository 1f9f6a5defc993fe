//! What a VolumeAttachment's state calls for.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::{
    api::storage::v1::{VolumeAttachment, VolumeAttachmentSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use crate::{
    Attachment,
    cluster::{Before, Lean, annotation, has_finalizer},
    election::sidecar_lease_name,
    keys,
    runtime::{Identity, LeanAttachment, Operation, Runtime, Stores},
};

const ATTACH: &Operation = &Operation::new("attach", "VolumeAttachFailed", "VolumeAttachWaiting");
const DETACH: &Operation = &Operation::new("detach", "VolumeDetachFailed", "VolumeDetachWaiting");

/// In the order in which they are done: a volume that is moving must leave first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Move {
    Detach,
    Attach,
    /// Another attacher has made the attachment, and left no record of its PV.
    Record,
}

impl Move {
    pub(crate) fn of(
        finalizer: &str,
        metadata: &ObjectMeta,
        spec: &VolumeAttachmentSpec,
        is_attached: bool,
    ) -> Option<Self> {
        let is_guarded = has_finalizer(metadata, finalizer);
        let lacks_record = spec.source.persistent_volume_name.is_some()
            && annotation(metadata, keys::ATTACHED_VOLUME).is_none();
        match metadata.deletion_timestamp {
            // Also if it never showed as attached: an attempt may have got further than we know.
            Some(_) => is_guarded.then_some(Self::Detach),
            None if is_attached => (is_guarded && lacks_record).then_some(Self::Record),
            None => Some(Self::Attach),
        }
    }

    pub(crate) fn operation(self) -> &'static Operation {
        if self == Self::Detach { DETACH } else { ATTACH }
    }
}

/// Our writes during an attach leave this as it is, so they cut no backoff short.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct AttachmentSummary {
    step: Option<Move>,
    /// Where it says that the volume is attached.
    attached_to: Option<Box<Attachment>>,
    /// Left out while there is no step, as most have none.
    pub uid: Option<Arc<str>>,
    /// When the step was asked for.
    pub since: Timestamp,
    pub untried: Untried,
}

/// The attachment of a PV as the watch showed it, until an attach has been prepared. A change of
/// this alone wakes nothing.
#[derive(Clone, Debug)]
pub(crate) struct Untried(pub Option<Arc<VolumeAttachment>>);

impl PartialEq for Untried {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl AttachmentSummary {
    /// `None` if the attachment is not ours to serve.
    pub(crate) fn new(
        Runtime { identity, .. }: &Runtime,
        Lean { metadata, spec, status, .. }: &LeanAttachment,
        Before { old, is_news }: Before<'_, Self>,
    ) -> Option<Self> {
        if spec.attacher != identity.driver() {
            return None;
        }
        let is_attached = status.as_ref().is_some_and(|status| status.attached);
        let step = Move::of(&finalizer(identity), metadata, spec, is_attached);
        let node_id = annotation(metadata, keys::NODE_ID).filter(|_| is_attached);
        let recorded =
            metadata.deletion_timestamp.as_ref().or(metadata.creation_timestamp.as_ref());
        let is_untried = step == Some(Move::Attach)
            && spec.source.persistent_volume_name.is_some()
            && !has_finalizer(metadata, &finalizer(identity))
            && annotation(metadata, keys::NODE_ID).is_none();
        let whole =
            || VolumeAttachment { metadata: metadata.clone(), spec: spec.clone(), status: None };
        Some(Self {
            step,
            untried: Untried(is_untried.then(|| Arc::new(whole()))),
            attached_to: node_id.map(|id| {
                Box::new(Attachment { node_name: spec.node_name.clone(), node_id: id.into() })
            }),
            uid: step.and(metadata.uid.as_deref()).map(Into::into),
            since: match old {
                Some(old) if old.step == step => old.since,
                _ => recorded.filter(|_| !is_news).map_or_else(Timestamp::now, |time| time.0),
            },
        })
    }

    /// What is to be done. A volume must move if its node has become another machine.
    pub(crate) fn step(&self, stores: &Stores) -> Option<Move> {
        let is_replaced = |to: &Attachment| {
            stores.csi_nodes.get(&to.node_name).is_some_and(|now| now.node_id != to.node_id)
        };
        let must_move = self.attached_to.as_deref().is_some_and(is_replaced);
        self.step.into_iter().chain(must_move.then_some(Move::Attach)).min()
    }

    pub(crate) fn is_on(&self, node: &str) -> bool {
        self.attached_to.as_ref().is_some_and(|to| to.node_name == node)
    }

    /// Whether it needs the volume to stay on this machine, under another node's name.
    pub(crate) fn keeps(&self, machine: &Attachment, stores: &Stores) -> bool {
        let is_same =
            |to: &Attachment| to.node_id == machine.node_id && to.node_name != machine.node_name;
        self.attached_to.as_deref().is_some_and(is_same)
            && self.step(stores).is_none_or(|step| step == Move::Record)
    }
}

pub(crate) fn finalizer(identity: &Identity) -> String {
    format!("{}{}", keys::ATTACHER_FINALIZERS, sidecar_lease_name(identity.driver()))
}
