//! What a PV records of the settings that its volume reflects: the backend's, and its claim's.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{
    api::core::v1::PersistentVolumeSpec, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::ResourceExt;

use super::volume::VolumeSummary;
use crate::{
    ProvisionRequest,
    cluster::{Store, Subject, annotation},
    keys,
    runtime::{Inbox, LeanClaim, RoleBuilder, Runtime},
};

/// The annotations that spare a new PV a refresh.
pub(crate) fn of_new_volume(
    runtime: &Runtime,
    request: &ProvisionRequest,
) -> BTreeMap<String, String> {
    // A replay may have adopted storage that was made under an earlier revision.
    let Some(revision) = runtime.identity.revision.clone().filter(|_| !request.is_replay()) else {
        return BTreeMap::new();
    };
    let claim = ObjectMeta {
        labels: Some(request.claim().untrusted_labels.clone()),
        annotations: Some(request.claim().untrusted_annotations.clone()),
        ..ObjectMeta::default()
    };
    // Storage that another controller began knows nothing of the claim's keys.
    let digest = runtime.capabilities.claim_keys.digest(&claim).filter(|_| request.is_first());
    let of_claim = digest.map(|digest| (keys::CLAIM_REVISION.into(), digest));
    of_claim.into_iter().chain([(keys::REVISION.into(), revision)]).collect()
}

pub(crate) fn follows_claims(runtime: &Runtime) -> bool {
    runtime.identity.revision.is_some() && !runtime.capabilities.claim_keys.is_empty()
}

/// Which claims have edited a listed key since their PV's last refresh. It stays empty unless the
/// backend [follows claims](follows_claims).
#[derive(Clone)]
pub(crate) struct ClaimEdits {
    /// By the name of the PV.
    recorded: Arc<Store<Record>>,
    /// By UID.
    claims: Arc<Store<Arc<BoundClaim>>>,
}

#[derive(Clone, PartialEq)]
struct Record {
    /// The PV says whose it is. A claim's own pointer is the tenant's.
    claim: String,
    digest: Option<String>,
}

#[derive(PartialEq)]
struct BoundClaim {
    volume: Arc<str>,
    subject: Subject,
    digest: Option<String>,
}

impl ClaimEdits {
    pub(crate) fn install(role: &mut RoleBuilder<'_>, refresh: &Inbox<Arc<str>>) -> Self {
        if !follows_claims(role.runtime) {
            return Self { recorded: Arc::default(), claims: Arc::default() };
        }
        let recorded = role.mirror(
            |watches| &mut watches.volumes,
            ResourceExt::name_any,
            |runtime, pv, _| {
                let phase = pv.status.phase.as_deref();
                let summary = VolumeSummary::new(&runtime.identity, &pv.metadata, &pv.spec, phase);
                Some(Record {
                    claim: claim_uid(&pv.spec).filter(|_| summary.may_refresh())?.into(),
                    digest: annotation(&pv.metadata, keys::CLAIM_REVISION).map(Into::into),
                })
            },
        );
        let uid = |claim: &LeanClaim| claim.metadata.uid.clone().unwrap_or_default();
        let claims = role.mirror(
            |watches| &mut watches.claims,
            uid,
            |runtime, claim, _| {
                let ObjectMeta { namespace, name, uid, .. } = &claim.metadata;
                Some(Arc::new(BoundClaim {
                    volume: claim.spec.volume_name.as_deref()?.into(),
                    subject: Subject::claim(namespace.as_ref()?, name.as_ref()?, uid.as_ref()?),
                    digest: runtime.capabilities.claim_keys.digest(&claim.metadata),
                }))
            },
        );
        let [of_volumes, of_claims] = [(); 2].map(|()| refresh.clone());
        recorded.listen(move |change| of_volumes.wake(&change.key));
        claims.listen(move |change| {
            change.old.iter().chain(&change.new).for_each(|claim| of_claims.wake(&claim.volume))
        });
        Self { recorded, claims }
    }

    pub(crate) fn volumes(&self) -> Vec<Arc<str>> {
        self.recorded.keys().into_iter().filter(|name| self.editor(name).is_some()).collect()
    }

    /// The PV's claim, if the PV has yet to take in its edit.
    pub(crate) fn editor(&self, volume: &str) -> Option<Subject> {
        let record = self.recorded.get(volume)?;
        let claim = self.claims.get(&record.claim).filter(|claim| *claim.volume == *volume)?;
        (claim.digest != record.digest).then(|| claim.subject.clone())
    }
}

fn claim_uid(pv: &PersistentVolumeSpec) -> Option<&str> {
    pv.claim_ref.as_ref()?.uid.as_deref()
}
