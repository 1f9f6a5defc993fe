//! Snapshots as copies. Each is a directory beside the volumes, named after its request, which holds
//! the files under `data` and the volume's handle in `volume`.

use std::{
    io::{self, ErrorKind::NotFound},
    path::{Path, PathBuf},
};

use provisioner_lib::{Error, Snapshot};
use tokio::{fs, process::Command};

/// A handle may have been typed by hand, and must lead nowhere else.
pub fn directory(root: &Path, id: &str) -> Result<PathBuf, Error> {
    let is_name = id.starts_with("snapshot-") && !id.contains(['/', '.']);
    is_name
        .then(|| root.join(id))
        .ok_or_else(|| Error::invalid(format!("{id:?} is not a snapshot's name")))
}

/// The copy is not of one moment, so stop the volume's writers first.
pub async fn take(volume: &Path, volume_id: &str, snapshot: &Path) -> Result<(), Error> {
    if !fs::symlink_metadata(volume).await.is_ok_and(|it| it.is_dir()) {
        return Err(Error::invalid(format!("{volume:?} is not a volume's directory")));
    }
    let draft = fresh_draft(snapshot).await?;
    fs::create_dir(&draft).await?;
    fs::write(draft.join("volume"), volume_id).await?;
    copy(volume, &draft.join("data")).await?;
    Ok(fs::rename(draft, snapshot).await?)
}

pub async fn describe(snapshot: &Path, id: &str) -> Result<Option<Snapshot>, Error> {
    let record = snapshot.join("volume");
    let Some(volume_id) = unless_gone(fs::read_to_string(&record).await)? else { return Ok(None) };
    Ok(Some(Snapshot::new(id, volume_id, fs::metadata(record).await?.modified()?)))
}

/// A volume that exists was restored by an earlier call, and may have been written to since.
pub async fn restore(snapshot: &Path, volume: &Path) -> Result<(), Error> {
    if !fs::try_exists(volume).await? {
        let draft = fresh_draft(volume).await?;
        copy(&snapshot.join("data"), &draft).await?;
        fs::rename(draft, volume).await?;
    }
    Ok(())
}

pub async fn remove(directory: &Path) -> io::Result<()> {
    unless_gone(fs::remove_dir_all(directory).await).map(drop)
}

/// A copy gets its name only when it is whole. This removes what a crash left of one.
pub async fn fresh_draft(directory: &Path) -> io::Result<PathBuf> {
    let draft = directory.with_extension("draft");
    remove(&draft).await.map(|()| draft)
}

async fn copy(from: &Path, to: &Path) -> Result<(), Error> {
    let output = Command::new("cp").arg("-a").args([from, to]).kill_on_drop(true).output().await?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    output.status.success().then_some(()).ok_or_else(|| Error::unknown(complaint.trim()))
}

fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == NotFound { Ok(None) } else { Err(error) })
}
