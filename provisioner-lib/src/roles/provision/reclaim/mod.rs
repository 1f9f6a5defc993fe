//! The end of a volume's life: the PV finalizer, and deletion.

mod deletion;
mod sharing;
mod steps;

pub(crate) use steps::Reclaim;
