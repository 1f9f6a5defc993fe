//! `fsx-provisioner` as a process, on a real control plane, against the AWS simulator.

mod basics;
mod calls;
mod classes;
mod commands;
#[path = "../../../tests/kit/aws-fixture/src/rules/mod.rs"]
mod common;
mod conformance;
mod expansion;
mod failures;
mod fixture;
mod inventory;
mod keeping;
mod removal;
mod restarts;
mod service;
