//! Taking and deleting snapshots. Neither create call has a token, so each makes more.

use std::time::Duration;

use jiff::Timestamp;

use super::{
    INVALID_VALUE, lookup,
    model::{Snapshot, SnapshotState, Volume, VolumeState},
    render, required, tags,
};
use crate::{
    Action,
    timeline::Change,
    wire::{Result, ensure, refuse},
    world::Call,
};

const SPACING: Duration = Duration::from_secs(15);
const MAX_EXCLUDED: usize = 40;

pub(super) fn create(call: &mut Call) -> Result<String> {
    let volume = lookup::volume_mut(call, required(call.params, "VolumeId")?)?.clone();
    let made = cut(call, &[volume])?;
    Ok(render::response(Action::CreateSnapshot, |xml| {
        made.iter().for_each(|snapshot| render::snapshot(xml, snapshot, "status", call));
    }))
}

pub(super) fn create_group(call: &mut Call) -> Result<String> {
    let instance = required(call.params, "InstanceSpecification.InstanceId")?;
    lookup::instance_mut(call, instance)?;
    let excluded = call.params.list("InstanceSpecification.ExcludeDataVolumeId");
    ensure!(
        excluded.len() <= MAX_EXCLUDED,
        INVALID_VALUE,
        "At most {MAX_EXCLUDED} volumes may be excluded."
    );
    let excludes_boot = call.params.flag("InstanceSpecification.ExcludeBootVolume");
    let mut volumes = Vec::new();
    for volume in call.account.ec2.volumes.iter().filter(|volume| volume.exists()) {
        let Some(attachment) = volume.attachments.iter().find(|it| it.instance_id == instance)
        else {
            continue;
        };
        let (is_boot, is_listed) =
            (attachment.device == render::ROOT_DEVICE, excluded.contains(&&*volume.id));
        ensure!(
            !(is_boot && is_listed),
            INVALID_VALUE,
            "The root volume {} is not a data volume.",
            volume.id
        );
        volumes.extend((!(is_listed || is_boot && excludes_boot)).then(|| volume.clone()));
    }
    ensure!(
        !volumes.is_empty(),
        INVALID_VALUE,
        "The instance {instance} has no volume to snapshot."
    );
    let made = cut(call, &volumes)?;
    Ok(render::response(Action::CreateSnapshots, |xml| {
        xml.items("snapshotSet", &made, |xml, snapshot| {
            render::snapshot(xml, snapshot, "state", call)
        });
    }))
}

fn cut(call: &mut Call, volumes: &[Volume]) -> Result<Vec<Snapshot>> {
    let tags = tags::at_creation(call.params, "snapshot")?;
    volumes.iter().try_for_each(|volume| admit(call, volume))?;
    let ec2 = &mut call.account.ec2;
    let count = ec2.snapshots.iter().filter(|it| it.exists()).count() + volumes.len();
    ensure!(
        ec2.quota_snapshots.is_none_or(|quota| count <= quota),
        "SnapshotLimitExceeded",
        "The maximum number of snapshots has been reached."
    );
    let (doomed, message) = &mut ec2.doomed_snapshots;
    let failure = (*doomed > 0).then(|| message.clone());
    *doomed = doomed.saturating_sub(1);
    let (start_time, timing) = (Timestamp::now(), &call.config.timing);
    let made = volumes.iter().map(|volume| {
        let snapshot = Snapshot {
            id: call.account.new_id("snap"),
            state: SnapshotState::Pending,
            volume_id: volume.id.clone(),
            size_gib: volume.size_gib,
            kms_key_arn: volume.kms_key_arn.clone(),
            tags: tags.clone(),
            description: call.params.get("Description").unwrap_or_default().into(),
            outpost_arn: call.params.get("OutpostArn").map(Into::into),
            start_time,
            created_at: call.now,
            visible_at: call.now + timing.describe_lag,
            due_at: Some(call.now + timing.snapshot_pending),
            ..Snapshot::default()
        };
        let end = Change::SnapshotEnds { failure: failure.clone() };
        call.account.timeline.schedule(call.now + timing.snapshot_pending, &snapshot.id, end);
        call.account.ec2.snapshots.insert(&snapshot.id, snapshot.clone());
        snapshot
    });
    Ok(made.collect())
}

fn admit(call: &Call, volume: &Volume) -> Result<()> {
    let id = &volume.id;
    ensure!(
        matches!(volume.state, VolumeState::Available | VolumeState::InUse),
        "IncorrectState",
        "The volume '{id}' is '{}'.",
        volume.status(call.now)
    );
    ensure!(
        call.params.get("OutpostArn").is_none_or(|arn| volume.outpost_arn.as_deref() == Some(arn)),
        INVALID_VALUE,
        "The volume {id} is not on that Outpost."
    );
    let earlier = || call.account.ec2.snapshots.iter().filter(|it| it.volume_id == *id);
    ensure!(
        !earlier().any(|it| it.due_at.is_some() && call.now < it.created_at + SPACING),
        "SnapshotCreationPerVolumeRateExceeded",
        "The maximum per volume CreateSnapshot request rate has been exceeded."
    );
    let limit = if matches!(&*volume.volume_type, "st1" | "sc1") { 1 } else { 5 };
    let unfinished =
        earlier().filter(|it| matches!(it.state, SnapshotState::Pending | SnapshotState::Error));
    ensure!(
        unfinished.count() < limit,
        "ConcurrentSnapshotLimitExceeded",
        "Maximum allowed in-progress snapshots for a single volume exceeded."
    );
    Ok(())
}

/// Ends the state `pending`.
pub(super) fn end(snapshot: &mut Snapshot, failure: Option<String>, at: Duration) {
    if snapshot.state == SnapshotState::Pending {
        snapshot.completed_at = failure.is_none().then_some(at);
        snapshot.lock = snapshot.lock.take().filter(|_| failure.is_none());
        snapshot.state = match failure {
            _ if snapshot.deleted_at.is_some() => SnapshotState::Deleted,
            Some(_) => SnapshotState::Error,
            None => SnapshotState::Completed,
        };
        snapshot.state_message = failure;
    }
}

pub(super) fn delete(call: &mut Call) -> Result<String> {
    let (id, now) = (required(call.params, "SnapshotId")?, call.now);
    let snapshot = lookup::snapshot_mut(call, id)?;
    if let Some(image) = &snapshot.image_id {
        refuse!("InvalidSnapshot.InUse", "The snapshot {id} is currently in use by {image}");
    }
    ensure!(
        snapshot.lock.is_none(),
        "OperationNotPermitted",
        "The snapshot {id} is locked and cannot be deleted."
    );
    snapshot.deleted_at.get_or_insert(now);
    snapshot.fast_restore_zones.clear();
    if snapshot.state != SnapshotState::Pending {
        snapshot.state = SnapshotState::Deleted;
    }
    Ok(render::done(Action::DeleteSnapshot))
}
