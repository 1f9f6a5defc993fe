//! All that a resize can wait for on a claim.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::{
    status,
    target::{self, PendingChange},
};
use crate::{
    cluster::{Before, Lean, Subject, annotation},
    keys,
    runtime::{Identity, LeanClaim, Runtime, Stores},
    text,
};

#[derive(Clone, PartialEq)]
pub(crate) struct ClaimSummary {
    pub volume: Arc<str>,
    pub subject: Subject,
    change: Option<PendingChange>,
    is_routed_to_us: bool,
    /// Nothing is left for us to do, unless the node gives up.
    is_with_node: bool,
    /// A node that has grown the file system raises this, even if the request has been lowered.
    capacity: u64,
    /// Of a modifier sidecar's annotations.
    modifiers: u64,
    since: Timestamp,
}

impl ClaimSummary {
    /// `None` for a claim that is unbound, or as it should be.
    pub(crate) fn new(
        Runtime { identity, capabilities: able, .. }: &Runtime,
        Lean { metadata: claim, spec, status, .. }: &LeanClaim,
        Before { old, is_news }: Before<'_, Arc<Self>>,
    ) -> Option<Arc<Self>> {
        let volume =
            spec.volume_name.as_deref().filter(|_| status.phase.as_deref() == Some("Bound"))?;
        let change = PendingChange::of(able, spec, status);
        let modifiers: Vec<_> =
            able.modifier_annotations.iter().map(|key| annotation(claim, key)).collect();
        let is_with_node = status::is_with_node(status);
        if change.is_none() && !is_with_node && modifiers.iter().all(Option::is_none) {
            return None;
        }
        let conditions = status.conditions.iter().flatten();
        let recorded =
            conditions.filter_map(|condition| condition.last_transition_time.as_ref()).min();
        Some(Arc::new(Self {
            volume: volume.into(),
            subject: Subject::claim(
                claim.namespace.as_ref()?,
                claim.name.as_ref()?,
                claim.uid.as_ref()?,
            ),
            since: match old {
                Some(old)
                    if old.pending_since().is_some()
                        || change.is_none()
                        || (old.change == change && is_with_node) =>
                {
                    old.since
                }
                _ => recorded.filter(|_| !is_news).map_or_else(Timestamp::now, |time| time.0),
            },
            change,
            is_routed_to_us: is_routed_to_us(identity, claim),
            is_with_node,
            capacity: target::capacity(status),
            modifiers: text::hash(&modifiers),
        }))
    }

    pub(crate) fn is_ours(&self, stores: &Stores) -> bool {
        stores
            .volumes
            .get(&self.volume)
            .is_some_and(|pv| pv.is_driven.unwrap_or(self.is_routed_to_us))
    }

    pub(crate) fn grows(&self) -> bool {
        self.change.as_ref().is_some_and(PendingChange::is_in_size)
    }

    pub(crate) fn pending_since(&self) -> Option<Timestamp> {
        let change = self.change.as_ref()?;
        (change.is_in_class() || !self.is_with_node).then_some(self.since)
    }
}

/// Kubernetes says so just after the request has changed, in a write of its own.
pub(crate) fn is_routed_to_us(identity: &Identity, claim: &ObjectMeta) -> bool {
    annotation(claim, keys::STORAGE_RESIZER) == Some(identity.driver())
}
