//! Snapshots with the real snapshot-controller, and beside the stock sidecar.

mod comparison;
mod handover;
mod life;
mod real;
mod stand_in;
