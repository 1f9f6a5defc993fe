//! DescribeVolumeStatus, and the initialization that it reports.

use std::time::Duration;

use serde::Serialize;

use super::{describe, filter::Filter, model::Volume, render};
use crate::{
    Action,
    wire::{Result, Xml},
    world::Call,
};

/// The fetching of a restored or copied volume's blocks. The volume is usable meanwhile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Initialization {
    /// How long it takes, from when the volume becomes available.
    pub takes: Duration,
    /// Whether it is over.
    pub done: bool,
}

impl Initialization {
    /// `rate` is in MiB/s. The source counts as full of data.
    pub(super) fn begin(call: &Call, source_gib: u32, rate: Option<u32>) -> Self {
        let at_rate = |rate| Duration::from_secs(u64::from(source_gib) * 1024) / rate;
        Self { takes: rate.map_or(call.config.timing.volume_initializing, at_rate), done: false }
    }
}

pub(super) fn describe(call: &mut Call) -> Result<String> {
    let cursor = describe::cursor(call)?;
    let (volumes, token) = describe::volumes_where(call, cursor, Volume::exists, passes)?;
    Ok(render::response(Action::DescribeVolumeStatus, |xml| {
        xml.items("volumeStatusSet", volumes, |xml, volume| write(xml, volume, call.now));
        xml.optional("nextToken", token);
    }))
}

fn checks(volume: &Volume) -> [(&'static str, &'static str); 3] {
    let initializing = volume.initialization.is_some_and(|it| !it.done);
    let measured = volume.volume_type.starts_with("io") || volume.volume_type.starts_with("gp3");
    [
        ("io-enabled", "passed"),
        ("io-performance", if measured { "normal" } else { "not-applicable" }),
        ("initialization-state", if initializing { "initializing" } else { "completed" }),
    ]
}

fn passes(volume: &Volume, filter: &Filter) -> Option<bool> {
    let mut checks = checks(volume).into_iter();
    Some(match filter.name {
        "availability-zone" => filter.accepts(&volume.zone),
        "volume-status.status" => filter.accepts("ok"),
        "volume-status.details-name" => checks.any(|(name, _)| filter.accepts(name)),
        "volume-status.details-status" => checks.any(|(_, status)| filter.accepts(status)),
        _ => return None,
    })
}

fn write(xml: &mut Xml, volume: &Volume, now: Duration) {
    xml.text("volumeId", &volume.id)
        .text("availabilityZone", &volume.zone)
        .optional("availabilityZoneId", volume.zone_id())
        .element("volumeStatus", |xml| {
            xml.text("status", "ok").items("details", checks(volume), |xml, (name, status)| {
                xml.text("name", name).text("status", status);
            });
        });
    let Some(Initialization { takes, done }) = volume.initialization else {
        return;
    };
    let spent = volume.available_at.map_or(Duration::ZERO, |at| now.saturating_sub(at));
    // One that is held stays just short of its end.
    let (progress, seconds_left) = if done {
        (100, 0)
    } else {
        let percent = spent.as_millis() * 100 / takes.as_millis().max(1);
        (percent.min(99), takes.saturating_sub(spent).as_secs().max(1))
    };
    let kind = match (&volume.source_volume_id, volume.initialization_rate) {
        (Some(_), _) => "volume-copy",
        (None, Some(_)) => "provisioned-rate",
        (None, None) => "default",
    };
    xml.element("initializationStatusDetails", |xml| {
        xml.text("initializationType", kind).text("progress", progress).optional(
            "estimatedTimeToCompleteInSeconds",
            volume.initialization_rate.map(|_| seconds_left),
        );
    });
}
