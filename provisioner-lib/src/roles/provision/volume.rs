//! What a PV's state calls for.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{PersistentVolume, PersistentVolumeSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use crate::{
    cluster::{Before, Subject, annotation, has_finalizer},
    keys,
    runtime::{
        Identity, LeanVolume, Runtime,
        gate::{Condition, Evidence},
    },
};

/// A PV that there is work on. A settled one is not kept.
#[derive(Clone, PartialEq)]
pub(crate) struct PendingVolume {
    pub summary: VolumeSummary,
    uid: Option<Arc<str>>,
    /// When its phase began, or else when we saw that.
    since: Timestamp,
}

impl PendingVolume {
    pub(crate) fn new(
        runtime: &Runtime,
        pv: &LeanVolume,
        before: Before<'_, Self>,
    ) -> Option<Self> {
        let summary = VolumeSummary::new(
            &runtime.identity,
            &pv.metadata,
            &pv.spec,
            pv.status.phase.as_deref(),
        );
        (summary.step().is_some() || summary.needs_refresh()).then(|| {
            let recorded =
                pv.status.last_phase_transition_time.as_ref().and_then(|time| time.parse().ok());
            let seen =
                before.old.filter(|old| old.summary.phase == summary.phase).map(|old| old.since);
            let since = recorded.or(seen).unwrap_or_else(Timestamp::now);
            Self { summary, uid: pv.metadata.uid.as_deref().map(Into::into), since }
        })
    }

    pub(crate) fn subject(&self, name: &str) -> Subject {
        Subject::volume(name, self.uid.as_deref())
    }

    pub(crate) fn deleting_since(&self) -> Option<Timestamp> {
        (self.summary.step() == Some(Step::Delete)).then_some(self.since)
    }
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
pub(crate) struct VolumeSummary {
    is_ours: bool,
    phase: Phase,
    policy_is_delete: bool,
    is_terminating: bool,
    has_finalizer: bool,
    has_old_revision: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    AddFinalizer,
    RemoveFinalizer,
    Delete,
    /// The PV is being deleted under policy Delete, but may never become Released.
    LetGo,
}

impl VolumeSummary {
    pub(crate) fn new(
        identity: &Identity,
        metadata: &ObjectMeta,
        spec: &PersistentVolumeSpec,
        phase: Option<&str>,
    ) -> Self {
        // An operator rescues a Released PV by clearing this, and the phase follows later.
        let has_had_claim = spec
            .claim_ref
            .as_ref()
            .and_then(|claim| claim.uid.as_ref())
            .is_some_and(|uid| !uid.is_empty());
        Self {
            is_ours: identity.owns_volume(metadata, spec),
            phase: match phase {
                Some("Bound") => Phase::Bound,
                Some("Released") if has_had_claim => Phase::Released,
                Some("Failed") => Phase::Failed,
                _ => Phase::Unbound,
            },
            policy_is_delete: spec.persistent_volume_reclaim_policy.as_deref() == Some("Delete"),
            is_terminating: metadata.deletion_timestamp.is_some(),
            has_finalizer: has_finalizer(metadata, keys::VOLUME_FINALIZER),
            has_old_revision: identity.revision.as_ref().is_some_and(|revision| {
                annotation(metadata, keys::REVISION).unwrap_or_default() != revision
            }),
        }
    }

    pub(crate) fn of(identity: &Identity, pv: &PersistentVolume) -> Self {
        let phase = pv.status.as_ref().and_then(|status| status.phase.as_deref());
        Self::new(identity, &pv.metadata, pv.spec.as_ref().unwrap_or(&Default::default()), phase)
    }

    /// What the PV itself shows the gate.
    pub(crate) fn evidence(&self) -> Evidence {
        let is_ours_to_delete = self.is_ours && (self.has_finalizer || !self.is_terminating);
        Evidence::default()
            .with(Condition::Released, is_ours_to_delete && self.phase == Phase::Released)
            .with(Condition::PolicyDeletes, self.policy_is_delete)
    }

    /// Whether its owner has given up its storage, and the PV can no longer be rescued.
    pub(crate) fn is_leaving(&self) -> bool {
        self.is_ours
            && self.is_terminating
            && self.policy_is_delete
            && self.phase == Phase::Released
    }

    /// Whether it is ours, and its storage is in use or is yet to be deleted.
    pub(crate) fn needs_storage(&self) -> bool {
        self.is_ours && (self.policy_is_delete || self.phase != Phase::Released)
    }

    pub(crate) fn may_refresh(&self) -> bool {
        let is_doomed =
            self.is_terminating || (self.policy_is_delete && self.phase == Phase::Released);
        self.is_ours && !is_doomed
    }

    pub(crate) fn needs_refresh(&self) -> bool {
        self.has_old_revision && self.may_refresh()
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.phase == Phase::Failed
    }

    pub(crate) fn step(&self) -> Option<Step> {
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
