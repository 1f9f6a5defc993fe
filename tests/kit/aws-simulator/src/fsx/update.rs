//! UpdateFileSystem, for Lustre file systems, and its administrative actions.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    BAD_REQUEST, check_id, check_quota, lustre,
    model::{FileSystem, Lifecycle, epoch_seconds, without_nulls},
    not_found, request, token_mismatch,
    tuning::{self, PLAIN, SCALED},
};
use crate::{
    Switch,
    timeline::{Change, Sequel},
    wire::{Result, ensure, refuse},
    world::Call,
};

const COOL_DOWN: Duration = Duration::from_hours(6);
const REFUSAL: &str = "Unable to perform the storage capacity update.";
const CAPACITY: &str = "StorageCapacity";

/// One update that FSx accepted. The default is a completed one, to seed.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Update {
    /// Its state.
    pub status: UpdateStatus,
    /// Why it failed.
    pub failure: Option<String>,
    /// The capacity asked for, or 0.
    pub target_gib: u32,
    /// The members of `LustreConfiguration` asked for, or null.
    pub settings: Value,
    /// The token that it was asked for under.
    pub client_token: Option<String>,
    /// The request time that clients are told, by the real clock.
    pub request_time: Timestamp,
    /// When it was asked for.
    pub requested_at: Duration,
}

/// Where an update is in its life. It takes effect on leaving `InProgress`, unless it fails.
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
    /// What it scales. Each of these has a call and a cool-down of its own.
    fn scaled(&self) -> Vec<&'static str> {
        let members = SCALED.into_iter().filter(|member| !self.settings[member].is_null());
        (self.target_gib > 0).then_some(CAPACITY).into_iter().chain(members).collect()
    }

    /// Only new file servers need that.
    fn optimization(&self) -> Option<&'static str> {
        match self.scaled()[..] {
            [CAPACITY] => Some("STORAGE_OPTIMIZATION"),
            ["PerUnitStorageThroughput" | "ThroughputCapacity"] => Some("THROUGHPUT_OPTIMIZATION"),
            _ => None,
        }
    }

    fn take_effect(&self, fs: &mut FileSystem) {
        fs.capacity_gib = fs.capacity_gib.max(Some(self.target_gib).filter(|gib| *gib > 0));
        if let (Some(Value::Object(lustre)), Value::Object(new)) = (&mut fs.lustre, &self.settings)
        {
            lustre.extend(new.clone());
        }
    }

    /// The update itself and, unless it failed, the rebalancing that follows it.
    pub(super) fn actions(&self) -> impl Iterator<Item = Value> {
        let time = epoch_seconds(self.request_time);
        let update = json!({
            "AdministrativeActionType": "FILE_SYSTEM_UPDATE",
            "RequestTime": time,
            "Status": self.status,
            "TargetFileSystemValues": without_nulls(json!({
                CAPACITY: (self.target_gib > 0).then_some(self.target_gib),
                "LustreConfiguration": self.settings,
            })),
            "FailureDetails": self.failure.as_ref().map(|message| json!({ "Message": message })),
        });
        let rebalancing = match self.status {
            UpdateStatus::Pending | UpdateStatus::InProgress => Some((UpdateStatus::Pending, None)),
            UpdateStatus::UpdatedOptimizing => Some((UpdateStatus::InProgress, Some(50))),
            UpdateStatus::Completed => Some((UpdateStatus::Completed, Some(100))),
            UpdateStatus::Failed => None,
        };
        let rebalancing = rebalancing.zip(self.optimization()).map(|((status, progress), kind)| {
            json!({
                "AdministrativeActionType": kind,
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
    let is_simulated = |name: &str| match name.strip_prefix("LustreConfiguration.") {
        Some(member) => SCALED.iter().chain(&PLAIN).any(|known| member.starts_with(known)),
        None => ["FileSystemId", "ClientRequestToken", CAPACITY].contains(&name),
    };
    if let Some((name, _)) = call.params.iter().find(|(name, _)| !is_simulated(name)) {
        refuse!("UnsupportedOperation", "Updating {name} is not simulated.");
    }
    ensure!(
        fs.lustre.is_some(),
        "UnsupportedOperation",
        "Updating a {} file system is not simulated.",
        fs.file_system_type
    );
    let (client_token, fingerprint) = (token.map(str::to_owned), call.params.fingerprint(&[]));
    if let Some(earlier) = token.and_then(|token| call.account.fsx.update_tokens.get(token)) {
        return if *earlier == fingerprint { Ok(fs) } else { Err(token_mismatch()) };
    }
    let target_gib = call.params.number(CAPACITY, BAD_REQUEST)?;
    let settings = Some(tuning::asked(call, &fs)?).filter(|settings| *settings != json!({}));
    ensure!(
        target_gib.is_some() || settings.is_some(),
        "MissingFileSystemConfiguration",
        "The request names nothing to update."
    );
    let update = Update {
        status: UpdateStatus::Pending,
        failure: None,
        target_gib: target_gib.unwrap_or(0),
        settings: settings.unwrap_or_default(),
        client_token: client_token.clone(),
        request_time: Timestamp::now(),
        requested_at: call.now,
    };
    ensure!(
        update.scaled().len() <= 1,
        BAD_REQUEST,
        "Update one of {:?} at a time.",
        update.scaled()
    );
    target_gib.map_or(Ok(()), |gib| check_capacity(&fs, gib))?;
    check_turn(call, &fs, &update)?;
    if let Some(gib) = target_gib {
        tuning::check_metadata_for(&fs, gib)?;
        check_quota(&call.account.fsx, &FileSystem { capacity_gib: target_gib, ..fs.clone() })?;
    }

    let Call { account, config, now, .. } = call;
    account.fsx.update_tokens.extend(client_token.map(|token| (token, fingerprint)));
    if update.scaled().is_empty() && !config.is_on(Switch::FsxSettingsTakeTime) {
        update.take_effect(&mut fs);
        account.fsx.file_systems.insert(id, fs.clone());
        return Ok(fs);
    }
    fs.updates.push(update);
    let outcome = Box::new(match &mut account.fsx.doomed_updates {
        (left @ 1.., message) => {
            *left -= 1;
            Change::UpdateFails { message: message.clone() }
        }
        _ => Change::FileSystemUpdated { optimizing: config.timing.file_system_optimizing },
    });
    let begins = Change::UpdateBegins { updating: config.timing.file_system_updating, outcome };
    account.timeline.schedule(*now + config.timing.file_system_update_pending, id, begins);
    account.fsx.file_systems.insert(id, fs.clone());
    Ok(fs)
}

pub(super) fn apply(fs: &mut FileSystem, change: Change) -> Sequel {
    let mut update = fs.updates.last()?.clone();
    let (status, sequel) = match change {
        Change::UpdateBegins { updating, outcome } => {
            (UpdateStatus::InProgress, Some((updating, *outcome)))
        }
        Change::FileSystemUpdated { optimizing } => {
            update.take_effect(fs);
            match update.optimization() {
                Some(_) => (
                    UpdateStatus::UpdatedOptimizing,
                    Some((optimizing, Change::FileSystemOptimized)),
                ),
                None => (UpdateStatus::Completed, None),
            }
        }
        Change::FileSystemOptimized => (UpdateStatus::Completed, None),
        Change::UpdateFails { message } => {
            update.failure = Some(message);
            (UpdateStatus::Failed, None)
        }
        _ => return None,
    };
    *fs.updates.last_mut()? = Update { status, ..update };
    if matches!(fs.lifecycle, Lifecycle::Available | Lifecycle::Updating) {
        let offline = status == UpdateStatus::InProgress;
        fs.lifecycle = if offline { Lifecycle::Updating } else { Lifecycle::Available };
    }
    sequel
}

fn check_capacity(fs: &FileSystem, target_gib: u32) -> Result<()> {
    let settings = fs.lustre.clone().unwrap_or_default();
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

fn check_turn(call: &Call, fs: &FileSystem, new: &Update) -> Result<()> {
    let refusal = if new.target_gib > 0 { REFUSAL } else { "Unable to perform the update." };
    let mut earlier = fs.updates.iter().filter(|update| update.status != UpdateStatus::Failed);
    // Clients know this refusal only by its text, so it is AWS's own.
    ensure!(
        earlier.clone().all(|update| update.status == UpdateStatus::Completed),
        BAD_REQUEST,
        "{refusal} There is an update already in progress."
    );
    ensure!(
        fs.lifecycle == Lifecycle::Available,
        BAD_REQUEST,
        "{refusal} The file system is not AVAILABLE."
    );
    let has_no_cache =
        |lustre: &Value| lustre["DataReadCacheConfiguration"]["SizingMode"] == "NO_CACHE";
    let adds_or_removes_cache = new.scaled() == ["DataReadCacheConfiguration"]
        && fs.lustre.iter().chain([&new.settings]).any(has_no_cache);
    let holds_up = |old: &Update| {
        let counts = old.scaled() == new.scaled() || call.is_on(Switch::FsxSharedCoolDown);
        counts && !old.scaled().is_empty() && call.now < old.requested_at + COOL_DOWN
    };
    ensure!(
        new.scaled().is_empty() || adds_or_removes_cache || !earlier.any(holds_up),
        BAD_REQUEST,
        "{refusal} It cannot be made until 6 hours after the last one was requested."
    );
    Ok(())
}
