//! Churns claims, pods, classes, nodes and snapshots over two replicas of each AWS provisioner while they,
//! the API server, etcd and AWS fail, and then audits the simulator's own records.

mod accounts;
mod audit;
mod backups;
mod churn;
mod edits;
mod faults;
mod ledger;
mod lustre;
mod nodes;
mod records;
mod restore;
mod rules;
mod schedule;
mod witness;
mod world;

use std::{panic::AssertUnwindSafe, path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::Parser;
use futures::FutureExt;

use schedule::Trouble;
use world::World;

/// Runs the provisioners that were built beside this program, on loopback.
#[derive(Clone, Parser)]
struct Flags {
    /// Seeds the choice of actions; their timing still varies
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Claims to churn through
    #[arg(long, default_value_t = 200)]
    claims: usize,
    /// Replicas to kill, with as many brief faults in between and a quarter as many long ones
    #[arg(long, default_value_t = 10)]
    kills: usize,
    /// The faults to use besides kills; by default all
    #[arg(long, value_delimiter = ',')]
    faults: Vec<Trouble>,
    /// How long the work that is left at the end may go without getting less
    #[arg(long, value_name = "SECONDS", default_value_t = 240)]
    patience: u64,
    /// Wipe the journal during a last crash, to show that the audit can fail
    #[arg(long)]
    break_journal: bool,
    /// Where a run that fails leaves its logs; by default a new temporary folder
    #[arg(long, value_name = "FOLDER")]
    logs: Option<PathBuf>,
}

impl Flags {
    fn has(&self, trouble: Trouble) -> bool {
        self.faults.is_empty() || self.faults.contains(&trouble)
    }
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let flags = Flags::parse();
    let mut world = World::start(flags.clone()).await?;
    // The test bed panics when the API server fails it, and that needs the logs too.
    match AssertUnwindSafe(run(&mut world)).catch_unwind().await {
        Ok(Ok(violations)) => {
            world.tally.iter().for_each(|(what, count)| println!("{count:>7} {what}"));
            println!("{:>7} seconds", world.started.elapsed().as_secs());
            println!("{:>7} violations", violations.len());
            violations.iter().for_each(|violation| println!("VIOLATION: {violation}"));
            if violations.is_empty() {
                return Ok(ExitCode::SUCCESS);
            }
        }
        Ok(Err(error)) => eprintln!("the run broke off: {error:#}"),
        Err(_) => eprintln!("the run broke off"),
    }
    let fresh = || std::env::temp_dir().join(format!("chaos-{}", std::process::id()));
    let folder = flags.logs.unwrap_or_else(fresh);
    world.keep_logs(&folder)?;
    println!("the logs are in {}", folder.display());
    Ok(ExitCode::FAILURE)
}

async fn run(world: &mut World) -> Result<Vec<String>> {
    world.follow_schedule().await?;
    if world.flags.break_journal {
        world.crash_and_wipe_journal().await;
    }
    let violations = world.audit().await?;
    // Here, so that the logs are kept if one of them has missed a wake-up.
    world.stop_replicas();
    Ok(violations)
}
