//! Writes to the claim's status and to the PV.

use k8s_openapi::api::core::v1::PersistentVolumeClaimStatus;
use serde_json::{Value, json};

use super::{Resizing, status};
use crate::{
    cluster::ApiError,
    controller::{claims::LeanClaim, failure::Failure},
    events::Severity,
    quantity,
};

/// The kubelet and the PV controller write to the same status.
const CONFLICT_RETRIES: usize = 5;

impl Resizing<'_> {
    /// Applies a change to the claim's current status.
    pub(super) async fn write_status(
        &mut self,
        change: impl Fn(&mut PersistentVolumeClaimStatus),
        annotations: Value,
    ) -> Result<(), ApiError> {
        let cluster = &self.leader.cluster;
        let mut retries = 0..CONFLICT_RETRIES;
        loop {
            let (before, mut after) = (self.status(), self.status());
            change(&mut after);
            if after == before {
                return Ok(());
            }
            let metadata = &self.claim.metadata;
            let patch = json!({
                "metadata": {"resourceVersion": metadata.resource_version, "annotations": annotations},
                "status": merge_patch(json!(before), json!(after)),
            });
            let conflict = match cluster.merge_status(metadata, patch).await {
                Ok(claim) => {
                    self.claim = claim;
                    return Ok(());
                }
                Err(error) if error.is_conflict() && retries.next().is_some() => error,
                Err(error) => return Err(error),
            };
            let claim = cluster
                .get::<LeanClaim>(
                    metadata.namespace.as_deref(),
                    metadata.name.as_deref().unwrap_or_default(),
                )
                .await?;
            self.claim =
                claim.filter(|claim| claim.metadata.uid == metadata.uid).ok_or(conflict)?;
        }
    }

    pub(super) async fn patch_volume(&mut self, mut patch: Value) -> Result<(), Failure> {
        patch["metadata"]["uid"] = json!(self.pv.metadata.uid);
        self.pv = self.leader.cluster.merge(&self.pv.metadata, patch).await?;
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
                self.leader.announce(&self.subject, Severity::Warning, "VolumeOverQuota", &message);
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
