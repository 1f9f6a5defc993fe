//! FSx for Lustre as plain values, with no SDK type.

mod backup;
mod file_system;
mod link;
mod order;
pub mod tier;
mod update;

pub use backup::{Backup, BackupState, Origin, SNAPSHOT_NAME};
pub use file_system::{ELASTIC_VOLUME_NAME, FileSystem, State, VOLUME_NAME};
pub use link::{Ends, Link, LinkOrder, LinkState};
pub use order::{AUTOMATIC, Order, Settings, USER_PROVISIONED};
pub use tier::{GIB, Tier};
pub use update::{Change, Kind, Progress, Update};
