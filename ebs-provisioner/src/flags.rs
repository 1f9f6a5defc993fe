//! The command line.

use clap::Parser;
use provisioner_lib::{Options, aws, commands::Command};

use crate::{
    ec2::Ec2Flags,
    plan::{DRIVER, VolumeFlags},
};

/// Provisions Amazon EBS volumes for the StorageClasses of the EBS CSI driver.
#[derive(Parser)]
#[command(
    version,
    // As in Go, so that a chart's extra arguments can override its own.
    args_override_self = true,
    // So that they can follow a subcommand too.
    mut_args = |flag| flag.global(true),
    mut_arg("provisioner_name", |flag| flag.default_value(DRIVER)),
    mut_arg("leader_election_namespace", |flag| {
        flag.default_value("kube-system").help("Namespace of the Lease; give the stock controller's")
    })
)]
pub struct Flags {
    #[command(subcommand)]
    pub command: Option<Command>,

    #[command(flatten)]
    pub controller: Options,
    #[command(flatten)]
    pub volumes: VolumeFlags,
    #[command(flatten)]
    pub ec2: Ec2Flags,
    #[command(flatten)]
    pub aws: aws::Args,
}
