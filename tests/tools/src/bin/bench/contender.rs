//! Whose programs run, and with which settings.

use std::{
    fmt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use testbed::{Stock, built_program};

use crate::scenario::{Backend, Scenario};

/// No limit on the API server's side, no call cut short, and no long pause after a failure.
const TUNED_SIDECARS: [&str; 4] =
    ["--kube-api-qps=5000", "--kube-api-burst=5000", "--timeout=30m", "--retry-interval-max=10s"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Contender {
    /// Our program, with its default flags
    Ours,
    /// The Go library's defaults, or the stock controller as its chart sets it
    Peer,
    /// The same, with its limits lifted
    Tuned,
    /// The tuned Go library, with a worker for each claim
    Wide,
}

/// What to start for one replica.
pub enum Program {
    Single(Box<Command>),
    Pod(Stock),
}

impl Contender {
    /// Fails now for a program that would be missed an hour into the runs.
    pub fn check(self, scenario: Scenario, peers: Option<&Path>) -> Result<()> {
        self.program(scenario.backend(), peers).map(drop)
    }

    pub fn program(self, backend: Backend, peers: Option<&Path>) -> Result<Program> {
        let single = |path: PathBuf, flags: &[&str]| {
            let mut command = Command::new(path);
            command.args(flags);
            Program::Single(Box::new(command))
        };
        if self == Self::Ours {
            let name = match backend {
                Backend::Directory => "bench-directory",
                Backend::Ebs | Backend::EbsSnapshots => "ebs-provisioner",
                Backend::Fsx => "fsx-provisioner",
            };
            return Ok(single(built_program(name)?, &[]));
        }
        let peers = peers.with_context(|| format!("{self} needs --peers"))?;
        let stock = match backend {
            Backend::Ebs => Stock::ebs(peers)?,
            Backend::EbsSnapshots => Stock::ebs_snapshots(peers)?,
            Backend::Fsx => Stock::fsx(peers)?,
            Backend::Directory => {
                let path = peers.join("go-directory");
                ensure!(path.is_file(), "there is no go-directory in {peers:?}");
                let flags: &[&str] = match self {
                    Self::Ours | Self::Peer => &[],
                    Self::Tuned => &["--unlimited", "--workers=100"],
                    Self::Wide => &["--unlimited", "--workers=1000"],
                };
                return Ok(single(path, flags));
            }
        };
        let flags: &[&str] = if self == Self::Peer { &[] } else { &TUNED_SIDECARS };
        Ok(Program::Pod(stock.sidecar_flags(flags)))
    }

    pub fn label(self, backend: Backend) -> &'static str {
        match (self, backend) {
            (Self::Ours, _) => "ours",
            (Self::Peer, Backend::Directory) => "Go library",
            (Self::Tuned, Backend::Directory) => "Go, tuned",
            (Self::Wide, _) => "Go, 1,000 workers",
            (Self::Peer, _) => "stock",
            (Self::Tuned, _) => "stock, tuned",
        }
    }
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
