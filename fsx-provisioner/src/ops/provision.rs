//! A request's way to a volume: obtain a file system, record it, and follow it to its end.

use aws_tagging::TagFlags;
use provisioner_lib::{Error, ErrorKind, Verdict, Volume};
use tokio::time::Instant;

use super::{attempt::Provision, progress::Progress};
use crate::{
    fsx::Watch,
    model::{FileSystem, State},
    plan::{pv, tags},
};

/// How many file systems a request may lose. Each takes minutes, and is billed meanwhile.
const TRIES: u32 = 3;
/// Of AWS's reason for a failure, this much fits an event and a checkpoint in any script.
const REASON_CHARS: usize = 600;

/// How a creation ends.
enum Fate {
    Ready(Box<FileSystem>),
    Failed(String),
    Deleted,
}

impl Provision<'_> {
    /// Makes one try.
    ///
    /// The count of failures lives in the request's journal entry, which an
    /// [`Invalid`](ErrorKind::Invalid) error would close. So after a failure none is returned:
    /// the request stays open, also across restarts, until its class changes or its claim goes.
    pub async fn run(mut self, flags: &TagFlags) -> Result<Volume, Error> {
        if self.progress.failures >= TRIES {
            return Err(Error::retry(self.verdict()));
        }
        let (id, watch) = match self.request.checkpoint().storage_id {
            Some(id) => (id.clone(), self.fsx.watch(&id)),
            None => {
                let id = self.obtain(flags).await.map_err(|error| self.kept_open(error))?.id;
                self.request.save_checkpoint(|saved| saved.storage_id = Some(id.clone())).await?;
                (id.clone(), self.fsx.watch_after_change(&id))
            }
        };
        // A file system exists now, whatever goes wrong.
        self.finish(&id, watch, flags).await.map_err(Error::unknown)
    }

    async fn finish(&mut self, id: &str, watch: Watch, flags: &TagFlags) -> Result<Volume, Error> {
        let failure = match self.while_wanted(self.follow(id, watch)).await?? {
            Fate::Ready(fs) => return self.complete(*fs, flags).await,
            Fate::Deleted => {
                // Elsewhere, one that is alive and well cannot be found either.
                self.request.confirm().await?;
                format!("file system {id} was deleted before it had a PV")
            }
            Fate::Failed(reason) => {
                let failure = format!("file system {id} FAILED: {reason}");
                self.request.warn("FileSystemFailed", &failure);
                self.dispose_of(id, &failure).await?;
                failure
            }
        };
        self.fsx.inventory.remove(id);
        self.progress.failures += 1;
        (self.progress.token, self.progress.last_failure) = (None, failure);
        self.progress.save(self.request).await?;
        Err(Error::unknown(self.verdict()))
    }

    /// Does what only a file system that is available can have done to it.
    async fn complete(&mut self, fs: FileSystem, flags: &TagFlags) -> Result<Volume, Error> {
        let fs = self.grow_to_fit(fs).await?;
        self.link(&fs).await?;
        let volume = pv::describe(&fs);
        let volume = volume.ok_or_else(|| Error::unknown(format!("{} has no DNS name", fs.id)))?;
        // An adopted file system is not given up over a bad tag.
        let (_, records) = tags::for_volume(self.request, flags).unwrap_or_default();
        Ok(records.within(&fs.tags).write(volume))
    }

    /// Gets a failed file system out of the next try's way.
    async fn dispose_of(&mut self, id: &str, failure: &str) -> Result<(), Error> {
        let doubt = match self.request.may_remove(id).await? {
            Verdict::Remove(clearance) => return self.remove(&clearance).await.map(drop),
            Verdict::Keep(doubt) => doubt,
        };
        let reason = format!("{failure}; {doubt}, so it is kept");
        if self.request.is_held(id).await? {
            return Err(Error::unknown(reason));
        }
        self.request.leave_unresolved(id, &reason).await?;
        self.progress.kept.push(id.into());
        Ok(())
    }

    /// Waits with no deadline: importing a large bucket can take hours.
    async fn follow(&self, id: &str, watch: Watch) -> Result<Fate, Error> {
        let mut last_seen = Instant::now();
        let mut is_deleting = false;
        let mut reported = None;
        let fate = |fs: Option<&FileSystem>| {
            let Some(fs) = fs else {
                // To give up on one that is only late to show would be to make a second.
                let is_gone = is_deleting || last_seen.elapsed() >= self.fsx.timing.visibility_lag;
                return is_gone.then_some(Fate::Deleted);
            };
            self.vouch(fs);
            (last_seen, is_deleting) = (Instant::now(), fs.state == State::Deleting);
            let trouble = match &fs.state {
                State::Available if fs.dns_name.is_none() => Some("has no DNS name".to_owned()),
                State::Available => return Some(Fate::Ready(Box::new(fs.clone()))),
                State::Failed => {
                    return Some(Fate::Failed(fs.failure().chars().take(REASON_CHARS).collect()));
                }
                State::Troubled(state) => Some(format!("is {state}: {}", fs.failure())),
                State::Creating | State::Updating | State::Deleting => None,
            };
            if let Some(news) = trouble.as_ref().filter(|_| trouble != reported) {
                let message = format!("Waiting for file system {id}, which {news}");
                self.request.warn("FileSystemUnhealthy", &message);
            }
            reported = trouble;
            None
        };
        Ok(watch.until(fate).await?)
    }

    fn kept_open(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::Invalid if self.progress.failures > 0 => Error::retry(error),
            _ => error,
        }
    }

    fn verdict(&self) -> String {
        let Progress { failures, last_failure, kept, .. } = &self.progress;
        if *failures < TRIES {
            return format!("try {failures} of {TRIES}: {last_failure}");
        }
        let left = if kept.is_empty() { "nothing".into() } else { kept.join(", ") };
        format!(
            "gave up after {TRIES} tries, and left {left} behind; for more, change the \
             StorageClass or recreate the claim. The last: {last_failure}"
        )
    }
}
