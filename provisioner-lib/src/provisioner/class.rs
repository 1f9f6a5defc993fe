//! A StorageClass as a backend sees it.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::api::{core::v1::TopologySelectorTerm, storage::v1::StorageClass};
use serde::{Deserialize, Serialize};

use super::reserved;
use crate::keys;

/// The parts of a StorageClass that concern a backend.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Class {
    /// The class's name.
    pub name: String,
    /// Which of the provisioner's names the class uses.
    pub provisioner: String,
    /// The parameters, less those that the framework reads (`csi.storage.k8s.io/*`).
    pub parameters: BTreeMap<String, String>,
    /// The class's annotations.
    pub annotations: BTreeMap<String, String>,
    /// What becomes of the storage when its claim is deleted.
    pub reclaim_policy: ReclaimPolicy,
    /// Options that the framework copies to the PV.
    pub mount_options: Vec<String>,
    /// Where the class allows volumes. A selected node has been checked against this.
    pub allowed_topologies: Vec<TopologySelectorTerm>,
    /// Whether the binding mode is `WaitForFirstConsumer`, so that every request has a node.
    pub waits_for_consumer: bool,
    /// Whether claims may ask for more, which `allowVolumeExpansion` says.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allows_expansion: bool,
    pub(crate) reserved: BTreeMap<String, String>,
}

/// What becomes of storage when its claim is deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ReclaimPolicy {
    /// It is deleted.
    Delete,
    /// It is kept, with its PV.
    #[default]
    Retain,
}

impl Class {
    /// Equal but for what can change without the class being replaced.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        let (annotations, allows_expansion) = (other.annotations.clone(), other.allows_expansion);
        *other == Self { annotations, allows_expansion, ..self.clone() }
    }
}

impl From<StorageClass> for Class {
    fn from(class: StorageClass) -> Self {
        let parameters = class.parameters.unwrap_or_default().into_iter();
        let (reserved, parameters) = parameters.partition(|(key, _)| reserved::is_reserved(key));
        Self {
            name: class.metadata.name.unwrap_or_default(),
            provisioner: class.provisioner,
            parameters,
            annotations: keys::own_annotations(class.metadata.annotations),
            reclaim_policy: match class.reclaim_policy.as_deref() {
                None | Some("Delete") => ReclaimPolicy::Delete,
                Some(_) => ReclaimPolicy::Retain,
            },
            mount_options: class.mount_options.unwrap_or_default(),
            allowed_topologies: class.allowed_topologies.unwrap_or_default(),
            allows_expansion: class.allow_volume_expansion == Some(true),
            reserved,
            waits_for_consumer: class.volume_binding_mode.as_deref()
                == Some("WaitForFirstConsumer"),
        }
    }
}

/// The VolumeAttributesClass that a claim names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct AttributesClass {
    /// The class's name.
    pub name: String,
    /// Its parameters.
    pub parameters: BTreeMap<String, String>,
}

/// The provisioner secret that a class names. It is read afresh for each call and never stored.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(BTreeMap<String, String>);

impl Secret {
    /// The secret's keys and values.
    pub fn expose(&self) -> &BTreeMap<String, String> {
        &self.0
    }
}

impl From<BTreeMap<String, String>> for Secret {
    fn from(data: BTreeMap<String, String>) -> Self {
        Self(data)
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Secret").field(&self.0.keys()).finish()
    }
}
