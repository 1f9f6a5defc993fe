//! The steps of an expansion or modification, as changes to the claim's status. The kubelet and
//! the external resizer read these same fields.

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{
        ModifyVolumeStatus, PersistentVolumeClaimCondition as Condition,
        PersistentVolumeClaimStatus as Status,
    },
    apimachinery::pkg::apis::meta::v1::Time,
};

use super::standing::Standing;
use crate::{
    quantity,
    runtime::{Failure, Reason},
    text,
};

pub(crate) const CONTROLLER_IN_PROGRESS: &str = "ControllerResizeInProgress";
const CONTROLLER_INFEASIBLE: &str = "ControllerResizeInfeasible";
pub(crate) const NODE_PENDING: &str = "NodeResizePending";
pub(crate) const NODE_IN_PROGRESS: &str = "NodeResizeInProgress";
pub(crate) const NODE_INFEASIBLE: &str = "NodeResizeInfeasible";
pub(crate) const IN_PROGRESS: &str = "InProgress";

pub(crate) const RESIZING: &str = "Resizing";
pub(crate) const RESIZE_ERROR: &str = "ControllerResizeError";
pub(crate) const FILE_SYSTEM_PENDING: &str = "FileSystemResizePending";
const RESIZE_CONDITIONS: [&str; 4] =
    [RESIZING, RESIZE_ERROR, FILE_SYSTEM_PENDING, "NodeResizeError"];
pub(crate) const MODIFYING: &str = "ModifyingVolume";
const MODIFY_ERROR: &str = "ModifyVolumeError";

/// An error condition lets the claim's owner ask for something else, unless it has this reason:
/// it is on show, but another call may have been sent since, or before.
const RETRYING: &str = "Retrying";
/// The reason of an error condition that dates from when the storage was seen to fail.
const CHANGE_FAILED: &str = "ChangeFailed";

/// Where the size in `allocatedResources` stands.
pub(crate) fn expansion_standing(status: &Status) -> Standing {
    match step(status) {
        Some(CONTROLLER_IN_PROGRESS) => standing(status, RESIZING, RESIZE_ERROR),
        // An API server without RecoverVolumeExpansionFailure keeps only the conditions.
        None if has_condition(status, RESIZE_ERROR) => standing(status, RESIZING, RESIZE_ERROR),
        _ => Standing::Unsent,
    }
}

/// Where the class in `modifyVolumeStatus` stands.
pub(crate) fn modification_standing(status: &Status) -> Standing {
    match &status.modify_volume_status {
        Some(change) if change.status == IN_PROGRESS => standing(status, MODIFYING, MODIFY_ERROR),
        _ => Standing::Unsent,
    }
}

fn standing(status: &Status, activity: &str, error: &str) -> Standing {
    let Some(condition) = condition(status, error) else { return Standing::MaybeSent };
    match condition.reason.as_deref() {
        // The other two are gRPC's names for an unknown outcome.
        Some(RETRYING | "Unavailable" | "DeadlineExceeded") => Standing::MaybeSent,
        Some(CHANGE_FAILED) => {
            Standing::Failed { begun: since(status, activity), failed: since(status, error) }
        }
        _ => Standing::Unsent,
    }
}

pub(crate) fn is_growing_to(status: &Status, bytes: u64) -> bool {
    allocated(status).is_none_or(|allocated| allocated == bytes) && has_condition(status, RESIZING)
}

pub(crate) fn expansion_begun(status: &mut Status, bytes: u64) {
    let is_retry = is_growing_to(status, bytes);
    if !is_retry {
        clear(status, &RESIZE_CONDITIONS);
    }
    if !is_retry || step(status).is_none() || has_condition(status, RESIZE_ERROR) {
        set_step(status, CONTROLLER_IN_PROGRESS);
        allocate(status, bytes);
    }
    mark_retry(status, RESIZE_ERROR);
    set(status, RESIZING, None, None);
}

pub(crate) fn expansion_failed(status: &mut Status, failure: &Failure, standing: Standing) {
    let is_infeasible = is_infeasible(failure, standing);
    set_step(status, if is_infeasible { CONTROLLER_INFEASIBLE } else { CONTROLLER_IN_PROGRESS });
    // The external resizer takes any error condition for a refusal.
    if standing == Standing::MaybeSent && failure.reason.may_have_made_something() {
        return clear(status, &[RESIZE_ERROR]);
    }
    show_error(status, RESIZE_ERROR, None, failure, standing);
}

/// Sets the size that the claim's quota counts.
pub(crate) fn allocate(status: &mut Status, bytes: u64) {
    let allocated = status.allocated_resources.get_or_insert_default();
    allocated.insert("storage".into(), quantity::from_bytes(bytes));
}

pub(crate) fn expansion_handed_to_node(status: &mut Status) {
    clear(status, &[RESIZE_ERROR]);
    set_step(status, NODE_PENDING);
    set(
        status,
        FILE_SYSTEM_PENDING,
        None,
        Some("A node will grow the file system once a pod uses the volume"),
    );
}

pub(crate) fn expansion_done(status: &mut Status, bytes: u64) {
    clear(status, &RESIZE_CONDITIONS);
    status.capacity.get_or_insert_default().insert("storage".into(), quantity::from_bytes(bytes));
    status.allocated_resource_statuses.get_or_insert_default().remove("storage");
}

pub(crate) fn modification_pending(status: &mut Status) {
    status.modify_volume_status.get_or_insert_default().status = "Pending".into();
}

pub(crate) fn target_class(status: &Status) -> Option<&str> {
    status.modify_volume_status.as_ref()?.target_volume_attributes_class_name.as_deref()
}

pub(crate) fn is_changing_to(status: &Status, class: &str) -> bool {
    target_class(status) == Some(class) && has_condition(status, MODIFYING)
}

pub(crate) fn modification_begun(status: &mut Status, class: &str) {
    if target_class(status) != Some(class) {
        clear(status, &[MODIFYING, MODIFY_ERROR]);
    }
    mark_retry(status, MODIFY_ERROR);
    status.modify_volume_status = Some(ModifyVolumeStatus {
        status: IN_PROGRESS.into(),
        target_volume_attributes_class_name: Some(class.into()),
    });
    set(status, MODIFYING, None, Some(&format!("The volume is being changed to class {class}")));
}

pub(crate) fn modification_failed(status: &mut Status, failure: &Failure, standing: Standing) {
    if is_infeasible(failure, standing) {
        status.modify_volume_status.get_or_insert_default().status = "Infeasible".into();
    }
    show_error(status, MODIFY_ERROR, Some(failure.reason.grpc_code().1), failure, standing);
}

pub(crate) fn modification_cancelled(status: &mut Status) {
    clear(status, &[MODIFYING]);
}

pub(crate) fn modification_done(status: &mut Status, class: &str) {
    clear(status, &[MODIFYING, MODIFY_ERROR]);
    status.modify_volume_status = None;
    status.current_volume_attributes_class_name = Some(class.into());
}

/// Whether it is a node's turn to grow the file system.
pub(crate) fn is_with_node(status: &Status) -> bool {
    match step(status) {
        Some(step) => [NODE_PENDING, NODE_IN_PROGRESS].contains(&step),
        None => has_condition(status, FILE_SYSTEM_PENDING),
    }
}

pub(crate) fn has_condition(status: &Status, kind: &str) -> bool {
    condition(status, kind).is_some()
}

/// When a condition was set, or else now.
pub(crate) fn since(status: &Status, kind: &str) -> Timestamp {
    let time = condition(status, kind).and_then(|it| it.last_transition_time.as_ref());
    time.map_or_else(Timestamp::now, |time| time.0)
}

pub(crate) fn allocated(status: &Status) -> Option<u64> {
    quantity::storage(status.allocated_resources.as_ref())
}

pub(crate) fn step(status: &Status) -> Option<&str> {
    status.allocated_resource_statuses.as_ref()?.get("storage").map(String::as_str)
}

fn is_infeasible(failure: &Failure, standing: Standing) -> bool {
    failure.reason == Reason::Invalid && standing == Standing::Unsent
}

/// Writes an error condition from which [`standing`] can be read back.
fn show_error(
    status: &mut Status,
    kind: &str,
    code: Option<&str>,
    failure: &Failure,
    standing: Standing,
) {
    let reason = match standing {
        // It is only slow.
        Standing::MaybeSent if failure.reason == Reason::Waiting => return clear(status, &[kind]),
        Standing::MaybeSent if !failure.reason.may_have_made_something() => Some(RETRYING),
        Standing::MaybeSent | Standing::Unsent => code,
        Standing::Failed { .. } => Some(CHANGE_FAILED),
    };
    set(status, kind, reason, Some(&failure.message));
    if let (Standing::Failed { failed, .. }, Some(error)) = (standing, condition_mut(status, kind))
    {
        error.last_transition_time = Some(Time(failed));
    }
}

/// Comes before the call, since the process may not live to record what it did.
fn mark_retry(status: &mut Status, error: &str) {
    if let Some(error) = condition_mut(status, error) {
        error.reason = Some(RETRYING.into());
    }
}

fn condition<'a>(status: &'a Status, kind: &str) -> Option<&'a Condition> {
    status.conditions.iter().flatten().find(|condition| condition.type_ == kind)
}

fn condition_mut<'a>(status: &'a mut Status, kind: &str) -> Option<&'a mut Condition> {
    status.conditions.iter_mut().flatten().find(|condition| condition.type_ == kind)
}

fn set_step(status: &mut Status, step: &str) {
    status
        .allocated_resource_statuses
        .get_or_insert_default()
        .insert("storage".into(), step.into());
}

fn set(status: &mut Status, kind: &str, reason: Option<&str>, message: Option<&str>) {
    if !has_condition(status, kind) {
        let last_transition_time = Some(Time(Timestamp::now()));
        let condition = Condition {
            type_: kind.into(),
            status: "True".into(),
            last_transition_time,
            ..Default::default()
        };
        status.conditions.get_or_insert_default().push(condition);
    }
    if let Some(condition) = condition_mut(status, kind) {
        condition.reason = reason.map(Into::into);
        condition.message = message.map(|message| text::truncate(message, 1024).into());
    }
}

fn clear(status: &mut Status, kinds: &[&str]) {
    status
        .conditions
        .iter_mut()
        .for_each(|conditions| conditions.retain(|condition| !kinds.contains(&&*condition.type_)));
}
