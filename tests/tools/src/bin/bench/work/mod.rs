//! What each scenario does. Every contender gets the same.

mod behind;
mod directory;
mod ebs;
mod fill;
mod fsx;
mod settled;
mod snapshots;

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use aws_simulator::{Config, Fault, Simulator};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::PersistentVolumeClaim as Claim};
use kube::ResourceExt;
use serde_json::json;
use testbed::{ControlPlane, Sandbox};
use tokio::sync::Mutex;

use crate::{
    Contender, Scenario,
    contender::Program,
    results::{Figures, Measure},
    trial::Trial,
};
use ebs::Quota;

const CLASS: &str = "bench";
const HANDED_TO: &str = "volume.kubernetes.io/storage-provisioner";
/// The simulator would otherwise answer at once, which AWS does not.
const AWS_LATENCY: Duration = Duration::from_millis(100);

pub struct Bench {
    peers: Option<PathBuf>,
    percent: u32,
    /// A settled cluster is slow to fill, so its trials share it, one at a time.
    settled: Mutex<Option<(Scenario, Sandbox)>>,
}

/// One scenario's work for one contender.
struct Work<'a> {
    bench: &'a Bench,
    scenario: Scenario,
    contender: Contender,
}

impl Bench {
    pub fn new(peers: Option<PathBuf>, percent: u32) -> Self {
        Self { peers, percent, settled: Mutex::default() }
    }

    pub async fn run(&self, scenario: Scenario, contender: Contender) -> Result<Figures> {
        self.settled.lock().await.take_if(|(filled_for, _)| *filled_for != scenario);
        let work = Work { bench: self, scenario, contender };
        let refusal = |code| Some(Fault::error(code, "refused for the benchmark"));
        match scenario {
            Scenario::Burst => work.directory_burst("0s").await,
            Scenario::Slow => work.directory_burst("5s").await,
            Scenario::Settled => work.settled(10_000).await,
            Scenario::SettledLarge => work.settled(100_000).await,
            Scenario::EbsBurst => work.ebs_burst(1000, Quota::Documented).await,
            Scenario::EbsDry => work.ebs_burst(200, Quota::ThrottlingOnce).await,
            Scenario::EbsRaised => work.ebs_burst(1000, Quota::Raised).await,
            Scenario::EbsShared => work.ebs_burst(1000, Quota::Shared).await,
            Scenario::EbsSingle => work.ebs_single().await,
            Scenario::EbsPods => work.ebs_pods().await,
            Scenario::EbsBehindCreating => work.ebs_behind(None).await,
            Scenario::EbsBehindHanging => work.ebs_behind(Some(Fault::hold_request())).await,
            Scenario::EbsBehindQuota => work.ebs_behind(refusal("VolumeLimitExceeded")).await,
            Scenario::EbsBehindInvalid => work.ebs_behind(refusal("InvalidParameterValue")).await,
            Scenario::EbsSnapshots => work.ebs_snapshots().await,
            Scenario::Fsx => work.fsx().await,
        }
    }
}

impl Work<'_> {
    fn scaled(&self, count: usize) -> usize {
        (count * self.bench.percent as usize).div_ceil(100)
    }

    fn program(&self) -> Result<Program> {
        self.contender.program(self.scenario.backend(), self.bench.peers.as_deref())
    }
}

impl Trial {
    async fn on_new_cluster() -> Result<Self> {
        Self::on(Sandbox::on(ControlPlane::start().await?).await)
    }

    /// Makes claims, and waits until the controller manager has handed them all over.
    async fn queue_claims(&mut self, count: usize) -> Result<()> {
        self.cluster.claims(count, CLASS, json!({})).await;
        self.until(count, |claim: &Claim| claim.annotations().contains_key(HANDED_TO)).await?;
        // Its events about them are still being written.
        self.rest(Duration::ZERO).await
    }

    async fn until_bound(&mut self, count: usize) -> Result<()> {
        let is_bound = |claim: &Claim| {
            claim.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Bound")
        };
        self.until(count, is_bound).await
    }

    /// Waits until an AWS controller has the Leases of this many roles, and has settled in.
    async fn until_leading(&mut self, roles: usize) -> Result<()> {
        self.until(roles, |lease: &Lease| lease.name_any().ends_with("csi-aws-com")).await?;
        self.rest(Duration::from_secs(10)).await
    }
}

fn simulator() -> Result<Simulator> {
    let mut config = Config::default();
    config.timing.latency = AWS_LATENCY;
    Ok(Simulator::start(config)?)
}

fn calls(aws: &Simulator) -> [(Measure, f64); 2] {
    let total = aws.total();
    [(Measure::Calls, total.calls as f64), (Measure::Throttled, total.throttled as f64)]
}
