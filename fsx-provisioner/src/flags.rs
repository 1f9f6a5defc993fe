//! The command line.

use aws_tagging::TagFlags;
use clap::Parser;
use provisioner_lib::{Options, aws, commands::Command};

use crate::{fsx::Timing, plan::DRIVER};

/// Provisions an Amazon FSx for Lustre file system for each claim, in place of the stock CSI
/// driver's controller or, under another name, beside it.
#[derive(Parser)]
#[command(
    version,
    // As in Go, so that a chart's extra arguments can override its own.
    args_override_self = true,
    // So that they can follow a subcommand too.
    mut_args = |flag| flag.global(true),
    mut_arg("provisioner_name", |arg| {
        arg.default_value(DRIVER).help("Name that StorageClasses give as their provisioner")
    }),
    // Where the stock controller has its Lease, so that the two never work at once.
    mut_arg("leader_election_namespace", |arg| {
        arg.default_value("kube-system").help("Namespace of the Lease")
    })
)]
pub struct Flags {
    #[command(subcommand)]
    pub command: Option<Command>,

    #[command(flatten)]
    pub controller: Options,

    #[command(flatten)]
    pub tags: TagFlags,

    #[command(flatten)]
    pub timing: Timing,

    #[command(flatten)]
    pub aws: aws::Args,
}
