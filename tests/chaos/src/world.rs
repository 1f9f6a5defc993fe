//! The cluster, the simulated account and the four replicas.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::Result;
use aws_simulator::{Account, Config, Injection, Simulator};
use serde_json::json;
use testbed::{ControlPlane, Kind, Proxy, Replica, Sandbox, built_program};
use tokio::time::Instant;

use crate::{faults::Mend, rules::Promise};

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
    /// What the PVs of deleted claims named.
    pub promises: Vec<Promise>,
    /// Claims that were found to have lost their PV.
    pub bereft: Vec<String>,
    pub nodes: Vec<String>,
    pub mends: Vec<(Instant, Mend)>,
    /// Each AWS fault, under the figure that its hits count towards.
    pub injections: Vec<(&'static str, Injection)>,
    pub tally: BTreeMap<&'static str, usize>,
    pub started: Instant,
    last_progress: Instant,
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
            promises: Vec::new(),
            bereft: Vec::new(),
            injections: Vec::new(),
            nodes: Vec::new(),
            mends: Vec::new(),
            tally: BTreeMap::new(),
            started: Instant::now(),
            last_progress: Instant::now(),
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
            if seat.replica.is_some() {
                *self.tally.entry("replicas that ended by themselves").or_default() += 1;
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

    /// Prints a line now and then.
    pub fn progress(&mut self, line: impl FnOnce() -> String) {
        if self.last_progress.elapsed() >= Duration::from_secs(30) {
            self.last_progress = Instant::now();
            eprintln!("{:>5} s: {}", self.started.elapsed().as_secs(), line());
        }
    }

    /// The log of every replica that there has been.
    pub fn replica_logs(&self) -> io::Result<Vec<PathBuf>> {
        logs_in(self.cluster.folder())
    }

    /// Copies those and the control plane's logs, which otherwise go with the world.
    pub fn keep_logs(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        for log in [self.replica_logs()?, logs_in(self.cluster.plane().folder())?].concat() {
            fs::copy(&log, folder.join(log.file_name().unwrap_or_default()))?;
        }
        Ok(())
    }
}

fn logs_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
    Ok(paths)
}
