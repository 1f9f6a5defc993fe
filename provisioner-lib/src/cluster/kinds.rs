//! The resources that `k8s_openapi` lacks, or has in one version only.

use std::{collections::BTreeMap, marker::PhantomData};

use k8s_openapi::{
    ClusterResourceScope, Metadata, NamespaceResourceScope, Resource,
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde::Deserialize;

macro_rules! kinds {
    ($($group:literal / $version:literal {
        $($marker:ident = $kind:literal, $plural:literal, $scope:ty;)*
    })*) => {$($(
        #[derive(Clone, Debug)]
        pub(crate) struct $marker;

        impl Resource for $marker {
            const API_VERSION: &'static str = concat!($group, "/", $version);
            const GROUP: &'static str = $group;
            const KIND: &'static str = $kind;
            const VERSION: &'static str = $version;
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = $scope;
        }
    )*)*};
}

kinds! {
    "storage.k8s.io" / "v1" {
        Attributes = "VolumeAttributesClass", "volumeattributesclasses", ClusterResourceScope;
    }
    "storage.k8s.io" / "v1beta1" {
        BetaAttributes = "VolumeAttributesClass", "volumeattributesclasses", ClusterResourceScope;
    }
    "snapshot.storage.k8s.io" / "v1" {
        Snapshot = "VolumeSnapshot", "volumesnapshots", NamespaceResourceScope;
        Content = "VolumeSnapshotContent", "volumesnapshotcontents", ClusterResourceScope;
        Class = "VolumeSnapshotClass", "volumesnapshotclasses", ClusterResourceScope;
    }
    "groupsnapshot.storage.k8s.io" / "v1" {
        GroupContent = "VolumeGroupSnapshotContent", "volumegroupsnapshotcontents", ClusterResourceScope;
        GroupClass = "VolumeGroupSnapshotClass", "volumegroupsnapshotclasses", ClusterResourceScope;
    }
    "groupsnapshot.storage.k8s.io" / "v1beta2" {
        BetaGroupContent = "VolumeGroupSnapshotContent", "volumegroupsnapshotcontents", ClusterResourceScope;
        BetaGroupClass = "VolumeGroupSnapshotClass", "volumegroupsnapshotclasses", ClusterResourceScope;
    }
}

/// A class of the kind `K`, which has its fields where other objects have a spec.
#[derive(Clone, Debug, Deserialize)]
#[serde(bound = "")]
pub(crate) struct ClassObject<K> {
    pub metadata: ObjectMeta,
    #[serde(default, alias = "driverName")]
    pub driver: String,
    #[serde(default)]
    pub parameters: BTreeMap<String, String>,
    #[serde(skip)]
    kind: PhantomData<K>,
}

impl<K: Resource> Resource for ClassObject<K> {
    const API_VERSION: &'static str = K::API_VERSION;
    const GROUP: &'static str = K::GROUP;
    const KIND: &'static str = K::KIND;
    const VERSION: &'static str = K::VERSION;
    const URL_PATH_SEGMENT: &'static str = K::URL_PATH_SEGMENT;
    type Scope = K::Scope;
}

impl<K: Resource> Metadata for ClassObject<K> {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
