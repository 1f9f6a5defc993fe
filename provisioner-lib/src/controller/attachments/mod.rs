//! VolumeAttachments, handled as the external attacher handles them.
//!
//! A job is one volume with all its attachments, so that it shares the volume's exclusion.
//!
//! An attachment's annotations say which machine and which storage an attach was tried with. They are
//! written before the call, and the machine is changed only once the volume has left it.

mod record;
mod summary;
mod volume;

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::{
    api::{
        core::v1::PersistentVolume,
        storage::v1::{CSINode, CSINodeSpec, VolumeAttachment},
    },
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::api::Patch;
use serde_json::{Value, json};

use super::{
    caches::Registration,
    failure::{Failure, Reason},
    leader::Leader,
    queue::{Cause, Next, Ticket},
    report::Attempt,
};
use crate::{
    Attachment,
    cluster::{Lean, annotation, has_finalizer, unless_gone},
    events::{Severity, Subject},
    keys, text,
};
use record::Record;
use summary::finalizer_for;
pub use summary::{AttachmentSummary, Move, volume_of};

pub async fn reconcile(leader: &Arc<Leader>, ticket: &Ticket) -> Next {
    let Some(finalizer) = &leader.identity.attach_finalizer else { return Next::Done };
    let mut job = Job { leader, ticket, finalizer, subject: Subject::volume(ticket.name(), None) };
    let attachments = leader.caches.attachments_of(ticket.name());
    if attachments.is_empty() {
        return job
            .release_volume()
            .await
            .map_or_else(|failure| job.report(Move::Detach, &failure), |()| Next::Done);
    }
    let mut moves: Vec<_> =
        attachments.into_iter().filter_map(|(name, step)| Some((step?, name))).collect();
    moves.sort();
    let mut next = Next::Done;
    for (step, name) in moves {
        if let Err(failure) = job.make(&name).await {
            next = next.or_sooner(job.report(step, &failure));
        }
    }
    next
}

/// The ids of the machines behind an attachment's node.
struct Machines {
    /// The one that the volume may be attached to.
    recorded: Option<String>,
    /// The one that the node is now. It is unknown while the node plugin is away.
    registered: Option<String>,
}

impl Machines {
    /// The old machine and the new, if they differ.
    fn replacement(&self) -> Option<(&str, &str)> {
        self.recorded.as_deref().zip(self.registered.as_deref()).filter(|(old, new)| old != new)
    }
}

struct Job<'a> {
    leader: &'a Arc<Leader>,
    ticket: &'a Ticket,
    finalizer: &'a str,
    subject: Subject,
}

impl Job<'_> {
    async fn make(&mut self, name: &str) -> Result<(), Failure> {
        let identity = &self.leader.identity;
        let attachment = self.leader.cluster.get::<VolumeAttachment>(None, name).await?;
        let Some(attachment) =
            attachment.filter(|it| finalizer_for(identity, &it.spec).is_some()).map(Box::new)
        else {
            return Ok(());
        };
        let VolumeAttachment { metadata, spec, status } = &*attachment;
        self.subject = Subject::attachment(name, metadata.uid.as_deref());
        let mut is_attached = status.as_ref().is_some_and(|status| status.attached);
        let machines = self.machines(&attachment).await?;
        if is_attached && let Some((old, new)) = machines.replacement() {
            self.write_status(metadata, json!({"attached": false, "attachmentMetadata": null}))
                .await?;
            is_attached = false;
            let message = format!(
                "The node {} is now {new}, so the volume will be detached from {old}",
                spec.node_name
            );
            self.leader.announce(&self.subject, Severity::Warning, "NodeReplaced", &message);
        }
        let (outcome, error_field) = match Move::of(identity, metadata, spec, is_attached) {
            None => return Ok(()),
            Some(Move::Record) => return self.add_record(&attachment).await,
            Some(Move::Attach) => (self.attach(&attachment, &machines).await, "attachError"),
            Some(Move::Detach) => (self.detach(&attachment, &machines).await, "detachError"),
        };
        // The pod's events quote this field.
        if let Some(failure) =
            outcome.as_ref().err().filter(|failure| failure.reason != Reason::Waiting)
        {
            let error = json!({"time": Time(Timestamp::now()), "message": text::truncate(&failure.message, 1024), "errorCode": failure.reason.grpc_code().0});
            let status = json!({error_field: error, "attached": is_attached});
            if let Err(error) = self.write_status(metadata, status).await {
                tracing::warn!(error = error.message, "cannot record the error on the attachment");
            }
        }
        outcome
    }

    async fn attach(
        &self,
        attachment: &VolumeAttachment,
        machines: &Machines,
    ) -> Result<(), Failure> {
        let (cluster, metadata) = (&self.leader.cluster, &attachment.metadata);
        let cached = || self.leader.caches.csi_nodes.get(&attachment.spec.node_name);
        let registration = cached();
        if let Some((old, new)) = machines.replacement() {
            self.leave(attachment, Some(old)).await.map_err(|mut failure| {
                failure.message = format!("the volume must first leave {old}: {}", failure.message);
                failure
            })?;
            let Some(()) = self.annotate(metadata, json!({keys::NODE_ID: new})).await? else {
                return Ok(());
            };
        }
        let volume = self.hand_over(self.pv_to_attach(attachment).await?).await?;
        let target = self.target(attachment, machines.registered.as_deref())?;
        // Both are in place before the call, so that a detach can always follow it.
        let has_pv = attachment.spec.source.persistent_volume_name.is_some();
        if has_pv && !has_finalizer(&volume.pv.metadata, self.finalizer) {
            let patch = json!({"metadata": {"uid": volume.pv.metadata.uid, "finalizers": [self.finalizer]}});
            cluster.patch::<PersistentVolume>(&volume.pv.metadata, Patch::Strategic(patch)).await?;
        }
        let record = has_pv.then(|| Record::new(&volume.pv));
        if !has_finalizer(metadata, self.finalizer)
            || machines.recorded.is_none()
            || Record::on(metadata) != record
        {
            let record = record.as_ref().map(Record::to_annotation);
            let annotations = json!({keys::NODE_ID: target.node_id, keys::ATTACHED_VOLUME: record});
            let Some(()) = self.annotate(metadata, annotations).await? else { return Ok(()) };
        }
        let context = self.leader.backend.attach(&volume, &target).await?;
        tracing::info!(node = target.node_name, "attached the volume");
        // The node may have been replaced during the call. Its change has woken the job again.
        if cached().is_some_and(|now| now.node_id != target.node_id && Some(now) != registration) {
            return Ok(());
        }
        self.write_status(
            metadata,
            json!({"attached": true, "attachmentMetadata": context, "attachError": null}),
        )
        .await
    }

    async fn detach(
        &self,
        attachment: &VolumeAttachment,
        Machines { recorded, registered }: &Machines,
    ) -> Result<(), Failure> {
        let metadata = &attachment.metadata;
        self.leave(attachment, recorded.as_deref().or(registered.as_deref())).await?;
        self.leader.cluster.drop_finalizer::<VolumeAttachment>(metadata, self.finalizer).await?;
        if metadata.finalizers.iter().flatten().all(|finalizer| finalizer == self.finalizer) {
            return Ok(());
        }
        self.write_status(
            metadata,
            json!({"attached": false, "attachmentMetadata": null, "detachError": null}),
        )
        .await
    }

    /// Takes the attachment's volume off a machine.
    async fn leave(
        &self,
        attachment: &VolumeAttachment,
        node_id: Option<&str>,
    ) -> Result<(), Failure> {
        let volume = self.hand_over(self.pv_to_detach(attachment).await?).await?;
        let target = self.target(attachment, node_id)?;
        self.leader.backend.detach(&volume, &target).await?;
        tracing::info!(node = target.node_name, "detached the volume");
        Ok(())
    }

    async fn machines(&self, attachment: &VolumeAttachment) -> Result<Machines, Failure> {
        let (leader, node) = (self.leader, &attachment.spec.node_name);
        self.ticket.depend_on(Cause::Node(node.clone()));
        let mut machines = Machines {
            recorded: annotation(&attachment.metadata, keys::NODE_ID).map(Into::into),
            registered: leader.caches.csi_nodes.get(node).map(|it| it.node_id.clone()),
        };
        // A cache that lags must not take a volume from the machine that is using it.
        if machines.replacement().is_some() {
            let live = leader.cluster.find::<Lean<CSINode, CSINodeSpec>>(node).await?;
            let live = live.and_then(|node| Registration::of(leader.identity.driver(), node.spec));
            machines.registered = live.map(|it| it.node_id);
        }
        Ok(machines)
    }

    fn target(
        &self,
        attachment: &VolumeAttachment,
        node_id: Option<&str>,
    ) -> Result<Attachment, Failure> {
        let node_name = attachment.spec.node_name.clone();
        let node_id = node_id.ok_or_else(|| {
            Reason::Blocked.because(format!(
                "the CSINode {node_name} does not list {}; is the node plugin running?",
                self.leader.identity.driver()
            ))
        })?;
        Ok(Attachment { node_name, node_id: node_id.into() })
    }

    /// Also adds the finalizer. `None` if the attachment has gone.
    async fn annotate(
        &self,
        attachment: &ObjectMeta,
        annotations: Value,
    ) -> Result<Option<()>, Failure> {
        let metadata = json!({"uid": attachment.uid, "finalizers": [self.finalizer], "annotations": annotations});
        let patch = Patch::Strategic(json!({"metadata": metadata}));
        Ok(unless_gone(self.leader.cluster.patch::<VolumeAttachment>(attachment, patch).await)?)
    }

    async fn write_status(&self, attachment: &ObjectMeta, status: Value) -> Result<(), Failure> {
        let patch = json!({"metadata": {"uid": attachment.uid}, "status": status});
        unless_gone(
            self.leader.cluster.merge_status::<Lean<VolumeAttachment>>(attachment, patch).await,
        )?;
        Ok(())
    }

    /// Lets a terminating PV go once no attachment names it.
    async fn release_volume(&self) -> Result<(), Failure> {
        let Self { leader, ticket, finalizer, .. } = self;
        if leader.caches.volumes.get(ticket.name()).is_some_and(|volume| volume.awaits_attacher())
            && let Some(pv) =
                leader.cluster.get::<Lean<PersistentVolume>>(None, ticket.name()).await?
            && pv.metadata.deletion_timestamp.is_some()
        {
            leader.cluster.drop_finalizer::<PersistentVolume>(&pv.metadata, finalizer).await?;
        }
        Ok(())
    }

    fn report(&self, step: Move, failure: &Failure) -> Next {
        let (operation, event_reasons) = match step {
            Move::Attach | Move::Record => {
                ("attach", ["VolumeAttachFailed", "VolumeAttachWaiting"])
            }
            Move::Detach => ("detach", ["VolumeDetachFailed", "VolumeDetachWaiting"]),
        };
        match self.leader.report(
            &Attempt { operation, subject: &self.subject, event_reasons, standard: None },
            failure,
        ) {
            // A pod is waiting, and no change of class will come to cut a long pause short.
            Next::Slow => Next::Backoff,
            next => next,
        }
    }
}
