//! Bringing existing volumes up to the backend's current revision.

use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::api::Patch;
use serde_json::json;

use super::{handles::Handles, volume::VolumeSummary};
use crate::{
    cluster::unless_gone,
    keys,
    queue::{Access, Lock, Next},
    runtime::{Failure, Job, Operation, Reason, Reconciler, Runtime, Work},
};

const REFRESH: &Operation =
    &Operation::new("refresh", "VolumeRefreshFailed", "VolumeRefreshWaiting");

pub(crate) struct Refresh(pub Arc<Handles>);

impl Reconciler for Refresh {
    type Key = Arc<str>;
    type State = ();

    fn backlog(&self) -> Vec<Arc<str>> {
        self.0.summaries.volumes.keys()
    }

    fn work(&self, name: &Arc<str>) -> Option<Work> {
        let volume = self.0.summaries.volumes.get(name).filter(|it| it.summary.needs_refresh())?;
        Some(Work {
            subject: volume.subject(name),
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

async fn refresh(runtime: &Runtime, name: &str, job: &Job) -> Result<(), Failure> {
    let pv = runtime.cluster.get::<PersistentVolume>(None, name).await?;
    let Some(pv) = pv.filter(|pv| VolumeSummary::of(&runtime.identity, pv).needs_refresh()) else {
        return Ok(());
    };
    let class = pv.spec.as_ref().and_then(|spec| spec.volume_attributes_class_name.clone());
    let mut volume = Box::new(runtime.load_volume(pv, &[], job.callbacks()).await?);
    if let Some(name) = class.filter(|_| runtime.capabilities.attributes_classes) {
        match runtime.attributes_class(&name).await {
            Err(failure) if failure.reason == Reason::Kubernetes => return Err(failure),
            class => volume.attributes_class = class.ok(),
        }
    }
    let mut annotations = runtime.backend.refresh(&volume).await?;
    annotations.extend(
        runtime.identity.revision.clone().map(|revision| (keys::REVISION.into(), revision)),
    );
    let metadata = &volume.pv.metadata;
    let patch = json!({"metadata": {"uid": metadata.uid, "annotations": annotations}});
    unless_gone(runtime.cluster.patch::<PersistentVolume>(metadata, Patch::Merge(patch)).await)?;
    Ok(())
}
