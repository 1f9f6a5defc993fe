//! Request throttling: a token bucket for each action of an account.

use std::{collections::HashMap, time::Duration};

use crate::{Action, Count};

/// The size and refill of a token bucket.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rate {
    /// The most calls that can be made at once.
    pub burst: u32,
    /// Tokens regained per simulated second.
    pub per_second: f64,
}

impl Rate {
    /// A bucket that no client can empty.
    pub const UNLIMITED: Self = Self::new(u32::MAX, 1e9);

    /// A bucket of `burst` tokens that regains `per_second`.
    pub const fn new(burst: u32, per_second: f64) -> Self {
        Self { burst, per_second }
    }

    /// EC2's figures are documented. FSx publishes none, so it is given EC2's lower ones.
    fn default_for(action: Action, unfiltered: bool) -> Self {
        use Action::*;
        match action {
            DescribeVolumes | DescribeInstances | DescribeSnapshots if unfiltered => {
                Self::new(50, 10.0)
            }
            DescribeVolumes
            | DescribeInstances
            | DescribeSnapshots
            | DescribeAvailabilityZones
            | DescribeInstanceTypes
            | DescribeSecurityGroups
            | DescribeSubnets
            | DescribeVolumeStatus
            | DescribeVolumesModifications => Self::new(100, 20.0),
            CreateVolume | DeleteVolume | CreateSnapshot | DeleteSnapshot => Self::new(100, 5.0),
            CreateTags | DeleteTags => Self::new(100, 10.0),
            AttachVolume | DetachVolume | CopyVolumes | ModifyVolume => Self::new(50, 5.0),
            CreateSnapshots | EnableFastSnapshotRestores | LockSnapshot => Self::new(50, 5.0),
            CreateFileSystem | DeleteFileSystem | UpdateFileSystem => Self::new(50, 5.0),
            TagResource | UntagResource => Self::new(50, 5.0),
            DescribeFileSystems => Self::new(50, 10.0),
            CreateDataRepositoryAssociation | DeleteDataRepositoryAssociation => Self::new(50, 5.0),
            CreateBackup | CreateFileSystemFromBackup | DeleteBackup => Self::new(50, 5.0),
            DescribeBackups | DescribeDataRepositoryAssociations => Self::new(50, 10.0),
            AssumeRole
            | AssumeRoleWithWebIdentity
            | GetCallerIdentity
            | ContainerCredentials
            | DescribeKey
            | Unsupported => Self::UNLIMITED,
        }
    }
}

/// An account's buckets.
#[derive(Default)]
pub(crate) struct Buckets {
    /// Keyed by action and by whether it is a describe with neither filter nor paging.
    buckets: HashMap<(Action, bool), Bucket>,
}

impl Buckets {
    /// Takes a token if there is one.
    pub fn admit(&mut self, action: Action, unfiltered: bool, now: Duration) -> bool {
        self.bucket(action, unfiltered, now).take()
    }

    pub fn set_rate(&mut self, action: Action, rate: Rate, now: Duration) {
        for unfiltered in [false, true] {
            let bucket = self.bucket(action, unfiltered, now);
            bucket.rate = rate;
            bucket.tokens = rate.burst.into();
        }
    }

    pub fn set_rival(&mut self, action: Action, share: f64, now: Duration) {
        let bucket = self.bucket(action, false, now);
        let interval = Duration::try_from_secs_f64(1.0 / (share * bucket.rate.per_second));
        // Each of the rival's calls is replayed one by one, so there must be a bound on them.
        let interval = interval.ok().map(|interval| interval.max(Duration::from_millis(1)));
        bucket.rival = interval.map(|interval| Rival { interval, next_call: now });
    }

    pub fn rival_count(&mut self, action: Action, now: Duration) -> Count {
        self.bucket(action, false, now).rival_count
    }

    fn bucket(&mut self, action: Action, unfiltered: bool, now: Duration) -> &mut Bucket {
        let bucket = self.buckets.entry((action, unfiltered));
        let bucket =
            bucket.or_insert_with(|| Bucket::full(Rate::default_for(action, unfiltered), now));
        bucket.catch_up(now);
        bucket
    }
}

struct Bucket {
    rate: Rate,
    tokens: f64,
    refilled_at: Duration,
    rival: Option<Rival>,
    rival_count: Count,
}

/// Another client, which calls at even intervals and does not retry.
#[derive(Clone, Copy)]
struct Rival {
    interval: Duration,
    next_call: Duration,
}

impl Bucket {
    fn full(rate: Rate, now: Duration) -> Self {
        Self {
            rate,
            tokens: rate.burst.into(),
            refilled_at: now,
            rival: None,
            rival_count: Count::default(),
        }
    }

    fn catch_up(&mut self, now: Duration) {
        while let Some(rival) = self.rival.filter(|rival| rival.next_call <= now) {
            self.refill(rival.next_call);
            self.rival_count.calls += 1;
            self.rival_count.throttled += usize::from(!self.take());
            self.rival = Some(Rival { next_call: rival.next_call + rival.interval, ..rival });
        }
        self.refill(now);
    }

    fn refill(&mut self, now: Duration) {
        let gained = now.saturating_sub(self.refilled_at).as_secs_f64() * self.rate.per_second;
        self.tokens = (self.tokens + gained).min(self.rate.burst.into());
        self.refilled_at = now;
    }

    fn take(&mut self) -> bool {
        // Rounding in the refills must not cost a punctual caller its token.
        let available = self.tokens >= 1.0 - 1e-9;
        if available {
            self.tokens -= 1.0;
        }
        available
    }
}
