//! How often FSx is asked, and how far its answers may trail the truth.

use std::time::Duration;

use clap::Args;
use provisioner_lib::parse_interval;

#[derive(Args, Clone, Copy)]
pub struct Timing {
    /// Time between describes of the file systems that are being created, grown or deleted, 50 to a call
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_interval, help_heading = "FSx")]
    pub poll_interval: Duration,

    /// Time between the leader's listings of the account's file systems
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = parse_interval, help_heading = "FSx")]
    pub inventory_interval: Duration,

    /// How long a file system that may be new must be missing before it counts as absent
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_interval, help_heading = "FSx")]
    pub visibility_lag: Duration,
}
