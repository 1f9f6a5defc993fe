//! Which volume an attachment is about.

use k8s_openapi::api::{core::v1::PersistentVolume, storage::v1::VolumeAttachment};
use serde_json::json;

use super::{
    moves::Moving,
    record::{Record, is_for_storage_of},
};
use crate::{
    ProvisionedVolume,
    cluster::has_finalizer,
    keys,
    provisioner::SecretUse,
    runtime::{Failure, Reason},
};

impl Moving<'_> {
    /// Records the PV on another attacher's attachment. If it is too late, the detach will say so.
    pub(super) async fn add_record(&self, attachment: &VolumeAttachment) -> Result<(), Failure> {
        if let Some(pv) = self.pv(attachment).await?.filter(|pv| is_for_storage_of(attachment, pv))
        {
            let annotations = json!({keys::ATTACHED_VOLUME: Record::new(&pv).to_annotation()});
            self.annotate(&attachment.metadata, annotations).await?;
        }
        Ok(())
    }

    /// The PV that has the name now, or one made up for an inline volume.
    async fn pv(&self, attachment: &VolumeAttachment) -> Result<Option<PersistentVolume>, Failure> {
        let source = &attachment.spec.source;
        Ok(match &source.persistent_volume_name {
            Some(name) => self.runtime.cluster.get(None, name).await?,
            None => Some(PersistentVolume {
                spec: source.inline_volume_spec.clone(),
                ..Default::default()
            }),
        })
    }

    pub(super) async fn pv_to_attach(
        &self,
        attachment: &VolumeAttachment,
    ) -> Result<PersistentVolume, Failure> {
        let was_tried = has_finalizer(&attachment.metadata, self.finalizer);
        let problem = match self.pv(attachment).await? {
            None => "does not exist",
            Some(pv) if pv.metadata.deletion_timestamp.is_some() => "is being deleted",
            Some(pv) if was_tried && !is_for_storage_of(attachment, &pv) => {
                "has been made again, for other storage; delete this VolumeAttachment"
            }
            Some(pv) => return Ok(pv),
        };
        Err(Reason::Blocked.because(format!("the PV {} {problem}", self.volume)))
    }

    pub(super) async fn pv_to_detach(
        &self,
        attachment: &VolumeAttachment,
    ) -> Result<PersistentVolume, Failure> {
        let name = self.volume;
        let problem = match (self.pv(attachment).await?, Record::on(&attachment.metadata)) {
            (Some(pv), Some(record)) if record.is_of(&pv) => return Ok(pv),
            (_, Some(record)) => return Ok(record.into_pv(name)),
            (Some(pv), None) if is_for_storage_of(attachment, &pv) => return Ok(pv),
            (Some(_), None) => "is newer than this attachment and may name other storage",
            (None, None) => "does not exist",
        };
        Err(Reason::Blocked.because(format!(
            "the PV {name} {problem}, so nothing says which volume to detach. Create the PV again \
             as it was, or detach the volume by hand and remove the finalizer {} from this \
             VolumeAttachment",
            self.finalizer
        )))
    }

    pub(super) async fn load_volume(
        &self,
        pv: PersistentVolume,
    ) -> Result<Box<ProvisionedVolume>, Failure> {
        Ok(Box::new(
            Box::pin(self.runtime.load_volume(
                pv,
                &[SecretUse::ControllerPublish],
                self.job.callbacks(),
            ))
            .await?,
        ))
    }
}
