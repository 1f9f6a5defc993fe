//! Single snapshots and groups have resources of their own, which differ in little but names.

use k8s_openapi::Resource;

use crate::cluster::kinds::{BetaGroupContent, Content, GroupContent};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Single,
    Group,
    BetaGroup,
}

/// Evaluates `body` with `K` as the type of a kind's contents, or of its classes.
macro_rules! with_type {
    (content of $kind:expr, $K:ident => $body:expr) => {
        with_type!($kind, [Content, GroupContent, BetaGroupContent], $K => $body)
    };
    (class of $kind:expr, $K:ident => $body:expr) => {
        with_type!($kind, [Class, GroupClass, BetaGroupClass], $K => $body)
    };
    ($kind:expr, [$single:ident, $group:ident, $beta:ident], $K:ident => $body:expr) => {{
        use $crate::cluster::kinds;
        match $kind {
            Kind::Single => { type $K = kinds::$single; $body }
            Kind::Group => { type $K = kinds::$group; $body }
            Kind::BetaGroup => { type $K = kinds::$beta; $body }
        }
    }};
}
pub(super) use with_type;

impl Kind {
    /// In the order of preference.
    pub(crate) const GROUPS: [Self; 2] = [Self::Group, Self::BetaGroup];

    pub(crate) fn is_group(self) -> bool {
        self != Self::Single
    }

    pub(crate) fn api_version(self) -> &'static str {
        match self {
            Self::Single => Content::API_VERSION,
            Self::Group => GroupContent::API_VERSION,
            Self::BetaGroup => BetaGroupContent::API_VERSION,
        }
    }

    /// What a tenant creates.
    pub(crate) fn owner(self) -> &'static str {
        if self.is_group() { "VolumeGroupSnapshot" } else { "VolumeSnapshot" }
    }

    pub(crate) fn content(self) -> &'static str {
        if self.is_group() { GroupContent::KIND } else { Content::KIND }
    }

    pub(crate) fn finalizer(self) -> String {
        self.key(&format!("{}-bound-protection", self.content()))
    }

    pub(crate) fn being_created(self) -> String {
        self.key(&format!("{}-being-created", self.owner()))
    }

    pub(crate) fn being_deleted(self) -> String {
        self.key(&format!("{}-being-deleted", self.owner()))
    }

    /// An annotation's key or a finalizer.
    pub(crate) fn key(self, name: &str) -> String {
        format!("{}snapshot.storage.kubernetes.io/{}", self.prefix(), name.to_lowercase())
    }

    pub(crate) fn prefix(self) -> &'static str {
        if self.is_group() { "group" } else { "" }
    }
}
