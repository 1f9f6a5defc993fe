//! Deleting a PV's volume, and what an unfinished provision left.

use provisioner_lib::{Abandoned, Error, ProvisionRequest, aws::Class};

use crate::{
    ec2::{Ec2, State, Volume},
    in_tree,
    placement::{self, Place},
    spec::Source,
};

/// Deletes a volume, if `confirm` still agrees once the limiter has let the call through.
pub async fn delete<C: Future<Output = Result<(), Error>>>(
    ec2: &Ec2,
    id: &str,
    confirm: impl FnMut() -> C,
) -> Result<(), Error> {
    let Err(error) = ec2.api.delete(id, confirm).await? else { return Ok(()) };
    // EC2 says the first of a volume that is too young, and the second of one being deleted.
    // A policy that goes by tags can give the third for one that no longer exists.
    let may_be_gone = error.class() == Class::NotFound
        || matches!(error.code(), Some("IncorrectState" | "UnauthorizedOperation"));
    if may_be_gone && matches!(ec2.by_id.get(id.into()).await, Ok(None)) {
        return Ok(());
    }
    Err(error.into_backend_error())
}

pub async fn abandon(ec2: &Ec2, request: &ProvisionRequest) -> Result<Abandoned, Error> {
    let named = ec2.by_name.get(request.volume_name().into()).await?;
    let mut volumes = named.as_deref().cloned().unwrap_or_default();
    let known = request.checkpoint().storage_id;
    if let Some(id) = known.filter(|id| volumes.iter().all(|volume| volume.id != *id)) {
        volumes.extend(ec2.by_id.get(id).await?.as_deref().cloned());
    }
    if let Some(volume) = volumes.iter().find(|volume| volume.state == State::Creating) {
        return Err(Error::wait(format!("{} will be deleted once EC2 has created it", volume.id)));
    }
    let mut kept = Vec::new();
    for volume in &volumes {
        let doubt = discard(ec2, request, volume).await?;
        kept.extend(doubt.map(|doubt| format!("{} is kept: {doubt}", volume.id)));
    }
    if !kept.is_empty() {
        return Ok(Abandoned::CannotTell(kept.join("; ")));
    }
    // A volume in another zone was not this request's last, which may be yet to show.
    let places = Place::all(&in_tree::topologies(request).unwrap_or_default());
    let is_found = volumes.iter().any(|volume| placement::allows(&places, volume));
    Ok(if is_found { Abandoned::Removed } else { Abandoned::Absent })
}

/// Deletes a volume that bears the request's name, or says why that is not safe.
pub async fn discard(
    ec2: &Ec2,
    request: &ProvisionRequest,
    volume: &Volume,
) -> Result<Option<&'static str>, Error> {
    let is_known = request.checkpoint().storage_id.as_ref() == Some(&volume.id);
    let is_young = volume.created.is_some_and(|time| !request.is_long_after(time));
    let doubt = if volume.is_attached {
        "it is attached to an instance"
    } else if !is_known && Source::of(request).as_ref() != Ok(&volume.source) {
        // Backup tools copy tags to the volumes that they restore.
        "it was filled from another source than the claim's"
    } else if !is_young {
        "it is over an hour older than the request, and may have been used"
    } else if request.is_held(&volume.id).await? {
        "a PV holds it"
    } else {
        let confirm = || async {
            request.confirm().await?;
            match request.is_held(&volume.id).await? {
                true => Err(Error::retry(format!("a PV has come to hold {}", volume.id))),
                false => Ok(()),
            }
        };
        return delete(ec2, &volume.id, confirm).await.map(|()| None);
    };
    Ok(Some(doubt))
}
