//! Bringing existing volumes up to the backend's current revision.

use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolume;
use kube::api::Patch;
use serde_json::json;

use super::{
    failure::{Failure, Reason},
    leader::Leader,
    queue::{Next, Ticket},
    report::{Attempt, RoleHost},
    volumes::VolumeSummary,
};
use crate::{Role, cluster::unless_gone, events::Subject, keys};

pub async fn reconcile(leader: &Arc<Leader>, ticket: &Ticket) -> Next {
    if !leader.caches.volumes.get(ticket.name()).is_some_and(|volume| volume.needs_refresh()) {
        return Next::Done;
    }
    let mut subject = Subject::volume(ticket.name(), None);
    let Err(failure) = refresh(leader, ticket.name(), &mut subject).await else {
        return Next::Done;
    };
    let event_reasons = ["VolumeRefreshFailed", "VolumeRefreshWaiting"];
    leader.report(
        &Attempt { operation: "refresh", subject: &subject, event_reasons, standard: None },
        &failure,
    )
}

async fn refresh(leader: &Arc<Leader>, name: &str, subject: &mut Subject) -> Result<(), Failure> {
    let pv = leader.cluster.get::<PersistentVolume>(None, name).await?;
    let Some(pv) = pv.filter(|pv| VolumeSummary::of(&leader.identity, pv).needs_refresh()) else {
        return Ok(());
    };
    *subject = Subject::volume(name, pv.metadata.uid.as_deref());
    let host = RoleHost { leader: leader.clone(), role: Role::Provision, subject: subject.clone() };
    let class = pv.spec.as_ref().and_then(|spec| spec.volume_attributes_class_name.clone());
    let mut volume = Box::new(leader.hand_over(pv, &[], host).await?);
    if let Some(name) = class.filter(|_| leader.capabilities.attributes_classes) {
        match leader.attributes_class(&name).await {
            Err(failure) if failure.reason == Reason::Kubernetes => return Err(failure),
            class => volume.attributes_class = class.ok(),
        }
    }
    let mut annotations = leader.backend.refresh(&volume).await?;
    annotations
        .extend(leader.identity.revision.clone().map(|revision| (keys::REVISION.into(), revision)));
    let metadata = &volume.pv.metadata;
    let patch = json!({"metadata": {"uid": metadata.uid, "annotations": annotations}});
    unless_gone(leader.cluster.patch::<PersistentVolume>(metadata, Patch::Merge(patch)).await)?;
    Ok(())
}
