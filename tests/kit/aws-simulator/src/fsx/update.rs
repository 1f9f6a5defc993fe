//! UpdateFileSystem, for the capacity of Lustre file systems, and its administrative actions.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    BAD_REQUEST, check_id, check_quota, lustre,
    model::{FileSystem, Lifecycle, epoch_seconds, without_nulls},
    not_found, request, token_mismatch,
};
use crate::{
    timeline::{Change, Sequel},
    wire::{Result, ensure, refuse},
    world::Call,
};

const COOL_DOWN: Duration = Duration::from_hours(6);
const REFUSAL: &str = "Unable to perform the storage capacity update.";

/// One increase of capacity that FSx accepted. The default is a completed one, to seed.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Update {
    /// Its state.
    pub status: UpdateStatus,
    /// Why it failed.
    pub failure: Option<String>,
    /// The capacity asked for.
    pub target_gib: u32,
    /// The token that it was asked for under.
    pub client_token: Option<String>,
    /// The request time that clients are told, by the real clock.
    pub request_time: Timestamp,
    /// When it was asked for.
    pub requested_at: Duration,
}

/// Where an update is in its life. The capacity changes on entering `UpdatedOptimizing`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
pub enum UpdateStatus {
    Pending,
    InProgress,
    UpdatedOptimizing,
    #[default]
    Completed,
    Failed,
}

impl Update {
    /// The update itself and, unless it failed, the rebalancing that follows it.
    pub(super) fn actions(&self) -> impl Iterator<Item = Value> {
        let time = epoch_seconds(self.request_time);
        let update = json!({
            "AdministrativeActionType": "FILE_SYSTEM_UPDATE",
            "RequestTime": time,
            "Status": self.status,
            "TargetFileSystemValues": { "StorageCapacity": self.target_gib },
            "FailureDetails": self.failure.as_ref().map(|message| json!({ "Message": message })),
        });
        let rebalancing = match self.status {
            UpdateStatus::Pending | UpdateStatus::InProgress => Some((UpdateStatus::Pending, None)),
            UpdateStatus::UpdatedOptimizing => Some((UpdateStatus::InProgress, Some(50))),
            UpdateStatus::Completed => Some((UpdateStatus::Completed, Some(100))),
            UpdateStatus::Failed => None,
        };
        let rebalancing = rebalancing.map(|(status, progress)| {
            json!({
                "AdministrativeActionType": "STORAGE_OPTIMIZATION",
                "RequestTime": time,
                "Status": status,
                "ProgressPercent": progress,
            })
        });
        [update].into_iter().chain(rebalancing).map(without_nulls)
    }
}

pub(super) fn update(call: &mut Call) -> Result<FileSystem> {
    let id = call.params.get("FileSystemId").unwrap_or_default();
    check_id(id)?;
    let token = request::token(call.params)?;
    let found = call.account.fsx.file_systems.get(id).filter(|fs| fs.exists());
    let mut fs = found.ok_or_else(|| not_found(call, id))?.clone();
    let simulated = ["FileSystemId", "ClientRequestToken", "StorageCapacity"];
    if let Some((name, _)) = call.params.iter().find(|(name, _)| !simulated.contains(name)) {
        refuse!("UnsupportedOperation", "Updating {name} is not simulated.");
    }
    let Some(target_gib) = call.params.number("StorageCapacity", BAD_REQUEST)? else {
        refuse!("MissingFileSystemConfiguration", "The request names nothing to update.");
    };
    let client_token = token.map(str::to_owned);
    if let Some(earlier) =
        fs.updates.iter().find(|it| token.is_some() && it.client_token == client_token)
    {
        return if earlier.target_gib == target_gib { Ok(fs) } else { Err(token_mismatch()) };
    }
    check_capacity(&fs, target_gib)?;
    check_turn(&fs, call.now)?;
    check_quota(&call.account.fsx, &FileSystem { capacity_gib: Some(target_gib), ..fs.clone() })?;

    let Call { account, config, now, .. } = call;
    fs.updates.push(Update {
        status: UpdateStatus::Pending,
        failure: None,
        target_gib,
        client_token,
        request_time: Timestamp::now(),
        requested_at: *now,
    });
    let outcome = Box::new(match &mut account.fsx.doomed_updates {
        (left @ 1.., message) => {
            *left -= 1;
            Change::UpdateFails { message: message.clone() }
        }
        _ => Change::FileSystemGrown { optimizing: config.timing.file_system_optimizing },
    });
    let begins = Change::UpdateBegins { updating: config.timing.file_system_updating, outcome };
    account.timeline.schedule(*now + config.timing.file_system_update_pending, id, begins);
    account.fsx.file_systems.insert(id, fs.clone());
    Ok(fs)
}

pub(super) fn apply(fs: &mut FileSystem, change: Change) -> Sequel {
    let update = fs.updates.last_mut()?;
    let (status, sequel) = match change {
        Change::UpdateBegins { updating, outcome } => {
            (UpdateStatus::InProgress, Some((updating, *outcome)))
        }
        Change::FileSystemGrown { optimizing } => {
            fs.capacity_gib = Some(update.target_gib);
            (UpdateStatus::UpdatedOptimizing, Some((optimizing, Change::FileSystemOptimized)))
        }
        Change::FileSystemOptimized => (UpdateStatus::Completed, None),
        Change::UpdateFails { message } => {
            update.failure = Some(message);
            (UpdateStatus::Failed, None)
        }
        _ => return None,
    };
    update.status = status;
    if matches!(fs.lifecycle, Lifecycle::Available | Lifecycle::Updating) {
        let offline = status == UpdateStatus::InProgress;
        fs.lifecycle = if offline { Lifecycle::Updating } else { Lifecycle::Available };
    }
    sequel
}

fn check_capacity(fs: &FileSystem, target_gib: u32) -> Result<()> {
    let Some(settings) = &fs.lustre else {
        refuse!(
            "UnsupportedOperation",
            "Updating a {} file system is not simulated.",
            fs.file_system_type
        );
    };
    ensure!(
        fs.deployment_type() != Some("SCRATCH_1"),
        BAD_REQUEST,
        "{REFUSAL} The storage capacity of a SCRATCH_1 file system cannot be increased."
    );
    let Some(current_gib) = fs.capacity_gib else {
        refuse!(BAD_REQUEST, "{REFUSAL} The file system has no provisioned storage capacity.");
    };
    ensure!(
        target_gib > current_gib,
        BAD_REQUEST,
        "{REFUSAL} StorageCapacity must be greater than the current {current_gib} GiB."
    );
    let step = lustre::capacity_step(
        fs.storage_type.as_deref().unwrap_or_default(),
        settings["PerUnitStorageThroughput"].as_u64().and_then(|it| it.try_into().ok()),
        settings["EfaEnabled"] == true,
    );
    ensure!(
        target_gib.is_multiple_of(step),
        BAD_REQUEST,
        "{REFUSAL} StorageCapacity must be a multiple of {step}."
    );
    Ok(())
}

fn check_turn(fs: &FileSystem, now: Duration) -> Result<()> {
    let last = fs.updates.iter().rfind(|update| update.status != UpdateStatus::Failed);
    // Clients know this refusal only by its text, so it is AWS's own.
    ensure!(
        last.is_none_or(|last| last.status == UpdateStatus::Completed),
        BAD_REQUEST,
        "{REFUSAL} There is an update already in progress."
    );
    ensure!(
        fs.lifecycle == Lifecycle::Available,
        BAD_REQUEST,
        "{REFUSAL} The file system is not AVAILABLE."
    );
    ensure!(
        last.is_none_or(|last| last.requested_at + COOL_DOWN <= now),
        BAD_REQUEST,
        "{REFUSAL} Storage capacity cannot be increased until 6 hours after the last increase was requested."
    );
    Ok(())
}
