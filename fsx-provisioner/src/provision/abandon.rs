//! Removing what a request left.

use std::time::Duration;

use provisioner_lib::{Abandoned, Error};

use super::Provision;
use crate::{file_system::FileSystem, remove::Removal};

/// A cluster that is restored from a backup can show a claim as unbound whose file system has
/// since been filled. One that the stock controller only began is no older than this.
const YOUTH: Duration = Duration::from_secs(3600);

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
        let lead = |fs: &&FileSystem| self.request.created().duration_since(fs.created?).ok();
        if let Some(old) = tagged.iter().find(|fs| lead(fs).is_some_and(|lead| lead > YOUTH)) {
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
