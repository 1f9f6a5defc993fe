//! The calls to EC2, and the only user of its SDK.

mod account;
mod api;
mod attaching;
mod changes;
mod dry_runs;
mod flags;
mod replies;
mod snapshots;
mod tagger;
mod volumes;

pub use account::Ec2;
pub use api::{ACTIONS, Answer, Api};
pub use changes::time_in;
pub use dry_runs::Samples;
pub use flags::Ec2Flags;
pub use volumes::VOLUME_TYPES;
