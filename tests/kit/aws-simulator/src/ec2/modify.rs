//! ModifyVolume and DescribeVolumesModifications.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::{
    INVALID_COMBINATION, create, describe,
    filter::Filter,
    lookup,
    model::{Volume, VolumeState},
    render, required, volume_type,
};
use crate::{
    Action,
    clock::Clock,
    timeline::{Change, Sequel},
    wire::{Result, Xml, ensure, refuse},
    world::Call,
};

/// A volume may be modified this often in any `WINDOW`.
const MAX_MODIFICATIONS: usize = 4;
const WINDOW: Duration = Duration::from_hours(24);

/// One ModifyVolume that EC2 accepted. The default is a completed one, to seed.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Modification {
    /// Its state.
    pub state: ModificationState,
    /// Why it failed.
    pub failure: Option<String>,
    /// The volume before.
    pub original: VolumeSettings,
    /// The volume after.
    pub target: VolumeSettings,
    /// The start time that clients are told, by the real clock.
    pub start_time: Timestamp,
    /// When it was asked for.
    pub started_at: Duration,
    /// When describes begin to show it, in place of the one before.
    pub visible_at: Duration,
}

/// Where a modification is in its life. The volume changes on entering `Optimizing`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[allow(missing_docs)]
pub enum ModificationState {
    Modifying,
    Optimizing,
    #[default]
    Completed,
    Failed,
}

impl ModificationState {
    fn name_and_progress(self) -> (&'static str, u8) {
        match self {
            Self::Modifying => ("modifying", 0),
            Self::Optimizing => ("optimizing", 50),
            Self::Completed => ("completed", 100),
            Self::Failed => ("failed", 0),
        }
    }
}

/// The fields of a [`Volume`] that can be modified.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[allow(missing_docs)]
pub struct VolumeSettings {
    pub size_gib: u32,
    pub volume_type: String,
    pub iops: Option<u32>,
    pub throughput: Option<u32>,
    pub multi_attach: bool,
}

impl VolumeSettings {
    fn of(volume: &Volume) -> Self {
        let Volume { size_gib, iops, throughput, multi_attach, .. } = *volume;
        Self { size_gib, volume_type: volume.volume_type.clone(), iops, throughput, multi_attach }
    }

    pub(super) fn apply_to(self, volume: &mut Volume) {
        volume.size_gib = self.size_gib;
        volume.volume_type = self.volume_type;
        volume.iops = self.iops;
        volume.throughput = self.throughput;
        volume.multi_attach = self.multi_attach;
    }
}

pub(super) fn modify(call: &mut Call) -> Result<String> {
    let id = required(call.params, "VolumeId")?;
    let volume = lookup::volume_mut(call, id)?.clone();
    ensure!(
        matches!(volume.state, VolumeState::Available | VolumeState::InUse),
        "IncorrectState",
        "The volume '{id}' is '{}'.",
        volume.status(call.now)
    );
    let original = VolumeSettings::of(&volume);
    let target = volume_type::reconfigure(call, &original)?;
    check_multi_attach(&volume, &target)?;
    check_turn(call, &volume)?;
    check_quota(call, &original, &target)?;

    let timing = &call.config.timing;
    let modification = Modification {
        state: ModificationState::Modifying,
        failure: None,
        original,
        target,
        start_time: Timestamp::now(),
        started_at: call.now,
        visible_at: call.now + timing.describe_lag,
    };
    let fate = match &mut call.account.ec2.doomed_modifications {
        (left @ 1.., message) => {
            *left -= 1;
            Change::ModificationFails { message: message.clone() }
        }
        _ => Change::VolumeModified { optimizing: timing.volume_optimizing },
    };
    call.account.timeline.schedule(call.now + timing.volume_modifying, id, fate);
    lookup::volume_mut(call, id)?.modifications.push(modification.clone());
    Ok(render::response(Action::ModifyVolume, |xml| {
        xml.element("volumeModification", |xml| write(xml, id, &modification));
    }))
}

pub(super) fn apply(volume: &mut Volume, change: Change) -> Sequel {
    let modification = volume.modifications.last_mut()?;
    match change {
        Change::VolumeModified { optimizing } => {
            modification.state = ModificationState::Optimizing;
            modification.target.clone().apply_to(volume);
            return Some((optimizing, Change::VolumeOptimized));
        }
        Change::VolumeOptimized => modification.state = ModificationState::Completed,
        Change::ModificationFails { message } => {
            modification.state = ModificationState::Failed;
            modification.failure = Some(message);
        }
        _ => {}
    }
    None
}

fn check_multi_attach(volume: &Volume, target: &VolumeSettings) -> Result<()> {
    ensure!(
        target.multi_attach == volume.multi_attach || volume.attachments.is_empty(),
        "VolumeInUse",
        "Multi-Attach cannot be changed while {} is attached.",
        volume.id
    );
    if volume.multi_attach {
        ensure!(
            target.volume_type == volume.volume_type,
            INVALID_COMBINATION,
            "The type of a Multi-Attach volume cannot be modified."
        );
        ensure!(
            volume.volume_type != "io1" || *target == VolumeSettings::of(volume),
            INVALID_COMBINATION,
            "A Multi-Attach io1 volume cannot be modified."
        );
    }
    Ok(())
}

fn check_turn(call: &Call, volume: &Volume) -> Result<()> {
    if let Some(state @ (ModificationState::Modifying | ModificationState::Optimizing)) =
        volume.modifications.last().map(|last| last.state)
    {
        refuse!(
            "IncorrectModificationState",
            "Volume {} cannot be modified in modification state {}",
            volume.id,
            state.name_and_progress().0.to_uppercase()
        );
    }
    let oldest_that_counts = volume.modifications.iter().nth_back(MAX_MODIFICATIONS - 1);
    let free_at = oldest_that_counts.map_or(Duration::ZERO, |it| it.started_at + WINDOW);
    ensure!(
        free_at <= call.now,
        "VolumeModificationRateExceeded",
        "You've reached the maximum modification rate per volume limit. Wait until {} before you can issue the next modification request for this volume.",
        render::time(
            Timestamp::now() + Clock::new(call.config.time_scale).real(free_at - call.now)
        )
    );
    Ok(())
}

fn check_quota(call: &Call, original: &VolumeSettings, target: &VolumeSettings) -> Result<()> {
    let counted = if original.volume_type == target.volume_type { original.size_gib } else { 0 };
    let added = Volume {
        size_gib: target.size_gib - counted,
        volume_type: target.volume_type.clone(),
        ..Volume::default()
    };
    if added.size_gib == 0 { Ok(()) } else { create::check_quota(call, &added) }
}

pub(super) fn describe(call: &mut Call) -> Result<String> {
    let (cursor, now) = (describe::cursor(call)?, call.now);
    let listed = |volume: &Volume| volume.exists() && latest(volume, now).is_some();
    let (volumes, token) = describe::volumes_where(call, cursor, listed, |volume, filter| {
        passes(volume, filter, now)
    })?;
    for id in call.params.list("VolumeId") {
        ensure!(
            call.account.ec2.volumes.get(id).is_some_and(listed),
            "InvalidVolumeModification.NotFound",
            "Modification for volume '{id}' does not exist."
        );
    }
    let found = volumes.into_iter().filter_map(|volume| Some((&volume.id, latest(volume, now)?)));
    Ok(render::response(Action::DescribeVolumesModifications, |xml| {
        xml.items("volumeModificationSet", found, |xml, (id, it)| write(xml, id, it));
        xml.optional("nextToken", token);
    }))
}

fn latest(volume: &Volume, now: Duration) -> Option<&Modification> {
    volume.modifications.iter().rfind(|modification| modification.visible_at <= now)
}

fn passes(volume: &Volume, filter: &Filter, now: Duration) -> Option<bool> {
    let Modification { state, original, target, start_time, .. } =
        latest(volume, now).cloned().unwrap_or_default();
    Some(filter.accepts(&match filter.name {
        "volume-id" => volume.id.clone(),
        "modification-state" => state.name_and_progress().0.to_owned(),
        "start-time" => render::time(start_time),
        "original-size" => original.size_gib.to_string(),
        "original-iops" => original.iops.unwrap_or(0).to_string(),
        "original-volume-type" => original.volume_type,
        "originalMultiAttachEnabled" => original.multi_attach.to_string(),
        "target-size" => target.size_gib.to_string(),
        "target-iops" => target.iops.unwrap_or(0).to_string(),
        "target-volume-type" => target.volume_type,
        "targetMultiAttachEnabled" => target.multi_attach.to_string(),
        _ => return None,
    }))
}

fn write(xml: &mut Xml, volume_id: &str, modification: &Modification) {
    let (state, progress) = modification.state.name_and_progress();
    xml.text("volumeId", volume_id)
        .text("modificationState", state)
        .optional("statusMessage", modification.failure.as_ref())
        .text("progress", progress)
        .text("startTime", render::time(modification.start_time));
    for (side, settings) in [("original", &modification.original), ("target", &modification.target)]
    {
        xml.text(&format!("{side}Size"), settings.size_gib)
            .text(&format!("{side}VolumeType"), &settings.volume_type)
            .optional(&format!("{side}Iops"), settings.iops)
            .optional(&format!("{side}Throughput"), settings.throughput)
            .text(&format!("{side}MultiAttachEnabled"), settings.multi_attach);
    }
}
