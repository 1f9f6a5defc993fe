//! What a claim asks of this provisioner.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::PersistentVolumeClaimSpec, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use super::data_source::{Kind, Origin, Source};
use crate::{
    cluster::{Before, Lean, Subject, annotation, has_finalizer},
    keys,
    provisioner::Intent,
    runtime::{Identity, LeanClaim, Runtime, Stores},
    text,
};

/// An unbound claim's call for a volume from us.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Demand {
    pub class: String,
    pub node: Option<String>,
    pub is_populated: bool,
}

impl Demand {
    pub(crate) fn of(
        identity: &Identity,
        claim: &ObjectMeta,
        spec: &PersistentVolumeClaimSpec,
    ) -> Option<Self> {
        let annotations = claim.annotations.as_ref()?;
        let provisioner = annotations
            .get(keys::STORAGE_PROVISIONER)
            .or(annotations.get(keys::BETA_STORAGE_PROVISIONER))?;
        (identity.answers_to(provisioner) && is_waiting(claim, spec)).then(|| Self {
            class: annotations
                .get(keys::BETA_STORAGE_CLASS)
                .or(spec.storage_class_name.as_ref())
                .cloned()
                .unwrap_or_default(),
            node: annotation(claim, keys::SELECTED_NODE).map(Into::into),
            is_populated: matches!(Origin::of(claim, spec), Origin::Populator(_)),
        })
    }

    /// Whether the volume that was requested earlier would still do.
    pub(crate) fn is_met_by(&self, request: &Intent) -> bool {
        self.class == request.class.name
            && self.node.as_ref() == request.node.as_ref().map(|node| &node.name)
    }
}

fn is_waiting(claim: &ObjectMeta, spec: &PersistentVolumeClaimSpec) -> bool {
    claim.deletion_timestamp.is_none() && spec.volume_name.as_ref().is_none_or(String::is_empty)
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClaimSummary {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub demand: Option<Demand>,
    pub handed_off: Timestamp,
    /// The source that this unbound claim is to copy, whoever provisions it.
    pub reads: Option<Source>,
    /// The claim itself, while it carries the finalizer of a clone's source.
    pub protected_as: Option<Source>,
    /// Of the labels and annotations, if the backend reads them.
    metadata_hash: u64,
}

impl ClaimSummary {
    /// `None` for a claim that is of no concern.
    pub(crate) fn new(
        Runtime { identity, capabilities: able, .. }: &Runtime,
        Lean { metadata: claim, spec, .. }: &LeanClaim,
        Before { old, is_news }: Before<'_, Arc<Self>>,
    ) -> Option<Arc<Self>> {
        let demand = Demand::of(identity, claim, spec);
        let reads = match Origin::of(claim, spec) {
            Origin::Copy(source) if is_waiting(claim, spec) && source.kind.is_supported(able) => {
                Some(source)
            }
            _ => None,
        };
        let is_protected = able.clones && has_finalizer(claim, keys::CLONE_FINALIZER);
        if demand.is_none() && reads.is_none() && !is_protected {
            return None;
        }
        Some(Arc::new(Self {
            namespace: claim.namespace.clone()?,
            name: claim.name.clone()?,
            uid: claim.uid.clone()?,
            handed_off: match old {
                Some(old) if old.demand.is_some() || demand.is_none() => old.handed_off,
                _ => handoff_on_record(claim).filter(|_| !is_news).unwrap_or_else(Timestamp::now),
            },
            demand,
            reads,
            protected_as: is_protected.then(|| Source::at(Kind::Claim, claim)),
            metadata_hash: text::hash((
                able.claim_metadata.then_some((&claim.labels, &claim.annotations)),
                able.claim_keys.pick(claim),
            )),
        }))
    }

    /// When it was handed off, if it waits for us to make the PV `volume`.
    pub(crate) fn pending_since(&self, volume: &str, stores: &Stores) -> Option<Timestamp> {
        let demand = self.demand.as_ref().filter(|demand| !demand.is_populated)?;
        let is_anothers = stores.classes.get(&demand.class) == Some(None);
        (!is_anothers && stores.volumes.get(volume).is_none()).then_some(self.handed_off)
    }

    pub(crate) fn differs_only_in_metadata(&self, other: &Self) -> bool {
        *other == Self { metadata_hash: other.metadata_hash, ..self.clone() }
    }

    pub(crate) fn subject(&self) -> Subject {
        Subject::claim(&self.namespace, &self.name, &self.uid)
    }
}

/// For a hand-off that we did not see: the PV controller's last write to the claim, to the second.
fn handoff_on_record(claim: &ObjectMeta) -> Option<Timestamp> {
    let writes = claim.managed_fields.iter().flatten();
    let writes = writes.filter(|write| write.manager.as_deref() == Some("kube-controller-manager"));
    writes
        .filter_map(|write| write.time.as_ref())
        .chain(&claim.creation_timestamp)
        .map(|time| time.0)
        .max()
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::PersistentVolumeClaim;
    use serde_json::{Value, json};

    use super::*;

    fn demand(metadata: Value, spec: Value) -> Option<Demand> {
        let claim: PersistentVolumeClaim =
            serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap();
        Demand::of(
            &Identity { name: "us".into(), ..Identity::default() },
            &claim.metadata,
            &claim.spec.unwrap(),
        )
    }

    #[test]
    fn the_beta_handoff_counts_only_without_the_current_one() {
        let beta = json!({"annotations": {keys::BETA_STORAGE_PROVISIONER: "us"}});
        assert!(demand(beta, json!({})).is_some());
        let both = json!({"annotations": {keys::BETA_STORAGE_PROVISIONER: "us", keys::STORAGE_PROVISIONER: "them"}});
        assert!(demand(both, json!({})).is_none());
    }

    #[test]
    fn the_beta_class_beats_the_spec() {
        let metadata = json!({"annotations": {keys::STORAGE_PROVISIONER: "us", keys::BETA_STORAGE_CLASS: "beta"}});
        assert_eq!(demand(metadata, json!({"storageClassName": "spec"})).unwrap().class, "beta");
    }

    #[test]
    fn a_bound_or_terminating_claim_wants_nothing() {
        let mut metadata = json!({"annotations": {keys::STORAGE_PROVISIONER: "us"}});
        assert!(demand(metadata.clone(), json!({"volumeName": "pv"})).is_none());
        metadata["deletionTimestamp"] = "2026-01-01T00:00:00Z".into();
        assert!(demand(metadata, json!({})).is_none());
    }
}
