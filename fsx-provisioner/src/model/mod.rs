//! FSx for Lustre as plain values, with no SDK type.

mod backup;
mod file_system;
mod growth;
mod link;
mod order;
pub mod tier;

pub use backup::{Backup, BackupState, Origin, SNAPSHOT_NAME};
pub use file_system::{ELASTIC_VOLUME_NAME, FileSystem, State, VOLUME_NAME};
pub use growth::{Growth, Progress};
pub use link::{Ends, Link, LinkOrder, LinkState};
pub use order::{Order, Settings};
pub use tier::{GIB, Tier};
