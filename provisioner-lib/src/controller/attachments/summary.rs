//! What a VolumeAttachment's state calls for.

use k8s_openapi::{
    api::storage::v1::{VolumeAttachmentSpec, VolumeAttachmentStatus},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use crate::{
    Attachment,
    cluster::{annotation, has_finalizer},
    controller::identity::Identity,
    keys,
    provisioner::storage_id,
};

/// In the order in which they are done: a volume that is moving must leave first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Move {
    Detach,
    Attach,
    /// Another attacher has made the attachment, and left no record of its PV.
    Record,
}

impl Move {
    pub fn of(
        identity: &Identity,
        metadata: &ObjectMeta,
        spec: &VolumeAttachmentSpec,
        is_attached: bool,
    ) -> Option<Self> {
        let is_guarded = has_finalizer(metadata, finalizer_for(identity, spec)?);
        let lacks_record = spec.source.persistent_volume_name.is_some()
            && annotation(metadata, keys::ATTACHED_VOLUME).is_none();
        match metadata.deletion_timestamp {
            // Also if it never showed as attached: an attempt may have got further than we know.
            Some(_) => is_guarded.then_some(Self::Detach),
            None if is_attached => (is_guarded && lacks_record).then_some(Self::Record),
            None => Some(Self::Attach),
        }
    }
}

/// Our writes during an attach leave this as it is, so they cut no backoff short.
#[derive(Clone, Debug, PartialEq)]
pub struct AttachmentSummary {
    step: Option<Move>,
    /// Where an attachment of ours says that the volume is attached.
    pub attached_to: Option<Box<Attachment>>,
}

impl AttachmentSummary {
    pub fn new(
        identity: &Identity,
        metadata: &ObjectMeta,
        spec: &VolumeAttachmentSpec,
        status: Option<&VolumeAttachmentStatus>,
    ) -> Self {
        let is_attached = status.is_some_and(|status| status.attached);
        let node_id = annotation(metadata, keys::NODE_ID)
            .filter(|_| is_attached && finalizer_for(identity, spec).is_some());
        Self {
            step: Move::of(identity, metadata, spec, is_attached),
            attached_to: node_id.map(|id| {
                Box::new(Attachment { node_name: spec.node_name.clone(), node_id: id.into() })
            }),
        }
    }

    /// What is to be done, given a way to ask whether a node has become another machine.
    pub fn step(&self, is_replaced: impl FnOnce(&Attachment) -> bool) -> Option<Move> {
        let must_move = self.attached_to.as_deref().is_some_and(is_replaced);
        self.step.into_iter().chain(must_move.then_some(Move::Attach)).min()
    }
}

/// `None` if the attachment is not ours to serve.
pub fn finalizer_for<'a>(identity: &'a Identity, spec: &VolumeAttachmentSpec) -> Option<&'a str> {
    identity.attach_finalizer.as_deref().filter(|_| spec.attacher == identity.driver())
}

/// The name of the job that an attachment belongs to.
pub fn volume_of(spec: &VolumeAttachmentSpec) -> String {
    let inline = || {
        format!(
            "inline:{}",
            spec.source.inline_volume_spec.as_ref().and_then(storage_id).unwrap_or_default()
        )
    };
    spec.source.persistent_volume_name.clone().unwrap_or_else(inline)
}
