//! What is fixed when a simulator starts.

use std::{collections::BTreeSet, time::Duration};

use clap::ValueEnum;

/// How a [`Simulator`](crate::Simulator) runs.
#[derive(Clone, Debug)]
pub struct Config {
    /// The loopback port; 0 takes a free one.
    pub port: u16,
    /// Simulated seconds per real second. At 0 time moves only by
    /// [`advance`](crate::Simulator::advance).
    pub time_scale: f64,
    /// The switches that are on.
    pub switches: BTreeSet<Switch>,
    /// How long things take.
    pub timing: Timing,
}

impl Default for Config {
    fn default() -> Self {
        Self::scaled(1.0)
    }
}

impl Config {
    /// The defaults, with time running `time_scale` times as fast.
    pub fn scaled(time_scale: f64) -> Self {
        Self { port: 0, time_scale, switches: BTreeSet::new(), timing: Timing::default() }
    }

    /// Turns a switch on.
    #[must_use]
    pub fn with(mut self, switch: Switch) -> Self {
        self.switches.insert(switch);
        self
    }

    /// This configuration as it is, and with every switch on.
    pub fn both_ways(self) -> [Self; 2] {
        let switches = Switch::value_variants().iter().copied().collect();
        [self.clone(), Self { switches, ..self }]
    }

    /// This configuration with one switch off, and with it on.
    pub fn either_way(mut self, switch: Switch) -> [Self; 2] {
        self.switches.remove(&switch);
        [self.clone(), self.with(switch)]
    }

    /// Whether a switch is on.
    pub fn is_on(&self, switch: Switch) -> bool {
        self.switches.contains(&switch)
    }
}

/// A point on which AWS's behaviour is unknown or varies. A client should work both ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Switch {
    /// A client token used in another zone returns the first volume. Off: it makes a second.
    RegionalTokens,
    /// The token of a deleted volume returns that volume, as `deleted`. Off: a mismatch.
    DeletedTokenReplays,
    /// A full quota fails even the replay of a create that succeeded. Off: the replay succeeds.
    QuotaErrorOnReplay,
    /// A describe by ids alone draws on the large bucket. Off: on the small, unfiltered one.
    IdsCountAsFilter,
    /// A volume or snapshot too young for describes is unknown to other calls too. Off: they see it.
    MutationsLag,
    /// A deleted volume is described as `deleted` for a while. Off: it is not found.
    DeletedVolumesLinger,
    /// Too few IOPS for gp3 are raised to 3,000. Off: they are refused.
    Gp3RaisesLowIops,
    /// A tag call with an unknown id still changes the ids before it. Off: it changes nothing.
    PartialTagging,
    /// EC2 refuses expired credentials with `ExpiredToken`. Off: with `RequestExpired`.
    Ec2SaysExpiredToken,
    /// A not-found error does not say which id is missing. Off: it does.
    NotFoundOmitsIds,
    /// Pages are three fifths full, and EC2's first is empty. Off: they are full.
    ShortPages,
    /// FSx forgets a token after a few minutes. Off: it lasts as long as its file system.
    FsxForgetsTokens,
    /// The token of a deleted file system is refused. Off: it makes a new one.
    FsxDeletedTokenSpent,
    /// FSx leaves unknown ids out, unless all are unknown. Off: one fails the call.
    FsxSkipsUnknownIds,
    /// A new file system, link or backup is missing from describes at first. Off: it shows at once.
    FsxDescribeLags,
    /// A file system cannot be deleted while CREATING. Off: it can.
    FsxRefusesEarlyDelete,
    /// A file system cannot be deleted while DELETING. Off: the call succeeds.
    FsxRefusesSecondDelete,
    /// A file system that has links cannot be deleted. Off: they go with it.
    FsxLinksBlockDelete,
    /// A link is refused while another of its file system is CREATING. Off: it queues.
    FsxRefusesParallelLinks,
    /// An unknown file system in a filter fails the describe. Off: it matches nothing.
    FsxFiltersRefuseUnknownIds,
    /// Intelligent-Tiering takes a final backup unless it is told not to. Off: only if told to.
    FsxTieringTakesFinalBackup,
    /// The capacity steps for growing an EFA file system hold at creation. Off: the usual steps.
    FsxEfaSteps,
    /// A change of capacity, throughput, metadata or read cache holds up all four for 6 hours.
    /// Off: only its own kind.
    FsxSharedCoolDown,
    /// A change of compression, backups, maintenance or import is an administrative action that
    /// takes time. Off: it holds at once, and leaves none.
    FsxSettingsTakeTime,
    /// FSx throttles with `RequestLimitExceeded`. Off: with `ThrottlingException`.
    FsxSaysRequestLimitExceeded,
}

/// How long things take, in simulated time.
#[derive(Clone, Debug)]
pub struct Timing {
    /// Added to every reply. Default: none.
    pub latency: Duration,
    /// A volume is `creating`. Default: 1.5 s.
    pub volume_creating: Duration,
    /// A volume is `deleting`. Default: 5 s.
    pub volume_deleting: Duration,
    /// A volume is listed as `deleted`, under [`Switch::DeletedVolumesLinger`]. Default: 1 min.
    pub volume_lingering: Duration,
    /// An attachment is `attaching`, or `detaching`. Default: 2 s.
    pub attaching: Duration,
    /// A new volume, snapshot, attachment or modification is missing from describes. Default: 0.5 s.
    pub describe_lag: Duration,
    /// A modification is `modifying`. Default: 3 s.
    pub volume_modifying: Duration,
    /// A modification is `optimizing`. Default: 5 min.
    pub volume_optimizing: Duration,
    /// A copy, or a restore with no rate of its own, is `initializing`. Default: 2 min.
    pub volume_initializing: Duration,
    /// A snapshot is `pending`. Default: 1 min.
    pub snapshot_pending: Duration,
    /// A client token outlives its volume. Default: 12 h.
    pub spent_token: Duration,
    /// A file system is CREATING. Default: 5 min.
    pub file_system_creating: Duration,
    /// A file system is DELETING. Default: 2 min.
    pub file_system_deleting: Duration,
    /// An update of a file system is PENDING. Default: 30 s.
    pub file_system_update_pending: Duration,
    /// An update is IN_PROGRESS, and its file system UPDATING. Default: 5 min.
    pub file_system_updating: Duration,
    /// An update is UPDATED_OPTIMIZING. Default: 1 h.
    pub file_system_optimizing: Duration,
    /// A new file system is not described, under [`Switch::FsxDescribeLags`]. Default: 10 s.
    pub file_system_lag: Duration,
    /// FSx remembers a token, under [`Switch::FsxForgetsTokens`]. Default: 5 min.
    pub file_system_token: Duration,
    /// A link is CREATING, once it has its turn. Default: 10 min.
    pub link_creating: Duration,
    /// A link is DELETING. Default: 2 min.
    pub link_deleting: Duration,
    /// A backup is PENDING and then CREATING. Default: 1 min in all.
    pub backup_starting: Duration,
    /// A backup is TRANSFERRING. Default: 5 min.
    pub backup_transferring: Duration,
    /// Temporary credentials last, unless the request says how long. Default: 1 h.
    pub credentials: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            latency: Duration::ZERO,
            volume_creating: Duration::from_millis(1500),
            volume_deleting: Duration::from_secs(5),
            volume_lingering: Duration::from_mins(1),
            attaching: Duration::from_secs(2),
            describe_lag: Duration::from_millis(500),
            volume_modifying: Duration::from_secs(3),
            volume_optimizing: Duration::from_mins(5),
            volume_initializing: Duration::from_mins(2),
            snapshot_pending: Duration::from_mins(1),
            spent_token: Duration::from_hours(12),
            file_system_creating: Duration::from_mins(5),
            file_system_deleting: Duration::from_mins(2),
            file_system_update_pending: Duration::from_secs(30),
            file_system_updating: Duration::from_mins(5),
            file_system_optimizing: Duration::from_hours(1),
            file_system_lag: Duration::from_secs(10),
            file_system_token: Duration::from_mins(5),
            link_creating: Duration::from_mins(10),
            link_deleting: Duration::from_mins(2),
            backup_starting: Duration::from_mins(1),
            backup_transferring: Duration::from_mins(5),
            credentials: Duration::from_hours(1),
        }
    }
}
