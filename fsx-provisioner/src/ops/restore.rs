//! What a restore adds to a create: a look at its backup before, and perhaps growth afterwards.

use std::time::SystemTime;

use provisioner_lib::Error;

use super::attempt::Provision;
use crate::{
    fsx::Answer,
    model::{Backup, BackupState, Change, FileSystem, GIB, Kind, Progress, State},
    plan::restore,
};

impl Provision<'_> {
    /// The backup that the claim restores, if it does.
    pub(super) async fn backup(&self) -> Result<Option<Backup>, Error> {
        let Some(id) = restore::backup_id(self.request)? else { return Ok(None) };
        let backup = self.fsx.backups.by_id.get(id.into()).await.map_err(Error::retry)?;
        let backup = backup.ok_or_else(|| Error::invalid(format!("{id} does not exist")))?;
        match &backup.state {
            BackupState::Available => Ok(Some(Backup::clone(&backup))),
            BackupState::Failed(reason) => Err(Error::invalid(format!("{id} FAILED: {reason}"))),
            _ => Err(Error::wait(format!("{id} is not AVAILABLE yet"))),
        }
    }

    /// FSx restores a backup at its own size only, and the claim may ask for more.
    pub(super) async fn grow_to_fit(&self, fs: FileSystem) -> Result<FileSystem, Error> {
        let (id, claim) = (&fs.id, self.request.claim());
        let is_short = |fs: &FileSystem| fs.gib.is_some_and(|gib| gib * GIB < claim.bytes);
        let tier = fs.tier.as_ref().filter(|_| self.request.source().is_some() && is_short(&fs));
        let Some(tier) = tier else { return Ok(fs) };
        let gib = tier.round_up(claim.bytes, claim.limit_bytes)?;
        let message = format!("Growing {id} from its backup's size to {gib} GiB, all of it billed");
        self.request.inform("GrowingFileSystem", &message);

        let earlier = failure(&fs);
        if (fs.latest(Kind::Capacity).is_none() || earlier.is_some())
            && let Answer::Failed(error) =
                self.fsx.api.update(id, &Change::growth(gib), || self.request.confirm()).await?
        {
            return Err(Error::unknown(format!("{id} is restored, but cannot grow: {error}")));
        }
        let outcome = |now: Option<&FileSystem>| {
            let Some(now) = now.filter(|now| !matches!(now.state, State::Failed | State::Deleting))
            else {
                return Some(Err(Error::unknown(format!("{id} was lost while it grew"))));
            };
            // For a while describes go on showing the increase before ours.
            match failure(now).filter(|failure| Some(failure) != earlier.as_ref()) {
                Some((_, why)) => {
                    Some(Err(Error::unknown(format!("FSx failed to grow {id}: {why}"))))
                }
                None => (now.state == State::Available && !is_short(now)).then(|| Ok(now.clone())),
            }
        };
        self.while_wanted(self.fsx.watch_after_change(id).until(outcome)).await??
    }
}

/// When the latest increase was asked for, and why it failed, if it did.
fn failure(fs: &FileSystem) -> Option<(Option<SystemTime>, String)> {
    let growth = fs.latest(Kind::Capacity)?;
    let Progress::Failed(reason) = &growth.progress else { return None };
    Some((growth.requested, reason.clone()))
}
