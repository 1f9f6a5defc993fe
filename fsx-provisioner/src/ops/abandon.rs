//! Removing what a request left.

use provisioner_lib::{Abandoned, Error, Verdict};

use super::{attempt::Provision, delete::Removal};
use crate::model::{FileSystem, State};

impl Provision<'_> {
    /// The request's file system is the one in its checkpoint or, if a reply was lost, the only
    /// one with its tag. Any other with that tag may be someone's copy, so it is reported and kept.
    pub async fn abandon(self) -> Result<Abandoned, Error> {
        let recorded = self.request.checkpoint().storage_id;
        let is_settled = recorded.is_some() || self.progress.is_between_tries();
        if !is_settled {
            self.fsx.list_afresh().await?;
        }
        let tagged = self.tagged().await?;
        let is_old =
            |fs: &&FileSystem| fs.created.is_some_and(|time| self.request.is_long_after(time));
        if let Some(old) = tagged.iter().find(is_old) {
            return Ok(Abandoned::CannotTell(format!(
                "file system {} is over an hour older than the request, and may have been used",
                old.id
            )));
        }
        let sole = match &tagged[..] {
            [fs] if !is_settled && fs.created.is_some_and(|time| self.request.predates(time)) => {
                self.request
                    .save_checkpoint(|saved| saved.storage_id = Some(fs.id.clone()))
                    .await?;
                Some(fs.id.clone())
            }
            _ => None,
        };
        let own = recorded.or(sole);
        let outcome = match &own {
            Some(id) => self.discard(id).await?,
            None if is_settled => self.removed(),
            None => Abandoned::Absent,
        };
        let others = tagged.iter().filter(|fs| Some(&fs.id) != own.as_ref());
        let others: Vec<_> = others.map(|fs| fs.id.as_str()).collect();
        if others.is_empty() {
            return Ok(outcome);
        }
        let kept = match outcome {
            Abandoned::CannotTell(doubt) => format!("{doubt}; "),
            _ => String::new(),
        };
        Ok(Abandoned::CannotTell(format!(
            "{kept}these file systems are tagged for the claim, but may not be ours: {}",
            others.join(", ")
        )))
    }

    async fn discard(&self, id: &str) -> Result<Abandoned, Error> {
        let mut verdict = self.request.may_remove(id).await?;
        if let Verdict::Keep(_) = verdict {
            let Some(fs) = self.fsx.watch(id).until(|fs| Some(fs.cloned())).await? else {
                return Ok(Abandoned::Absent);
            };
            if fs.state == State::Deleting {
                return Err(Error::wait(format!("file system {id} is being deleted")));
            }
            self.vouch(&fs);
            verdict = self.request.may_remove(id).await?;
        }
        Ok(match verdict {
            Verdict::Remove(clearance) => match self.remove(&clearance).await? {
                Removal::Removed => self.removed(),
                Removal::NotFound => Abandoned::Absent,
            },
            Verdict::Keep(doubt) => {
                Abandoned::CannotTell(format!("file system {id} is kept: {doubt}"))
            }
        })
    }

    fn removed(&self) -> Abandoned {
        if self.progress.resent { Abandoned::Removed } else { Abandoned::NothingLeft }
    }
}
