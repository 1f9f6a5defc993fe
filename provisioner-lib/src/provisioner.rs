//! What a backend implements, and what it is handed.

mod callbacks;
mod capabilities;
mod change;
mod claim_keys;
mod class;
mod clearance;
mod csi_settings;
mod error;
mod offline;
mod place;
mod request;
mod request_callbacks;
mod reserved;
mod shared;
mod snapshot;
mod snapshot_class;
mod snapshot_request;
mod storage_id;
mod topology;
mod volume;

use std::collections::BTreeMap;

pub(crate) use callbacks::Callbacks;
pub use capabilities::Capabilities;
pub(crate) use capabilities::{NodeRule, TopologyKeys};
pub use change::{Attachment, Resize, ResizeProgress, Resized};
pub(crate) use claim_keys::ClaimKeys;
pub use class::{AttributesClass, Class, ReclaimPolicy, Secret};
pub use clearance::{Clearance, Provenance, Verdict};
pub(crate) use csi_settings::CsiSettings;
pub use error::{Classify, Error, ErrorKind};
pub(crate) use offline::Offline;
pub use place::Place;
pub(crate) use place::{Places, Whereabouts};
pub(crate) use request::Intent;
pub use request::{Claim, DataSource, Node, ProvisionRequest, VolumeMode};
pub use request_callbacks::Checkpoint;
pub(crate) use request_callbacks::RequestCallbacks;
pub(crate) use reserved::SecretUse;
pub(crate) use snapshot::SnapshotState;
pub use snapshot::{Snapshot, StoredSnapshot};
pub(crate) use snapshot_class::{SnapshotClass, SnapshotNames};
pub use snapshot_request::SnapshotRequest;
pub(crate) use storage_id::storage_id;
pub use topology::Topology;
pub(crate) use topology::spread;
pub use volume::{ProvisionedVolume, Volume, VolumeSource};

/// A storage backend.
///
/// # What the framework guarantees
///
/// - Methods run on the leader only, and one at a time for any one volume, unless the backend opts
///   in to [parallel attachments](Capabilities::parallel_attachments). Calls about
///   snapshots run beside the others.
/// - A request is in the journal before [`provision`](Self::provision) first sees it. While
///   something may exist for it, every retry gets the same request, also after a restart.
/// - A method may take an hour. Its panic or its endless wait touches no other volume.
///
/// # What it asks
///
/// - Every method is idempotent, but for those that take snapshots.
/// - Any future may be dropped at an `await`: on losing the Lease, at shutdown, or on `--timeout`.
///   A [`refresh`](Self::refresh) is also dropped when other work needs its volume, and so is an
///   [interruptible](Capabilities::interruptible_resize) resize.
/// - No method blocks its thread. Use [`tokio::task::spawn_blocking`] for work that does.
pub trait Provisioner: Send + Sync + 'static {
    /// Makes the storage for a claim, or finds what an earlier call made for the same request.
    ///
    /// The [`Error`] must be truthful about whether this call may have left something behind. In
    /// doubt, use `?`. Unless storage is named after [`volume_name`](ProvisionRequest::volume_name),
    /// begin with [`ProvisionRequest::reserve`].
    fn provision(
        &self,
        request: &ProvisionRequest,
    ) -> impl Future<Output = Result<Volume, Error>> + Send;

    /// Removes the storage that the PV's source names. Storage that is already gone is a success.
    ///
    /// Go by the source, not by the PV's name: this also removes a duplicate, whose name it
    /// shares with a volume in use.
    fn delete(&self, volume: &ProvisionedVolume) -> impl Future<Output = Result<(), Error>> + Send;

    /// Removes what an unfinished [`provision`](Self::provision) left, and only what is provably
    /// this request's. Before removing anything, ask [`ProvisionRequest::is_held`] about it or,
    /// better, [`ProvisionRequest::may_remove`].
    ///
    /// That no PV holds it does not show that this request made it. Unless storage is named after
    /// [`volume_name`](ProvisionRequest::volume_name), go by [`ProvisionRequest::made`].
    fn abandon(
        &self,
        request: &ProvisionRequest,
    ) -> impl Future<Output = Result<Abandoned, Error>> + Send;

    /// What the backend can do beyond empty file-system volumes. Read once, at start-up.
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// Shows that the backend can work, as by one harmless call to its cloud. Until that has
    /// succeeded once, the replica is not ready and takes no Lease, and the call is repeated.
    ///
    /// Unlike the other methods, it runs on a standby too.
    fn check_ready(&self) -> impl Future<Output = Result<(), Error>> + Send {
        async { Ok(()) }
    }

    /// Where calls with this secret go, for a backend that can be pointed at another account,
    /// region or server. It is asked before and after calls, so remember the answer.
    fn place(&self, secret: Option<&Secret>) -> impl Future<Output = Result<Place, Error>> + Send {
        let _ = secret;
        async { Ok(Place::default()) }
    }

    /// A veto on a claim, asked before anything is journaled, and on a journal entry that another
    /// process wrote. A refusal leaves both alone, and the question is put again when the class,
    /// node or requested metadata changes or `--retry-interval-max` has passed.
    fn should_provision(
        &self,
        request: &ProvisionRequest,
    ) -> impl Future<Output = Result<bool, Error>> + Send {
        let _ = request;
        async { Ok(true) }
    }

    /// A veto on a [`delete`](Self::delete), for a PV that is not this instance's to remove.
    ///
    /// On `false` the PV and its storage stay as they are, with no event, and the question is put
    /// again when the PV's phase or policy changes or `--retry-interval-max` has passed. An error is
    /// reported and retried as one from `delete` is. It is also asked about a duplicate, which a
    /// refusal leaves as an unresolved journal entry.
    fn should_delete(
        &self,
        volume: &ProvisionedVolume,
    ) -> impl Future<Output = Result<bool, Error>> + Send {
        let _ = volume;
        async { Ok(true) }
    }

    /// Makes the volume reachable from a node, with [`Capabilities::attachment`]. Returns what the
    /// node plugin needs to find it: CSI's publish context.
    ///
    /// The PV may be static, or an in-tree one, or made up from a pod's inline volume. Fail with
    /// [`Error::reschedule`] when the node can take no more volumes.
    fn attach(
        &self,
        volume: &ProvisionedVolume,
        attachment: &Attachment,
    ) -> impl Future<Output = Result<BTreeMap<String, String>, Error>> + Send {
        let _ = (volume, attachment);
        async { Err(unimplemented("attach")) }
    }

    /// Undoes [`attach`](Self::attach), also one that failed or never began. Succeed only when the
    /// volume is certainly not attached to the node: another may then start to write to it.
    ///
    /// If the PV has gone, it is rebuilt from the attachment's record. It then has its source, node
    /// affinity, modes, class and secret, but no CSI volume attributes, labels or annotations of yours.
    fn detach(
        &self,
        volume: &ProvisionedVolume,
        attachment: &Attachment,
    ) -> impl Future<Output = Result<(), Error>> + Send {
        let _ = (volume, attachment);
        async { Err(unimplemented("detach")) }
    }

    /// Grows or changes a bound volume, with [`Capabilities::expansion`] or
    /// [`Capabilities::modification`]. What is already so is a success, and nothing ever shrinks.
    ///
    /// The volume has no other operation meanwhile, so don't sit out a cool-down: return
    /// [`Error::wait`] with [`retry_after`](Error::retry_after). [`Error::invalid`] marks the
    /// request infeasible, and lets the claim's owner correct it.
    ///
    /// A change that may have been sent is asked for again until it is settled, whatever the claim
    /// says by then. Use [`Error::progress`] to say that it was sent, was not, or has failed.
    ///
    /// If the size is reached and only the class must wait, say that the change has begun, and when
    /// to retry. The two are then asked for apart, so that the node can grow the file system.
    fn resize(
        &self,
        volume: &ProvisionedVolume,
        resize: &Resize,
    ) -> impl Future<Output = Result<Resized, Error>> + Send {
        let _ = (volume, resize);
        async { Err(unimplemented("resize")) }
    }

    /// Brings an existing volume up to the backend's [`Capabilities::revision`], as when the tags
    /// that every volume should have were changed. The annotations returned are written to the PV
    /// with the revision, so they record only what has happened.
    ///
    /// It is also called when the volume's [claim](ProvisionedVolume::claim) changes one of the
    /// [`claim_labels`](Capabilities::claim_labels) or
    /// [`claim_annotations`](Capabilities::claim_annotations).
    fn refresh(
        &self,
        volume: &ProvisionedVolume,
    ) -> impl Future<Output = Result<BTreeMap<String, String>, Error>> + Send {
        let _ = volume;
        async { Err(unimplemented("refresh")) }
    }

    /// Cuts a snapshot, with [`Capabilities::snapshotting`]. Return as soon as it has an id.
    ///
    /// Each call may make another. Once the outcome of one is [unknown](ErrorKind::Unknown), the
    /// framework looks with [`find_snapshots`](Self::find_snapshots), keeps one and deletes the rest.
    fn take_snapshot(
        &self,
        request: &SnapshotRequest,
    ) -> impl Future<Output = Result<Snapshot, Error>> + Send {
        let _ = request;
        async { Err(unimplemented("take_snapshot")) }
    }

    /// Cuts snapshots of several volumes at one moment, with [`Capabilities::group_snapshots`].
    /// Return all that the call made. They must always be described with one and the same time.
    fn take_group_snapshot(
        &self,
        request: &SnapshotRequest,
    ) -> impl Future<Output = Result<Vec<Snapshot>, Error>> + Send {
        let _ = request;
        async { Err(unimplemented("take_group_snapshot")) }
    }

    /// Every snapshot that was taken under the request's [name](SnapshotRequest::name).
    fn find_snapshots(
        &self,
        request: &SnapshotRequest,
    ) -> impl Future<Output = Result<Vec<Snapshot>, Error>> + Send {
        let _ = request;
        async { Err(unimplemented("find_snapshots")) }
    }

    /// A snapshot as it is now, or `None` if there is none. This is repeated until it is ready.
    fn describe_snapshot(
        &self,
        snapshot: &StoredSnapshot,
    ) -> impl Future<Output = Result<Option<Snapshot>, Error>> + Send {
        let _ = snapshot;
        async { Err(unimplemented("describe_snapshot")) }
    }

    /// Does what the class asks for beyond the cut, such as locking. Only the snapshot that is kept
    /// gets this call, perhaps while it is pending, and it is not ready until the call has succeeded.
    fn finish_snapshot(
        &self,
        request: &SnapshotRequest,
        snapshot: &StoredSnapshot,
    ) -> impl Future<Output = Result<(), Error>> + Send {
        let _ = (request, snapshot);
        async { Ok(()) }
    }

    /// Removes a snapshot, even a pending one. One that is already gone is a success.
    fn delete_snapshot(
        &self,
        snapshot: &StoredSnapshot,
    ) -> impl Future<Output = Result<(), Error>> + Send {
        let _ = snapshot;
        async { Err(unimplemented("delete_snapshot")) }
    }

    /// Background work, such as polling an inventory. It starts with each term as leader, is
    /// dropped when the term ends, and is started again if it panics.
    fn while_leading(&self) -> impl Future<Output = ()> + Send {
        async {}
    }
}

fn unimplemented(method: &str) -> Error {
    Error::invalid(format!("the backend's capabilities call for `{method}`, but it has none"))
}

/// What [`Provisioner::abandon`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Abandoned {
    /// The request's storage existed and is now removed. More may be yet to show, so `abandon` is
    /// asked again until [`Capabilities::visibility_lag`] has passed.
    Removed,
    /// There is none. This is believed once [`Capabilities::visibility_lag`] has passed.
    Absent,
    /// Something may exist that is not safe to remove, for the reason given. The journal entry
    /// becomes unresolved and waits for an operator.
    CannotTell(String),
    /// Whatever the request made is gone, and the backend is sure that no call of it can have made
    /// more. This is believed at once.
    NothingLeft,
}
