//! EC2: its state, and which handler answers which action.

mod attach;
mod create;
mod describe;
mod filter;
mod instance_types;
mod lookup;
pub(crate) mod model;
pub(crate) mod modify;
mod network;
mod render;
mod snapshot;
mod snapshot_options;
pub(crate) mod status;
mod tags;
mod volume_type;

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use self::model::{AttachmentState, Instance, Snapshot, Volume, VolumeState};
use crate::{
    Action, Config, Params, Switch,
    store::Store,
    timeline::{Change, Sequel},
    wire::{Result, ensure, refuse},
    world::Call,
};

const INVALID_VALUE: &str = "InvalidParameterValue";
const INVALID_COMBINATION: &str = "InvalidParameterCombination";

#[derive(Default)]
pub(crate) struct Ec2 {
    pub volumes: Store<Volume>,
    pub snapshots: Store<Snapshot>,
    pub instances: Store<Instance>,
    /// What each client token was used for, oldest first.
    tokens: HashMap<String, Vec<create::TokenUse>>,
    /// The most GiB of each volume type.
    pub quota_gib: Option<u64>,
    pub exhausted_zones: HashSet<String>,
    pub disrupted_zones: HashSet<String>,
    /// What a describe takes that must [search](is_scan) the whole account.
    pub scan_time: Duration,
    /// How many of the next volumes end in state `error`.
    pub doomed: usize,
    /// How many of the next modifications fail, and why.
    pub doomed_modifications: (usize, String),
    /// The same for calls that take snapshots.
    pub doomed_snapshots: (usize, String),
    pub quota_snapshots: Option<usize>,
}

impl Ec2 {
    /// Ends a passing state, unless the volume has left it some other way.
    pub fn apply(&mut self, id: &str, change: Change, at: Duration) -> Sequel {
        if let Change::SnapshotEnds { failure } = change {
            snapshot::end(self.snapshots.get_mut(id)?, failure, at);
            return None;
        }
        let volume = self.volumes.get_mut(id)?;
        match (change, volume.state) {
            (Change::VolumeReady, VolumeState::Creating) => {
                volume.state = VolumeState::Available;
                volume.available_at = Some(at);
                return volume.initialization.map(|it| (it.takes, Change::VolumeInitialized));
            }
            (Change::VolumeInitialized, _) => volume.initialization.as_mut()?.done = true,
            (Change::VolumeFails, VolumeState::Creating) => volume.state = VolumeState::Error,
            (Change::VolumeVanishes, VolumeState::Creating) => {
                volume.state = VolumeState::Vanished;
                volume.gone_at = Some(at);
            }
            (Change::VolumeDeleted, VolumeState::Deleting) => {
                volume.state = VolumeState::Deleted;
                volume.gone_at = Some(at);
            }
            (Change::Attached { instance_id }, VolumeState::InUse) => {
                let mut attachments = volume.attachments.iter_mut();
                if let Some(attachment) = attachments.find(|it| it.instance_id == instance_id) {
                    attachment.state = AttachmentState::Attached;
                    volume.holds_data = true;
                }
            }
            (Change::Detached { instance_id }, VolumeState::InUse) => {
                volume.attachments.retain(|attachment| attachment.instance_id != instance_id);
                if volume.attachments.is_empty() {
                    volume.state = VolumeState::Available;
                }
            }
            (change, _) => return modify::apply(volume, change),
        }
        None
    }
}

pub(crate) fn handle(action: Action, call: &mut Call) -> Result<String> {
    let handler = match action {
        // These two check their parameters even in a dry run.
        Action::CreateVolume => return create::create_volume(call),
        Action::CopyVolumes => return create::copy_volumes(call),
        Action::DeleteVolume => delete_volume,
        Action::DescribeVolumes => describe::volumes,
        Action::DescribeSnapshots => describe::snapshots,
        Action::CreateSnapshot => snapshot::create,
        Action::CreateSnapshots => snapshot::create_group,
        Action::DeleteSnapshot => snapshot::delete,
        Action::LockSnapshot => snapshot_options::lock,
        Action::EnableFastSnapshotRestores => snapshot_options::enable_fast_restore,
        Action::DescribeInstances => describe::instances,
        Action::DescribeAvailabilityZones => describe::zones,
        Action::DescribeSubnets => network::subnets,
        Action::DescribeSecurityGroups => network::security_groups,
        Action::DescribeInstanceTypes => instance_types::describe,
        Action::DescribeVolumeStatus => status::describe,
        Action::DescribeVolumesModifications => modify::describe,
        Action::ModifyVolume => modify::modify,
        Action::AttachVolume => attach::attach,
        Action::DetachVolume => attach::detach,
        Action::CreateTags => tags::create,
        Action::DeleteTags => tags::delete,
        _ => refuse!(
            "InvalidAction",
            "The action {} is not valid for this web service.",
            call.params.get("Action").unwrap_or_default()
        ),
    };
    stop_dry_run(call.params)?;
    handler(call)
}

/// Whether a call draws on the smaller bucket for describes with neither filter nor paging.
pub(crate) fn is_unfiltered(action: Action, params: &Params, config: &Config) -> bool {
    let first_id = match action {
        Action::DescribeVolumes => "VolumeId.1",
        Action::DescribeSnapshots => "SnapshotId.1",
        Action::DescribeInstances => "InstanceId.1",
        _ => return false,
    };
    let has = |name| params.get(name).is_some();
    !(has("Filter.1.Name")
        || has("MaxResults")
        || has("NextToken")
        || has(first_id) && config.is_on(Switch::IdsCountAsFilter))
}

/// Whether a call describes volumes without naming their ids.
pub(crate) fn is_scan(action: Action, params: &Params) -> bool {
    action == Action::DescribeVolumes
        && params.get("VolumeId.1").is_none()
        && params.filters().iter().all(|(name, _)| *name != "volume-id")
}

fn delete_volume(call: &mut Call) -> Result<String> {
    let id = required(call.params, "VolumeId")?;
    let volume = lookup::volume_mut(call, id)?;
    match volume.state {
        VolumeState::Available | VolumeState::Error => {
            volume.state = VolumeState::Deleting;
            let due = call.now + call.config.timing.volume_deleting;
            call.account.timeline.schedule(due, id, Change::VolumeDeleted);
        }
        VolumeState::InUse => {
            let instances: Vec<_> = volume.attachments.iter().map(|it| &*it.instance_id).collect();
            refuse!("VolumeInUse", "Volume {id} is currently attached to {}", instances.join(", "));
        }
        _ => refuse!("IncorrectState", "The volume '{id}' is '{}'.", volume.status(Duration::MAX)),
    }
    Ok(render::done(Action::DeleteVolume))
}

fn stop_dry_run(params: &Params) -> Result<()> {
    ensure!(
        !params.flag("DryRun"),
        "DryRunOperation",
        "Request would have succeeded, but DryRun flag is set."
    );
    Ok(())
}

fn required<'a>(params: &'a Params, name: &str) -> Result<&'a str> {
    match params.get(name) {
        Some(value) if !value.is_empty() => Ok(value),
        _ => refuse!("MissingParameter", "The request must contain the parameter {name}"),
    }
}
