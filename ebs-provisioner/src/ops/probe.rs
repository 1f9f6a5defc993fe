//! Showing that an account lets us work, without changing anything in it.

use provisioner_lib::{
    Error,
    aws::{Action, Class, ec2::*},
    commands::Finding,
};

use crate::{
    ec2::{Api, Samples},
    model::{
        Order, Trial,
        tags::{CLUSTER_NAME, IS_MANAGED},
    },
    plan::{VolumeFlags, advice, plain_order},
};

/// Ids of nothing.
const NO_VOLUME: &str = "vol-00000000000000000";
const NO_INSTANCE: &str = "i-00000000000000000";
const NO_SNAPSHOT: &str = "snap-00000000000000000";

/// Makes the stock driver's own health check.
pub async fn readiness(api: &Api) -> Result<(), Error> {
    match api.zones().await {
        // A policy can do without that one, and not without this.
        Err(error) if error.code() == Some("UnauthorizedOperation") => {
            Ok(api.volume(NO_VOLUME).await.map(drop)?)
        }
        zones => Ok(zones.map(drop)?),
    }
}

pub async fn account(api: &Api, flags: &VolumeFlags) -> Result<Vec<Finding>, Error> {
    let mut findings = vec![api.account.probe_identity().await];
    if matches!(findings[..], [Finding::Fault(_)]) {
        return Ok(findings);
    }
    let describes = api.try_describes().await;
    let is_safe = heeds_dry_runs(&describes);
    findings.extend(describes.into_iter().map(|it| judge(it, None, flags)));
    if !is_safe {
        findings.push(untried());
        return Ok(findings);
    }
    let (order, zone) = (plain_order(flags)?, any_zone(api).await);
    findings.push(create(api, &order, &zone).await);

    // Policies go by tags, so only a volume like ours shows what they allow.
    let is_like_ours = |key| order.tags.get(key).map(|value| (key, value));
    let marks = Vec::from_iter([IS_MANAGED, CLUSTER_NAME].into_iter().filter_map(is_like_ours));
    let volumes = api.volumes_tagged(&[IS_MANAGED]).await.unwrap_or_default();
    let sample = (volumes.iter())
        .filter(|it| marks.iter().all(|(key, value)| it.tags.get(key) == Some(value)))
        .find_map(|it| it.attachments.first());
    let samples = Samples {
        zone: &zone,
        volume: sample.map_or(NO_VOLUME, |it| &it.volume_id),
        instance: sample.map_or(NO_INSTANCE, |it| &it.instance_id),
        snapshot: NO_SNAPSHOT,
        tags: &order.tags,
    };
    let made_up = sample.is_none().then_some("volume, as none with our tags is attached");
    findings
        .extend(api.try_on_volume(&samples).await.into_iter().map(|it| judge(it, made_up, flags)));
    let on_snapshot = api.try_on_snapshot(&samples).await;
    findings.extend(on_snapshot.into_iter().map(|it| judge(it, Some("snapshot"), flags)));
    Ok(findings)
}

/// Tries each of the class's `zones`, or else any.
pub async fn class(api: &Api, order: &Order, mut zones: Vec<String>) -> Vec<Finding> {
    let mut findings = Vec::new();
    if !heeds_dry_runs(&api.try_describes().await) {
        findings.push(untried());
        zones.clear();
    } else if zones.is_empty() {
        zones.push(any_zone(api).await);
    }
    for zone in zones {
        findings.push(create(api, order, &zone).await);
    }
    if let Some(key) = &order.kms_key {
        findings.push(api.account.probe_key(key).await);
    }
    findings
}

/// An endpoint that only mimics EC2 may not.
fn heeds_dry_runs(describes: &[(Action, Trial)]) -> bool {
    describes.iter().any(|(_, trial)| matches!(trial, Trial::Allowed))
        && !describes.iter().any(|(_, trial)| matches!(trial, Trial::Made))
}

fn untried() -> Finding {
    Finding::Doubt("calls that change things were not tried, as no describe showed that the endpoint heeds DryRun".into())
}

async fn any_zone(api: &Api) -> String {
    let first = api.zones().await.unwrap_or_default().into_iter().next();
    let region = api.account.config().region().map(ToString::to_string);
    first.unwrap_or_else(|| format!("{}a", region.unwrap_or_default()))
}

async fn create(api: &Api, order: &Order, zone: &str) -> Finding {
    match api.try_create(order, zone).await {
        Trial::Allowed => Finding::Sound(format!(
            "CreateVolume is allowed in {zone}, with these tags and settings"
        )),
        Trial::Failed(error) if matches!(error.class(), Class::Capacity | Class::Transient) => {
            Finding::Doubt(format!("could not be tried in {zone}: {error}"))
        }
        Trial::Denied(error) | Trial::Failed(error) => {
            Finding::Fault(advice::refusal(error, order).to_string())
        }
        Trial::Made => {
            Finding::Fault("the endpoint made a volume in spite of DryRun; delete it".into())
        }
    }
}

/// `made_up` says what kind of thing the call was tried on, if that does not exist.
fn judge((action, trial): (Action, Trial), made_up: Option<&str>, flags: &VolumeFlags) -> Finding {
    let name = action.name();
    match (trial, made_up, sole_use(action, flags)) {
        (Trial::Allowed | Trial::Made, ..) => Finding::Sound(format!("{name} is allowed")),
        (Trial::Denied(_), Some(kind), _) => Finding::Doubt(format!(
            "{name} is denied for a made-up {kind}; a policy that goes by tags may still allow it for ours"
        )),
        (Trial::Denied(_), None, Some(need)) => {
            Finding::Doubt(format!("{name} is denied; only {need} it"))
        }
        (Trial::Denied(error), None, None) => Finding::Fault(error.to_string()),
        (Trial::Failed(error), None, None) if error.class() == Class::Transient => {
            Finding::Fault(error.to_string())
        }
        (Trial::Failed(error), ..) => Finding::Doubt(format!("could not be tried: {error}")),
    }
}

/// What needs an action that plain volumes can do without.
fn sole_use(action: Action, flags: &VolumeFlags) -> Option<&'static str> {
    let uses = [
        (COPY_VOLUMES, "clones need"),
        (CREATE_SNAPSHOT, "snapshots need"),
        (CREATE_SNAPSHOTS, "group snapshots need"),
        (DESCRIBE_AVAILABILITY_ZONES, "the check of fast-restore zones needs"),
        (DESCRIBE_INSTANCE_TYPES, "instances with several EBS cards need"),
        (DESCRIBE_SNAPSHOTS, "snapshots need"),
        (DESCRIBE_VOLUME_STATUS, "blockAttachUntilInitialized needs"),
    ];
    let tags = [CREATE_TAGS, DELETE_TAGS]
        .map(|it| (it, "--sync-tags and the tags of attribute classes need"));
    let mut uses = uses.into_iter().chain(tags.into_iter().filter(|_| !flags.tags.sync_tags));
    uses.find(|(other, _)| *other == action).map(|(_, need)| need)
}
