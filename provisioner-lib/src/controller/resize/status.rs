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

use crate::{
    controller::failure::{Failure, Reason},
    quantity, text,
};

pub const CONTROLLER_IN_PROGRESS: &str = "ControllerResizeInProgress";
const CONTROLLER_INFEASIBLE: &str = "ControllerResizeInfeasible";
pub const NODE_PENDING: &str = "NodeResizePending";
pub const NODE_IN_PROGRESS: &str = "NodeResizeInProgress";
pub const NODE_INFEASIBLE: &str = "NodeResizeInfeasible";
pub const IN_PROGRESS: &str = "InProgress";

const RESIZING: &str = "Resizing";
pub const RESIZE_ERROR: &str = "ControllerResizeError";
pub const FILE_SYSTEM_PENDING: &str = "FileSystemResizePending";
const RESIZE_CONDITIONS: [&str; 4] =
    [RESIZING, RESIZE_ERROR, FILE_SYSTEM_PENDING, "NodeResizeError"];
pub const MODIFYING: &str = "ModifyingVolume";
const MODIFY_ERROR: &str = "ModifyVolumeError";

pub fn expansion_begun(status: &mut Status, bytes: u64) {
    // A retry leaves the last error on show.
    if quantity::storage(status.allocated_resources.as_ref()) != Some(bytes)
        || !has_condition(status, RESIZING)
    {
        clear(status, &RESIZE_CONDITIONS);
        set_step(status, CONTROLLER_IN_PROGRESS);
        status
            .allocated_resources
            .get_or_insert_default()
            .insert("storage".into(), quantity::from_bytes(bytes));
    }
    set(status, RESIZING, None, None);
}

pub fn expansion_failed(status: &mut Status, failure: &Failure) {
    set_step(
        status,
        if failure.reason == Reason::Invalid {
            CONTROLLER_INFEASIBLE
        } else {
            CONTROLLER_IN_PROGRESS
        },
    );
    // The condition is what lets a lowered request take over, so it stands for certain errors only.
    if failure.reason.may_have_made_something() {
        clear(status, &[RESIZE_ERROR]);
    } else {
        set(status, RESIZE_ERROR, None, Some(&failure.message));
    }
}

pub fn expansion_handed_to_node(status: &mut Status) {
    clear(status, &[RESIZE_ERROR]);
    set_step(status, NODE_PENDING);
    set(
        status,
        FILE_SYSTEM_PENDING,
        None,
        Some("A node will grow the file system once a pod uses the volume"),
    );
}

pub fn expansion_done(status: &mut Status, bytes: u64) {
    clear(status, &RESIZE_CONDITIONS);
    status.capacity.get_or_insert_default().insert("storage".into(), quantity::from_bytes(bytes));
    status.allocated_resource_statuses.get_or_insert_default().remove("storage");
}

pub fn modification_pending(status: &mut Status) {
    status.modify_volume_status.get_or_insert_default().status = "Pending".into();
}

pub fn modification_begun(status: &mut Status, class: &str) {
    let target = Some(class.to_owned());
    if status
        .modify_volume_status
        .as_ref()
        .is_none_or(|change| change.target_volume_attributes_class_name != target)
    {
        clear(status, &[MODIFY_ERROR]);
    }
    status.modify_volume_status = Some(ModifyVolumeStatus {
        status: IN_PROGRESS.into(),
        target_volume_attributes_class_name: target,
    });
    set(status, MODIFYING, None, Some(&format!("The volume is being changed to class {class}")));
}

pub fn modification_failed(status: &mut Status, failure: &Failure) {
    if failure.reason == Reason::Invalid {
        status.modify_volume_status.get_or_insert_default().status = "Infeasible".into();
    }
    set(status, MODIFY_ERROR, Some(failure.reason.grpc_code().1), Some(&failure.message));
}

pub fn modification_cancelled(status: &mut Status) {
    clear(status, &[MODIFYING]);
}

pub fn modification_done(status: &mut Status, class: &str) {
    clear(status, &[MODIFYING, MODIFY_ERROR]);
    status.modify_volume_status = None;
    status.current_volume_attributes_class_name = Some(class.into());
}

pub fn has_condition(status: &Status, kind: &str) -> bool {
    status.conditions.iter().flatten().any(|condition| condition.type_ == kind)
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
    for condition in
        status.conditions.iter_mut().flatten().filter(|condition| condition.type_ == kind)
    {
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
