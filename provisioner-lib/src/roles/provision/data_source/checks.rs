//! Whether a snapshot or claim may serve as a claim's source.
//!
//! A tenant writes the claim and the VolumeSnapshot, so the handle is taken only from a
//! cluster-scoped object that points back at them.

use k8s_openapi::{
    api::core::v1::{ObjectReference, PersistentVolume},
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::ObjectMeta},
};

use super::{
    Kind, Source,
    snapshot::{VolumeSnapshot, VolumeSnapshotContent},
};
use crate::{
    Claim, DataSource, VolumeMode,
    cluster::{annotation, has_finalizer},
    keys,
    provisioner::storage_id,
    quantity,
    runtime::{Failure, LeanClaim, Reason, Runtime},
};

impl Source {
    /// Reads the source live, and finds the backend's handle for it.
    pub(crate) async fn resolve(
        &self,
        runtime: &Runtime,
        claim: &Claim,
    ) -> Result<DataSource, Failure> {
        let name = self.name.clone();
        Ok(match self.kind {
            Kind::Snapshot => {
                DataSource::Snapshot { name, handle: self.snapshot_handle(runtime, claim).await? }
            }
            Kind::Claim => {
                DataSource::Clone { name, handle: self.volume_handle(runtime, claim).await? }
            }
        })
    }

    async fn snapshot_handle(&self, runtime: &Runtime, claim: &Claim) -> Result<String, Failure> {
        let snapshot: Option<VolumeSnapshot> =
            runtime.cluster.get(Some(&self.namespace), &self.name).await?;
        let VolumeSnapshot { metadata, status, .. } =
            snapshot.ok_or_else(|| self.fault(Reason::Blocked, "does not exist"))?;
        if metadata.deletion_timestamp.is_some()
            && !has_finalizer(&metadata, keys::SNAPSHOT_FINALIZER)
        {
            return Err(self.fault(Reason::Blocked, "is being deleted"));
        }
        let not_ready = || self.fault(Reason::Waiting, "is not ready yet");
        let content =
            status.bound_volume_snapshot_content_name.filter(|_| status.ready_to_use == Some(true));
        let content: Option<VolumeSnapshotContent> =
            runtime.cluster.get(None, &content.ok_or_else(not_ready)?).await?;
        let content =
            content.filter(|content| points_at(&content.spec.volume_snapshot_ref, &metadata));
        let content = content.ok_or_else(|| {
            self.fault(Reason::Blocked, "has no VolumeSnapshotContent that is bound to it")
        })?;
        self.check_driver(runtime, &content.spec.driver)?;
        if !runtime.capabilities.checks_restore_size {
            self.check_size(claim, status.restore_size.map(Into::into))?;
        }
        let mode = content
            .spec
            .source_volume_mode
            .as_deref()
            .map(|mode| VolumeMode::from_spec(Some(mode)));
        let may_change = annotation(&content.metadata, keys::ALLOW_VOLUME_MODE_CHANGE)
            .is_some_and(|value| ["1", "t", "true"].contains(&&*value.to_ascii_lowercase()));
        if let Some(mode) = mode.filter(|mode| *mode != claim.volume_mode && !may_change) {
            let problem = format!(
                "is of a {mode:?} volume, and its content lacks {}",
                keys::ALLOW_VOLUME_MODE_CHANGE
            );
            return Err(self.fault(Reason::Blocked, &problem));
        }
        content.status.snapshot_handle.ok_or_else(not_ready)
    }

    async fn volume_handle(&self, runtime: &Runtime, claim: &Claim) -> Result<String, Failure> {
        let source: Option<LeanClaim> =
            runtime.cluster.get(Some(&self.namespace), &self.name).await?;
        let source = source.ok_or_else(|| self.fault(Reason::Blocked, "does not exist"))?;
        if source.metadata.deletion_timestamp.is_some() {
            return Err(self.fault(Reason::Blocked, "is being deleted"));
        }
        let not_bound = || self.fault(Reason::Waiting, "is not bound yet");
        let spec = source.spec;
        let is_bound = source.status.phase.as_deref() == Some("Bound");
        let volume = spec.volume_name.filter(|_| is_bound).ok_or_else(not_bound)?;
        self.check_size(
            claim,
            spec.resources.and_then(|resources| resources.requests?.remove("storage")),
        )?;
        let mode = VolumeMode::from_spec(spec.volume_mode.as_deref());
        if mode != claim.volume_mode {
            return Err(self.fault(
                Reason::Invalid,
                &format!("has volumeMode {mode:?}, which a clone must have too"),
            ));
        }

        let pv: PersistentVolume =
            runtime.cluster.get(None, &volume).await?.ok_or_else(not_bound)?;
        let spec = pv.spec.unwrap_or_default();
        let is_bound = pv.status.is_some_and(|status| status.phase.as_deref() == Some("Bound"));
        if !is_bound
            || !spec
                .claim_ref
                .as_ref()
                .is_some_and(|reference| points_at(reference, &source.metadata))
        {
            return Err(self.fault(
                Reason::Blocked,
                &format!("names the PV {volume}, which is not bound to it"),
            ));
        }
        let driver = spec.csi.as_ref().map(|csi| csi.driver.as_str());
        self.check_driver(
            runtime,
            driver.or(annotation(&pv.metadata, keys::PROVISIONED_BY)).unwrap_or("nobody"),
        )?;
        let handle = storage_id(&spec).map(Into::into);
        handle.ok_or_else(|| {
            self.fault(Reason::Invalid, "has a kind of volume that cannot be cloned")
        })
    }

    fn check_driver(&self, runtime: &Runtime, driver: &str) -> Result<(), Failure> {
        let problem = || format!("belongs to {driver}, not to {}", runtime.identity.driver());
        if runtime.identity.drives(driver) {
            Ok(())
        } else {
            Err(self.fault(Reason::Invalid, &problem()))
        }
    }

    fn check_size(&self, claim: &Claim, size: Option<Quantity>) -> Result<(), Failure> {
        let Some(size) = size else { return Ok(()) };
        match quantity::to_bytes(&size) {
            Ok(bytes) if bytes <= claim.bytes => Ok(()),
            Ok(_) => {
                Err(self.fault(Reason::Invalid, &format!("needs a claim of at least {}", size.0)))
            }
            Err(error) => Err(self.fault(Reason::Invalid, &format!("is unusable: {error}"))),
        }
    }

    pub(super) fn fault(&self, reason: Reason, problem: &str) -> Failure {
        reason.because(format!("the source {} {} {problem}", self.kind.as_str(), self.name))
    }
}

fn points_at(reference: &ObjectReference, object: &ObjectMeta) -> bool {
    (&reference.uid, &reference.namespace, &reference.name)
        == (&object.uid, &object.namespace, &object.name)
}
