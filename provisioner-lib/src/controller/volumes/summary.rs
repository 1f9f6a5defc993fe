//! What a PV's state calls for.

use k8s_openapi::{
    api::core::v1::{PersistentVolume, PersistentVolumeSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::Deserialize;

use super::Fingerprint;
use crate::{
    cluster::{annotation, has_finalizer},
    controller::{
        gate::{Condition, Evidence},
        identity::Identity,
        queue::Lane,
    },
    keys,
};

#[derive(Clone, Debug, Default, Deserialize)]
pub struct LeanStatus {
    pub phase: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Bound,
    Released,
    Failed,
    /// Pending or Available, or on its way there.
    Unbound,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VolumeSummary {
    /// Set only in the cache.
    pub storage: Option<Fingerprint>,
    is_ours: bool,
    phase: Phase,
    policy_is_delete: bool,
    is_terminating: bool,
    has_finalizer: bool,
    /// It is terminating, and has the attacher's finalizer.
    awaits_attacher: bool,
    /// It records the size that it had before an expansion.
    is_mid_resize: bool,
    has_old_revision: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    AddFinalizer,
    RemoveFinalizer,
    Delete,
    /// The PV is being deleted under policy Delete, but may never become Released.
    LetGo,
}

impl VolumeSummary {
    pub fn new(
        identity: &Identity,
        metadata: &ObjectMeta,
        spec: &PersistentVolumeSpec,
        phase: Option<&str>,
    ) -> Self {
        let migrated_to = annotation(metadata, keys::MIGRATED_TO);
        let owners = match (annotation(metadata, keys::PROVISIONED_BY), &spec.csi) {
            (Some(provisioner), _) => [Some(provisioner), migrated_to],
            (None, Some(csi)) => [Some(csi.driver.as_str()), None],
            (None, None) => [migrated_to, None],
        };
        // An operator rescues a Released PV by clearing this, and the phase follows later.
        let has_had_claim = spec
            .claim_ref
            .as_ref()
            .and_then(|claim| claim.uid.as_ref())
            .is_some_and(|uid| !uid.is_empty());
        Self {
            storage: None,
            is_ours: owners.into_iter().flatten().any(|owner| identity.answers_to(owner)),
            phase: match phase {
                Some("Bound") => Phase::Bound,
                Some("Released") if has_had_claim => Phase::Released,
                Some("Failed") => Phase::Failed,
                _ => Phase::Unbound,
            },
            policy_is_delete: spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete"),
            is_terminating: metadata.deletion_timestamp.is_some(),
            has_finalizer: has_finalizer(metadata, keys::VOLUME_FINALIZER),
            awaits_attacher: metadata.deletion_timestamp.is_some()
                && identity
                    .attach_finalizer
                    .as_ref()
                    .is_some_and(|finalizer| has_finalizer(metadata, finalizer)),
            is_mid_resize: annotation(metadata, keys::PRE_RESIZE_CAPACITY).is_some(),
            has_old_revision: identity.revision.as_ref().is_some_and(|revision| {
                annotation(metadata, keys::REVISION).unwrap_or_default() != revision
            }),
        }
    }

    pub fn of(identity: &Identity, pv: &PersistentVolume) -> Self {
        let phase = pv.status.as_ref().and_then(|status| status.phase.as_deref());
        Self::new(identity, &pv.metadata, pv.spec.as_ref().unwrap_or(&Default::default()), phase)
    }

    /// Another's PV matters until it is bound, as it may have the name that a claim needs, while
    /// another role has work on it, and if it could name storage of ours.
    pub fn is_worth_keeping(&self) -> bool {
        self.is_ours
            || self.phase != Phase::Bound
            || self.awaits_attacher
            || self.is_mid_resize
            || self.storage.is_some()
    }

    /// Names the jobs that have work on this PV.
    pub fn each_job(&self, name: &str, wake: impl Fn(Lane, &str)) {
        let lanes = [
            (self.needs_work(), Lane::Volumes),
            (self.needs_refresh(), Lane::Refresh),
            (self.awaits_attacher, Lane::Attachments),
            (self.is_mid_resize, Lane::Resizes),
        ];
        lanes.into_iter().filter(|(has_work, _)| *has_work).for_each(|(_, lane)| wake(lane, name));
    }

    /// What the PV itself shows the gate.
    pub fn evidence(&self) -> Evidence {
        let is_ours_to_delete = self.is_ours && (self.has_finalizer || !self.is_terminating);
        Evidence::default()
            .with(Condition::Released, is_ours_to_delete && self.phase == Phase::Released)
            .with(Condition::PolicyDeletes, self.policy_is_delete)
    }

    /// Whether its owner has given up its storage, and the PV can no longer be rescued.
    pub fn is_leaving(&self) -> bool {
        self.is_ours
            && self.is_terminating
            && self.policy_is_delete
            && self.phase == Phase::Released
    }

    pub fn needs_refresh(&self) -> bool {
        let is_doomed =
            self.is_terminating || (self.policy_is_delete && self.phase == Phase::Released);
        self.is_ours && self.has_old_revision && !is_doomed
    }

    pub fn awaits_attacher(&self) -> bool {
        self.awaits_attacher
    }

    pub fn needs_work(&self) -> bool {
        self.step().is_some()
    }

    pub fn has_failed(&self) -> bool {
        self.phase == Phase::Failed
    }

    pub fn step(&self) -> Option<Step> {
        if !self.is_ours {
            return None;
        }
        if !self.policy_is_delete {
            return self.has_finalizer.then_some(Step::RemoveFinalizer);
        }
        match (self.phase, self.is_terminating, self.has_finalizer) {
            // It has been reclaimed already, or an operator took the finalizer off to keep it.
            (_, true, false) => None,
            (Phase::Bound | Phase::Released, false, false) => Some(Step::AddFinalizer),
            (Phase::Released, _, true) => Some(Step::Delete),
            (Phase::Unbound | Phase::Failed, true, true) => Some(Step::LetGo),
            (Phase::Bound, _, true) | (Phase::Unbound | Phase::Failed, false, _) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn step(change: impl FnOnce(&mut Value)) -> Option<Step> {
        let mut pv = json!({
            "metadata": {"annotations": {keys::PROVISIONED_BY: "us"}, "finalizers": [keys::VOLUME_FINALIZER]},
            "spec": {"persistentVolumeReclaimPolicy": "Delete", "claimRef": {"uid": "1"}},
            "status": {"phase": "Released"},
        });
        change(&mut pv);
        let identity = Identity {
            name: "us".into(),
            additional_names: vec!["old-us".into()],
            ..Identity::default()
        };
        VolumeSummary::of(&identity, &serde_json::from_value(pv).unwrap()).step()
    }

    #[test]
    fn only_a_released_pv_under_policy_delete_is_deleted() {
        assert_eq!(step(|_| {}), Some(Step::Delete));
        for phase in ["Pending", "Available", "Bound", "Failed"] {
            assert_eq!(step(|pv| pv["status"]["phase"] = phase.into()), None);
        }
        for policy in ["Retain", "Recycle"] {
            assert_eq!(
                step(|pv| pv["spec"]["persistentVolumeReclaimPolicy"] = policy.into()),
                Some(Step::RemoveFinalizer)
            );
        }
        assert_eq!(step(|pv| pv["spec"]["claimRef"] = Value::Null), None);
    }

    #[test]
    fn ownership_follows_the_go_library() {
        for (annotations, driver, is_ours) in [
            (json!({keys::PROVISIONED_BY: "old-us"}), None, true),
            (json!({keys::PROVISIONED_BY: "in-tree", keys::MIGRATED_TO: "us"}), None, true),
            (json!({keys::PROVISIONED_BY: "them"}), Some("us"), false),
            (json!({}), Some("us"), true),
            (json!({keys::MIGRATED_TO: "us"}), Some("them"), false),
            (json!({keys::MIGRATED_TO: "us"}), None, true),
            (json!({}), None, false),
        ] {
            let step = step(|pv| {
                pv["metadata"]["annotations"] = annotations.clone();
                pv["spec"]["csi"] =
                    driver.map(|driver| json!({"driver": driver, "volumeHandle": "h"})).into();
            });
            assert_eq!(step.is_some(), is_ours, "{annotations} {driver:?}");
        }
    }

    #[test]
    fn a_terminating_pv_is_ours_to_reclaim_only_while_it_has_our_finalizer() {
        let terminating = |phase: &str, finalizers: Value| {
            step(|pv| {
                pv["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
                pv["metadata"]["finalizers"] = finalizers;
                pv["status"]["phase"] = phase.into();
            })
        };
        assert_eq!(terminating("Released", json!([keys::VOLUME_FINALIZER])), Some(Step::Delete));
        assert_eq!(terminating("Released", json!(["other"])), None);
        assert_eq!(terminating("Available", json!([keys::VOLUME_FINALIZER])), Some(Step::LetGo));
    }
}
