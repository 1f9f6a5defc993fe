//! The resize role: expansion and modification of bound volumes.

mod change;
mod doubt;
mod standing;
mod status;
mod summary;
mod target;
mod write;

use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;

use crate::{
    cluster::{Permission, Store, Subject, annotation},
    election::sidecar_lease_name,
    keys,
    queue::{Access, Lock, Next},
    runtime::{Failure, Inbox, Installed, Job, LeanClaim, Reconciler, RoleBuilder, Runtime, Work},
};
use change::{MODIFY, RESIZE, Resizing};
use doubt::Doubts;
use summary::ClaimSummary;

pub(crate) fn install(mut role: RoleBuilder<'_>) -> Installed {
    let runtime = role.runtime.clone();
    let driver = sidecar_lease_name(runtime.identity.driver());
    role.lease(format!("external-resizer-{driver}").to_lowercase());
    role.need(Permission::on::<PersistentVolumeClaim>(&["patch"]).map(Permission::on_status));

    let key = |claim: &LeanClaim| {
        let parts = [&claim.spec.volume_name, &claim.metadata.uid];
        parts.map(|part| part.as_deref().unwrap_or_default()).join("/")
    };
    let claims = role.mirror(|watches| &mut watches.claims, key, ClaimSummary::new);
    let marked = role.mirror(
        |watches| &mut watches.volumes,
        ResourceExt::name_any,
        |_, pv, _| annotation(&pv.metadata, keys::PRE_RESIZE_CAPACITY).map(drop),
    );

    let inbox = Inbox::<Arc<str>>::default();
    let [of_claims, of_marks, of_volumes] = [(); 3].map(|()| inbox.clone());
    claims.listen(move |change| {
        change.old.iter().chain(&change.new).for_each(|claim| of_claims.wake(&claim.volume))
    });
    marked.listen(move |change| of_marks.wake(&change.key));
    runtime.stores.volumes.listen(move |change| of_volumes.wake(&change.key));

    let resize = Resize { runtime, claims, marked };
    let Resize { runtime, claims, .. } = resize.clone();
    role.gauges(move |gauges| {
        gauges.operations(
            "resize",
            &claims.select(|_, claim| {
                claim.pending_since().filter(|_| claim.is_ours(&runtime.stores))
            }),
        );
    });
    role.each_term(move |tasks| tasks.reconcile(&inbox, resize.clone()))
}

#[derive(Clone)]
struct Resize {
    runtime: Arc<Runtime>,
    /// By the name of the PV, and then the claim's UID.
    claims: Arc<Store<Arc<ClaimSummary>>>,
    /// The PVs that record the size that they had before an expansion.
    marked: Arc<Store<()>>,
}

impl Reconciler for Resize {
    /// The name of the PV.
    type Key = Arc<str>;
    type State = Doubts;

    fn backlog(&self) -> Vec<Arc<str>> {
        [self.claims.select(|_, claim| Some(claim.volume.clone())), self.marked.keys()].concat()
    }

    fn work(&self, volume: &Arc<str>) -> Option<Work> {
        let stores = &self.runtime.stores;
        let claims = self.claims.with_prefix(&format!("{volume}/"));
        let (subject, operation) = match claims.iter().find(|(_, claim)| claim.is_ours(stores)) {
            Some((_, claim)) => {
                (claim.subject.clone(), if claim.grows() { RESIZE } else { MODIFY })
            }
            None if stores.volumes.get(volume)?.is_driven == Some(false) => return None,
            None => self.marked.get(volume).map(|()| (Subject::volume(volume, None), RESIZE))?,
        };
        let gives_way = self.runtime.capabilities.interruptible_resize;
        let access = if gives_way { Access::Interruptible } else { Access::Exclusive };
        let lock = Some(Lock { name: volume.clone(), access });
        Some(Work { subject, operation, class: stores.class_of(volume), lock })
    }

    async fn reconcile(
        &self,
        volume: &Arc<str>,
        job: &Job,
        doubts: &mut Doubts,
    ) -> Result<Next, Failure> {
        match Box::pin(Resizing::read(&self.runtime, job, volume)).await? {
            Some(mut resizing) => resizing.run(doubts).await,
            None => Ok(Next::Done),
        }
    }
}
