//! The cluster, the simulated account and the four replicas.

use std::{collections::BTreeMap, process::Command};

use anyhow::Result;
use aws_simulator::{Account, Config, Simulator};
use serde_json::json;
use testbed::{ControlPlane, Kind, Proxy, Replica, Sandbox, built_program};
use tokio::time::Instant;

use crate::faults::Mend;

pub const EBS: &str = "ebs.csi.aws.com";
pub const FSX: &str = "fsx.csi.aws.com";

/// An EBS volume takes 15 ms to create, and a file system 3 s.
const TIME_SCALE: f64 = 100.0;
const FLAGS: [&str; 9] = [
    "--leader-election-lease-duration=3s",
    "--leader-election-renew-deadline=2500ms",
    "--leader-election-retry-period=250ms",
    "--retry-interval-start=250ms",
    "--retry-interval-max=10s",
    "--kube-api-timeout=5s",
    "--aws-attempt-timeout=3s",
    "--poll-interval=200ms",
    "--visibility-lag=3s",
];

/// One replica's place. Each has its own link to the API server.
pub struct Seat {
    program: &'static str,
    pub proxy: Proxy,
    pub replica: Option<Replica>,
}

pub struct World {
    pub cluster: Sandbox,
    pub aws: Simulator,
    pub seats: Vec<Seat>,
    pub random: fastrand::Rng,
    /// Live claims, each with its PV's name.
    pub claims: Vec<(String, String)>,
    /// PVs whose storage must survive although their claims are gone.
    pub retained: Vec<String>,
    pub nodes: Vec<String>,
    pub mends: Vec<(Instant, Mend)>,
    pub tally: BTreeMap<&'static str, usize>,
}

impl World {
    pub async fn start(seed: u64) -> Result<Self> {
        let cluster = Sandbox::on(ControlPlane::start().await?).await;
        // Odd seeds have AWS behave the other way wherever its behaviour is unknown.
        let [plain, switched] = Config::scaled(TIME_SCALE).both_ways();
        let aws = Simulator::start(if seed % 2 == 1 { switched } else { plain })?;
        let mut seats = Vec::new();
        for program in ["ebs-provisioner", "ebs-provisioner", "fsx-provisioner", "fsx-provisioner"]
        {
            built_program(program)?;
            seats.push(Seat {
                program,
                proxy: Proxy::start(cluster.plane().port()).await,
                replica: None,
            });
        }
        let mut world = Self {
            cluster,
            aws,
            seats,
            random: fastrand::Rng::with_seed(seed),
            claims: Vec::new(),
            retained: Vec::new(),
            nodes: Vec::new(),
            mends: Vec::new(),
            tally: BTreeMap::new(),
        };
        world
            .cluster
            .create(Kind::CSI_DRIVER, EBS, json!({"spec": {"attachRequired": true}}))
            .await;
        world.furnish().await;
        world.restart_the_dead();
        Ok(world)
    }

    /// Does the kubelet's job. A replica also ends by itself if it starts while its link is cut.
    pub fn restart_the_dead(&mut self) {
        for seat in &mut self.seats {
            if seat.replica.as_mut().is_some_and(|replica| replica.status().is_none()) {
                continue;
            }
            let mut command =
                Command::new(built_program(seat.program).expect("checked at the start"));
            Account::isolate(&mut command, self.aws.env()).args(FLAGS);
            command.arg("--kubeconfig").arg(self.cluster.kubeconfig(seat.proxy.port(), None));
            command.arg(match seat.program {
                "ebs-provisioner" => "--aws-rate=CreateVolume=500:100,DeleteVolume=500:100,AttachVolume=500:50,DetachVolume=500:50",
                _ => "--aws-rate=CreateFileSystem=200:10,DeleteFileSystem=200:10,DescribeFileSystems=500:20",
            });
            seat.replica = Some(self.cluster.spawn(&mut command));
        }
    }

    pub fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }
}
