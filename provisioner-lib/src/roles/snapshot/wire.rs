//! The fields of both kinds of content, as they are read and written.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{Snapshot, cluster::Lean, provisioner::SnapshotState, text};

/// Enough for any message of a cloud's, and small beside etcd's limit.
const MAX_ERROR_BYTES: usize = 2048;

pub(crate) type ContentObject<K> = Lean<K, Spec, Status>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Spec {
    pub driver: String,
    pub deletion_policy: String,
    #[serde(rename = "volumeSnapshotClassName", alias = "volumeGroupSnapshotClassName")]
    pub class: String,
    #[serde(rename = "volumeSnapshotRef", alias = "volumeGroupSnapshotRef")]
    pub owner: ObjectReference,
    pub source: Source,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Source {
    pub volume_handle: Option<String>,
    pub volume_handles: Vec<String>,
    pub snapshot_handle: Option<String>,
    pub group_snapshot_handles: GroupHandles,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct GroupHandles {
    pub volume_group_snapshot_handle: Option<String>,
    pub volume_snapshot_handles: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Status {
    pub snapshot_handle: Option<String>,
    pub volume_group_snapshot_handle: Option<String>,
    pub volume_snapshot_info_list: Vec<Member>,
    pub ready_to_use: bool,
    /// Nanoseconds for a single snapshot, and text for a group.
    creation_time: Value,
    pub error: Option<Problem>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Member {
    pub snapshot_handle: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Problem {
    pub message: String,
}

impl Status {
    pub(crate) fn cut(&self) -> Option<Timestamp> {
        match &self.creation_time {
            Value::String(text) => text.parse().ok(),
            number => Timestamp::from_nanosecond(number.as_i64()?.into()).ok(),
        }
    }
}

/// A status that shows the snapshots, as a group's if there is a `group` handle.
///
/// The snapshot-controller copies a group's list over its members until the group is ready, so all
/// must become ready in one write.
pub(crate) fn status(group: Option<&str>, snapshots: &[Snapshot], is_ready: bool) -> Value {
    let cut = |snapshot: &Snapshot| Timestamp::try_from(snapshot.cut).unwrap_or_default();
    let fields = |snapshot: &Snapshot| {
        let mut fields = json!({
            "snapshotHandle": snapshot.id,
            "creationTime": i64::try_from(cut(snapshot).as_nanosecond()).unwrap_or_default(),
            "readyToUse": is_ready && snapshot.state == SnapshotState::Ready,
        });
        if let Some(bytes) = snapshot.bytes.filter(|bytes| *bytes > 0) {
            fields["restoreSize"] = bytes.into();
        }
        if group.is_some() {
            fields["volumeHandle"] = snapshot.volume_id.as_str().into();
        }
        fields
    };
    let mut status = match (group, snapshots) {
        (None, [snapshot]) => fields(snapshot),
        _ => json!({
            "volumeGroupSnapshotHandle": group,
            "creationTime": snapshots.iter().map(cut).min().map(|cut| format!("{cut:.0}")),
            "readyToUse": is_ready,
            "volumeSnapshotInfoList": Vec::from_iter(snapshots.iter().map(fields)),
        }),
    };
    status["error"] = Value::Null;
    json!({"status": status})
}

/// The snapshot-controller passes an error on only with `readyToUse` and a time.
pub(crate) fn error(message: &str) -> Value {
    let error = json!({"message": clipped(message), "time": format!("{:.0}", Timestamp::now())});
    json!({"status": {"readyToUse": false, "error": error}})
}

pub(crate) fn clipped(message: &str) -> &str {
    text::truncate(message, MAX_ERROR_BYTES)
}
