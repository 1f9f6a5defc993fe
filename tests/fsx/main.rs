//! `fsx-provisioner` as a process, on a real control plane, against the AWS simulator.

mod basics;
mod calls;
mod classes;
mod commands;
mod conformance;
mod expansion;
mod failures;
mod inventory;
mod removal;
mod restarts;
mod rig;
