//! Log flags, and a subscriber for programs that have none of their own.

use std::io::IsTerminal;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

/// The log flags, a part of [`Options`](crate::Options).
#[derive(clap::Args, Clone, Debug)]
#[command(about = None, long_about = None)]
#[group(id = "provisioner-lib-logging")]
#[non_exhaustive]
pub struct LogOptions {
    /// Least level to log: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,

    /// Format of the log on standard error
    #[arg(long, value_name = "FORMAT", default_value = "text", visible_alias = "log-format")]
    pub logging_format: LogFormat,
}

/// How log lines are written.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum LogFormat {
    /// Lines for people
    Text,
    /// One JSON object a line
    Json,
}

impl LogOptions {
    /// Sends this process's `tracing` output to standard error, unless a subscriber is already
    /// installed. The library never does this by itself.
    pub fn init(&self) {
        let level = LevelFilter::from_level(self.log_level);
        // Below `warn` the clients print whole requests, credentials included. kube is silenced
        // because the framework reports its errors with more context.
        let clients = ["aws_", "h2", "hyper", "rustls", "tower"];
        let targets = Targets::new()
            .with_default(level)
            .with_targets(clients.map(|client| (client, level.min(LevelFilter::WARN))))
            .with_targets(["kube_client", "kube_runtime"].map(|client| (client, LevelFilter::OFF)));
        let lines =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
        let lines = match self.logging_format {
            LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
        };
        let _ = tracing_subscriber::registry().with(lines.with_filter(targets)).try_init();
    }
}
