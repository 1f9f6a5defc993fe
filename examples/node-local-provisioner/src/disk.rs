//! The directories, and what they take of the budget.
//!
//! A directory's name has its size, as in `pvc-<UID>_1073741824`. So one `mkdir` both makes it and
//! charges for it, and a crash cannot come between the two.

use std::{
    io,
    path::{Path, PathBuf},
};

use tokio::fs;

pub struct Directory {
    pub path: PathBuf,
    pub volume: String,
    pub bytes: u64,
}

pub struct Disk {
    root: PathBuf,
    budget: u64,
}

impl Disk {
    pub fn new(root: &Path, budget: u64) -> Self {
        Self { root: root.into(), budget }
    }

    pub fn path(&self, volume: &str, bytes: u64) -> PathBuf {
        self.root.join(format!("{volume}_{bytes}"))
    }

    /// `None` for a path that is not a volume's.
    pub fn directory(&self, path: &Path) -> Option<Directory> {
        let (volume, bytes) = path.file_name()?.to_str()?.split_once('_')?;
        let bytes = bytes.parse().ok()?;
        (volume.starts_with("pvc-") && self.path(volume, bytes) == path).then(|| Directory {
            path: path.into(),
            volume: volume.into(),
            bytes,
        })
    }

    pub async fn directories(&self) -> io::Result<Vec<Directory>> {
        let (mut entries, mut found) = (fs::read_dir(&self.root).await?, Vec::new());
        while let Some(entry) = entries.next_entry().await? {
            found.extend(self.directory(&entry.path()));
        }
        Ok(found)
    }

    pub async fn free(&self) -> io::Result<u64> {
        Ok(self
            .directories()
            .await?
            .iter()
            .fold(self.budget, |free, it| free.saturating_sub(it.bytes)))
    }
}
