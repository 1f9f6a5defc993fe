//! `fsx-provisioner` as a process, on a real control plane, against the AWS simulator.

mod backups;
mod basics;
mod calls;
mod classes;
mod commands;
mod conformance;
mod expansion;
mod failures;
mod fixture;
mod inventory;
mod keeping;
mod links;
mod removal;
mod restarts;
mod service;
mod tagging;
mod tiering;
mod tuning;

mod shared {
    aws_fixture::shared_rules!(crate::service::Fsx);
}
