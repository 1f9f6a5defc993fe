//! Locks and fast restore.

use std::time::Duration;

use super::{
    INVALID_COMBINATION, INVALID_VALUE, lookup,
    model::{SnapshotLock, ZONES},
    render, required,
};
use crate::{
    Action,
    wire::{Result, ensure},
    world::Call,
};

/// For a region.
const MAX_FAST_RESTORES: usize = 5;

pub(super) fn lock(call: &mut Call) -> Result<String> {
    let (params, now) = (call.params, call.now);
    let (id, mode) = (required(params, "SnapshotId")?, required(params, "LockMode")?);
    let days = params.number("LockDuration", INVALID_VALUE)?;
    let cool_off_hours = params.number("CoolOffPeriod", INVALID_VALUE)?;
    let expiration = params.get("ExpirationDate").map(String::from);
    ensure!(
        ["governance", "compliance"].contains(&mode),
        INVALID_VALUE,
        "Invalid lock mode {mode}."
    );
    ensure!(
        days.is_some() != expiration.is_some(),
        INVALID_COMBINATION,
        "Give either LockDuration or ExpirationDate."
    );
    ensure!(
        days.is_none_or(|days| (1..=36_500).contains(&days)),
        INVALID_VALUE,
        "LockDuration is out of range."
    );
    ensure!(
        cool_off_hours.is_none_or(|hours| mode == "compliance" && (1..=72).contains(&hours)),
        INVALID_VALUE,
        "CoolOffPeriod is from 1 to 72 hours, in compliance mode only."
    );
    let snapshot = lookup::snapshot_mut(call, id)?;
    let is_final = snapshot.lock.as_ref().is_some_and(|old| {
        old.mode == "compliance"
            && old.locked_at + Duration::from_hours(old.cool_off_hours.unwrap_or(0)) <= now
    });
    ensure!(
        !is_final || mode == "compliance" && cool_off_hours.is_none(),
        INVALID_VALUE,
        "The compliance lock of {id} can only be extended."
    );
    snapshot.lock =
        Some(SnapshotLock { mode: mode.into(), days, expiration, cool_off_hours, locked_at: now });
    Ok(render::response(Action::LockSnapshot, |xml| {
        xml.text("snapshotId", id).text("lockState", mode);
    }))
}

/// A zone that is over the quota fails alone, in a reply that is a success.
pub(super) fn enable_fast_restore(call: &mut Call) -> Result<String> {
    let id = required(call.params, "SourceSnapshotId.1")?;
    let zones = call.params.list("AvailabilityZone");
    for zone in &zones {
        ensure!(
            ZONES.iter().any(|it| it.name == *zone),
            INVALID_VALUE,
            "Invalid availability zone: [{zone}]"
        );
    }
    let others = call
        .account
        .ec2
        .snapshots
        .iter()
        .filter(|it| it.id != id && !it.fast_restore_zones.is_empty());
    let has_room = others.count() < MAX_FAST_RESTORES;
    let snapshot = lookup::snapshot_mut(call, id)?;
    let (enabled, refused) = if has_room { (zones, Vec::new()) } else { (Vec::new(), zones) };
    snapshot.fast_restore_zones.extend(enabled.iter().map(|zone| (*zone).to_owned()));
    Ok(render::response(Action::EnableFastSnapshotRestores, |xml| {
        xml.items("successful", enabled, |xml, zone| {
            xml.text("snapshotId", id).text("availabilityZone", zone).text("state", "enabling");
        });
        xml.items("unsuccessful", refused, |xml, zone| {
            xml.text("snapshotId", id).items(
                "fastSnapshotRestoreStateErrorSet",
                [zone],
                |xml, zone| {
                    xml.text("availabilityZone", zone).element("error", |xml| {
                        xml.text("code", "ResourceLimitExceeded").text(
                            "message",
                            "Too many snapshots have fast snapshot restore enabled.",
                        );
                    });
                },
            );
        });
    }))
}
