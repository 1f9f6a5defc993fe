//! The attach role: VolumeAttachments, handled as the external attacher handles them.
//!
//! An attachment's annotations say which machine and which storage an attach was tried with. They are
//! written before the call, and the machine is changed only once the volume has left it.

mod moves;
mod reconcilers;
mod record;
mod summary;
mod unread;
mod volume;

use std::sync::Arc;

use k8s_openapi::api::storage::v1::VolumeAttachment;
use kube::ResourceExt;

use crate::{
    cluster::{Change, Permission, has_finalizer},
    election::sidecar_lease_name,
    runtime::{Inbox, Installed, LeanAttachment, RoleBuilder, attached_volume, attachment_key},
};
use reconcilers::{Attach, Release};
use summary::{AttachmentSummary, finalizer};

pub(crate) fn install(mut role: RoleBuilder<'_>) -> Installed {
    let runtime = role.runtime.clone();
    let driver = sidecar_lease_name(runtime.identity.driver());
    role.lease(format!("external-attacher-leader-{driver}").to_lowercase());
    role.need(Permission::on::<VolumeAttachment>(&["get", "patch"]));
    role.need(Permission::on::<VolumeAttachment>(&["patch"]).map(Permission::on_status));
    role.read_csi_nodes();

    let key = |attachment: &LeanAttachment| attachment_key(&attachment.metadata, &attachment.spec);
    let attachments = role.mirror(|watches| &mut watches.attachments, key, AttachmentSummary::new);
    let held = role.mirror(
        |watches| &mut watches.volumes,
        ResourceExt::name_any,
        |runtime, pv, _| {
            let pv = &pv.metadata;
            let is_held = has_finalizer(pv, &finalizer(&runtime.identity));
            Some((pv.uid.clone(), pv.deletion_timestamp.clone().filter(|_| is_held)?))
        },
    );

    let (moves, releases) = (Inbox::<Arc<str>>::default(), Inbox::<Arc<str>>::default());
    let inbox = moves.clone();
    attachments.listen(move |change| inbox.wake(&change.key));
    let inbox = releases.clone();
    held.listen(move |change| inbox.wake(&change.key));
    let inbox = releases.clone();
    runtime
        .stores
        .attachments
        .listen(move |change| inbox.wake(&attached_volume(&change.key).0.into()));
    let (inbox, all) = (moves.clone(), attachments.clone());
    runtime.stores.volumes.listen(move |Change { key, old, .. }| {
        if old.is_none() {
            all.with_prefix(&format!("{key}/")).iter().for_each(|(key, _)| inbox.wake(key));
        }
    });
    let (inbox, all) = (moves.clone(), attachments.clone());
    runtime.stores.csi_nodes.listen(move |Change { key: node, .. }| {
        // A term begins by looking at them all, so the first listing need not, once for each node.
        if inbox.is_open() {
            all.select(|key, it| it.is_on(node).then(|| key.into()))
                .iter()
                .for_each(|key| inbox.wake(key));
        }
    });

    let attach = Attach { runtime: runtime.clone(), attachments };
    let pending = attach.clone();
    role.gauges(move |gauges| pending.read_into(gauges));
    role.each_term(move |tasks| {
        tasks.reconcile(&moves, attach.clone());
        tasks.reconcile(&releases, Release { runtime: runtime.clone(), held: held.clone() });
    })
}
