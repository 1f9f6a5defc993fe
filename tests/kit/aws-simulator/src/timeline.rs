//! Changes of state that are under way.
//!
//! No task runs them: whoever looks at an account first applies what has come due.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use crate::BackupLifecycle;

/// A passing state in which a test can hold resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    /// Volumes and file systems that are being created.
    Creating,
    /// Volumes and file systems that are being deleted.
    Deleting,
    /// Attachments that are being made.
    Attaching,
    /// Attachments that are being undone.
    Detaching,
    /// Restored and copied volumes whose blocks are being fetched.
    Initializing,
    /// Updates of file systems that have not begun.
    UpdatePending,
    /// Modifications of volumes and updates of file systems that have not taken effect.
    Modifying,
    /// Modifications and updates that have taken effect, but are not complete.
    Optimizing,
    /// Snapshots that are `pending`, and backups that are TRANSFERRING.
    Snapshotting,
    /// Backups that are PENDING or CREATING.
    BackupStarting,
    /// Links that are being created.
    Linking,
}

/// How a passing state ends.
pub(crate) enum Change {
    VolumeReady,
    VolumeFails,
    VolumeVanishes,
    VolumeDeleted,
    Attached { instance_id: String },
    Detached { instance_id: String },
    VolumeInitialized,
    VolumeModified { optimizing: Duration },
    ModificationFails { message: String },
    VolumeOptimized,
    SnapshotEnds { failure: Option<String> },
    LinkEnds { failure: Option<String> },
    LinkDeleted,
    BackupAdvances { to: BackupLifecycle, lasting: Duration, next: Box<Change> },
    BackupEnds { failure: Option<String> },
    FileSystemReady,
    FileSystemFails { message: String },
    FileSystemDeleted,
    UpdateBegins { updating: Duration, outcome: Box<Change> },
    FileSystemUpdated { optimizing: Duration },
    UpdateFails { message: String },
    FileSystemOptimized,
}

/// The passing state that a change leads into: how long it lasts, and how it ends.
pub(crate) type Sequel = Option<(Duration, Change)>;

impl Change {
    fn stage(&self) -> Stage {
        match self {
            Self::VolumeReady
            | Self::VolumeFails
            | Self::VolumeVanishes
            | Self::FileSystemReady
            | Self::FileSystemFails { .. } => Stage::Creating,
            Self::VolumeDeleted | Self::FileSystemDeleted | Self::LinkDeleted => Stage::Deleting,
            Self::LinkEnds { .. } => Stage::Linking,
            Self::BackupAdvances { .. } => Stage::BackupStarting,
            Self::Attached { .. } => Stage::Attaching,
            Self::Detached { .. } => Stage::Detaching,
            Self::VolumeInitialized => Stage::Initializing,
            Self::SnapshotEnds { .. } | Self::BackupEnds { .. } => Stage::Snapshotting,
            Self::UpdateBegins { .. } => Stage::UpdatePending,
            Self::VolumeModified { .. }
            | Self::ModificationFails { .. }
            | Self::FileSystemUpdated { .. }
            | Self::UpdateFails { .. } => Stage::Modifying,
            Self::VolumeOptimized | Self::FileSystemOptimized => Stage::Optimizing,
        }
    }
}

/// A change, and the id of the resource that it happens to.
pub(crate) type Event = (String, Change);

#[derive(Default)]
pub(crate) struct Timeline {
    /// Keyed by due time, then by order of scheduling.
    pending: BTreeMap<(Duration, u64), Event>,
    scheduled: u64,
    holds: HashSet<Stage>,
    overdue: Vec<Event>,
}

impl Timeline {
    pub fn schedule(&mut self, at: Duration, id: &str, change: Change) {
        self.scheduled += 1;
        self.pending.insert((at, self.scheduled), (id.to_owned(), change));
    }

    /// The next event that is due and not held, with the time at which it came due.
    pub fn next_due(&mut self, now: Duration) -> Option<(Duration, Event)> {
        loop {
            let due = self.pending.first_entry().filter(|entry| entry.key().0 <= now)?;
            let ((at, _), event) = due.remove_entry();
            if !self.holds.contains(&event.1.stage()) {
                return Some((at, event));
            }
            self.overdue.push(event);
        }
    }

    pub fn hold(&mut self, stage: Stage) {
        self.holds.insert(stage);
    }

    /// Ends a hold, and returns the events that it kept back.
    pub fn release(&mut self, stage: Stage) -> Vec<Event> {
        self.holds.remove(&stage);
        self.overdue.extract_if(.., |(_, change)| change.stage() == stage).collect()
    }

    /// Removes the chosen events, due or not.
    pub fn take(&mut self, chosen: impl Fn(&Event) -> bool) -> Vec<Event> {
        let overdue = self.overdue.extract_if(.., |event| chosen(event));
        let pending = self.pending.extract_if(.., |_, event| chosen(event));
        overdue.chain(pending.map(|(_, event)| event)).collect()
    }
}
