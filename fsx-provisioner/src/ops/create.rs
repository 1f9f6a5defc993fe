//! Getting a request one file system, and never two.
//!
//! The token alone is not enough: AWS may forget it after five minutes. The tag alone is not
//! enough either: a listing may miss a new file system. Each covers the other's gap.

use std::time::Duration;

use aws_tagging::TagFlags;
use provisioner_lib::{
    Error,
    aws::{self, Class},
};
use tokio::time::sleep;

use super::attempt::Provision;
use crate::{
    fsx::Answer,
    model::{FileSystem, GIB, Order, State},
    plan,
};

/// A file system that a create's reply dates further back than this was made by an earlier call.
const FRESH_REPLY: Duration = Duration::from_secs(60);

impl Provision<'_> {
    /// Finds or creates the file system, and tells the claim's owner.
    pub(super) async fn obtain(&mut self, flags: &TagFlags) -> Result<FileSystem, Error> {
        let (fs, verb) = match self.adopt().await? {
            Some(fs) => (fs, "Resuming the creation of"),
            None => (self.create(flags).await?, "Creating"),
        };
        let message = format!("{verb} file system {}, which takes several minutes", fs.id);
        self.request.inform("CreatingFileSystem", &message);
        let asked = self.request.claim().bytes;
        if let Some(gib) = fs.gib.filter(|gib| gib * GIB > asked) {
            let asked = (asked as f64 / GIB as f64 * 100.0).floor() / 100.0;
            let message = format!(
                "The claim asks for {asked} GiB, but the next size that FSx offers is {gib} GiB, \
                 and all of that is billed for {}",
                fs.id
            );
            self.request.inform("CapacityRoundedUp", &message);
        }
        if fs.is_elastic() {
            let message = format!(
                "File system {} has no size: the claim's request limits nothing, and whatever is \
                 stored is billed",
                fs.id
            );
            self.request.inform("CapacityUnlimited", &message);
        }
        Ok(fs)
    }

    /// What an earlier call made, or the stock controller before we took over.
    async fn adopt(&self) -> Result<Option<FileSystem>, Error> {
        let mut tagged = self.tagged().await?.into_iter();
        let Some(fs) = tagged.next() else { return Ok(None) };
        if self.request.is_held(&fs.id).await? {
            return Err(Error::retry(format!(
                "file system {} is tagged for this claim, but another PV holds it",
                fs.id
            )));
        }
        for other in tagged.filter(|other| other.state != State::Deleting) {
            let message = format!(
                "File system {} is also tagged for this claim, which will use {}. Delete it if \
                 nothing needs it: it is billed",
                other.id, fs.id
            );
            self.request.warn("DuplicateFileSystem", &message);
            let reason = format!("file system {} has the same tag as {}", other.id, fs.id);
            self.request.leave_unresolved(&other.id, &reason).await?;
        }
        Ok(Some(fs))
    }

    async fn create(&mut self, flags: &TagFlags) -> Result<FileSystem, Error> {
        let backup = self.backup().await?;
        let (order, network) = plan::order(self.request, flags, backup.as_ref())?;
        let subnet = network.subnet_for(self.request.node())?;
        self.check_may_link().await?;
        let is_first_try = self.request.generation() == 0 && self.progress.failures == 0;
        let name = is_first_try.then(|| self.request.volume_name().to_owned());
        if let Some(token) = self.progress.token.clone().or(name) {
            if self.request.is_replay() && !std::mem::replace(&mut self.progress.resent, true) {
                self.progress.save(self.request).await?;
            }
            let mismatch = match self.send(&order, subnet, &token).await? {
                Answer::Done(fs) => return Ok(fs),
                Answer::Failed(error) if error.class() == Class::TokenMismatch => error,
                Answer::Failed(error) => return Err(error.into_backend_error()),
            };
            if let Some(fs) = self.look_behind(&mismatch).await.map_err(Error::unknown)? {
                return Ok(fs);
            }
        }
        // Random, since a count that restarts with the process could repeat a spent token.
        let token = format!("{}-{:016x}", self.request.volume_name(), fastrand::u64(..));
        self.progress.token = Some(token.clone());
        self.progress.save(self.request).await?;
        match self.send(&order, subnet, &token).await? {
            Answer::Done(fs) => Ok(fs),
            Answer::Failed(error) if error.class() == Class::TokenMismatch => {
                Err(Error::invalid(error))
            }
            Answer::Failed(error) => Err(error.into_backend_error()),
        }
    }

    /// FSx has one code for a token that made a file system with other parameters, for a spent
    /// token and for a bad combination. Only a listing, once it must be true, rules out the first.
    async fn look_behind(&self, mismatch: &aws::Error) -> Result<Option<FileSystem>, Error> {
        self.fsx.list_afresh().await?;
        if let Some(fs) = self.adopt().await? {
            return Ok(Some(fs));
        }
        let lag = self.fsx.timing.visibility_lag;
        let message = format!("{mismatch}; waiting {lag:?} in case an earlier call made something");
        self.request.warn("ProvisioningFailed", &message);
        self.while_wanted(sleep(lag)).await?;
        self.fsx.list_afresh().await?;
        self.adopt().await
    }

    async fn send(
        &self,
        order: &Order,
        subnet: &str,
        token: &str,
    ) -> Result<Answer<FileSystem>, Error> {
        let name = self.request.volume_name();
        // The wait in the limiter may have outlasted the token, or the claim.
        let check = || async {
            if let Some(fs) = self.tagged().await?.first() {
                return Err(Error::wait(format!("file system {} has come to light", fs.id)));
            }
            self.request.confirm().await
        };
        let creation = self.fsx.inventory.creating(name);
        match self.fsx.api.create(order, subnet, token, check).await {
            Ok(Answer::Done(fs)) => {
                let fs = fs.ok_or_else(|| Error::unknown("FSx's reply named no file system"))?;
                creation.created(fs.clone());
                // The reply to a replayed token may describe the file system as it once was.
                if fs.created.is_some_and(|time| time.elapsed().unwrap_or_default() < FRESH_REPLY) {
                    self.vouch(&fs);
                }
                Ok(Answer::Done(fs))
            }
            // Left unsettled, the creation makes the next look-up wait for a listing.
            Ok(Answer::Failed(error)) if error.may_have_taken_effect() => Ok(Answer::Failed(error)),
            Ok(Answer::Failed(error)) => {
                creation.refused();
                Ok(Answer::Failed(error))
            }
            Err(refusal) => {
                creation.refused();
                Err(refusal)
            }
        }
    }
}
