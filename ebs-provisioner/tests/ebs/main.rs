//! The real binary on a real control plane, against the AWS simulator and moto.

mod accounts;
mod attach;
mod attach_cases;
mod attaching;
mod burst;
mod classes;
mod cleanup;
mod commands;
mod conformance;
mod fairness;
mod faults;
mod fixture;
mod foreign;
mod held_up;
mod in_tree;
mod keeping;
mod life;
mod oldest_cluster;
mod probing;
mod program;
mod readiness;
mod resize;
mod retag;
mod service;
mod snapshots;
mod sources;
mod status;
mod tagging;
mod takeover;
mod zones;

mod shared {
    aws_fixture::shared_rules!(crate::service::Ebs);
}
