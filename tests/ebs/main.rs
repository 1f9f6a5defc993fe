//! The real binary on a real control plane, against the AWS simulator.

mod program;
#[allow(dead_code)]
mod rig;
