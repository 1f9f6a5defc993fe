//! The command line.

use clap::Parser;
use provisioner_lib::{
    Options,
    aws::{self, Tags},
    commands::Command,
};

use crate::{
    fsx::Timing,
    plan::{DRIVER, tags},
};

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

    /// Tags for every new file system; a class's extraTags override them. Repeatable
    #[arg(long, value_name = "KEY=VALUE,...", value_parser = parse_tags, help_heading = "FSx")]
    extra_tags: Vec<Tags>,

    #[command(flatten)]
    pub timing: Timing,

    #[command(flatten)]
    pub aws: aws::Args,
}

impl Flags {
    /// Of two with one key, the later wins.
    pub fn extra_tags(&self) -> Tags {
        self.extra_tags.iter().flat_map(Tags::iter).collect()
    }
}

fn parse_tags(list: &str) -> Result<Tags, String> {
    tags::parse(list).map_err(|mistake| mistake.to_string())
}
