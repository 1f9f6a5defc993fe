//! The operator's subcommands, `check` and `orphans`, for a provisioner's own command line.
//!
//! Add [`Command`] as an optional subcommand, implement [`Inspector`], and call [`Command::run`]
//! in place of the controller when one is given.

mod check;
mod manifest;
mod orphans;

use std::{
    io::{self, Write},
    process::ExitCode,
    time::SystemTime,
};

use crate::{
    Error, Options, ProvisionRequest,
    cluster::{self, Cluster},
};
pub use check::Check;
pub use orphans::Orphans;

/// What the subcommands need to know of a backend.
pub trait Inspector {
    /// The provisioner's name, unless `--provisioner-name` gives another.
    fn default_name(&self) -> &str;

    /// Further names whose classes it serves under its default name.
    fn additional_names(&self) -> &[&str] {
        &[]
    }

    /// Says what would be made for a request, a fact to a line, or why nothing would. It calls
    /// nothing. The request has no node, and what the backend reports on it is printed too.
    fn preview(&self, request: &ProvisionRequest) -> Result<Vec<String>, Error>;

    /// Lists the storage that this provisioner may have made.
    fn list(&self) -> impl Future<Output = Result<Listing, Error>>;
}

/// The storage that exists.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// Every piece, whether or not a PV names it.
    pub storage: Vec<Storage>,
    /// What the reader must know, above all if some of it may be another cluster's.
    pub caveats: Vec<String>,
}

/// One piece of storage.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Storage {
    /// Its CSI handle or path.
    pub id: String,
    /// The name of the PV that it was made for.
    pub volume_name: Option<String>,
    /// Its size.
    pub bytes: Option<u64>,
    /// When it was made.
    pub created: Option<SystemTime>,
    /// Whether a machine has it attached.
    pub is_attached: bool,
}

/// A subcommand.
#[derive(clap::Subcommand, Clone, Debug)]
#[command(about = None, long_about = None)]
#[non_exhaustive]
pub enum Command {
    /// Print what each StorageClass would create, or what is wrong with it, without calling the backend
    Check(Check),
    /// List storage that no PV names and unresolved journal entries; it deletes no storage
    Orphans(Orphans),
}

impl Command {
    /// Prints the result, and returns the status to exit with: 0 if all is well, 1 if `check` found
    /// a fault, and 2 if the command could not do its job.
    pub async fn run(&self, options: &Options, inspector: &impl Inspector) -> ExitCode {
        let report = match self {
            Self::Check(check) => check.run(options, inspector).await,
            Self::Orphans(orphans) => orphans.run(options, inspector).await,
        };
        let report = report.unwrap_or_else(|error| Report {
            errors: vec![error.to_string()],
            ..Report::default()
        });
        // A reader such as `head` may close the pipe, and that is no fault.
        let _ = io::stdout().write_all(report.output.as_bytes());
        report.errors.iter().for_each(|error| _ = writeln!(io::stderr(), "error: {error}"));
        ExitCode::from(if report.errors.is_empty() { report.found_fault.into() } else { 2 })
    }
}

#[derive(Default)]
struct Report {
    output: String,
    found_fault: bool,
    errors: Vec<String>,
}

impl Report {
    fn line(&mut self, line: impl AsRef<str>) {
        self.output += line.as_ref();
        self.output.push('\n');
    }
}

fn name<'a>(options: &'a Options, inspector: &'a impl Inspector) -> &'a str {
    options.provisioner_name.as_deref().unwrap_or(inspector.default_name())
}

/// The cluster, and the namespace that flags default to.
async fn connect(options: &Options) -> Result<(Cluster, String), Error> {
    let config = cluster::load_config(options.kubeconfig.as_deref()).await?;
    let home = cluster::home_namespace(&config);
    Ok((Cluster::new(config.try_into()?, 1, options.kube_api_timeout), home))
}
