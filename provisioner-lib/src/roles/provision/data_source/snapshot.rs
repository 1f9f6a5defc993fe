//! The fields of a snapshot and its content that a restore reads.

use k8s_openapi::{
    Resource, api::core::v1::ObjectReference, apimachinery::pkg::api::resource::Quantity,
};
use serde::{Deserialize, de::IgnoredAny};

use crate::cluster::{
    Lean,
    kinds::{Content, Snapshot},
};

pub(crate) const GROUP: &str = Snapshot::GROUP;

pub(crate) type VolumeSnapshot = Lean<Snapshot, IgnoredAny, SnapshotStatus>;
pub(crate) type VolumeSnapshotContent = Lean<Content, ContentSpec, ContentStatus>;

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
