//! How a role plugs in.

use std::sync::Arc;

use futures::future::BoxFuture;
use k8s_openapi::api::storage::v1::CSINode;
use kube::Resource;

use super::{
    handles::Runtime,
    tasks::Tasks,
    watches::{Feed, Watches},
};
use crate::{
    cluster::{Before, Loaded, Permission, Store},
    journal::Location,
    metrics::{Reader, Readings},
};

/// What a role's `install` is handed.
pub(crate) struct RoleBuilder<'a> {
    pub runtime: &'a Arc<Runtime>,
    pub journal: &'a Location,
    watches: &'a mut Watches,
    role: Installed,
}

/// What it has asked for.
pub(crate) struct Installed {
    pub lease_name: String,
    /// Whether its Lease records where the journal is.
    pub keeps_journal: bool,
    /// Whether it waits for missing permissions, which otherwise stop the process.
    pub is_optional: bool,
    pub permissions: Vec<Permission>,
    /// It campaigns once these have loaded, whatever becomes of other roles' stores.
    pub stores: Vec<Loaded>,
    pub readers: Vec<Reader>,
    pub start: Box<dyn Fn(&mut Tasks) + Send + Sync>,
}

impl<'a> RoleBuilder<'a> {
    pub(crate) fn new(
        runtime: &'a Arc<Runtime>,
        journal: &'a Location,
        watches: &'a mut Watches,
    ) -> Self {
        let role = Installed {
            lease_name: String::new(),
            keeps_journal: false,
            is_optional: false,
            permissions: Vec::new(),
            stores: vec![
                runtime.stores.classes.loaded.clone(),
                runtime.stores.volumes.loaded.clone(),
            ],
            readers: Vec::new(),
            start: Box::new(|_| {}),
        };
        Self { runtime, journal, watches, role }
    }

    pub(crate) fn lease(&mut self, name: String) {
        self.role.lease_name = name;
    }

    pub(crate) fn keep_journal(&mut self) {
        self.role.keeps_journal = true;
    }

    pub(crate) fn make_optional(&mut self) {
        self.role.is_optional = true;
    }

    /// Covers what every volume needs. Secrets, snapshots and attribute classes are needed only by
    /// the claims that use them, and those get the refusal as an event.
    pub(crate) fn need(&mut self, permissions: impl Iterator<Item = Permission>) {
        self.role.permissions.extend(permissions);
    }

    /// For a shared store other than those of classes and PVs, which every role reads.
    pub(crate) fn read<T>(&mut self, store: &Store<T>) {
        self.role.stores.push(store.loaded.clone());
    }

    /// CSINodes are watched only if some role asks.
    pub(crate) fn read_csi_nodes(&mut self) {
        self.need(Permission::on::<CSINode>(&["list", "watch"]));
        self.read(&self.runtime.stores.csi_nodes);
        self.watches.mirror_csi_nodes(self.runtime);
    }

    /// A store of the role's own summaries of one kind of object.
    pub(crate) fn mirror<K: Resource, T: Clone + PartialEq + Send + 'static>(
        &mut self,
        feed: impl FnOnce(&mut Watches) -> &mut Feed<K>,
        key: impl Fn(&K) -> String + Send + Sync + 'static,
        summarize: impl Fn(&Runtime, &K, Before<'_, T>) -> Option<T> + Send + Sync + 'static,
    ) -> Arc<Store<T>> {
        let store = Arc::default();
        self.read(&store);
        feed(self.watches).mirror(self.runtime, &store, key, summarize);
        store
    }

    /// For kinds that a cluster may lack. The process is ready whether or not these `stores` load.
    pub(crate) fn watch_apart(
        &mut self,
        stores: Vec<Loaded>,
        watch: impl Fn() -> BoxFuture<'static, ()> + Send + Sync + 'static,
    ) {
        self.watches.apart.push((stores, Box::new(watch)));
    }

    /// Runs at each scrape of the metrics, on a standby too.
    pub(crate) fn gauges(&mut self, read: impl Fn(&Readings) + Send + Sync + 'static) {
        self.role.readers.push(Box::new(read));
    }

    /// Ends the installation with what the role does when a term of its own begins.
    pub(crate) fn each_term(self, start: impl Fn(&mut Tasks) + Send + Sync + 'static) -> Installed {
        Installed { start: Box::new(start), ..self.role }
    }
}
