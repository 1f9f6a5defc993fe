//! One account's EC2: the calls that we make, and the waiters that share its describes.

use std::time::Duration;

use provisioner_lib::{
    aws::{self, Account},
    cloud::{self, Waiter, WaiterOptions},
};

use super::{
    Api, Ec2Flags, attaching,
    tagger::{Tagger, tagger},
};
use crate::model::{Devices, Modification, SNAPSHOT_SPACING, Snapshot, Spacing, Volume};

/// The median time of a create, as the stock driver's maintainers give it. An earlier look would
/// mostly put off the one that finds the volume ready.
const FIRST_LOOK: Duration = Duration::from_millis(1500);

pub struct Ec2 {
    pub api: Api,
    /// Every volume that is tagged with a PV's name, bar those that are gone. EC2 must search the
    /// account for them, so this is slow in a large one.
    pub by_name: Waiter<String, Vec<Volume>, aws::Error>,
    pub by_id: Waiter<String, Volume, aws::Error>,
    /// The latest of each volume that has had one.
    pub modifications: Waiter<String, Modification, aws::Error>,
    pub snapshots_by_name: Waiter<String, Vec<Snapshot>, aws::Error>,
    pub snapshots_by_id: Waiter<String, Snapshot, aws::Error>,
    pub spacing: Spacing,
    /// How long a volume is left alone after a snapshot, until EC2 says that this is too short.
    pub snapshot_spacing: Duration,
    pub tagger: Tagger,
    /// How long after its creation, attach or detach a volume is first worth describing.
    pub first_look: Duration,
    pub poll_interval: Duration,
    pub attachment_timeout: Duration,
    pub lookups: attaching::Lookups,
    pub devices: Devices,
}

impl Ec2 {
    pub fn new(account: Account, flags: &Ec2Flags, metrics: &cloud::Metrics) -> Self {
        let api = Api::new(account, flags.ec2_endpoint.as_deref());
        let options = |name| {
            WaiterOptions::new(flags.poll_interval)
                .batch_size(flags.poll_batch_size)
                .metrics(metrics, name)
        };
        // Snapshots stay pending for hours, so they are polled more slowly, and all at once.
        let pending =
            WaiterOptions::new(flags.poll_interval.saturating_mul(2)).batch_size(usize::MAX);
        Self {
            snapshots_by_id: api
                .waiter(pending.metrics(metrics, "snapshots_by_id"), Api::snapshots_by_id),
            snapshots_by_name: api.waiter(options("snapshots_by_name"), Api::snapshots_by_name),
            spacing: Spacing::default(),
            snapshot_spacing: SNAPSHOT_SPACING.min(flags.poll_interval.saturating_mul(15)),
            lookups: attaching::Lookups::new(&api, options),
            devices: Devices::default(),
            poll_interval: flags.poll_interval,
            attachment_timeout: flags.attachment_timeout,
            tagger: tagger(api.clone(), flags, metrics),
            modifications: api.waiter(options("modifications"), Api::latest_modifications),
            by_name: api.waiter(options("volumes_by_name"), Api::volumes_by_name),
            by_id: api.waiter(options("volumes_by_id"), Api::volumes_by_id),
            first_look: FIRST_LOOK.min(flags.poll_interval.saturating_mul(2)),
            api,
        }
    }
}
