//! Taking, following and deleting snapshots.

use std::time::Duration;

use provisioner_lib::{
    Clearance, Error, Snapshot, SnapshotRequest,
    aws::{self, Class, is_id},
    cloud::CallError,
};

use super::snapshot_tags;
use crate::{
    ec2::{Answer, Ec2},
    model::{self, GIB, GroupCut, SNAPSHOT_SPACING, SnapshotOrder, SnapshotState},
    plan::{VolumeFlags, group, snapshot_order},
};

const TOO_SOON: &str = "SnapshotCreationPerVolumeRateExceeded";

/// One call, for a single volume or a group.
pub async fn take(
    ec2: &Ec2,
    request: &SnapshotRequest,
    flags: &VolumeFlags,
) -> Result<Vec<Snapshot>, Error> {
    let volumes = request.volume_ids();
    if let Some(id) = volumes.iter().find(|id| !is_id("vol", id)) {
        return Err(Error::invalid(format!(
            "{id:?} is not the id of an EBS volume, so it has no snapshots"
        )));
    }
    let (mut order, dropped) = snapshot_order(request, flags)?;
    if let Some(wait) = ec2.spacing.wait_for(volumes) {
        return Err(too_soon(wait));
    }
    check_zones(ec2, &order).await?;
    snapshot_tags::add_common(ec2, request, &flags.tags.listed(), &mut order.tags).await?;
    dropped
        .iter()
        .for_each(|problem| request.warn("InvalidTag", &format!("Leaving out a tag: {problem}")));

    let answer = match request.is_group() {
        true => ec2.api.create_snapshots(&plan_group(ec2, volumes).await?, &order, request).await?,
        false => ec2.api.create_snapshot(&order, request).await?,
    };
    match answer {
        Answer::Done(made) if made.iter().all(|it| is_id("snap", &it.id)) => {
            ec2.spacing.hold(volumes, ec2.snapshot_spacing);
            Ok(made.iter().map(describe).collect())
        }
        Answer::Done(_) => Err(Error::unknown("EC2's reply named no snapshot")),
        Answer::Failed(error) if error.code() == Some(TOO_SOON) => {
            ec2.spacing.hold(volumes, SNAPSHOT_SPACING);
            Err(too_soon(SNAPSHOT_SPACING))
        }
        Answer::Failed(error) => {
            if error.may_have_taken_effect() || error.class() == Class::Busy {
                ec2.spacing.hold(volumes, ec2.snapshot_spacing);
            }
            Err(refusal(error))
        }
    }
}

fn too_soon(wait: Duration) -> Error {
    Error::wait(format!("EC2 takes one snapshot of a volume every 15 s ({TOO_SOON})"))
        .retry_after(wait)
}

/// A mistyped zone is refused before the cut. If the zones cannot be listed, EC2 judges them later.
async fn check_zones(ec2: &Ec2, order: &SnapshotOrder) -> Result<(), Error> {
    let wanted = &order.fast_restore_zones;
    if !wanted.is_empty()
        && let Ok(known) = ec2.api.zones().await
        && let Some(zone) = wanted.iter().find(|zone| !known.contains(zone))
    {
        return Err(Error::invalid(format!(
            "parameter fastSnapshotRestoreAvailabilityZones: {zone:?} is none of the region's zones, {}",
            known.join(", ")
        )));
    }
    Ok(())
}

async fn plan_group(ec2: &Ec2, ids: &[String]) -> Result<GroupCut, Error> {
    let look_up = async |id: String| {
        let volume = ec2.by_id.get(id.clone()).await.map_err(failed_look)?;
        volume.ok_or_else(|| Error::invalid(format!("{id} does not exist")))
    };
    let volumes = futures::future::try_join_all(ids.iter().cloned().map(look_up)).await?;
    let id = group::common_instance(&Vec::from_iter(volumes.iter().map(AsRef::as_ref)))?;
    let zone = volumes.first().map(|volume| &*volume.zone);
    let instance = ec2.lookups.instance(id, zone).await.map_err(failed_look)?;
    let instance = instance.ok_or_else(|| Error::retry(format!("{id} has gone")))?;
    Ok(group::cut(&instance, ids)?)
}

pub async fn find(ec2: &Ec2, request: &SnapshotRequest) -> Result<Vec<Snapshot>, Error> {
    let found = ec2.snapshots_by_name.get(request.name().into()).await.map_err(failed_look)?;
    Ok(found.iter().flat_map(|all| all.iter()).map(describe).collect())
}

pub async fn look_up(ec2: &Ec2, id: &str) -> Result<Option<Snapshot>, Error> {
    if !is_id("snap", id) {
        return Err(Error::invalid(format!("{id:?} is not the id of an EBS snapshot")));
    }
    Ok(ec2.snapshots_by_id.get(id.into()).await.map_err(failed_look)?.as_deref().map(describe))
}

/// The lock comes last, since a compliance lock cannot always be asked for twice.
pub async fn finish(
    ec2: &Ec2,
    request: &SnapshotRequest,
    id: &str,
    flags: &VolumeFlags,
) -> Result<(), Error> {
    let (order, _) = snapshot_order(request, flags)?;
    snapshot_tags::add_own(ec2, request, &flags.tags.listed(), id).await?;
    let kept = |lack: &str, error: Error| {
        Error::new(error.kind(), format!("{id} is kept, but {lack}: {error}"))
    };
    if !order.fast_restore_zones.is_empty() {
        let error =
            match ec2.api.enable_fast_restore(id, &order.fast_restore_zones, request).await? {
                Answer::Done(problems) => {
                    (!problems.is_empty()).then(|| Error::invalid(problems.join("; ")))
                }
                Answer::Failed(error) => Some(late_refusal(error)),
            };
        error.map_or(Ok(()), |error| Err(kept("fast restore is not on", error)))?;
    }
    if let Some(lock) = &order.lock
        && let Answer::Failed(error) = ec2.api.lock_snapshot(id, lock, request).await?
    {
        return Err(kept("is not locked", late_refusal(error)));
    }
    Ok(())
}

pub async fn delete(ec2: &Ec2, clearance: &Clearance, lag: Duration) -> Result<(), Error> {
    let id = clearance.storage_id();
    if !is_id("snap", id) {
        return Ok(());
    }
    let Answer::Failed(error) = ec2.api.delete_snapshot(clearance).await? else { return Ok(()) };
    if error.class() == Class::NotFound {
        // A describe may show a new snapshot before this call can see it.
        let shown = ec2.snapshots_by_id.get(id.into()).await.map_err(failed_look)?;
        let is_new = shown.is_some_and(|it| it.started.elapsed().unwrap_or_default() < lag);
        return if is_new { Err(late_refusal(error)) } else { Ok(()) };
    }
    // A policy that goes by tags denies any call about a snapshot that no longer exists.
    let is_denied = error.code() == Some("UnauthorizedOperation");
    if is_denied && matches!(look_up(ec2, id).await, Ok(None)) {
        return Ok(());
    }
    let words = error.to_string().to_lowercase();
    let remedy = if error.code() == Some("InvalidSnapshot.InUse") && words.contains("ami-") {
        "It will be deleted once that AMI is deregistered"
    } else if words.contains("locked") {
        "It will be deleted once its lock has expired or been lifted"
    } else if is_denied {
        "Allow ec2:DeleteSnapshot in the IAM policy, or give the snapshot the tag that the policy asks for"
    } else {
        return Err(error.into_backend_error());
    };
    Err(Error::invalid(format!("{}. {remedy}", error.to_string().trim_end_matches('.'))))
}

fn describe(snapshot: &model::Snapshot) -> Snapshot {
    let described = Snapshot::new(&snapshot.id, &snapshot.volume_id, snapshot.started)
        .bytes(u64::try_from(snapshot.gib).unwrap_or_default() * GIB)
        .look_again_after(Duration::ZERO);
    match &snapshot.state {
        SnapshotState::Pending(progress) => described.pending(progress),
        SnapshotState::Completed => described,
        SnapshotState::Unusable(cause) => described.failed(cause),
    }
}

/// An invalid error goes into the content's status, and so is for what a person must mend.
fn refusal(error: aws::Error) -> Error {
    match error.class() {
        Class::Busy => Error::wait(error),
        Class::Quota | Class::NotFound => Error::invalid(error),
        Class::Denied if error.code() == Some("UnauthorizedOperation") => {
            let text = error.to_string();
            Error::invalid(format!(
                "{}. Allow ec2:{} in the IAM policy",
                text.trim_end_matches('.'),
                error.action()
            ))
        }
        _ => error.into_backend_error(),
    }
}

/// For a call about a snapshot that a describe has just shown, and other calls may not see yet.
fn late_refusal(error: aws::Error) -> Error {
    if error.class() == Class::NotFound { Error::wait(error) } else { refusal(error) }
}

/// A look-up makes nothing, however it fails.
fn failed_look(error: CallError<aws::Error>) -> Error {
    match error.cause() {
        Some(cause) if cause.code() == Some("UnauthorizedOperation") => refusal(cause.clone()),
        _ => Error::retry(error),
    }
}
