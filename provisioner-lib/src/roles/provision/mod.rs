//! The provision role: it creates volumes for claims, reclaims them, refreshes them, and protects
//! the sources that they are copied from.

mod claim;
mod create;
mod data_source;
mod handles;
mod pv_references;
mod reclaim;
mod refresh;
mod reservations;
mod revisions;
mod volume;

use std::sync::{Arc, Weak};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolume, PersistentVolumeClaim};
use kube::ResourceExt;
use parking_lot::Mutex;

use crate::{
    cluster::{Change, Permission, SharedReads},
    election::{go_library_lease_name, sidecar_lease_name},
    journal::Journal,
    keys,
    provisioner::TopologyKeys,
    runtime::{Dependency, Installed, LeanClaim, RoleBuilder, Runtime, attached_volume},
};
use claim::ClaimSummary;
pub(crate) use create::{admit, build_pv};
use handles::{Handles, Inboxes, Summaries};
use pv_references::PvReferences;
use reservations::Reservations;
use revisions::ClaimEdits;
use volume::PendingVolume;

pub(crate) fn install(mut role: RoleBuilder<'_>) -> Installed {
    let (runtime, location) = (role.runtime.clone(), role.journal.clone());
    let Runtime { identity, options, stores, .. } = &*runtime;
    role.lease(options.leader_election_lease_name.clone().unwrap_or_else(|| {
        match identity.csi_driver {
            Some(_) => sidecar_lease_name(&identity.name),
            None => go_library_lease_name(&identity.name),
        }
    }));
    role.keep_journal();
    role.need(Permission::on::<PersistentVolume>(&["create", "delete"]));
    role.need(Permission::on::<PersistentVolumeClaim>(&["patch"]));
    let segments =
        Permission::on::<ConfigMap>(&["get", "list", "watch", "create", "update", "delete"]);
    role.need(segments.map(|permission| permission.within(&location.namespace)));
    role.read(&stores.nodes);
    role.read(&stores.attachments);
    if runtime.capabilities.topology == TopologyKeys::FromCsiNode {
        role.read_csi_nodes();
    }

    let key =
        |claim: &LeanClaim| keys::volume_name(claim.metadata.uid.as_deref().unwrap_or_default());
    let summaries = Summaries {
        claims: role.mirror(|watches| &mut watches.claims, key, ClaimSummary::new),
        volumes: role.mirror(
            |watches| &mut watches.volumes,
            ResourceExt::name_any,
            PendingVolume::new,
        ),
    };
    let inboxes = Inboxes::default();
    listen(&runtime, &summaries, &inboxes);
    let edits = ClaimEdits::install(&mut role, &inboxes.refresh);

    let current = Arc::new(Mutex::new(Weak::<Handles>::new()));
    let (seen, own, term) = (runtime.clone(), summaries.clone(), current.clone());
    role.gauges(move |gauges| {
        gauges
            .claims(&own.claims.select(|volume, claim| claim.pending_since(volume, &seen.stores)));
        gauges.operations("delete", &own.volumes.select(|_, volume| volume.deleting_since()));
        let handles = term.lock().upgrade().filter(|handles| handles.terms.are_current());
        let (all, unresolved) = handles.map_or((0, 0), |handles| handles.journal.counts());
        gauges.journal_entries.set(all as f64);
        gauges.unresolved_entries.set(unresolved as f64);
    });

    let (started, driver) = (Timestamp::now().as_millisecond(), identity.driver());
    let csi_identity = format!("{started}-{}-{driver}", fastrand::u32(..10_000));
    role.each_term(move |tasks| {
        let handles = Arc::new(Handles {
            runtime: runtime.clone(),
            terms: tasks.terms.clone(),
            summaries: summaries.clone(),
            inboxes: inboxes.clone(),
            journal: Journal::new(&runtime.cluster, location.clone()),
            live_claims: SharedReads::new(&runtime.cluster),
            references: PvReferences::new(runtime.clone()),
            reservations: Reservations::new(runtime.capabilities.own_node.clone()),
            source_locks: Default::default(),
            waiting_at_start: summaries.claims.keys().into_iter().collect(),
            csi_identity: csi_identity.clone(),
        });
        *current.lock() = Arc::downgrade(&handles);
        tokio::spawn(handles.clone().hand_back_if_frozen());
        tasks.reconcile(&inboxes.create, create::Create(handles.clone()));
        tasks.reconcile(&inboxes.reclaim, reclaim::Reclaim(handles.clone()));
        tasks.reconcile(&inboxes.refresh, refresh::Refresh(handles.clone(), edits.clone()));
        tasks.reconcile(&inboxes.release, data_source::Release(handles.clone()));
        let reader = handles.clone();
        tasks.chore(async move { reader.live_claims.serve().await });
        tasks.chore(data_source::sweep_snapshots(handles.clone()));
        tasks.chore(
            async move { handles.journal.run(|volume| handles.entry_changed(volume)).await },
        );
    })
}

/// Says which jobs each change wakes.
fn listen(runtime: &Runtime, summaries: &Summaries, inboxes: &Inboxes) {
    let Inboxes { create, release, .. } = inboxes.clone();
    summaries.claims.listen(move |Change { key, old, new }| {
        // A replay ignores metadata, so only a claim that is to be planned afresh hears of it.
        if old
            .as_ref()
            .zip(new.as_ref())
            .is_some_and(|(old, new)| old.differs_only_in_metadata(new))
        {
            return create.wake_if_dependent(key, &Dependency::Metadata);
        }
        create.wake(key);
        let claims = old.iter().chain(new);
        claims
            .flat_map(|claim| claim.reads.iter().chain(&claim.protected_as))
            .for_each(|source| release.wake(source));
    });
    let Inboxes { reclaim, refresh, .. } = inboxes.clone();
    summaries.volumes.listen(move |Change { key, .. }| {
        reclaim.wake(key);
        refresh.wake(key);
    });
    let create = inboxes.create.clone();
    runtime.stores.volumes.listen(move |Change { key, old, new }| {
        if old.is_some() != new.is_some() {
            create.wake(key);
        }
    });
    let reclaim = inboxes.reclaim.clone();
    runtime.stores.attachments.listen(move |Change { key, new, .. }| {
        if new.is_none() {
            reclaim.wake(&attached_volume(key).0.into());
        }
    });
}
