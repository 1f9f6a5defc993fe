//! Giving a snapshot those tags of its volume that claims may set.

use aws_tagging::{Listed, TagChange};
use futures::future::try_join_all;
use provisioner_lib::{
    Error, SnapshotRequest,
    aws::{Class, Tags},
};

use crate::ec2::Ec2;

/// Adds what all the request's volumes have alike, since one call tags all its snapshots the same.
pub async fn add_common(
    ec2: &Ec2,
    request: &SnapshotRequest,
    listed: &Listed<'_>,
    tags: &mut Tags,
) -> Result<(), Error> {
    if listed.is_empty() {
        return Ok(());
    }
    let each = try_join_all(request.volume_ids().iter().map(|id| tags_of(ec2, id))).await?;
    let is_common = |(key, value): &(&str, &str)| each.iter().all(|it| it.get(key) == Some(value));
    let common = each.iter().take(1).flat_map(Tags::iter).filter(is_common).collect();
    let carried = listed.carried(&common, tags);
    carried.report(|reason, message| request.warn(reason, message));
    tags.extend(carried.tags);
    Ok(())
}

/// Adds the rest to one snapshot of a group. A refusal does not keep the snapshot from being used.
pub async fn add_own(
    ec2: &Ec2,
    request: &SnapshotRequest,
    listed: &Listed<'_>,
    id: &str,
) -> Result<(), Error> {
    if listed.is_empty() || !request.is_group() {
        return Ok(());
    }
    let snapshot = ec2.snapshots_by_id.get(id.into()).await.map_err(Error::retry)?;
    let snapshot = snapshot.ok_or_else(|| Error::wait(format!("EC2 does not show {id} yet")))?;
    let mut carried = listed.carried(&tags_of(ec2, &snapshot.volume_id).await?, &snapshot.tags);
    let change = TagChange::Set(std::mem::take(&mut carried.tags));
    match ec2.api.change_tags(&change, &[id.into()]).await {
        Err(error) if matches!(error.class(), Class::Denied | Class::Invalid) => {
            carried.dropped.push(format!("{id} lacks tags of {}: {error}", snapshot.volume_id))
        }
        outcome => outcome.map_err(Error::retry)?,
    }
    carried.report(|reason, message| request.warn(reason, message));
    Ok(())
}

/// A volume that has gone has none.
async fn tags_of(ec2: &Ec2, id: &str) -> Result<Tags, Error> {
    let volume = ec2.by_id.get(id.into()).await.map_err(Error::retry)?;
    Ok(volume.map(|volume| volume.tags.clone()).unwrap_or_default())
}
