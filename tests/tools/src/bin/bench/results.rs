//! The runs' figures, their medians, and the tables.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    fs::File,
    io::{self, Write},
    path::Path,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::{Contender, Scenario};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Measure {
    Seconds,
    SecondsMade,
    SecondsUp,
    SecondsIdle,
    SecondsLate,
    SecondsLatest,
    CreatesAhead,
    CpuSeconds,
    PeakMib,
    Writes,
    Reads,
    Calls,
    Throttled,
    IdleCalls,
    RivalServed,
}

impl Measure {
    pub fn label(self) -> &'static str {
        match self {
            Self::Seconds => "Time, s",
            Self::SecondsMade => "Of which until all PVs exist, s",
            Self::SecondsUp => "Of which until all are attached, s",
            Self::SecondsIdle => "Time on an idle controller, s",
            Self::SecondsLate => "From `completed` to ready, median, s",
            Self::SecondsLatest => "From `completed` to ready, longest, s",
            Self::CreatesAhead => "CreateVolume calls that went ahead",
            Self::CpuSeconds => "CPU, s",
            Self::PeakMib => "Peak memory, MiB",
            Self::Writes => "Kubernetes writes",
            Self::Reads => "Kubernetes reads",
            Self::Calls => "AWS calls",
            Self::Throttled => "Throttled calls",
            Self::IdleCalls => "AWS calls while idle",
            Self::RivalServed => "Rival's calls served, %",
        }
    }
}

pub type Figures = BTreeMap<Measure, f64>;

#[derive(Serialize, Deserialize)]
pub struct Run {
    pub scenario: Scenario,
    pub contender: Contender,
    pub percent: u32,
    pub figures: Figures,
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}:", self.scenario, self.contender)?;
        let mut figures = self.figures.iter();
        figures.try_for_each(|(measure, &value)| write!(f, " {measure:?}={}", rounded(value)))
    }
}

#[derive(Default)]
pub struct Results {
    runs: Vec<Run>,
    record: Option<File>,
}

impl Results {
    pub fn open(record: Option<&Path>) -> Result<Self> {
        let Some(path) = record else { return Ok(Self::default()) };
        let read = || {
            let file = File::options().create(true).read(true).append(true).open(path)?;
            let text = io::read_to_string(&file)?;
            let runs = text.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
            anyhow::Ok(Self { runs, record: Some(file) })
        };
        read().with_context(|| format!("reading the runs in {path:?}"))
    }

    pub fn add(&mut self, run: Run) -> Result<()> {
        if let Some(file) = &mut self.record {
            file.write_all((serde_json::to_string(&run)? + "\n").as_bytes())?;
        }
        self.runs.push(run);
        Ok(())
    }

    /// Runs of different sizes have no common median.
    pub fn keep_only(&mut self, percent: u32) {
        self.runs.retain(|run| run.percent == percent);
    }

    /// Each contender's values, in rising order.
    pub fn samples(&self, scenario: Scenario, measure: Measure) -> BTreeMap<Contender, Vec<f64>> {
        let mut samples = BTreeMap::<_, Vec<_>>::new();
        for run in self.runs.iter().filter(|run| run.scenario == scenario) {
            if let Some(&value) = run.figures.get(&measure) {
                samples.entry(run.contender).or_default().push(value);
            }
        }
        samples.values_mut().for_each(|values| values.sort_by(f64::total_cmp));
        samples
    }

    fn table(&self, f: &mut fmt::Formatter<'_>, scenario: Scenario) -> fmt::Result {
        let runs = || self.runs.iter().filter(|run| run.scenario == scenario);
        let contenders: BTreeSet<_> = runs().map(|run| run.contender).collect();
        let measures: BTreeSet<_> = runs().flat_map(|run| run.figures.keys().copied()).collect();
        let label = |contender: Contender| contender.label(scenario.backend());
        let peers = || contenders.iter().copied().filter(|&it| it != Contender::Ours);

        let mut head = vec![format!("`{scenario}`")];
        head.extend(contenders.iter().map(|&contender| {
            let count = runs().filter(|run| run.contender == contender).count();
            format!("{} (n={count})", label(contender))
        }));
        head.extend(peers().map(|peer| format!("ours ÷ {}", label(peer))));
        writeln!(f, "### {}\n", scenario.title())?;
        writeln!(f, "| {} |\n|{}", head.join(" | "), "---|".repeat(head.len()))?;
        for measure in measures {
            let samples = self.samples(scenario, measure);
            let median_of = |contender| samples.get(&contender).map(|values| median(values));
            let figures =
                contenders.iter().map(|it| samples.get(it).map(|it| summary(measure, it)));
            let ratios = peers().map(|peer| {
                let ratio = median_of(Contender::Ours)? / median_of(peer)?;
                ratio.is_finite().then(|| format!("{ratio:.3}"))
            });
            let cells: Vec<_> = figures.chain(ratios).map(|it| it.unwrap_or("-".into())).collect();
            writeln!(f, "| {} | {} |", measure.label(), cells.join(" | "))?;
        }
        writeln!(f)
    }
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scenarios: BTreeSet<_> = self.runs.iter().map(|run| run.scenario).collect();
        scenarios.into_iter().try_for_each(|scenario| self.table(f, scenario))
    }
}

/// Of values in rising order, of which there must be one.
pub fn median(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// The median. Times vary most, so they come with their range.
fn summary(measure: Measure, sorted: &[f64]) -> String {
    let median = rounded(median(sorted));
    match (measure, sorted) {
        (Measure::Seconds | Measure::SecondsMade, &[least, .., most]) => {
            format!("{median} ({}-{})", rounded(least), rounded(most))
        }
        _ => median,
    }
}

/// To about three figures.
pub fn rounded(value: f64) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 => 0,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_gives_ratios_of_medians_of_runs_of_one_size() {
        let mut results = Results::default();
        let ours = [(100, 9.0), (100, 1.0), (100, 2.0), (5, 0.1)].map(|it| (Contender::Ours, it));
        let peer = [(100, 10.0), (100, 6.0)].map(|it| (Contender::Peer, it));
        for (contender, (percent, seconds)) in ours.into_iter().chain(peer) {
            let figures = Figures::from([(Measure::Seconds, seconds), (Measure::Throttled, 0.0)]);
            results.add(Run { scenario: Scenario::EbsBurst, contender, percent, figures }).unwrap();
        }
        results.keep_only(100);
        let table = results.to_string();
        assert!(table.contains("| `ebs-burst` | ours (n=3) | stock (n=2) | ours ÷ stock |"));
        assert!(table.contains("| Time, s | 2 (1-9) | 8 (6-10) | 0.250 |"), "{table}");
        assert!(table.contains("| Throttled calls | 0 | 0 | - |"), "{table}");
    }
}
