//! Deleting a PV's volume, and what an unfinished provision left.

use provisioner_lib::{
    Abandoned, Clearance, Error, Provenance, ProvisionRequest, Verdict, aws::Class,
};

use super::region;
use crate::{
    ec2::{Answer, Ec2},
    model::{Place, State, Volume, place},
    plan::{self, in_tree},
};

/// As a checkpoint's data, a stored format: the request has sent one create and no more, and that
/// returned the checkpoint's volume.
pub const SOLE_CREATE: &str = "sole";

pub enum Removal {
    Removed,
    NotFound,
}

pub async fn delete(ec2: &Ec2, clearance: &Clearance) -> Result<Removal, Error> {
    let Answer::Failed(error) = ec2.api.delete(clearance).await? else {
        return Ok(Removal::Removed);
    };
    let is_missing =
        async || matches!(ec2.by_id.get(clearance.storage_id().into()).await, Ok(None));
    // EC2 says "not found" also of a volume that is too young, and a policy that goes by tags
    // denies any call about one that no longer exists.
    let may_be_gone =
        error.class() == Class::NotFound || error.code() == Some("UnauthorizedOperation");
    if may_be_gone && is_missing().await {
        return Ok(Removal::NotFound);
    }
    // It is already being deleted.
    if error.code() == Some("IncorrectState") && is_missing().await {
        return Ok(Removal::Removed);
    }
    Err(error.into_backend_error())
}

/// Tells the framework what a fresh description shows of a volume that bears the request's name.
pub fn vouch(request: &ProvisionRequest, volume: &Volume) {
    // Not for the state `error`, which a volume can reach after years of use.
    if volume.is_creating {
        request.vouch(&volume.id, Provenance::NeverUsable);
    } else if is_newer(volume, request) {
        request.vouch(&volume.id, Provenance::Made);
    }
}

pub fn is_newer(volume: &Volume, request: &ProvisionRequest) -> bool {
    volume.created.is_some_and(|time| request.predates(time))
}

pub async fn abandon(ec2: &Ec2, request: &ProvisionRequest) -> Result<Abandoned, Error> {
    let places = Place::all(&in_tree::topologies(request, true).unwrap_or_default());
    region::check_places(ec2, request, &places)?;
    let named = ec2.by_name.get(request.volume_name().into()).await?;
    let mut volumes = named.as_deref().cloned().unwrap_or_default();
    let known = request.checkpoint().storage_id;
    if let Some(id) = known.filter(|id| volumes.iter().all(|volume| volume.id != *id)) {
        volumes.extend(ec2.by_id.get(id).await?.as_deref().cloned());
    }
    volumes.iter().for_each(|volume| vouch(request, volume));
    if let Some(volume) = volumes.iter().find(|volume| volume.state == State::Creating) {
        return Err(Error::wait(format!("{} will be deleted once EC2 has created it", volume.id)));
    }
    let own = own_volume(request, &places, &volumes).await?;
    let strays = volumes.iter().filter(|volume| own.is_none_or(|own| own.id != volume.id));
    remove_strays(ec2, request, strays).await?;
    let Some(own) = own else { return Ok(Abandoned::Absent) };
    Ok(match discard(ec2, request, own).await? {
        Some(doubt) => Abandoned::CannotTell(format!("{} is kept: {doubt}", own.id)),
        None if request.checkpoint().data.as_deref() == Some(SOLE_CREATE) => Abandoned::NothingLeft,
        None => Abandoned::Removed,
    })
}

/// The one in the checkpoint or, if a reply was lost, the only one that the call can have made.
pub async fn own_volume<'a>(
    request: &ProvisionRequest,
    places: &[Place],
    volumes: &'a [Volume],
) -> Result<Option<&'a Volume>, Error> {
    if let Some(id) = request.checkpoint().storage_id {
        return Ok(volumes.iter().find(|volume| volume.id == id));
    }
    let fits = |volume: &&Volume| {
        is_newer(volume, request) && place::allows(places, volume) && has_source(volume, request)
    };
    let [sole] = volumes.iter().filter(fits).collect::<Vec<_>>()[..] else { return Ok(None) };
    request.save_checkpoint(|checkpoint| checkpoint.storage_id = Some(sole.id.clone())).await?;
    Ok(Some(sole))
}

/// Backup tools copy tags to the volumes that they restore.
fn has_source(volume: &Volume, request: &ProvisionRequest) -> bool {
    plan::source(request).as_ref() == Ok(&volume.source)
}

/// A stray that stays is reported, and does not hold the claim up.
pub async fn remove_strays(
    ec2: &Ec2,
    request: &ProvisionRequest,
    strays: impl Iterator<Item = &Volume>,
) -> Result<(), Error> {
    for stray in strays {
        let what = format!("{} in {}, left by an earlier attempt", stray.id, stray.zone);
        let reason = match discard(ec2, request, stray).await {
            Ok(None) => {
                request.inform("StrayVolumeDeleted", &format!("Deleted {what}"));
                continue;
            }
            Ok(Some(doubt)) => doubt,
            Err(error) => error.to_string(),
        };
        let kept = format!("Keeping {what}: {reason}");
        request.warn("StrayVolumeKept", &format!("{kept}. Delete it if it is not needed"));
        request.leave_unresolved(&stray.id, &kept).await?;
    }
    Ok(())
}

/// Deletes a volume that bears the request's name, or says why that is not safe.
pub async fn discard(
    ec2: &Ec2,
    request: &ProvisionRequest,
    volume: &Volume,
) -> Result<Option<String>, Error> {
    let is_known = request.checkpoint().storage_id.as_ref() == Some(&volume.id);
    let doubt = if volume.is_attached {
        "it is attached to an instance"
    } else if !is_known && !has_source(volume, request) {
        "it was filled from another source than the claim's"
    } else if volume.created.is_none_or(|time| request.is_long_after(time)) {
        "it is over an hour older than the request, and may have been used"
    } else {
        return match request.may_remove(&volume.id).await? {
            Verdict::Remove(clearance) => delete(ec2, &clearance).await.map(|_| None),
            Verdict::Keep(doubt) => Ok(Some(doubt)),
        };
    };
    Ok(Some(doubt.into()))
}
