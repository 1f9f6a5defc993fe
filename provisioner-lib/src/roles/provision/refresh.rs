//! Bringing existing volumes up to the backend's current revision, and to their claims' edits.

use std::sync::Arc;

use futures::future::BoxFuture;
use k8s_openapi::{
    api::core::v1::{ObjectReference, PersistentVolume, PersistentVolumeClaim},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::api::Patch;
use serde_json::{Value, json};

use super::{
    handles::Handles,
    revisions::{ClaimEdits, follows_claims},
    volume::VolumeSummary,
};
use crate::{
    Claim, Error,
    cluster::{ApiError, Cluster, Severity, annotation, unless_gone},
    keys,
    provisioner::Callbacks,
    queue::{Access, Lock, Next},
    runtime::{Failure, Job, Operation, Reason, Reconciler, Runtime, Work},
};

const REFRESH: &Operation =
    &Operation::new("refresh", "VolumeRefreshFailed", "VolumeRefreshWaiting");

pub(crate) struct Refresh(pub Arc<Handles>, pub ClaimEdits);

impl Reconciler for Refresh {
    type Key = Arc<str>;
    type State = ();

    fn backlog(&self) -> Vec<Arc<str>> {
        [self.0.summaries.volumes.keys(), self.1.volumes()].concat()
    }

    fn work(&self, name: &Arc<str>) -> Option<Work> {
        let outdated =
            || self.0.summaries.volumes.get(name).filter(|it| it.summary.needs_refresh());
        Some(Work {
            // A claim's owner may not be allowed to see the events of a PV.
            subject: self.1.editor(name).or_else(|| Some(outdated()?.subject(name)))?,
            operation: REFRESH,
            class: self.0.runtime.stores.class_of(name),
            // It can stand in a long line behind all other volumes, and no pod waits for it.
            lock: Some(Lock { name: name.clone(), access: Access::Yielding }),
        })
    }

    async fn reconcile(&self, name: &Arc<str>, job: &Job, (): &mut ()) -> Result<Next, Failure> {
        refresh(&self.0.runtime, name, job).await.map(|()| Next::Done)
    }
}

async fn refresh(runtime: &Arc<Runtime>, name: &str, job: &Job) -> Result<(), Failure> {
    let Some(pv) = runtime.cluster.get::<PersistentVolume>(None, name).await? else {
        return Ok(());
    };
    let (summary, keys) =
        (VolumeSummary::of(&runtime.identity, &pv), &runtime.capabilities.claim_keys);
    let claim = Box::pin(claim_of(runtime, &pv)).await?;
    let recorded = annotation(&pv.metadata, keys::CLAIM_REVISION).map(String::from);
    let digest = match &claim {
        Some(claim) => keys.digest(&claim.metadata),
        None => recorded.clone().filter(|_| follows_claims(runtime)),
    };
    if !(summary.needs_refresh() || (summary.may_refresh() && digest != recorded)) {
        return Ok(());
    }

    let class = pv.spec.as_ref().and_then(|spec| spec.volume_attributes_class_name.clone());
    let (name, uid) = (pv.metadata.name.clone(), pv.metadata.uid.clone());
    let callbacks = RefreshCallbacks {
        job: job.callbacks(),
        runtime: runtime.clone(),
        pv: ObjectMeta { name, uid, ..ObjectMeta::default() },
    };
    let mut volume = Box::new(runtime.load_volume(pv, &[], callbacks).await?);
    if let Some(object) = claim {
        volume.claim.insert(Claim::new(&object)?.into()).include(keys, &object);
    }
    if let Some(name) = class.filter(|_| runtime.capabilities.attributes_classes) {
        match runtime.attributes_class(&name).await {
            Err(failure) if failure.reason == Reason::Kubernetes => return Err(failure),
            class => volume.attributes_class = class.ok(),
        }
    }
    let mut annotations = json!(runtime.backend.refresh(&volume).await?);
    annotations[keys::REVISION] = json!(runtime.identity.revision);
    annotations[keys::CLAIM_REVISION] = json!(digest);
    unless_gone(annotate(&runtime.cluster, &volume.pv.metadata, annotations).await)?;
    Ok(())
}

/// The claim that the PV points at, if the backend follows claims.
async fn claim_of(
    runtime: &Runtime,
    pv: &PersistentVolume,
) -> Result<Option<Box<PersistentVolumeClaim>>, ApiError> {
    let reference = pv.spec.as_ref().and_then(|spec| spec.claim_ref.as_ref());
    let Some(ObjectReference { namespace: Some(namespace), name: Some(name), uid, .. }) =
        reference.filter(|_| follows_claims(runtime))
    else {
        return Ok(None);
    };
    let claim = runtime.cluster.get::<PersistentVolumeClaim>(Some(namespace), name).await?;
    Ok(claim.filter(|claim| claim.metadata.uid == *uid).map(Box::new))
}

async fn annotate(cluster: &Cluster, pv: &ObjectMeta, annotations: Value) -> Result<(), ApiError> {
    let patch = json!({"metadata": {"uid": pv.uid, "annotations": annotations}});
    cluster.patch::<PersistentVolume>(pv, Patch::Merge(patch)).await.map(drop)
}

struct RefreshCallbacks<C> {
    job: C,
    runtime: Arc<Runtime>,
    pv: ObjectMeta,
}

impl<C: Callbacks> Callbacks for RefreshCallbacks<C> {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Error>> {
        self.job.confirm()
    }

    fn report(&self, severity: Severity, reason: &str, message: &str) {
        self.job.report(severity, reason, message);
    }

    fn annotate<'a>(&'a self, key: &'a str, value: &'a str) -> BoxFuture<'a, Result<(), Error>> {
        let annotations = json!({key: value, keys::REVISION: null});
        Box::pin(async move {
            annotate(&self.runtime.cluster, &self.pv, annotations).await.map_err(Error::retry)
        })
    }
}
