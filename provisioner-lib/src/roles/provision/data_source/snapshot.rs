//! The snapshot resources, which `k8s_openapi` lacks, with only the fields that we read.

use k8s_openapi::{
    ClusterResourceScope, NamespaceResourceScope, Resource, api::core::v1::ObjectReference,
    apimachinery::pkg::api::resource::Quantity,
};
use serde::{Deserialize, de::IgnoredAny};

use crate::cluster::Lean;

pub(crate) const GROUP: &str = "snapshot.storage.k8s.io";

pub(crate) type VolumeSnapshot = Lean<SnapshotKind, IgnoredAny, SnapshotStatus>;
pub(crate) type VolumeSnapshotContent = Lean<ContentKind, ContentSpec, ContentStatus>;

macro_rules! kind {
    ($marker:ident, $kind:literal, $plural:literal, $scope:ty) => {
        pub(crate) struct $marker;

        impl Resource for $marker {
            const API_VERSION: &'static str = "snapshot.storage.k8s.io/v1";
            const GROUP: &'static str = GROUP;
            const KIND: &'static str = $kind;
            const VERSION: &'static str = "v1";
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = $scope;
        }
    };
}

kind!(SnapshotKind, "VolumeSnapshot", "volumesnapshots", NamespaceResourceScope);
kind!(ContentKind, "VolumeSnapshotContent", "volumesnapshotcontents", ClusterResourceScope);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct SnapshotStatus {
    pub bound_volume_snapshot_content_name: Option<String>,
    pub ready_to_use: Option<bool>,
    pub restore_size: Option<Size>,
}

/// The schema allows a size to be a bare number.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum Size {
    Bytes(i64),
    Quantity(String),
}

impl From<Size> for Quantity {
    fn from(size: Size) -> Self {
        match size {
            Size::Bytes(bytes) => Self(bytes.to_string()),
            Size::Quantity(text) => Self(text),
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ContentSpec {
    pub driver: String,
    pub volume_snapshot_ref: ObjectReference,
    pub source_volume_mode: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct ContentStatus {
    pub snapshot_handle: Option<String>,
}
