//! The parameters of a VolumeSnapshotClass or VolumeGroupSnapshotClass.

use std::{ops::RangeInclusive, time::SystemTime};

use aws_tagging::{Chosen, SNAPSHOT_FIELDS, TagFlags, UserTag};
use provisioner_lib::{
    SnapshotRequest,
    k8s_openapi::jiff::Timestamp,
    parameters::{Mistake, Reader},
};

use super::{finish, values::tags};
use crate::{
    model::{
        Lock, LockEnd, SnapshotOrder,
        tags::{RULES, SNAPSHOT_NAME, own},
    },
    plan::VolumeFlags,
};

/// The order, and what is wrong with the tags that `--warn-on-invalid-tag` left out.
pub fn snapshot_order(
    request: &SnapshotRequest,
    flags: &VolumeFlags,
) -> Result<(SnapshotOrder, Vec<String>), Mistake> {
    let kind = if request.is_group() { "VolumeGroupSnapshotClass" } else { "VolumeSnapshotClass" };
    let reader = &mut Reader::any_case(request.parameters());
    let user_tags = tags(reader, kind, SNAPSHOT_FIELDS);
    let outpost_arn = reader.read("outpostArn", arn);
    let fast_restore_zones =
        reader.read("fastSnapshotRestoreAvailabilityZones", zones).unwrap_or_default();
    let lock = lock(reader);
    finish(reader, kind, &[])?;
    let Chosen { tags, dropped, .. } = all_tags(request, user_tags, &flags.tags)?;
    Ok((SnapshotOrder { tags, outpost_arn, fast_restore_zones, lock }, dropped))
}

/// As with the stock driver, the class beats `--extra-tags` here, whose templates stay as typed.
fn all_tags(
    request: &SnapshotRequest,
    of_class: Vec<UserTag>,
    flags: &TagFlags,
) -> Result<Chosen, Mistake> {
    let mut all = Chosen::from(own(SNAPSHOT_NAME, request.name(), flags));
    all.tags.remove("KubernetesCluster");
    let extra = flags.extra_templates().into_iter();
    all.tags.extend(extra.filter(|(key, value)| RULES.check(key, value).is_ok()));
    all.add(flags.render(of_class, request.into(), &RULES)?);
    all.tags.check()?;
    Ok(all)
}

fn arn(text: &str) -> Result<String, Mistake> {
    let is_arn = text.starts_with("arn:") && text.split(':').count() >= 6;
    is_arn.then(|| text.into()).ok_or_else(|| format!("{text:?} is not an ARN").into())
}

fn zones(list: &str) -> Result<Vec<String>, Mistake> {
    let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
    let mut zones = Vec::from_iter(names.map(String::from));
    zones.sort();
    zones.dedup();
    Ok(zones)
}

/// EC2 would refuse these mistakes only after the snapshot had been cut.
fn lock(reader: &mut Reader) -> Option<Lock> {
    let mode = reader.read("lockMode", |text| match &*text.to_ascii_lowercase() {
        mode @ ("governance" | "compliance") => Ok(mode.to_owned()),
        _ => Err(format!("{text:?} is neither governance nor compliance").into()),
    });
    let days = reader.read("lockDuration", |text| within(text, 1..=36_500, "days"));
    let date = reader.read("lockExpirationDate", |text| match text.parse::<Timestamp>() {
        Ok(time) if time > Timestamp::now() => Ok(SystemTime::from(time)),
        Ok(_) => Err(format!("{text:?} has passed").into()),
        Err(_) => Err(format!("{text:?} is not a time such as 2030-01-31T12:00:00Z").into()),
    });
    let cool_off_hours = reader.read("lockCoolOffPeriod", |text| within(text, 1..=72, "hours"));
    let end = days.map(LockEnd::AfterDays).xor(date.map(LockEnd::At));
    let (key, problem) = match (mode, end) {
        (None, _) if (days, date, cool_off_hours) == (None, None, None) => return None,
        (None, _) => ("lockMode", "a lock needs it; give governance or compliance"),
        (Some(_), None) => ("lockMode", "give one of lockDuration and lockExpirationDate with it"),
        (Some(mode), _) if mode == "governance" && cool_off_hours.is_some() => {
            ("lockCoolOffPeriod", "only a compliance lock has one")
        }
        (Some(mode), Some(end)) => return Some(Lock { mode, end, cool_off_hours }),
    };
    reader.refuse(key, problem);
    None
}

fn within(text: &str, range: RangeInclusive<i32>, unit: &str) -> Result<i32, Mistake> {
    text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
        format!("{text:?} is not a number of {unit} from {} to {}", range.start(), range.end())
            .into()
    })
}
