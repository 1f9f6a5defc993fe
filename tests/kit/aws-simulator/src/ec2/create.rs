//! CreateVolume and CopyVolumes, with their client tokens and quotas.

use super::{
    INVALID_COMBINATION, INVALID_VALUE, lookup,
    model::{SnapshotState, Volume, VolumeState, ZONES},
    render, required,
    status::Initialization,
    stop_dry_run, tags, volume_type,
};
use crate::{
    Action, Params, Switch,
    timeline::Change,
    wire::{Result, ensure, refuse},
    world::Call,
};

const DEFAULT_KEY: &str = "alias/aws/ebs";
/// The parameters in which a replay may differ.
const EXEMPT: [&str; 3] = ["AvailabilityZone", "AvailabilityZoneId", "DryRun"];

pub(super) struct TokenUse {
    volume_id: String,
    fingerprint: u64,
}

pub(super) fn create_volume(call: &mut Call) -> Result<String> {
    let zone = zone(call.params)?;
    let volume = create(call, Some(zone), |call| blank_or_restored(call, zone))?;
    Ok(render::response(Action::CreateVolume, |xml| render::volume(xml, &volume, call)))
}

pub(super) fn copy_volumes(call: &mut Call) -> Result<String> {
    let volume = create(call, None, copy)?;
    Ok(render::response(Action::CopyVolumes, |xml| {
        xml.items("volumeSet", [&volume], |xml, volume| render::volume(xml, volume, call));
    }))
}

/// Replays the call's token if it is known, and otherwise starts the volume that `plan` returns.
fn create(
    call: &mut Call,
    zone: Option<&str>,
    plan: impl FnOnce(&mut Call) -> Result<Volume>,
) -> Result<Volume> {
    let token = call.params.get("ClientToken").filter(|token| !token.is_empty());
    if let Some(token) = token {
        ensure!(
            token.len() <= 64 && token.is_ascii(),
            INVALID_VALUE,
            "The client token must be at most 64 ASCII characters."
        );
        if let Some(volume) = replay(call, token, zone)? {
            return Ok(volume);
        }
    }
    let mut volume = plan(call)?;
    volume.tags = tags::at_creation(call.params, "volume")?;
    stop_dry_run(call.params)?;
    check_quota(call, &volume)?;
    ensure!(
        !call.account.ec2.exhausted_zones.contains(&volume.zone),
        "InsufficientVolumeCapacity",
        "There is not enough capacity to fulfill your EBS volume provision request in {}.",
        volume.zone
    );

    let Call { account, config, now, params } = call;
    volume.id = account.new_id("vol");
    volume.state = VolumeState::Creating;
    volume.client_token = token.map(str::to_owned);
    volume.created_at = *now;
    volume.visible_at = *now + config.timing.describe_lag;
    // EC2 checks the key only after it has answered.
    let fate = if volume.kms_key_arn.as_ref().is_some_and(|key| account.bad_kms_keys.contains(key))
    {
        Change::VolumeVanishes
    } else if account.ec2.doomed > 0 {
        account.ec2.doomed -= 1;
        Change::VolumeFails
    } else {
        Change::VolumeReady
    };
    account.timeline.schedule(*now + config.timing.volume_creating, &volume.id, fate);
    if let Some(token) = token {
        let used =
            TokenUse { volume_id: volume.id.clone(), fingerprint: params.fingerprint(&EXEMPT) };
        account.ec2.tokens.entry(token.to_owned()).or_default().push(used);
    }
    account.ec2.volumes.insert(&volume.id, volume.clone());
    Ok(volume)
}

fn replay(call: &Call, token: &str, zone: Option<&str>) -> Result<Option<Volume>> {
    let ec2 = &call.account.ec2;
    let earlier = ec2.tokens.get(token).into_iter().flatten().find_map(|used| {
        let volume = ec2.volumes.get(&used.volume_id)?;
        let in_scope =
            call.is_on(Switch::RegionalTokens) || zone.is_none_or(|zone| zone == volume.zone);
        let remembered =
            volume.gone_at.is_none_or(|at| call.now < at + call.config.timing.spent_token);
        (in_scope && remembered).then_some((used, volume))
    });
    let Some((used, volume)) = earlier else {
        return Ok(None);
    };
    stop_dry_run(call.params)?;
    if call.is_on(Switch::QuotaErrorOnReplay) {
        check_quota(call, volume)?;
    }
    let spent = match volume.state {
        VolumeState::Vanished => true,
        VolumeState::Deleted => !call.is_on(Switch::DeletedTokenReplays),
        _ => false,
    };
    ensure!(
        !spent && used.fingerprint == call.params.fingerprint(&EXEMPT),
        "IdempotentParameterMismatch",
        "The client token you have provided is associated with a resource that is already deleted, or with different parameters."
    );
    Ok(Some(volume.clone()))
}

pub(super) fn check_quota(call: &Call, new: &Volume) -> Result<()> {
    let Some(quota) = call.account.ec2.quota_gib else {
        return Ok(());
    };
    let volumes = call.account.ec2.volumes.iter();
    let of_type = volumes.filter(|volume| volume.exists() && volume.volume_type == new.volume_type);
    let total: u64 = of_type.chain([new]).map(|volume| u64::from(volume.size_gib)).sum();
    ensure!(
        total <= quota,
        "VolumeLimitExceeded",
        "You have exceeded your maximum {} storage limit of {quota} GiB in this region.",
        new.volume_type
    );
    Ok(())
}

fn zone(params: &Params) -> Result<&'static str> {
    let (asked, found) = match (params.get("AvailabilityZone"), params.get("AvailabilityZoneId")) {
        (Some(name), None) => (name, ZONES.iter().find(|zone| zone.name == name)),
        (None, Some(id)) => (id, ZONES.iter().find(|zone| zone.id == id)),
        (None, None) => refuse!(
            "MissingParameter",
            "The request must contain the parameter AvailabilityZone or AvailabilityZoneId"
        ),
        (Some(_), Some(_)) => refuse!(
            INVALID_COMBINATION,
            "Specify AvailabilityZone or AvailabilityZoneId, but not both."
        ),
    };
    match found {
        Some(zone) => Ok(zone.name),
        None => refuse!("InvalidZone.NotFound", "The zone '{asked}' does not exist."),
    }
}

fn blank_or_restored(call: &mut Call, zone: &str) -> Result<Volume> {
    let params = call.params;
    let snapshot = match params.get("SnapshotId").filter(|id| !id.is_empty()) {
        Some(id) => Some(lookup::snapshot_mut(call, id)?.clone()),
        None => None,
    };
    let size_gib = match &snapshot {
        Some(snapshot) => {
            ensure!(
                snapshot.state == SnapshotState::Completed,
                "IncorrectState",
                "Snapshot is in invalid state - {}",
                snapshot.state.name()
            );
            size_from(params, &snapshot.id, snapshot.size_gib)?
        }
        None => match params.number("Size", INVALID_VALUE)? {
            Some(size) => size,
            None => refuse!(
                "MissingParameter",
                "The request must contain the parameter size or snapshotId"
            ),
        },
    };
    let initialization_rate = params.number("VolumeInitializationRate", INVALID_VALUE)?;
    if let Some(rate) = initialization_rate {
        ensure!(
            snapshot.is_some(),
            INVALID_COMBINATION,
            "VolumeInitializationRate is supported only for volumes created from snapshots."
        );
        ensure!(
            (100..=300).contains(&rate),
            INVALID_VALUE,
            "VolumeInitializationRate of {rate} is invalid; it must be from 100 to 300 MiB/s."
        );
    }
    let outpost_arn = params.get("OutpostArn");
    if let Some(arn) = outpost_arn {
        ensure!(
            arn.starts_with("arn:aws:outposts:") && arn.contains(":outpost/op-"),
            INVALID_VALUE,
            "Value ({arn}) for parameter OutpostArn is invalid."
        );
    }
    Ok(Volume {
        zone: zone.to_owned(),
        kms_key_arn: key(call, snapshot.as_ref().and_then(|it| it.kms_key_arn.clone()))?,
        initialization: snapshot
            .as_ref()
            .map(|it| Initialization::begin(call, it.size_gib, initialization_rate)),
        snapshot_id: snapshot.map(|snapshot| snapshot.id),
        initialization_rate,
        outpost_arn: outpost_arn.map(str::to_owned),
        ..volume_type::configure(call, size_gib)?
    })
}

fn copy(call: &mut Call) -> Result<Volume> {
    let id = required(call.params, "SourceVolumeId")?;
    let source = lookup::volume_mut(call, id)?.clone();
    ensure!(
        matches!(source.state, VolumeState::Available | VolumeState::InUse),
        "IncorrectState",
        "The volume '{id}' is '{}'.",
        source.status(call.now)
    );
    Ok(Volume {
        zone: source.zone,
        kms_key_arn: key(call, source.kms_key_arn)?,
        initialization: Some(Initialization::begin(call, source.size_gib, None)),
        source_volume_id: Some(source.id),
        ..volume_type::configure(call, size_from(call.params, id, source.size_gib)?)?
    })
}

/// The size of a volume that is filled from a source.
fn size_from(params: &Params, source: &str, source_gib: u32) -> Result<u32> {
    let size = params.number("Size", INVALID_VALUE)?.unwrap_or(source_gib);
    ensure!(
        size >= source_gib,
        INVALID_VALUE,
        "Volume of {size}GiB is smaller than '{source}', expect size >= {source_gib}GiB"
    );
    Ok(size)
}

/// The new volume's key. What comes from an encrypted source is always encrypted.
fn key(call: &Call, inherited: Option<String>) -> Result<Option<String>> {
    let encrypted = call.params.flag("Encrypted");
    match call.params.get("KmsKeyId").filter(|key| !key.is_empty()) {
        Some(key) if encrypted => Ok(Some(call.account.kms_key_arn(key))),
        Some(_) => refuse!(
            "InvalidParameterDependency",
            "The parameter KmsKeyId requires the parameter Encrypted to be set."
        ),
        None => Ok(inherited.or_else(|| encrypted.then(|| call.account.kms_key_arn(DEFAULT_KEY)))),
    }
}
