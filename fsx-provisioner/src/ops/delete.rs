//! Deleting a file system, and seeing that it is gone.

use provisioner_lib::{Clearance, Error, aws::Class};
use tokio::time::Instant;

use crate::{
    fsx::{Answer, Fsx},
    model::{FileSystem, LinkState, State},
};

#[derive(PartialEq)]
pub enum Removal {
    Removed,
    /// FSx doesn't know the id, which for a very new file system proves nothing.
    NotFound,
}

/// `announce` runs once FSx has taken the deletion on.
pub async fn remove(
    fsx: &Fsx,
    clearance: &Clearance,
    announce: impl FnOnce(),
) -> Result<Removal, Error> {
    let id = clearance.storage_id();
    let removal = begin(fsx, clearance).await?;
    if removal == Removal::Removed {
        announce();
        wait_until_gone(fsx, id).await?;
        fsx.inventory.remove(id);
    }
    Ok(removal)
}

/// FSx may refuse a file system that is CREATING or already DELETING, with the code that it gives
/// any bad request. So the state decides what a refusal means.
async fn begin(fsx: &Fsx, clearance: &Clearance) -> Result<Removal, Error> {
    let id = clearance.storage_id();
    let mut was_at_rest = false;
    loop {
        let refusal = match fsx.api.delete(clearance).await? {
            Answer::Done(()) => return Ok(Removal::Removed),
            Answer::Failed(error) if error.class() == Class::NotFound => {
                return Ok(Removal::NotFound);
            }
            Answer::Failed(error) if error.class() == Class::Invalid => error,
            Answer::Failed(error) => return Err(error.into_backend_error()),
        };
        let once_created = |fs: Option<&FileSystem>| {
            Some(fs.map(|fs| fs.state.clone())).filter(|state| *state != Some(State::Creating))
        };
        match fsx.watch(id).until(once_created).await? {
            None => return Ok(Removal::NotFound),
            Some(State::Deleting) => return Ok(Removal::Removed),
            // Such as a running data repository task, which ends by itself.
            Some(_) if was_at_rest => return Err(Error::retry(refusal)),
            Some(_) => was_at_rest = true,
        }
        if refusal.message().to_lowercase().contains("association") {
            unlink(fsx, clearance).await?;
        }
    }
}

/// AWS does not say whether links go with their file system, so they are deleted if it asks.
async fn unlink(fsx: &Fsx, clearance: &Clearance) -> Result<(), Error> {
    loop {
        let links = fsx.links.of(clearance.storage_id()).await?;
        let Some(link) = links.first() else { return Ok(()) };
        if links.iter().all(|link| link.state != LinkState::Changing)
            && let Answer::Failed(error) =
                fsx.api.delete_link(&link.id, || clearance.confirm()).await?
            && error.class() != Class::NotFound
        {
            return Err(Error::retry(error));
        }
    }
}

async fn wait_until_gone(fsx: &Fsx, id: &str) -> Result<(), Error> {
    let began = Instant::now();
    let outcome = |fs: Option<&FileSystem>| match fs {
        None => Some(Ok(())),
        Some(fs) if fs.state == State::Deleting => None,
        Some(_) if began.elapsed() < fsx.timing.visibility_lag => None,
        Some(fs) => {
            Some(Err(Error::retry(format!("FSx has stopped deleting {id}: {}", fs.failure()))))
        }
    };
    fsx.watch_after_change(id).until(outcome).await?
}
