//! Taking, following and deleting backups.
//!
//! Backup tools resume writes as soon as a snapshot has its handle and time. AWS does not say when
//! a backup's contents are fixed, so the framework hears of one only once it is being transferred.

use std::time::Duration;

use aws_tagging::TagFlags;
use provisioner_lib::{
    Clearance, Error, Snapshot, SnapshotRequest,
    aws::{self, Class, Tags, is_id},
    cloud::CallError,
};
use tokio::time::Instant;

use crate::{
    fsx::{Answer, Fsx},
    model::{Backup, BackupState, FileSystem, GIB, State},
    plan::backup,
};

pub async fn take(
    fsx: &Fsx,
    request: &SnapshotRequest,
    flags: &TagFlags,
) -> Result<Snapshot, Error> {
    let tags = backup::own_tags(request, flags)?;
    let tags = backup::with_inherited(tags, &source(fsx, request.volume_id()).await?);
    let made = create(fsx, request, &tags).await?;
    // A backup exists now, whatever goes wrong.
    let began = Instant::now();
    let once_fixed = |backup: Option<&Backup>| match backup {
        Some(backup) => (backup.state != BackupState::Starting).then(|| Ok(describe(backup))),
        None => (began.elapsed() >= fsx.timing.visibility_lag)
            .then(|| Err(Error::unknown(format!("{} has vanished", made.id)))),
    };
    let watch = fsx.backups.by_id.watch(made.id.clone()).after(fsx.timing.poll_interval);
    watch.until(once_fixed).await?
}

/// The file system, if FSx would back it up now.
async fn source(fsx: &Fsx, id: &str) -> Result<FileSystem, Error> {
    if !is_id("fs", id) {
        return Err(Error::invalid(format!(
            "{id:?} is not a file system's id, so it has no backups"
        )));
    }
    let (fs, links) = tokio::join!(fsx.watch(id).until(|fs| Some(fs.cloned())), fsx.links.of(id));
    let fs =
        fs.map_err(failed_look)?.ok_or_else(|| Error::invalid(format!("{id} does not exist")))?;
    // If links cannot be described, FSx judges.
    backup::check_source(&fs, links.is_ok_and(|links| !links.is_empty()))?;
    match fs.state {
        State::Available => Ok(fs),
        State::Creating | State::Updating => {
            Err(Error::wait(format!("{id} will be backed up once it is AVAILABLE")))
        }
        _ => Err(Error::retry(format!("{id} is not AVAILABLE: {}", fs.failure()))),
    }
}

/// The framework has looked for what the token made. So if that is spent, another will do.
async fn create(fsx: &Fsx, request: &SnapshotRequest, tags: &Tags) -> Result<Backup, Error> {
    let mut token = backup::token(request);
    loop {
        let may_be_spent = token.is_some();
        match fsx.api.create_backup(request, tags, token.take()).await? {
            Answer::Done(Some(backup)) => return Ok(backup),
            Answer::Done(None) if may_be_spent => {}
            Answer::Done(None) => return Err(Error::unknown("CreateBackup named no backup")),
            Answer::Failed(error) if error.class() == Class::TokenMismatch && may_be_spent => {}
            Answer::Failed(error) => return Err(refusal(error)),
        }
    }
}

pub async fn find(fsx: &Fsx, request: &SnapshotRequest) -> Result<Vec<Snapshot>, Error> {
    let id = request.volume_id();
    if !is_id("fs", id) {
        return Ok(Vec::new());
    }
    let all = fsx.backups.by_file_system.get(id.into()).await.map_err(failed_look)?;
    let all = all.iter().flat_map(|all| all.iter());
    let own = all.filter(|it| it.request_name() == Some(request.name()) && !it.is_copy);
    own.map(|backup| match backup.state {
        BackupState::Starting => Err(Error::wait(format!("FSx is starting {}", backup.id))),
        _ => Ok(describe(backup)),
    })
    .collect()
}

pub async fn look_up(fsx: &Fsx, id: &str) -> Result<Option<Snapshot>, Error> {
    if !is_id("backup", id) {
        return Err(Error::invalid(format!("{id:?} is not the id of an FSx backup")));
    }
    Ok(fsx.backups.by_id.get(id.into()).await.map_err(failed_look)?.as_deref().map(describe))
}

pub async fn delete(fsx: &Fsx, clearance: &Clearance) -> Result<(), Error> {
    if !is_id("backup", clearance.storage_id()) {
        return Ok(());
    }
    match fsx.api.delete_backup(clearance).await? {
        Answer::Failed(error) if error.class() != Class::NotFound => Err(refusal(error)),
        _ => Ok(()),
    }
}

fn describe(backup: &Backup) -> Snapshot {
    let mut snapshot = Snapshot::new(&backup.id, &backup.file_system_id, backup.created)
        .look_again_after(Duration::ZERO);
    if let Some(gib) = backup.gib() {
        snapshot = snapshot.bytes(gib * GIB);
    }
    match &backup.state {
        BackupState::Starting => snapshot.pending("not begun"),
        BackupState::Transferring(progress) => snapshot.pending(progress),
        BackupState::Available => snapshot,
        BackupState::Failed(reason) => snapshot.failed(reason),
    }
}

/// An invalid error goes into the content's status, and so is for what a person must mend.
fn refusal(error: aws::Error) -> Error {
    match error.class() {
        Class::Busy => Error::wait(error),
        Class::Quota | Class::NotFound | Class::TokenMismatch => Error::invalid(error),
        _ => lack_of_permission(&error).unwrap_or_else(|| error.into_backend_error()),
    }
}

/// A look-up makes nothing, however it fails.
fn failed_look(error: CallError<aws::Error>) -> Error {
    error.cause().and_then(lack_of_permission).unwrap_or_else(|| Error::retry(error))
}

fn lack_of_permission(error: &aws::Error) -> Option<Error> {
    (error.code() == Some("AccessDeniedException"))
        .then(|| Error::invalid(format!("{error}; allow fsx:{} in the IAM policy", error.action())))
}
