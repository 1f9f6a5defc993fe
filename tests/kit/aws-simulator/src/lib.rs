//! An HTTP server that behaves like EC2, FSx and STS, for unmodified SDKs.
//!
//! Start a [`Simulator`], hand its [`env`](Account::env) to a client, and use its [`Account`] to
//! seed resources, inject faults and see what the client did. Every `Duration` here is simulated
//! time, and a point in time is the duration since the start. `docs/simulator.md` lists what is
//! modelled and what is assumed.
//!
//! ```
//! use aws_simulator::{Action, Config, Fault, Simulator, Volume};
//!
//! for config in Config::scaled(20.0).both_ways() {
//!     let aws = Simulator::start(config)?;
//!     let id = aws.add_volume(Volume { size_gib: 8, ..Volume::default() });
//!     aws.inject(Action::CreateVolume, Fault::lose_reply().times(1));
//!
//!     // Run a client with `aws.env()` here.
//!
//!     assert_eq!(aws.volumes()[0].id, id);
//!     assert_eq!(aws.count(Action::CreateVolume).throttled, 0);
//! }
//! # Ok::<(), std::io::Error>(())
//! ```

mod action;
mod bucket;
mod clock;
mod config;
mod ec2;
mod fault;
mod fsx;
mod gateway;
mod handle;
mod kms;
mod log;
mod server;
mod store;
mod sts;
mod timeline;
mod wire;
mod world;

pub use action::Action;
pub use bucket::Rate;
pub use config::{Config, Switch, Timing};
pub use ec2::model::{
    Attachment, AttachmentState, Instance, InstanceState, Snapshot, SnapshotLock, SnapshotState,
    Volume, VolumeState, ZONES, Zone,
};
pub use ec2::{
    modify::{Modification, ModificationState, VolumeSettings},
    status::Initialization,
};
pub use fault::{Fault, Injection};
pub use fsx::{
    backup::{Backup, BackupLifecycle},
    link::{Link, LinkLifecycle},
    model::{FileSystem, Lifecycle},
    update::{Update, UpdateStatus},
};
pub use handle::{Account, Simulator};
pub use log::{Count, Request};
pub use timeline::Stage;
pub use wire::Params;

/// The one region that is simulated.
pub const REGION: &str = "us-east-1";

/// The account that a [`Simulator`] stands for when no other is named.
pub const DEFAULT_ACCOUNT: &str = "111111111111";

/// A resource's tags, by key.
pub type Tags = std::collections::BTreeMap<String, String>;
