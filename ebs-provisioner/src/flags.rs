//! The command line.

use std::{num::NonZeroUsize, time::Duration};

use clap::{Args, Parser, builder::RangedU64ValueParser};
use provisioner_lib::{
    BooleanFlag, Options, aws, commands::Command, parse_duration, parse_interval,
};

use crate::{DRIVER, ec2::MAX_FILTER_VALUES};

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

// What shapes a volume, beside its class and claim.
#[derive(Args, Clone)]
#[command(next_help_heading = "Volumes")]
pub struct VolumeFlags {
    /// Tags for every new volume; they win over a class's, and values may be templates. Repeatable
    #[arg(long, value_name = "KEY=VALUE,...", alias = "extra-volume-tags")]
    pub extra_tags: Vec<aws::Tags>,

    /// Cluster id for the tags Name, KubernetesCluster, kubernetes.io/cluster/ID and
    /// ebs.csi.aws.com/cluster-name
    #[arg(long, value_name = "ID")]
    pub k8s_tag_cluster_id: Option<String>,

    /// Leave out an invalid tag, with a Warning, instead of refusing the claim
    #[arg(long, boolean = false)]
    pub warn_on_invalid_tag: bool,

    /// Bring changes of --extra-tags to existing volumes; needs ec2:CreateTags and ec2:DeleteTags
    #[arg(long, boolean = false)]
    pub sync_tags: bool,

    /// File system of volumes whose class names none
    #[arg(long, value_name = "TYPE", default_value = "ext4")]
    pub default_fstype: String,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "AWS")]
pub struct Ec2Flags {
    /// Time between the DescribeVolumes calls that all waiting volumes share
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = parse_interval)]
    pub poll_interval: Duration,

    /// Most volumes in one such call, up to EC2's limit of 200; more take turns
    #[arg(
        long,
        value_name = "N",
        default_value_t = MAX_FILTER_VALUES,
        value_parser = RangedU64ValueParser::<usize>::from(1..=MAX_FILTER_VALUES as u64)
    )]
    pub poll_batch_size: usize,

    /// Most volumes in one tag call of --sync-tags, up to EC2's limit of 1000
    #[arg(
        long,
        value_name = "N",
        default_value = "500",
        value_parser = RangedU64ValueParser::<usize>::from(1..=1000)
    )]
    pub tag_batch_size: usize,

    /// Most such calls in flight for each account
    #[arg(long, value_name = "N", default_value = "4")]
    pub tag_workers: NonZeroUsize,

    /// How long EC2 may take to show a new volume; a clean-up that finds none looks again after it
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    pub visibility_lag: Duration,

    /// How long an attach may take before it is undone and tried again, and a detach before it is reported
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = parse_interval)]
    pub attachment_timeout: Duration,

    /// EC2's URL, in place of the region's or AWS_ENDPOINT_URL
    #[arg(long, value_name = "URL", env = "AWS_EC2_ENDPOINT")]
    pub ec2_endpoint: Option<String>,
}
