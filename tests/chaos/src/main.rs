//! Churns claims, pods, classes and nodes over two replicas of each AWS provisioner while they,
//! the API server and AWS fail, and then audits the simulator's own records.

mod audit;
mod churn;
mod faults;
mod rules;
mod world;

use std::{panic::AssertUnwindSafe, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Result;
use clap::Parser;
use futures::FutureExt;
use tokio::time::{MissedTickBehavior, interval};

use world::World;

/// Runs the provisioners that were built beside this program, on loopback.
#[derive(Parser)]
struct Flags {
    /// Fixes the order of the actions; their timing still varies
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Claims to create
    #[arg(long, default_value_t = 200)]
    claims: usize,
    /// Replicas to kill, with as many other faults in between
    #[arg(long, default_value_t = 10)]
    kills: usize,
    /// Wipe the journal during a last crash, to show that the audit can fail
    #[arg(long)]
    break_journal: bool,
    /// Where a run that fails leaves its logs; by default a new temporary folder
    #[arg(long, value_name = "FOLDER")]
    logs: Option<PathBuf>,
}

/// About the pace at which the provisioners keep up, so that faults find work in flight.
const STEP: Duration = Duration::from_millis(80);

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let flags = Flags::parse();
    let mut world = World::start(flags.seed).await?;
    // The test bed panics when the API server fails it, and that needs the logs too.
    match AssertUnwindSafe(run(&mut world, &flags)).catch_unwind().await {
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

async fn run(world: &mut World, flags: &Flags) -> Result<Vec<String>> {
    let mut pace = interval(STEP);
    pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for step in 1..=flags.claims {
        pace.tick().await;
        world.churn().await;
        // Kills and other faults take turns, evenly spread.
        let faults_by = |step| step * 2 * flags.kills / flags.claims;
        for fault in faults_by(step - 1)..faults_by(step) {
            if fault % 2 == 0 { world.kill() } else { world.disturb(fault / 2).await? }
        }
        world.mend_what_is_due();
        let calls = world.aws.total().calls;
        world.progress(|| format!("{step} claims, {} faults, {calls} AWS calls", faults_by(step)));
    }
    world.mend_all();
    if flags.break_journal {
        world.crash_and_wipe_journal().await;
    }
    world.audit().await
}
