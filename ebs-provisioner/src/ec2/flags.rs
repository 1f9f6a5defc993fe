//! The flags that say where and how often EC2 is called.

use std::{num::NonZeroUsize, time::Duration};

use clap::{Args, builder::RangedU64ValueParser};
use provisioner_lib::{parse_duration, parse_interval};

/// EC2's limit for one call.
pub(super) const MAX_FILTER_VALUES: usize = 200;

#[derive(Args, Clone)]
#[command(next_help_heading = "AWS")]
pub struct Ec2Flags {
    /// Time between the DescribeVolumes calls that all waiting volumes share; pending snapshots are polled half as often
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

    /// How long EC2 may take to show a new volume or snapshot; a clean-up that finds none looks again after it
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    pub visibility_lag: Duration,

    /// How long an attach may take before it is undone and tried again, and a detach before it is reported
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = parse_interval)]
    pub attachment_timeout: Duration,

    /// EC2's URL, in place of the region's or AWS_ENDPOINT_URL
    #[arg(long, value_name = "URL", env = "AWS_EC2_ENDPOINT")]
    pub ec2_endpoint: Option<String>,
}
