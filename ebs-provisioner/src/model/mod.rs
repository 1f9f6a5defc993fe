//! EBS as plain values, with no SDK type.

mod attachment;
mod devices;
mod modification;
mod order;
pub mod place;
mod snapshot;
mod spacing;
mod stock_version;
pub mod tags;
mod trial;
mod volume;
mod volume_type;
pub mod zone;

pub use attachment::{Attachment, Instance, Phase};
pub use devices::Devices;
pub use modification::{Modification, Progress, Settings};
pub use order::{Order, Origin};
pub use place::Place;
pub use snapshot::{GroupCut, Lock, LockEnd, Snapshot, SnapshotOrder, SnapshotState};
pub use spacing::{SNAPSHOT_SPACING, Spacing};
pub use stock_version::StockVersion;
pub use trial::Trial;
pub use volume::{GIB, Source, State, Volume};
pub use volume_type::{IopsLimits, VolumeType};
