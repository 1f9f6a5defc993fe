//! What a bound claim's spec and status call for, by the external resizer's rules.

use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, PersistentVolumeClaimStatus};

use super::{
    standing::Standing,
    status::{
        self, FILE_SYSTEM_PENDING, IN_PROGRESS, NODE_IN_PROGRESS, NODE_INFEASIBLE, NODE_PENDING,
        has_condition,
    },
};
use crate::{Capabilities, quantity};

/// How a bound claim differs from its volume. Our own writes along the way don't change it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PendingChange {
    pub volume: String,
    /// The request and the capacity, while the first is greater.
    size: Option<[u64; 2]>,
    /// The wanted class and the current one, while they differ or a change is under way.
    class: Option<[String; 2]>,
}

impl PendingChange {
    pub(crate) fn of(
        able: &Capabilities,
        spec: &PersistentVolumeClaimSpec,
        status: &PersistentVolumeClaimStatus,
    ) -> Option<Self> {
        let volume =
            spec.volume_name.as_ref().filter(|_| status.phase.as_deref() == Some("Bound"))?;
        let size = [requested(spec), capacity(status)];
        let size = (able.expansion && size[0] > size[1]).then_some(size);
        let class =
            [&spec.volume_attributes_class_name, &status.current_volume_attributes_class_name];
        let class = class.map(|name| name.clone().unwrap_or_default());
        let class = (able.modification
            && (class[0] != class[1] || status.modify_volume_status.is_some()))
        .then_some(class);
        (size.is_some() || class.is_some()).then(|| Self { volume: volume.clone(), size, class })
    }

    pub(crate) fn is_in_size(&self) -> bool {
        self.size.is_some()
    }

    pub(crate) fn is_in_class(&self) -> bool {
        self.class.is_some()
    }

    /// The size to ask the backend for, or `None` while it is the node's turn.
    pub(crate) fn size(
        &self,
        status: &PersistentVolumeClaimStatus,
        volume_bytes: u64,
    ) -> Option<u64> {
        let [requested, _] = self.size?;
        let allocated = status::allocated(status);
        match status::step(status) {
            Some(NODE_PENDING | NODE_IN_PROGRESS) => {
                allocated.filter(|allocated| *allocated > volume_bytes)
            }
            Some(NODE_INFEASIBLE) => allocated.or(Some(requested)),
            // A call whose outcome is uncertain is finished before the target may change.
            _ if status::expansion_standing(status) == Standing::MaybeSent => {
                allocated.or(Some(requested))
            }
            None if volume_bytes >= requested && has_condition(status, FILE_SYSTEM_PENDING) => None,
            _ => Some(requested),
        }
    }

    /// The class to ask the backend for.
    pub(crate) fn class(&self, status: &PersistentVolumeClaimStatus) -> Option<String> {
        let [wanted, _] = self.class.as_ref()?;
        let under_way =
            status.modify_volume_status.as_ref().filter(|change| change.status == IN_PROGRESS);
        let under_way =
            under_way.and_then(|change| change.target_volume_attributes_class_name.as_ref());
        let may_be_sent = status::modification_standing(status) == Standing::MaybeSent;
        let target = under_way.filter(|_| may_be_sent || wanted.is_empty()).unwrap_or(wanted);
        Some(target.clone()).filter(|target| !target.is_empty())
    }
}

fn requested(spec: &PersistentVolumeClaimSpec) -> u64 {
    quantity::storage(spec.resources.as_ref().and_then(|resources| resources.requests.as_ref()))
        .unwrap_or(0)
}

pub(crate) fn capacity(status: &PersistentVolumeClaimStatus) -> u64 {
    quantity::storage(status.capacity.as_ref()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::{
        status::{CONTROLLER_IN_PROGRESS, RESIZE_ERROR},
        *,
    };

    fn change(spec: Value, mut status: Value) -> (PendingChange, PersistentVolumeClaimStatus) {
        status["phase"] = "Bound".into();
        let status = serde_json::from_value(status).unwrap();
        let able = Capabilities::default().expansion().modification();
        (PendingChange::of(&able, &serde_json::from_value(spec).unwrap(), &status).unwrap(), status)
    }

    #[test]
    fn a_lowered_request_takes_over_only_once_the_outcome_is_certain() {
        for (step, condition, volume, expected) in [
            (CONTROLLER_IN_PROGRESS, "Resizing", 10, Some(99)),
            (CONTROLLER_IN_PROGRESS, RESIZE_ERROR, 10, Some(20)),
            ("ControllerResizeInfeasible", RESIZE_ERROR, 10, Some(20)),
            (NODE_PENDING, FILE_SYSTEM_PENDING, 99, None),
            (NODE_INFEASIBLE, "NodeResizeError", 99, Some(99)),
        ] {
            let (change, status) = change(
                json!({"volumeName": "pv", "resources": {"requests": {"storage": "20"}}}),
                json!({
                    "capacity": {"storage": "10"},
                    "allocatedResources": {"storage": "99"},
                    "allocatedResourceStatuses": {"storage": step},
                    "conditions": [{"type": condition, "status": "True"}],
                }),
            );
            assert_eq!(change.size(&status, volume), expected, "{step} {condition}");
        }
    }

    #[test]
    fn a_change_under_way_is_finished_before_another() {
        for (wanted, state, was_refused, expected) in [
            ("new", IN_PROGRESS, false, Some("old")),
            ("new", IN_PROGRESS, true, Some("new")),
            ("new", "Infeasible", false, Some("new")),
            ("", IN_PROGRESS, true, Some("old")),
            ("", "Infeasible", false, None),
        ] {
            let refusal =
                json!({"type": "ModifyVolumeError", "status": "True", "reason": "Internal"});
            let (change, status) = change(
                json!({"volumeName": "pv", "volumeAttributesClassName": wanted}),
                json!({"modifyVolumeStatus": {"status": state, "targetVolumeAttributesClassName": "old"}, "conditions": was_refused.then_some([refusal])}),
            );
            assert_eq!(change.class(&status).as_deref(), expected, "{wanted} {state}");
        }
    }
}
