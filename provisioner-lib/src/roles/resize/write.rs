//! Writes to the claim's status and to the PV.

use k8s_openapi::{
    api::core::v1::PersistentVolumeClaimStatus, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde_json::{Value, json};

use super::{change::Resizing, status};
use crate::{
    cluster::{ApiError, Severity, retry_on_conflict},
    quantity,
    runtime::{Failure, LeanClaim},
};

impl Resizing<'_> {
    /// Applies a change to the claim's current status, which the kubelet and the PV controller write
    /// to as well.
    pub(super) async fn write_status(
        &mut self,
        change: impl Fn(&mut PersistentVolumeClaimStatus) + Sync,
        annotations: Value,
    ) -> Result<(), ApiError> {
        let (cluster, known, change, annotations) =
            (&self.runtime.cluster, &self.claim, &change, &annotations);
        let write = |is_stale| async move {
            let ObjectMeta { namespace, name, uid, .. } = &known.metadata;
            let mut claim = known.clone();
            if is_stale {
                let live = cluster
                    .get::<LeanClaim>(namespace.as_deref(), name.as_deref().unwrap_or_default())
                    .await?;
                // If it has gone, the write fails as it should.
                claim = live.filter(|live| live.metadata.uid == *uid).unwrap_or(claim);
            }
            let mut after = claim.status.clone();
            change(&mut after);
            if after == claim.status {
                return Ok(claim);
            }
            let patch = json!({
                "metadata": {"resourceVersion": claim.metadata.resource_version, "annotations": annotations},
                "status": merge_patch(json!(claim.status), json!(after)),
            });
            cluster.merge_status(&claim.metadata, patch).await
        };
        self.claim = Box::pin(retry_on_conflict(write)).await?;
        Ok(())
    }

    pub(super) async fn patch_volume(&mut self, mut patch: Value) -> Result<(), Failure> {
        patch["metadata"]["uid"] = json!(self.pv.metadata.uid);
        self.pv = self.runtime.cluster.merge(&self.pv.metadata, patch).await?;
        Ok(())
    }

    /// A volume can turn out larger than was asked: rounded up, or grown for an earlier request.
    pub(super) async fn charge_quota(&mut self, bytes: u64) -> Result<(), ApiError> {
        if status::allocated(&self.claim.status) >= Some(bytes) {
            return Ok(());
        }
        match self.write_status(|status| status::allocate(status, bytes), json!({})).await {
            // Some API servers check this write. The storage cannot shrink, so waiting gains nothing.
            Err(error) if error.is_forbidden() => {
                let size = quantity::from_bytes(bytes).0;
                let message =
                    format!("The volume has {size}, which its quota cannot count: {error}");
                self.job.announce(Severity::Warning, "VolumeOverQuota", &message);
                Ok(())
            }
            written => written,
        }
    }
}

/// The JSON merge patch that turns one value into another.
fn merge_patch(before: Value, after: Value) -> Value {
    let (Value::Object(mut before), Value::Object(after)) = (before, after.clone()) else {
        return after;
    };
    let changed = after.into_iter().filter_map(|(key, new)| {
        let old = before.remove(&key).unwrap_or_default();
        (old != new).then(|| (key, merge_patch(old, new)))
    });
    let mut patch: serde_json::Map<_, _> = changed.collect();
    patch.extend(before.into_iter().map(|(key, _)| (key, Value::Null)));
    patch.into()
}
