//! The list of subcommands.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use super::{Check, Inspector, Orphans, Status, report::Report};
use crate::{Options, text::printable};

/// A subcommand.
#[derive(clap::Subcommand, Clone, Debug)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub enum Command {
    /// Print what each class would create, or what is wrong with it; only with --aws is the backend called
    Check(Check),
    /// List storage that no PV names, snapshots that no content names and unresolved journal entries; it deletes no storage
    Orphans(Orphans),
    /// List the unfinished work of the replica that listens on --metrics-port, and what it waits for
    Status(Status),
    /// Print the chart's values for the settings of the stock controller, and name those that cannot be carried over
    #[cfg(feature = "aws-commands")]
    Values(super::Values),
}

impl Command {
    /// Prints the result, and returns the status to exit with: 0 if all is well, 1 if `check` found
    /// a fault, and 2 if the command could not do its job.
    pub async fn run(&self, options: &Options, inspector: &impl Inspector) -> ExitCode {
        let report = match self {
            Self::Check(check) => check.run(options, inspector).await,
            Self::Orphans(orphans) => orphans.run(options, inspector).await,
            Self::Status(status) => status.run(options).await,
            #[cfg(feature = "aws-commands")]
            Self::Values(values) => values.run(options, inspector).await,
        };
        let report = report.unwrap_or_else(|error| Report {
            errors: vec![error.to_string()],
            ..Report::default()
        });
        // A reader such as `head` may close the pipe, and that is no fault.
        let _ = io::stdout().write_all(report.output.as_bytes());
        for note in &report.notes {
            _ = writeln!(io::stderr(), "note: {note}");
        }
        for error in &report.errors {
            _ = writeln!(io::stderr(), "error: {}", printable(error));
        }
        ExitCode::from(if report.errors.is_empty() { report.found_fault.into() } else { 2 })
    }
}
