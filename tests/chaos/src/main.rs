//! Churns claims, pods, classes and nodes over two replicas of each AWS provisioner while they,
//! the API server and AWS fail, and then audits the simulator's own records.

mod audit;
mod churn;
mod faults;
mod world;

use std::{process::ExitCode, time::Duration};

use clap::Parser;

use world::World;

/// Runs the provisioners that were built beside this program, on loopback.
#[derive(Parser)]
struct Flags {
    /// Fixes the order of the actions; their timing still varies
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Claims to create
    #[arg(long, default_value_t = 200)]
    claims: u32,
    /// Replicas to kill, with as many other faults in between
    #[arg(long, default_value_t = 10)]
    kills: u32,
    /// Wipe the journal during a last crash, to show that the audit can fail
    #[arg(long)]
    break_journal: bool,
}

/// About the pace at which the provisioners keep up, so that faults find work in flight.
const STEP: Duration = Duration::from_millis(80);

#[tokio::main]
async fn main() -> anyhow::Result<ExitCode> {
    let flags = Flags::parse();
    let mut world = World::start(flags.seed).await?;
    for step in 1..=u64::from(flags.claims) {
        world.churn().await;
        // Kills and other faults take turns, evenly spread.
        let faults_by = |step: u64| step * 2 * u64::from(flags.kills) / u64::from(flags.claims);
        for fault in faults_by(step - 1)..faults_by(step) {
            if fault % 2 == 0 { world.kill() } else { world.disturb().await? }
        }
        world.mend_what_is_due();
        tokio::time::sleep(STEP).await;
    }
    world.mend_all();
    if flags.break_journal {
        world.crash_and_wipe_journal().await;
    }
    let violations = world.audit().await;
    world.tally.iter().for_each(|(what, count)| println!("{count:>7} {what}"));
    violations.iter().for_each(|violation| println!("VIOLATION: {violation}"));
    Ok(if violations.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
