//! One contender's processes on a cluster, and the instruments around them.

use std::{collections::HashSet, fmt::Debug, fs, pin::pin, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::StreamExt;
use kube::{
    Api, Resource, ResourceExt,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use testbed::{Process, Sandbox, StockPod};
use tokio::time::{Instant, interval, sleep};

use crate::{
    contender::Program,
    results::{Figures, Measure},
};

pub const PATIENCE: Duration = Duration::from_mins(45);
/// Events and clean-ups trail the last claim. A peer at 5 requests a second would need minutes
/// more, and is not charged for them.
const TRAILING: Duration = Duration::from_secs(10);
/// Linux's unit of CPU time in `/proc`, whatever the kernel's own tick.
const TICKS_PER_SECOND: f64 = 100.0;

pub struct Trial {
    singles: Vec<Process>,
    pods: Vec<StockPod>,
    pub cluster: Sandbox,
    /// How much of the audit log is from earlier trials on this cluster.
    earlier_requests: usize,
}

impl Trial {
    pub fn on(cluster: Sandbox) -> Result<Self> {
        let earlier_requests = cluster.plane().audit_log()?.len();
        Ok(Self { singles: Vec::new(), pods: Vec::new(), cluster, earlier_requests })
    }

    /// Starts one replica, with no environment but `aws`.
    pub async fn start(&mut self, program: Program, aws: &[(&str, String)]) -> Result<()> {
        match program {
            Program::Pod(stock) => self.pods.push(stock.start(&self.cluster, aws).await),
            Program::Single(mut command) => {
                command.env_clear().envs(aws.iter().cloned()).env("POD_NAMESPACE", "default");
                command.arg("--kubeconfig").arg(self.cluster.plane().audited_kubeconfig());
                let log = self.cluster.folder().join(format!("replica-{}.log", self.singles.len()));
                self.singles.push(Process::start(&mut command, log)?);
            }
        }
        Ok(())
    }

    pub fn processes(&mut self) -> impl Iterator<Item = &mut Process> {
        self.singles.iter_mut().chain(self.pods.iter_mut().flat_map(StockPod::containers))
    }

    /// Watches until exactly `count` objects meet a condition.
    pub async fn until<K>(&mut self, count: usize, condition: impl Fn(&K) -> bool) -> Result<()>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Clone + Debug + Send + 'static,
    {
        let api = Api::<K>::all(self.cluster.client());
        let mut events = pin!(watcher(api, watcher::Config::default()).default_backoff());
        let (mut meeting, mut is_whole) = (HashSet::new(), false);
        let (start, mut checks) = (Instant::now(), interval(Duration::from_secs(5)));
        while !is_whole || meeting.len() != count {
            tokio::select! {
                Some(event) = events.next() => match event {
                    Ok(Event::Init) => (meeting, is_whole) = (HashSet::new(), false),
                    Ok(Event::InitDone) => is_whole = true,
                    Ok(Event::Apply(object) | Event::InitApply(object)) if condition(&object) => {
                        meeting.insert(object.uid());
                    }
                    Ok(Event::Apply(object) | Event::InitApply(object) | Event::Delete(object)) => {
                        meeting.remove(&object.uid());
                    }
                    Err(error) => eprintln!("warning: {error}"),
                },
                _ = checks.tick() => {
                    self.check_alive()?;
                    let (kind, found) = (K::plural(&()), meeting.len());
                    ensure!(start.elapsed() < PATIENCE, "gave up at {found} {kind}, not {count}");
                }
            }
        }
        Ok(())
    }

    /// Waits until the processes have all but stopped using the CPU, or for `limit`.
    pub async fn rest(&mut self, limit: Duration) -> Result<()> {
        let start = Instant::now();
        loop {
            let before = self.cpu_seconds()?;
            sleep(Duration::from_secs(2)).await;
            if self.cpu_seconds()? - before < 0.025 || start.elapsed() >= limit {
                return Ok(());
            }
        }
    }

    /// What the API server has logged of this trial's requests, apart from those for Leases, whose
    /// number follows the clock and not the work.
    pub fn requests(&self) -> Result<Vec<Value>> {
        let log = self.cluster.plane().audit_log()?.into_iter().skip(self.earlier_requests);
        Ok(log.filter(|request| request["objectRef"]["resource"] != "leases").collect())
    }

    /// What the processes have cost, together.
    pub async fn costs(&mut self) -> Result<Figures> {
        self.rest(TRAILING).await?;
        let requests = self.requests()?;
        let is_read =
            |request: &&Value| matches!(request["verb"].as_str(), Some("get" | "list" | "watch"));
        let reads = requests.iter().filter(is_read).count();
        Ok(Figures::from([
            (Measure::CpuSeconds, self.cpu_seconds()?),
            (Measure::PeakMib, self.sum("status", peak_kib)? / 1024.0),
            (Measure::Reads, reads as f64),
            (Measure::Writes, (requests.len() - reads) as f64),
        ]))
    }

    fn cpu_seconds(&mut self) -> Result<f64> {
        Ok(self.sum("stat", cpu_ticks)? / TICKS_PER_SECOND)
    }

    fn sum(&mut self, file: &str, read: fn(&str) -> Option<f64>) -> Result<f64> {
        self.check_alive()?;
        let one = |process: &mut Process| {
            let path = format!("/proc/{}/{file}", process.id());
            let text = fs::read_to_string(&path).with_context(|| format!("reading {path}"))?;
            read(&text).with_context(|| format!("{path} is not as Linux writes it"))
        };
        self.processes().map(one).sum()
    }

    pub fn check_alive(&mut self) -> Result<()> {
        for process in self.processes() {
            if let Some(status) = process.status() {
                bail!("a process ended with {status}:\n{}", process.log_tail());
            }
        }
        Ok(())
    }
}

/// User and system time. They are counted from the end of the name, which may hold anything.
fn cpu_ticks(stat: &str) -> Option<f64> {
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace().skip(11);
    Some(fields.next()?.parse::<f64>().ok()? + fields.next()?.parse::<f64>().ok()?)
}

fn peak_kib(status: &str) -> Option<f64> {
    status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kernels_figures_are_read_from_the_right_fields() {
        let stat = "7 (a) b) S 1 7 7 0 -1 4194304 100 200 3 4 50 6 700 800 20 0";
        assert_eq!(cpu_ticks(stat), Some(56.0));
        assert_eq!(peak_kib("VmPeak:\t9 kB\nVmHWM:\t  2048 kB\nVmRSS:\t1 kB\n"), Some(2048.0));
    }
}
