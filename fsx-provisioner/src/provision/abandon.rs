//! Removing what a request left.

use provisioner_lib::{Abandoned, Error};

use super::Provision;
use crate::{file_system::FileSystem, remove::Removal};

impl Provision<'_> {
    /// The request's file system is the one in its checkpoint or, if a reply was lost, the only
    /// one with its tag. Any other with that tag may be someone's copy, so it is reported and kept.
    pub async fn abandon(self) -> Result<Abandoned, Error> {
        let recorded = self.request.checkpoint().storage_id;
        let is_settled = recorded.is_some() || self.progress.is_between_tries();
        if !is_settled {
            self.fsx.list_afresh().await?;
        }
        let tagged = self.fsx.tagged(self.request.volume_name()).await?;
        let is_old =
            |fs: &&FileSystem| fs.created.is_some_and(|time| self.request.is_long_after(time));
        if let Some(old) = tagged.iter().find(is_old) {
            return Ok(Abandoned::CannotTell(format!(
                "file system {} is over an hour older than the request, and may have been used",
                old.id
            )));
        }
        let mut others: Vec<_> = tagged.into_iter().map(|fs| fs.id).collect();
        let sole = others.first().filter(|_| !is_settled && others.len() == 1).cloned();
        let outcome = match recorded.or(sole) {
            None if is_settled => Abandoned::Removed,
            None => Abandoned::Absent,
            Some(id) if self.request.is_held(&id).await? => {
                return Ok(Abandoned::CannotTell(format!("a PV holds file system {id}")));
            }
            Some(id) => {
                others.retain(|other| *other != id);
                match self.remove(&id).await? {
                    Removal::Removed => Abandoned::Removed,
                    Removal::NotFound => Abandoned::Absent,
                }
            }
        };
        if others.is_empty() {
            return Ok(outcome);
        }
        Ok(Abandoned::CannotTell(format!(
            "these file systems are tagged for the claim, but may not be ours: {}",
            others.join(", ")
        )))
    }
}
