//! What a claim's contents are to be copied from.

use std::fmt;

use k8s_openapi::{
    api::core::v1::PersistentVolumeClaimSpec, apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use super::snapshot;
use crate::{Capabilities, DataSource, provisioner::Intent};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    Snapshot,
    Claim,
}

impl Kind {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Snapshot => "VolumeSnapshot",
            Self::Claim => "PersistentVolumeClaim",
        }
    }

    pub(crate) fn is_supported(self, capabilities: &Capabilities) -> bool {
        match self {
            Self::Snapshot => capabilities.snapshots,
            Self::Claim => capabilities.clones,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Source {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

/// Where a claim's contents are to come from.
pub(crate) enum Origin {
    Empty,
    Copy(Source),
    /// A volume populator's job, for this kind of object.
    Populator(String),
}

impl Origin {
    pub(crate) fn of(claim: &ObjectMeta, spec: &PersistentVolumeClaimSpec) -> Self {
        let (group, kind, name, namespace) = match (&spec.data_source, &spec.data_source_ref) {
            (Some(source), _) => (&source.api_group, &source.kind, &source.name, None),
            (None, Some(source)) => {
                (&source.api_group, &source.kind, &source.name, source.namespace.as_ref())
            }
            (None, None) => return Self::Empty,
        };
        let kind = match (group.as_deref().unwrap_or_default(), kind.as_str()) {
            (snapshot::GROUP, "VolumeSnapshot") => Kind::Snapshot,
            ("", "PersistentVolumeClaim") => Kind::Claim,
            _ => return Self::Populator(kind.clone()),
        };
        let namespace =
            namespace.filter(|namespace| !namespace.is_empty()).or(claim.namespace.as_ref());
        Self::Copy(Source {
            kind,
            namespace: namespace.cloned().unwrap_or_default(),
            name: name.clone(),
        })
    }
}

impl Source {
    pub(crate) fn of(intent: &Intent) -> Option<Self> {
        let (kind, name) = match intent.source.as_ref()? {
            DataSource::Snapshot { name, .. } => (Kind::Snapshot, name),
            DataSource::Clone { name, .. } => (Kind::Claim, name),
        };
        Some(Self { kind, namespace: intent.claim.namespace.clone(), name: name.clone() })
    }

    pub(crate) fn at(kind: Kind, object: &ObjectMeta) -> Self {
        Self {
            kind,
            namespace: object.namespace.clone().unwrap_or_default(),
            name: object.name.clone().unwrap_or_default(),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}/{}", self.kind.as_str(), self.namespace, self.name)
    }
}
