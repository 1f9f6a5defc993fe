//! Snapshots and claims as the sources of new volumes, and the finalizers that keep them until
//! the copy is made.
//!
//! Every CSI sidecar in the cluster uses the same two finalizers, so one comes off only when no
//! unbound claim of any provisioner reads its object.

mod checks;
mod finalizer;
mod locks;
mod snapshot;
mod source;

pub(crate) use finalizer::{Release, sweep_snapshots};
pub(crate) use locks::SourceLocks;
pub(crate) use source::{Kind, Origin, Source};
