//! The cluster, the simulated accounts and the four replicas.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use aws_simulator::{Account, Config, Injection, Simulator};
use testbed::{ControlPlane, Proxy, Replica, Sandbox, built_program};
use tokio::time::Instant;

use crate::{
    Flags, accounts::Place, backups::Backups, edits, faults::Mend, ledger::Ledger, nodes::Node,
    witness::Witness,
};

pub const EBS: &str = "ebs.csi.aws.com";
pub const FSX: &str = "fsx.csi.aws.com";
pub const PROGRAMS: [&str; 2] = ["ebs-provisioner", "fsx-provisioner"];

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
    pub flags: Flags,
    pub cluster: Sandbox,
    pub aws: Arc<Simulator>,
    pub witness: Witness,
    pub backups: Option<Backups>,
    /// When frozen replicas were woken, in simulated time.
    pub thaws: Vec<Duration>,
    pub seats: Vec<Seat>,
    /// The seat that is in a long fault.
    pub spared_seat: Option<usize>,
    /// Whose keys the replicas get.
    pub keys: Place,
    pub random: fastrand::Rng,
    /// How many of the schedule's steps have been taken.
    pub steps: usize,
    pub ledger: Ledger,
    /// Violations that were seen on the way, and leave no record.
    pub noted: Vec<String>,
    pub nodes: Vec<Node>,
    pub mends: Vec<(Instant, Mend)>,
    /// Each AWS fault, under the figure that its hits count towards.
    pub injections: Vec<(&'static str, Injection)>,
    pub tally: BTreeMap<String, usize>,
    pub started: Instant,
    last_progress: Instant,
}

impl World {
    pub async fn start(flags: Flags) -> Result<Self> {
        let cluster = Sandbox::on(ControlPlane::start().await?).await;
        // Odd seeds have AWS behave the other way wherever its behaviour is unknown.
        let mut config = Config::scaled(TIME_SCALE);
        // So that a linked claim is often bound before it is deleted.
        config.timing.link_creating /= 10;
        let [plain, switched] = config.both_ways();
        let aws = Arc::new(Simulator::start(if flags.seed % 2 == 1 { switched } else { plain })?);
        let mut seats = Vec::new();
        for program in PROGRAMS.into_iter().flat_map(|program| [program; 2]) {
            built_program(program)?;
            seats.push(Seat {
                program,
                proxy: Proxy::start(cluster.plane().port()).await,
                replica: None,
            });
        }
        let mut world = Self {
            witness: Witness::start(cluster.clone(), aws.clone()),
            random: fastrand::Rng::with_seed(flags.seed),
            flags,
            cluster,
            aws,
            backups: None,
            thaws: Vec::new(),
            seats,
            spared_seat: None,
            keys: Place::Home,
            steps: 0,
            ledger: Ledger::default(),
            noted: Vec::new(),
            injections: Vec::new(),
            nodes: Vec::new(),
            mends: Vec::new(),
            tally: BTreeMap::new(),
            started: Instant::now(),
            last_progress: Instant::now(),
        };
        world.furnish().await;
        world.restart_the_dead();
        Ok(world)
    }

    /// A provisioner that reaches only this account, and the API server through this port.
    pub fn command(&self, program: &str, account: &Account, port: u16) -> Command {
        let mut command = Command::new(built_program(program).expect("checked at the start"));
        Account::isolate(&mut command, account.env());
        command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
        command.arg("--kubeconfig").arg(self.cluster.kubeconfig(port, None));
        command
    }

    /// Does the kubelet's job. A replica also ends by itself if it starts while its link is cut.
    pub fn restart_the_dead(&mut self) {
        for position in 0..self.seats.len() {
            match self.seats[position].replica.as_mut().map(|replica| replica.status()) {
                Some(None) => continue,
                Some(Some(_)) => self.add("replicas that ended by themselves", 1),
                None => {}
            }
            let Seat { program, ref proxy, .. } = self.seats[position];
            let mut command = self.command(program, &self.keys.account(&self.aws), proxy.port());
            command.args(FLAGS).args(edits::FLAGS).arg(match program {
                "ebs-provisioner" => "--aws-rate=CreateVolume=500:100,DeleteVolume=500:100,AttachVolume=500:50,CreateTags=500:100,DetachVolume=500:50",
                _ => "--aws-rate=CreateFileSystem=200:10,DeleteFileSystem=200:10,DescribeFileSystems=500:20,UpdateFileSystem=200:10,TagResource=200:10,CreateDataRepositoryAssociation=200:10,DescribeDataRepositoryAssociations=500:20,CreateBackup=200:10,DeleteBackup=200:10,DescribeBackups=500:20",
            });
            self.seats[position].replica = Some(self.cluster.spawn(&mut command));
        }
    }

    pub fn stop_replicas(&mut self) {
        self.seats.iter_mut().for_each(|seat| seat.replica = None);
    }

    /// Counts one more, and returns how many that makes.
    pub fn count(&mut self, what: &str) -> usize {
        self.add(what, 1);
        self.tally[what]
    }

    pub fn add(&mut self, what: &str, count: usize) {
        *self.tally.entry(what.into()).or_default() += count;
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
