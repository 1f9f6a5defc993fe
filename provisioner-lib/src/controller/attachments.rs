//! VolumeAttachments, handled as the external attacher handles them.
//!
//! A job is one volume with all its attachments, so that it shares the volume's exclusion.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::{
    api::{
        core::v1::PersistentVolume,
        storage::v1::{VolumeAttachment, VolumeAttachmentSpec, VolumeAttachmentStatus},
    },
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::api::Patch;
use serde_json::{Value, json};

use super::{
    failure::{Failure, Reason},
    identity::Identity,
    leader::Leader,
    queue::{Cause, Next, Ticket},
    report::{Attempt, RoleHost},
};
use crate::{
    Attachment, ProvisionedVolume, Role,
    cluster::{Lean, annotation, has_finalizer, unless_gone},
    events::Subject,
    keys,
    provisioner::{SecretUse, storage_id},
    text,
};

/// In the order in which they are done: a volume that is moving must leave first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Move {
    Detach,
    Attach,
}

impl Move {
    pub fn of(
        identity: &Identity,
        metadata: &ObjectMeta,
        spec: &VolumeAttachmentSpec,
        status: Option<&VolumeAttachmentStatus>,
    ) -> Option<Self> {
        let finalizer =
            identity.attach_finalizer.as_ref().filter(|_| spec.attacher == identity.driver())?;
        match metadata.deletion_timestamp {
            // Also if it never showed as attached: an attempt may have got further than we know.
            Some(_) => has_finalizer(metadata, finalizer).then_some(Self::Detach),
            None => (!status.is_some_and(|status| status.attached)).then_some(Self::Attach),
        }
    }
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

struct Job<'a> {
    leader: &'a Arc<Leader>,
    ticket: &'a Ticket,
    finalizer: &'a str,
    subject: Subject,
}

impl Job<'_> {
    async fn make(&mut self, name: &str) -> Result<(), Failure> {
        let Some(attachment) =
            self.leader.cluster.get::<VolumeAttachment>(None, name).await?.map(Box::new)
        else {
            return Ok(());
        };
        let VolumeAttachment { metadata, spec, status } = &*attachment;
        self.subject = Subject::attachment(name, metadata.uid.as_deref());
        let (outcome, error_field) =
            match Move::of(&self.leader.identity, metadata, spec, status.as_ref()) {
                None => return Ok(()),
                Some(Move::Attach) => (self.attach(&attachment).await, "attachError"),
                Some(Move::Detach) => (self.detach(&attachment).await, "detachError"),
            };
        // The pod's events quote this field.
        if let Some(failure) =
            outcome.as_ref().err().filter(|failure| failure.reason != Reason::Waiting)
        {
            let error = json!({"time": Time(Timestamp::now()), "message": text::truncate(&failure.message, 1024), "errorCode": failure.reason.grpc_code().0});
            let status = json!({error_field: error, "attached": status.as_ref().is_some_and(|status| status.attached)});
            if let Err(error) = self.write_status(metadata, status).await {
                tracing::warn!(error = error.message, "cannot record the error on the attachment");
            }
        }
        outcome
    }

    async fn attach(&self, attachment: &VolumeAttachment) -> Result<(), Failure> {
        let (cluster, metadata) = (&self.leader.cluster, &attachment.metadata);
        let volume = self.volume(&attachment.spec).await?;
        if volume.pv.metadata.deletion_timestamp.is_some() {
            return Err(
                Reason::Blocked.because(format!("the PV {} is being deleted", volume.name()))
            );
        }
        let target = self.target(&attachment.spec, None)?;
        // Both are in place before the call, so that a detach can always follow it.
        if attachment.spec.source.persistent_volume_name.is_some()
            && !has_finalizer(&volume.pv.metadata, self.finalizer)
        {
            let patch = json!({"metadata": {"uid": volume.pv.metadata.uid, "finalizers": [self.finalizer]}});
            cluster.patch::<PersistentVolume>(&volume.pv.metadata, Patch::Strategic(patch)).await?;
        }
        if !has_finalizer(metadata, self.finalizer)
            || annotation(metadata, keys::NODE_ID) != Some(&target.node_id)
        {
            let patch = json!({"uid": metadata.uid, "finalizers": [self.finalizer], "annotations": {keys::NODE_ID: target.node_id}});
            let patched = cluster
                .patch::<VolumeAttachment>(metadata, Patch::Strategic(json!({"metadata": patch})))
                .await;
            let Some(()) = unless_gone(patched)? else { return Ok(()) };
        }
        let context = self.leader.backend.attach(&volume, &target).await?;
        tracing::info!(node = target.node_name, "attached the volume");
        self.write_status(
            metadata,
            json!({"attached": true, "attachmentMetadata": context, "attachError": null}),
        )
        .await
    }

    async fn detach(&self, attachment: &VolumeAttachment) -> Result<(), Failure> {
        let metadata = &attachment.metadata;
        let volume = self.volume(&attachment.spec).await?;
        // The node's name may since have passed to another machine.
        let target = self.target(&attachment.spec, annotation(metadata, keys::NODE_ID))?;
        self.leader.backend.detach(&volume, &target).await?;
        tracing::info!(node = target.node_name, "detached the volume");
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

    async fn volume(
        &self,
        attachment: &VolumeAttachmentSpec,
    ) -> Result<Box<ProvisionedVolume>, Failure> {
        let pv = match &attachment.source.persistent_volume_name {
            Some(name) => {
                let pv = self.leader.cluster.get(None, name).await?;
                pv.ok_or_else(|| Reason::Blocked.because(format!("the PV {name} does not exist")))?
            }
            None => PersistentVolume {
                spec: attachment.source.inline_volume_spec.clone(),
                ..Default::default()
            },
        };
        let host = RoleHost {
            leader: self.leader.clone(),
            role: Role::Attach,
            subject: self.subject.clone(),
        };
        Ok(Box::new(
            Box::pin(self.leader.hand_over(pv, &[SecretUse::ControllerPublish], host)).await?,
        ))
    }

    fn target(
        &self,
        attachment: &VolumeAttachmentSpec,
        recorded_id: Option<&str>,
    ) -> Result<Attachment, Failure> {
        let node_name = attachment.node_name.clone();
        self.ticket.depend_on(Cause::Node(node_name.clone()));
        let registered = || Some(self.leader.caches.csi_nodes.get(&node_name)?.node_id.clone());
        let node_id = recorded_id.map(Into::into).or_else(registered).ok_or_else(|| {
            Reason::Blocked.because(format!(
                "the CSINode {node_name} does not list {}; is the node plugin running?",
                self.leader.identity.driver()
            ))
        })?;
        Ok(Attachment { node_name, node_id })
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
            Move::Attach => ("attach", ["VolumeAttachFailed", "VolumeAttachWaiting"]),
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
