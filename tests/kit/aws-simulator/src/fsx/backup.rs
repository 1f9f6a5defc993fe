//! Backups of Lustre file systems, and restores from them.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    BAD_REQUEST, available,
    listing::{FILE_SYSTEM_FILTER, Listed},
    model::{FileSystem, Lifecycle, epoch_seconds, tag_list, without_nulls},
    request, take_doom,
};
use crate::{
    Tags,
    store::Store,
    timeline::{Change, Sequel},
    wire::{ApiError, Result, ensure, refuse},
    world::Call,
};

/// What a restore must have as its backup has it, besides the capacity and the storage type.
const FIXED: [&str; 4] =
    ["DeploymentType", "PerUnitStorageThroughput", "ThroughputCapacity", "DataCompressionType"];

/// A backup that a user asked for.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Backup {
    /// Its id.
    pub id: String,
    /// Its state.
    pub lifecycle: BackupLifecycle,
    /// Sent as `FailureDetails.Message`.
    pub failure: Option<String>,
    /// Its file system, as it was then.
    pub file_system: FileSystem,
    /// Its tags.
    pub tags: Tags,
    /// The creation time that clients are told, by the real clock.
    pub creation_time: Timestamp,
    /// When it was asked for.
    pub created_at: Duration,
    /// When describes begin to show it.
    pub visible_at: Duration,
}

/// Where a backup is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
#[allow(missing_docs)]
pub enum BackupLifecycle {
    Pending,
    Creating,
    Transferring,
    Available,
    Failed,
    /// No call finds it any more.
    Deleted,
}

impl Backup {
    /// Whether it is still there.
    pub fn exists(&self) -> bool {
        self.lifecycle != BackupLifecycle::Deleted
    }

    fn is_in_progress(&self) -> bool {
        use BackupLifecycle::*;
        matches!(self.lifecycle, Pending | Creating | Transferring)
    }

    pub(super) fn apply(&mut self, change: Change) -> Sequel {
        let (lifecycle, sequel) = match change {
            _ if !self.is_in_progress() => return None,
            Change::BackupAdvances { to, lasting, next } => (to, Some((lasting, *next))),
            Change::BackupEnds { failure: None } => (BackupLifecycle::Available, None),
            Change::BackupEnds { failure } => {
                self.failure = failure;
                (BackupLifecycle::Failed, None)
            }
            _ => return None,
        };
        self.lifecycle = lifecycle;
        sequel
    }
}

impl Listed for Backup {
    const MEMBERS: [&str; 2] = ["BackupIds", "Backups"];
    const NOT_FOUND: &str = "BackupNotFound";
    const PAGE: usize = 50;
    const FILTERS: &[&str] = &[FILE_SYSTEM_FILTER, "backup-type"];

    fn store<'a>(call: &'a Call) -> &'a Store<Self> {
        &call.account.fsx.backups
    }

    fn is_shown(&self, call: &Call) -> bool {
        self.exists() && self.visible_at <= call.now
    }

    fn value(&self, filter: &str) -> &str {
        if filter == FILE_SYSTEM_FILTER { &self.file_system.id } else { "USER_INITIATED" }
    }

    fn describe(&self, account: &str) -> Value {
        without_nulls(json!({
            "BackupId": self.id,
            "OwnerId": account,
            "Type": "USER_INITIATED",
            "Lifecycle": self.lifecycle,
            "FailureDetails": self.failure.as_ref().map(|message| json!({ "Message": message })),
            "ProgressPercent": (self.lifecycle == BackupLifecycle::Transferring).then_some(50),
            "CreationTime": epoch_seconds(self.creation_time),
            "KmsKeyId": self.file_system.kms_key_arn,
            "FileSystem": self.file_system.describe(account),
            "Tags": tag_list(&self.tags),
        }))
    }
}

pub(super) fn create(call: &mut Call) -> Result<Backup> {
    let token = request::token(call.params)?;
    if let Some(earlier) = token.map(|token| replay(call, token)).transpose()?.flatten() {
        return Ok(earlier);
    }
    let fs = available(call)?.clone();
    check_source(call, &fs)?;
    let backup = take(call, fs, request::tags(call.params)?);
    let made = (backup.id.clone(), call.params.fingerprint(&[]));
    call.account.fsx.backup_tokens.extend(token.map(|token| (token.to_owned(), made)));
    Ok(backup)
}

/// Begins a backup that has passed every check.
pub(super) fn take(call: &mut Call, file_system: FileSystem, tags: Tags) -> Backup {
    let copies_tags = file_system.lustre.as_ref().is_some_and(|it| it["CopyTagsToBackups"] == true);
    let backup = Backup {
        id: call.account.new_id("backup"),
        lifecycle: BackupLifecycle::Pending,
        failure: None,
        tags: if tags.is_empty() && copies_tags { file_system.tags.clone() } else { tags },
        file_system,
        creation_time: Timestamp::now(),
        created_at: call.now,
        visible_at: call.now + super::lag(call),
    };
    let (timing, fsx) = (&call.config.timing, &mut call.account.fsx);
    let then = |to, lasting, next| Change::BackupAdvances { to, lasting, next: Box::new(next) };
    let end = Change::BackupEnds { failure: take_doom(&mut fsx.doomed_backups) };
    let transfer = then(BackupLifecycle::Transferring, timing.backup_transferring, end);
    let start = then(BackupLifecycle::Creating, timing.backup_starting / 2, transfer);
    fsx.backups.insert(&backup.id, backup.clone());
    call.account.timeline.schedule(call.now + timing.backup_starting / 2, &backup.id, start);
    backup
}

fn replay(call: &Call, token: &str) -> Result<Option<Backup>> {
    let fsx = &call.account.fsx;
    let Some((id, fingerprint)) = fsx.backup_tokens.get(token) else { return Ok(None) };
    let Some(backup) = fsx.backups.get(id) else { return Ok(None) };
    let stands = super::token_stands(call, *fingerprint, backup.created_at, backup.exists())?;
    Ok(stands.then(|| backup.clone()))
}

fn check_source(call: &Call, fs: &FileSystem) -> Result<()> {
    let fsx = &call.account.fsx;
    ensure!(
        fs.deployment_type().is_some_and(|kind| kind.starts_with("PERSISTENT")),
        "UnsupportedOperation",
        "Backups are supported only for persistent file systems."
    );
    ensure!(
        fs.lustre.iter().all(|it| it["DataRepositoryConfiguration"].is_null())
            && fsx.links_of(&fs.id).is_empty(),
        BAD_REQUEST,
        "Backups are not supported for file systems that are linked to a data repository."
    );
    ensure!(
        !fsx.backups.iter().any(|it| it.file_system.id == fs.id && it.is_in_progress()),
        "BackupInProgress",
        "Another backup is already under way."
    );
    let count = fsx.backups.iter().filter(|it| it.exists()).count();
    if let Some(quota) = fsx.quota_backups.filter(|quota| count >= *quota) {
        let message = format!("The account may have at most {quota} backups.");
        return Err(ApiError::new("ServiceLimitExceeded", message)
            .with("Limit", "TOTAL_USER_INITIATED_BACKUPS"));
    }
    Ok(())
}

pub(super) fn delete(call: &mut Call) -> Result<Value> {
    request::token(call.params)?;
    let mut backup = named(call)?;
    let (id, fsx) = (backup.id.clone(), &mut call.account.fsx);
    ensure!(!backup.is_in_progress(), "BackupInProgress", "{id} is still being made.");
    let is_restoring = |fs: &FileSystem| {
        fs.lifecycle == Lifecycle::Creating && fs.restored_from.as_ref() == Some(&id)
    };
    ensure!(
        !fsx.file_systems.iter().any(is_restoring),
        "BackupRestoring",
        "{id} is being restored."
    );
    backup.lifecycle = BackupLifecycle::Deleted;
    fsx.backups.insert(&id, backup);
    Ok(json!({ "BackupId": id, "Lifecycle": BackupLifecycle::Deleted }))
}

/// The file system that CreateFileSystemFromBackup asks for. What it leaves out has the defaults of
/// any create, but for the capacity and the version.
pub(super) fn restored(call: &mut Call) -> Result<FileSystem> {
    let Backup { id, lifecycle, file_system: source, .. } = named(call)?;
    ensure!(lifecycle == BackupLifecycle::Available, BAD_REQUEST, "{id} is not AVAILABLE.");
    let params = call.params.with_defaults([
        ("FileSystemType", Some(source.file_system_type.clone())),
        ("StorageCapacity", source.capacity_gib.map(|gib| gib.to_string())),
        ("FileSystemTypeVersion", source.version.clone()),
    ]);
    let (config, now) = (call.config, call.now);
    let fs =
        request::file_system(&mut Call { params: &params, config, account: call.account, now })?;
    let setting = |fs: &FileSystem, name| fs.lustre.as_ref().map(|it| it[name].clone());
    let matches = [
        ("StorageCapacity", fs.capacity_gib == source.capacity_gib),
        ("StorageType", fs.storage_type == source.storage_type),
        ("FileSystemTypeVersion", fs.version >= source.version),
    ];
    let fixed = FIXED.map(|name| (name, setting(&fs, name) == setting(&source, name)));
    for (name, is_right) in matches.into_iter().chain(fixed) {
        ensure!(is_right, BAD_REQUEST, "{name} does not match the backup's.");
    }
    Ok(FileSystem { restored_from: Some(id), ..fs })
}

fn named(call: &Call) -> Result<Backup> {
    let id = call.params.get("BackupId").unwrap_or_default();
    match call.account.fsx.backups.get(id).filter(|backup| backup.exists()) {
        Some(backup) => Ok(backup.clone()),
        None => refuse!(Backup::NOT_FOUND, "'{id}' does not exist."),
    }
}
