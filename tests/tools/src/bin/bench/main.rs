//! Runs named scenarios on our programs and on their Go peers in turn, and measures them from
//! outside: through the API server, its audit log, `/proc` and the AWS simulator.

mod chart;
mod contender;
mod etcd;
mod results;
mod scenario;
mod trial;
mod work;

use std::{num::NonZeroUsize, path::PathBuf, pin::pin, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use futures::{StreamExt, stream};

use contender::Contender;
use results::{Results, Run};
use scenario::Scenario;

/// Trials that overlap begin this far apart, so that one's busy start is over before the next.
const STAGGER: Duration = Duration::from_secs(15);

/// Measures the programs that were built beside this one, on loopback.
#[derive(Parser)]
struct Flags {
    /// What to run; by default everything
    scenarios: Vec<Scenario>,
    /// Folder of the peers' programs; without it only ours run
    #[arg(long, value_name = "DIR", env = "PEERS_BIN")]
    peers: Option<PathBuf>,
    /// Run only these
    #[arg(long, value_delimiter = ',', value_name = "CONTENDER")]
    only: Vec<Contender>,
    /// Runs of each contender in each scenario; 0 only reports what is recorded
    #[arg(long, default_value_t = 3)]
    runs: usize,
    /// Trials at once. Keep it at 1 unless the scenarios wait on AWS
    #[arg(long, default_value = "1")]
    jobs: NonZeroUsize,
    /// Do this share of the work, for a quick look
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=100))]
    percent: u32,
    /// Append each run to this file, and report on all that it holds
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Draw the medians in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
}

impl Flags {
    /// Contenders take turns, each round begun by another, so that drift favours none.
    fn trials(&self) -> Vec<(Scenario, Contender)> {
        let is_wanted = |contender: &Contender| match &*self.only {
            [] => *contender == Contender::Ours || self.peers.is_some(),
            only => only.contains(contender),
        };
        let scenarios = match &*self.scenarios {
            [] => Scenario::value_variants(),
            named => named,
        };
        let mut trials = Vec::new();
        for &scenario in scenarios {
            let contenders: Vec<_> =
                scenario.contenders().iter().copied().filter(is_wanted).collect();
            for round in 0..self.runs {
                let order = contenders.iter().cycle().skip(round).take(contenders.len());
                trials.extend(order.map(|&contender| (scenario, contender)));
            }
        }
        trials
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let flags = Flags::parse();
    if cfg!(debug_assertions) {
        eprintln!("warning: these are debug builds; tests/bench.sh measures release builds");
    }
    let trials = flags.trials();
    for &(scenario, contender) in &trials {
        contender.check(scenario, flags.peers.as_deref())?;
    }
    let mut results = Results::open(flags.record.as_deref())?;
    let bench = &work::Bench::new(flags.peers.clone(), flags.percent);
    let stagger = if flags.jobs.get() > 1 { STAGGER } else { Duration::ZERO };
    let staggered = stream::iter(trials).then(async |trial| {
        tokio::time::sleep(stagger).await;
        trial
    });
    let runs = staggered.map(async |(scenario, contender)| {
        let figures = bench.run(scenario, contender).await;
        let figures = figures.with_context(|| format!("{scenario}, {contender}"))?;
        anyhow::Ok(Run { scenario, contender, percent: flags.percent, figures })
    });
    let mut runs = pin!(runs.buffer_unordered(flags.jobs.get()));
    let mut failures = 0;
    while let Some(run) = runs.next().await {
        match run {
            Ok(run) => {
                eprintln!("{run}");
                results.add(run)?;
            }
            // The other runs may have taken an hour, so they go on.
            Err(error) => {
                eprintln!("error: {error:#}");
                failures += 1;
            }
        }
    }
    results.keep_only(flags.percent);
    print!("{results}");
    if let Some(path) = &flags.chart {
        std::fs::write(path, chart::draw(&results)).with_context(|| format!("writing {path:?}"))?;
    }
    ensure!(failures == 0, "{failures} runs failed, and are not in the figures");
    Ok(())
}
