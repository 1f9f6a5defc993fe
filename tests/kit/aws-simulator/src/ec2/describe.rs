//! The describe calls: ids, filters and paging.

use std::{collections::HashMap, time::Duration};

use super::{
    INVALID_COMBINATION, INVALID_VALUE,
    filter::Filter,
    lookup::{self, Kind},
    model::{Instance, InstanceState, Snapshot, Volume, VolumeState, ZONES},
    render,
};
use crate::{
    Action, REGION, Switch, Tags,
    store::{Cursor, Row, Store},
    wire::{ApiError, Result, ensure, refuse},
    world::Call,
};

const MAX_IDS: usize = 1000;
const MIN_RESULTS: usize = 5;

pub(super) fn volumes(call: &mut Call) -> Result<String> {
    let cursor = cursor(call)?;
    let (volumes, token) = select(call, cursor, &call.account.ec2.volumes)?;
    Ok(render::response(Action::DescribeVolumes, |xml| {
        xml.items("volumeSet", volumes, |xml, volume| render::volume(xml, volume, call));
        xml.optional("nextToken", token);
    }))
}

pub(super) fn snapshots(call: &mut Call) -> Result<String> {
    let cursor = cursor(call)?;
    let owners = call.params.list("Owner");
    let is_listed = |snapshot: &Snapshot| {
        let names = snapshot.shared_by.as_deref().map_or([&*call.account.id, "self"], |id| [id; 2]);
        owners.is_empty() || names.iter().any(|name| owners.contains(name))
    };
    let passes = |snapshot: &Snapshot, filter: &Filter| passes(snapshot, filter, call.now);
    let (snapshots, token) =
        select_where(call, cursor, &call.account.ec2.snapshots, is_listed, passes)?;
    Ok(render::response(Action::DescribeSnapshots, |xml| {
        xml.items("snapshotSet", snapshots, |xml, snapshot| {
            render::snapshot(xml, snapshot, "status", call)
        });
        xml.optional("nextToken", token);
    }))
}

pub(super) fn instances(call: &mut Call) -> Result<String> {
    let cursor = cursor(call)?;
    let (ec2, ids) = (&call.account.ec2, call.params.list(Instance::ID_PARAM));
    let is_disrupted =
        |id: &&str| ec2.instances.get(id).is_some_and(|it| ec2.disrupted_zones.contains(&it.zone));
    // AWS documents that the call fails, and not with which code.
    ensure!(
        ec2.disrupted_zones.is_empty() || !ids.is_empty() && !ids.iter().any(is_disrupted),
        "Unavailable",
        "The service is unavailable. Please try again shortly."
    );
    let (instances, token) = select(call, cursor, &call.account.ec2.instances)?;
    let mut attached: HashMap<&str, Vec<_>> = HashMap::new();
    for volume in call.account.ec2.volumes.iter().filter(|volume| volume.exists()) {
        for attachment in volume.attachments.iter().filter(|it| !it.hidden_on_instance) {
            attached.entry(&attachment.instance_id).or_default().push((&*volume.id, attachment));
        }
    }
    Ok(render::response(Action::DescribeInstances, |xml| {
        xml.items("reservationSet", instances, |xml, instance| {
            xml.text("reservationId", instance.id.replacen('i', "r", 1))
                .text("ownerId", &call.account.id);
            let attached = attached.get(&*instance.id).map_or(&[][..], Vec::as_slice);
            xml.items("instancesSet", [instance], |xml, it| render::instance(xml, it, attached));
        });
        xml.optional("nextToken", token);
    }))
}

pub(super) fn zones(call: &mut Call) -> Result<String> {
    let (names, ids) = (call.params.list("ZoneName"), call.params.list("ZoneId"));
    for asked in names.iter().chain(&ids) {
        ensure!(
            ZONES.iter().any(|zone| [zone.name, zone.id].contains(asked)),
            INVALID_VALUE,
            "Invalid availability zone: [{asked}]"
        );
    }
    let mut zones = ZONES.to_vec();
    zones.retain(|zone| {
        (names.is_empty() || names.contains(&zone.name))
            && (ids.is_empty() || ids.contains(&zone.id))
    });
    for filter in Filter::parse_all(call.params)? {
        match filter.name {
            "zone-name" => zones.retain(|zone| filter.accepts(zone.name)),
            "zone-id" => zones.retain(|zone| filter.accepts(zone.id)),
            "region-name" => zones.retain(|_| filter.accepts(REGION)),
            "state" => zones.retain(|_| filter.accepts("available")),
            "zone-type" => zones.retain(|_| filter.accepts("availability-zone")),
            "opt-in-status" => zones.retain(|_| filter.accepts("opt-in-not-required")),
            name => refuse!(INVALID_VALUE, "The filter '{name}' is invalid"),
        }
    }
    Ok(render::response(Action::DescribeAvailabilityZones, |xml| {
        xml.items("availabilityZoneInfo", zones, render::zone);
    }))
}

/// A page of the volumes that are `listed`, for a describe that has filters of its own.
pub(super) fn volumes_where<'a>(
    call: &'a Call,
    cursor: Cursor,
    listed: impl Fn(&Volume) -> bool,
    passes: impl Fn(&Volume, &Filter) -> Option<bool>,
) -> Result<(Vec<&'a Volume>, Option<String>)> {
    select_where(call, cursor, &call.account.ec2.volumes, listed, passes)
}

/// What a kind of resource tells the common describe logic.
trait Described: Default {
    const KIND: Kind;
    const ID_PARAM: &str;
    const ID_FILTER: &str;
    const MAX_PAGE: usize;

    fn is_visible(&self, call: &Call) -> bool;
    fn tags(&self) -> &Tags;
    /// Whether it passes a filter that is not about tags, or `None` if there is no such filter.
    fn passes(&self, filter: &Filter, now: Duration) -> Option<bool>;
}

pub(super) fn cursor(call: &mut Call) -> Result<Cursor> {
    call.cursor().ok_or_else(|| {
        ApiError::new("InvalidPaginationToken", "The pagination token is not valid.")
    })
}

fn select<'a, T: Described>(
    call: &Call,
    cursor: Cursor,
    store: &'a Store<T>,
) -> Result<(Vec<&'a T>, Option<String>)> {
    select_where(call, cursor, store, |_| true, |item, filter| passes(item, filter, call.now))
}

fn select_where<'a, T: Described>(
    call: &Call,
    cursor: Cursor,
    store: &'a Store<T>,
    listed: impl Fn(&T) -> bool,
    passes: impl Fn(&T, &Filter) -> Option<bool>,
) -> Result<(Vec<&'a T>, Option<String>)> {
    let ids = call.params.list(T::ID_PARAM);
    let size = page_size::<T>(call, &ids)?;
    let filters = Filter::parse_all(call.params)?;
    for filter in &filters {
        ensure!(
            passes(&T::default(), filter).is_some(),
            INVALID_VALUE,
            "The filter '{}' is invalid",
            filter.name
        );
    }
    let id_filter = filters.iter().find(|filter| filter.name == T::ID_FILTER);
    let mut rows = if !ids.is_empty() {
        by_ids(call, store, &ids)?
    } else if let Some(ids) = id_filter.and_then(Filter::literals) {
        ids.iter().filter_map(|id| store.row(id)).collect()
    } else {
        store.iter().enumerate().collect()
    };
    rows.retain(|(_, item)| {
        filters.iter().all(|filter| passes(item, filter) == Some(true))
            && listed(item)
            && item.is_visible(call)
    });
    Ok(cursor.page(rows, size))
}

fn page_size<T: Described>(call: &Call, ids: &[&str]) -> Result<usize> {
    let Some(limit) = call.params.number::<usize>("MaxResults", INVALID_VALUE)? else {
        return Ok(usize::MAX);
    };
    ensure!(
        ids.is_empty(),
        INVALID_COMBINATION,
        "The parameter {} cannot be used with the parameter MaxResults",
        T::ID_PARAM
    );
    ensure!(
        limit >= MIN_RESULTS,
        INVALID_VALUE,
        "Value ({limit}) for parameter MaxResults is invalid. Expecting at least {MIN_RESULTS}."
    );
    let empty = call.is_on(Switch::ShortPages) && call.params.get("NextToken").is_none();
    Ok(if empty { 0 } else { call.page_size(limit.min(T::MAX_PAGE)) })
}

fn by_ids<'a, T: Described>(
    call: &Call,
    store: &'a Store<T>,
    ids: &[&str],
) -> Result<Vec<Row<'a, T>>> {
    ensure!(ids.len() <= MAX_IDS, INVALID_VALUE, "At most {MAX_IDS} ids may be given.");
    let (mut rows, mut missing) = (Vec::new(), Vec::new());
    for &id in ids {
        T::KIND.check(id)?;
        match store.row(id).filter(|(_, item)| item.is_visible(call)) {
            Some(row) => rows.push(row),
            None => missing.push(id),
        }
    }
    if missing.is_empty() { Ok(rows) } else { Err(T::KIND.not_found(call, &missing)) }
}

fn passes(item: &impl Described, filter: &Filter, now: Duration) -> Option<bool> {
    match filter.name.strip_prefix("tag:") {
        Some(key) => Some(item.tags().get(key).is_some_and(|value| filter.accepts(value))),
        None if filter.name == "tag-key" => Some(item.tags().keys().any(|key| filter.accepts(key))),
        None => item.passes(filter, now),
    }
}

impl Described for Volume {
    const KIND: Kind = lookup::VOLUME;
    const ID_PARAM: &str = "VolumeId";
    const ID_FILTER: &str = "volume-id";
    const MAX_PAGE: usize = 500;

    fn is_visible(&self, call: &Call) -> bool {
        let lingers = || {
            self.state == VolumeState::Deleted
                && call.is_on(Switch::DeletedVolumesLinger)
                && self
                    .gone_at
                    .is_some_and(|at| call.now < at + call.config.timing.volume_lingering)
        };
        self.visible_at <= call.now && (self.exists() || lingers())
    }

    fn tags(&self) -> &Tags {
        &self.tags
    }

    fn passes(&self, filter: &Filter, now: Duration) -> Option<bool> {
        let mut attachments = self.attachments_seen(now);
        Some(match filter.name {
            "volume-id" => filter.accepts(&self.id),
            "status" => filter.accepts(self.status(now)),
            "availability-zone" => filter.accepts(&self.zone),
            "availability-zone-id" => self.zone_id().is_some_and(|id| filter.accepts(id)),
            "size" => filter.accepts(&self.size_gib.to_string()),
            "volume-type" => filter.accepts(&self.volume_type),
            "encrypted" => filter.accepts(&self.kms_key_arn.is_some().to_string()),
            "multi-attach-enabled" => filter.accepts(&self.multi_attach.to_string()),
            "snapshot-id" => filter.accepts(self.snapshot_id.as_deref().unwrap_or_default()),
            "create-time" => filter.accepts(&render::time(self.create_time)),
            "attachment.instance-id" => attachments.any(|it| filter.accepts(&it.instance_id)),
            "attachment.device" => attachments.any(|it| filter.accepts(&it.device)),
            "attachment.status" => attachments.any(|it| filter.accepts(it.state.name())),
            _ => return None,
        })
    }
}

impl Described for Snapshot {
    const KIND: Kind = lookup::SNAPSHOT;
    const ID_PARAM: &str = "SnapshotId";
    const ID_FILTER: &str = "snapshot-id";
    const MAX_PAGE: usize = 1000;

    fn is_visible(&self, call: &Call) -> bool {
        self.exists() && self.visible_at <= call.now
    }

    fn tags(&self) -> &Tags {
        &self.tags
    }

    fn passes(&self, filter: &Filter, _: Duration) -> Option<bool> {
        Some(match filter.name {
            "snapshot-id" => filter.accepts(&self.id),
            "status" => filter.accepts(self.state.name()),
            "volume-id" => filter.accepts(&self.volume_id),
            "volume-size" => filter.accepts(&self.size_gib.to_string()),
            "encrypted" => filter.accepts(&self.kms_key_arn.is_some().to_string()),
            _ => return None,
        })
    }
}

impl Described for Instance {
    const KIND: Kind = lookup::INSTANCE;
    const ID_PARAM: &str = "InstanceId";
    const ID_FILTER: &str = "instance-id";
    const MAX_PAGE: usize = 1000;

    fn is_visible(&self, _: &Call) -> bool {
        self.state != InstanceState::Unknown
    }

    fn tags(&self) -> &Tags {
        &self.tags
    }

    fn passes(&self, filter: &Filter, _: Duration) -> Option<bool> {
        Some(match filter.name {
            "instance-id" => filter.accepts(&self.id),
            "instance-state-name" => filter.accepts(self.state.code_and_name().1),
            "instance-type" => filter.accepts(&self.instance_type),
            "availability-zone" => filter.accepts(&self.zone),
            _ => return None,
        })
    }
}
