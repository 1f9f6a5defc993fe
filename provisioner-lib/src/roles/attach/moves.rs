//! Attaching and detaching one VolumeAttachment.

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
    record::Record,
    summary::{AttachmentSummary, Move},
};
use crate::{
    Attachment, ProvisionedVolume,
    cluster::{Lean, Severity, Store, Subject, annotation, has_finalizer, unless_gone},
    keys,
    runtime::{Dependency, Failure, Job, Reason, Registration, Runtime},
    text,
};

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

pub(crate) struct Moving<'a> {
    pub runtime: &'a Runtime,
    pub attachments: &'a Store<AttachmentSummary>,
    pub job: &'a Job,
    pub volume: &'a str,
    pub finalizer: &'a str,
}

impl Moving<'_> {
    /// `untried` is the attachment as the watch showed it, if it is a new one.
    pub(crate) async fn make(
        &self,
        name: &str,
        untried: Option<&VolumeAttachment>,
    ) -> Result<(), Failure> {
        if let Some(attachment @ VolumeAttachment { metadata, spec, .. }) = untried {
            self.job.depend_on(Dependency::Node(spec.node_name.clone()));
            let registration = self.runtime.stores.csi_nodes.get(&spec.node_name);
            if let Some(prepared) = Box::pin(self.prepare_unread(attachment)).await.transpose() {
                let call = async {
                    let (volume, target) = prepared?;
                    self.call_attach(metadata, &volume, &target, registration).await
                };
                return self.note_error(metadata, "attachError", json!({}), call.await).await;
            }
        }
        let attachment = self.runtime.cluster.get::<VolumeAttachment>(None, name).await?;
        // The name may have passed to an attachment of another PV, which has a job of its own.
        let is_same = |it: &VolumeAttachment| {
            it.spec.attacher == self.runtime.identity.driver()
                && it.spec.source.persistent_volume_name.as_ref().is_none_or(|pv| pv == self.volume)
        };
        let Some(attachment) = attachment.filter(is_same).map(Box::new) else { return Ok(()) };
        let VolumeAttachment { metadata, spec, status } = &*attachment;
        let operation =
            metadata.deletion_timestamp.as_ref().map_or(Move::Attach, |_| Move::Detach).operation();
        self.job.turn_to(Subject::attachment(name, metadata.uid.as_deref()), operation);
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
            self.job.announce(Severity::Warning, "NodeReplaced", &message);
        }
        let (outcome, error_field) = match Move::of(self.finalizer, metadata, spec, is_attached) {
            None => return Ok(()),
            Some(Move::Record) => return self.add_record(&attachment).await,
            Some(Move::Attach) => (self.attach(&attachment, &machines).await, "attachError"),
            Some(Move::Detach) => (self.detach(&attachment, &machines).await, "detachError"),
        };
        self.note_error(metadata, error_field, json!({"attached": is_attached}), outcome).await
    }

    /// Adds a failure to `status` and writes that, since the pod's events quote the field.
    async fn note_error(
        &self,
        metadata: &ObjectMeta,
        error_field: &str,
        mut status: Value,
        outcome: Result<(), Failure>,
    ) -> Result<(), Failure> {
        if let Some(failure) =
            outcome.as_ref().err().filter(|failure| failure.reason != Reason::Waiting)
        {
            let error = json!({"time": Time(Timestamp::now()), "message": text::truncate(&failure.message, 1024), "errorCode": failure.reason.grpc_code().0});
            status[error_field] = error;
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
        let (cluster, metadata) = (&self.runtime.cluster, &attachment.metadata);
        let registration = self.runtime.stores.csi_nodes.get(&attachment.spec.node_name);
        if let Some((old, new)) = machines.replacement() {
            self.leave(attachment, Some(old)).await.map_err(|mut failure| {
                failure.message = format!("the volume must first leave {old}: {}", failure.message);
                failure
            })?;
            let Some(()) = self.annotate(metadata, json!({keys::NODE_ID: new})).await? else {
                return Ok(());
            };
        }
        let volume = self.load_volume(self.pv_to_attach(attachment).await?).await?;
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
        self.call_attach(metadata, &volume, &target, registration).await
    }

    /// `registration` is what the store showed of the node when the run began.
    async fn call_attach(
        &self,
        metadata: &ObjectMeta,
        volume: &ProvisionedVolume,
        target: &Attachment,
        registration: Option<Arc<Registration>>,
    ) -> Result<(), Failure> {
        let context = self.runtime.backend.attach(volume, target).await?;
        tracing::info!(
            storage = volume.storage_id(),
            node = target.node_name,
            machine = target.node_id,
            "attached the volume"
        );
        // The node may have been replaced during the call. Its change has woken the job again.
        let now = self.runtime.stores.csi_nodes.get(&target.node_name);
        if now.is_some_and(|now| now.node_id != target.node_id && Some(now) != registration) {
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
        self.runtime.cluster.drop_finalizer::<VolumeAttachment>(metadata, self.finalizer).await?;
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
        let volume = self.load_volume(self.pv_to_detach(attachment).await?).await?;
        let target = self.target(attachment, node_id)?;
        let others = self.attachments.with_prefix(&format!("{}/", self.volume));
        if others.iter().any(|(_, other)| other.keeps(&target, &self.runtime.stores)) {
            return Ok(());
        }
        self.runtime.backend.detach(&volume, &target).await?;
        tracing::info!(
            storage = volume.storage_id(),
            node = target.node_name,
            machine = target.node_id,
            "detached the volume"
        );
        Ok(())
    }

    async fn machines(&self, attachment: &VolumeAttachment) -> Result<Machines, Failure> {
        let (runtime, node) = (self.runtime, &attachment.spec.node_name);
        self.job.depend_on(Dependency::Node(node.clone()));
        let mut machines = Machines {
            recorded: annotation(&attachment.metadata, keys::NODE_ID).map(Into::into),
            registered: runtime.stores.csi_nodes.get(node).map(|it| it.node_id.clone()),
        };
        // A cache that lags must not take a volume from the machine that is using it.
        if machines.replacement().is_some() {
            let live = runtime.cluster.find::<Lean<CSINode, CSINodeSpec>>(node).await?;
            let live =
                live.and_then(|node| Registration::of(runtime.identity.driver(), &node.spec));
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
                self.runtime.identity.driver()
            ))
        })?;
        Ok(Attachment { node_name, node_id: node_id.into() })
    }

    /// Also adds the finalizer. `None` if the attachment has gone.
    pub(super) async fn annotate(
        &self,
        attachment: &ObjectMeta,
        annotations: Value,
    ) -> Result<Option<()>, Failure> {
        let metadata = json!({"uid": attachment.uid, "finalizers": [self.finalizer], "annotations": annotations});
        let patch = Patch::Strategic(json!({"metadata": metadata}));
        Ok(unless_gone(self.runtime.cluster.patch::<VolumeAttachment>(attachment, patch).await)?)
    }

    async fn write_status(&self, attachment: &ObjectMeta, status: Value) -> Result<(), Failure> {
        let patch = json!({"metadata": {"uid": attachment.uid}, "status": status});
        unless_gone(
            self.runtime.cluster.merge_status::<Lean<VolumeAttachment>>(attachment, patch).await,
        )?;
        Ok(())
    }
}
