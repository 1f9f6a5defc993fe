//! The snapshot role: the contents of snapshots and of groups, as the CSI snapshotter handles them.
//!
//! The cluster's snapshot-controller makes and binds contents. This role takes, follows and deletes
//! the snapshots that they stand for.

mod api;
mod content;
mod follow;
mod gate;
mod kind;
mod memory;
mod reconcilers;
mod remove;
mod stores;
mod take;
mod twins;
mod visit;
mod wire;

use std::sync::Arc;

use futures::FutureExt;

use crate::{
    cluster::{
        Lean, Permission,
        kinds::{Class, Content},
    },
    election::sidecar_lease_name,
    runtime::{Dependency, Inbox, Installed, RoleBuilder},
};
pub(crate) use kind::Kind;
use reconcilers::{Contents, Key, Twins};
use stores::Stores;

pub(crate) fn install(mut role: RoleBuilder<'_>) -> Installed {
    let (runtime, stores) = (role.runtime.clone(), Arc::<Stores>::default());
    let driver = sidecar_lease_name(runtime.identity.driver());
    role.lease(format!("external-snapshotter-leader-{driver}").to_lowercase());
    role.make_optional();
    role.need(Permission::on::<Lean<Class>>(&["get", "list", "watch"]));
    role.need(Permission::on::<Lean<Content>>(&["get", "list", "watch", "patch"]));
    role.need(Permission::on::<Lean<Content>>(&["patch"]).map(Permission::on_status));
    role.read(&stores.singles.contents);

    let (steps, twins) = (Inbox::<Key>::default(), Inbox::<Key>::default());
    for is_group in [false, true] {
        let (family, inboxes) = (stores.family(is_group), [steps.clone(), twins.clone()]);
        family.contents.listen(move |change| {
            inboxes
                .iter()
                .for_each(|inbox| inbox.wake(&Key { is_group, name: change.key.clone() }));
        });
        let workers = runtime.workers.clone();
        family.classes.listen(move |change| {
            workers.wake_dependants(&Dependency::Class(change.key.to_string()));
        });
    }

    let loaded = [&stores.singles, &stores.groups].map(|family| family.contents.loaded.clone());
    let contents = Contents { runtime, stores };
    let watched = contents.clone();
    role.watch_apart(loaded.into(), move || {
        let Contents { runtime, stores } = watched.clone();
        async move { stores.watch(&runtime.cluster, &runtime.identity).await }.boxed()
    });
    let pending = contents.clone();
    role.gauges(move |gauges| pending.read_into(gauges));
    role.each_term(move |tasks| {
        tasks.reconcile(&steps, contents.clone());
        tasks.reconcile(&twins, Twins(contents.clone()));
    })
}
