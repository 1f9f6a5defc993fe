//! The stock CSI controllers, as processes in place of their pods' containers.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

use crate::{Process, Sandbox, eventually, free_port, until};

/// A container's program, and the arguments that its chart gives it.
type Container = (&'static str, &'static str);

/// Charts 2.64.0 to 2.68.1, which add a snapshotter only where the snapshot resources exist.
const EBS: &[Container] = &[
    ("aws-ebs-csi-driver", "controller --batching=true --user-agent-extra=helm"),
    (
        "csi-provisioner",
        "--timeout=60s --feature-gates=Topology=true --extra-create-metadata --default-fstype=ext4 \
         --kube-api-qps=20 --kube-api-burst=100 --worker-threads=100 --retry-interval-max=30m",
    ),
    (
        "csi-attacher",
        "--timeout=6m --kube-api-qps=20 --kube-api-burst=100 --worker-threads=100 \
         --retry-interval-max=5m --feature-gates=MutableCSINodeAllocatableCount=true",
    ),
    (
        "csi-resizer",
        // The gate's default changes after v2.2.1, and the listed differences must hold for both.
        "--timeout=60s --extra-modify-metadata --handle-volume-inuse-error=false \
         --feature-gates=AnnotateFsResize=false \
         --kube-api-qps=20 --kube-api-burst=100 --workers=100 --retry-interval-max=30m",
    ),
    ("livenessprobe", "--probe-timeout=60s"),
];

/// Their snapshotter, with only the driver beside it.
const EBS_SNAPSHOTS: &[Container] = &[
    EBS[0],
    (
        "csi-snapshotter",
        "--extra-create-metadata --kube-api-qps=20 --kube-api-burst=100 --worker-threads=100 \
         --retry-interval-max=30m",
    ),
];

/// Chart 1.17.0.
const FSX: &[Container] = &[
    ("aws-fsx-csi-driver", "--mode=controller"),
    ("csi-provisioner", "--timeout=5m --extra-create-metadata"),
    ("csi-resizer", "--timeout=5m"),
    ("livenessprobe", ""),
];

/// How to run one replica of a stock controller.
#[derive(Clone, Debug)]
pub struct Stock {
    programs: PathBuf,
    containers: &'static [Container],
    driver_flags: Vec<String>,
    sidecar_flags: Vec<String>,
}

impl Stock {
    /// The EBS controller, from a folder that holds its programs.
    pub fn ebs(programs: &Path) -> Result<Self> {
        Self::new(programs, EBS)
    }

    /// The part of the EBS controller that takes snapshots: the driver and one sidecar.
    pub fn ebs_snapshots(programs: &Path) -> Result<Self> {
        Self::new(programs, EBS_SNAPSHOTS)
    }

    /// The FSx controller, from a folder that holds its programs.
    pub fn fsx(programs: &Path) -> Result<Self> {
        Self::new(programs, FSX)
    }

    fn new(programs: &Path, containers: &'static [Container]) -> Result<Self> {
        for (program, _) in containers {
            ensure!(programs.join(program).is_file(), "there is no {program} in {programs:?}");
        }
        let programs = programs.to_owned();
        Ok(Self { programs, containers, driver_flags: Vec::new(), sidecar_flags: Vec::new() })
    }

    /// The driver's version, such as `v1.69.0`, if it was built with one.
    pub fn version(&self) -> Option<String> {
        let mut driver = Command::new(self.programs.join(self.containers[0].0));
        let output = driver.env_clear().arg("--version").output().ok()?;
        let answer: serde_json::Value = serde_json::from_slice(&output.stdout).ok()?;
        answer["driverVersion"].as_str().filter(|it| it.starts_with('v')).map(Into::into)
    }

    /// Adds flags for the driver.
    #[must_use]
    pub fn driver_flags(mut self, flags: &[&str]) -> Self {
        self.driver_flags.extend(flags.iter().map(|&flag| flag.into()));
        self
    }

    /// Adds flags for the sidecars that use the API server, which override the chart's.
    #[must_use]
    pub fn sidecar_flags(mut self, flags: &[&str]) -> Self {
        self.sidecar_flags.extend(flags.iter().map(|&flag| flag.into()));
        self
    }

    /// Starts a replica with no environment but `aws`, which must point it at the simulator.
    pub async fn start(&self, cluster: &Sandbox, aws: &[(&str, String)]) -> StockPod {
        let pod = format!("stock-{:08x}", fastrand::u32(..));
        let socket = cluster.folder().join(format!("{pod}.sock"));
        let kubeconfig = cluster.plane().audited_kubeconfig();
        let mut containers = Vec::new();
        for (index, &(program, flags)) in self.containers.iter().enumerate() {
            let mut command = Command::new(self.programs.join(program));
            command.env_clear().args(flags.split_whitespace()).arg("--v=2");
            if index == 0 {
                command.envs(aws.iter().cloned()).args(&self.driver_flags);
                command.arg(format!("--endpoint=unix://{}", socket.display()));
            } else if program == "livenessprobe" {
                command.arg("--csi-address").arg(&socket);
                command.arg(format!("--http-endpoint=127.0.0.1:{}", free_port()));
            } else {
                command.arg("--csi-address").arg(&socket).arg("--kubeconfig").arg(&kubeconfig);
                command.args(["--leader-election=true", "--leader-election-namespace=kube-system"]);
                command.env("ENABLE_VAC_FALLBACK", "true").args(&self.sidecar_flags);
            }
            let log = cluster.folder().join(format!("{pod}-{program}.log"));
            let mut process = Process::start(&mut command, log).expect("a started container");
            // A sidecar that finds no socket would lose a second before it looks again.
            until("the driver's socket", async || {
                assert_eq!(process.status(), None, "{program} ended:\n{}", process.log_tail());
                socket.exists()
            })
            .await;
            containers.push(process);
        }
        StockPod(containers)
    }
}

/// A running replica: the driver, then its sidecars. Logs are printed if the test fails.
pub struct StockPod(Vec<Process>);

impl StockPod {
    /// Its processes.
    pub fn containers(&mut self) -> &mut [Process] {
        &mut self.0
    }

    /// Sends each process SIGTERM, as the kubelet would, and waits for their end.
    pub async fn stop(&mut self) {
        for container in self.0.iter_mut().rev() {
            if container.status().is_none() {
                container.signal("TERM");
            }
        }
        for container in &mut self.0 {
            eventually("a stock container to end", async || container.status()).await;
        }
    }
}

impl Drop for StockPod {
    fn drop(&mut self) {
        for container in self.0.iter().filter(|_| std::thread::panicking()) {
            eprintln!("--- the log of process {} ends:\n{}", container.id(), container.log_tail());
        }
    }
}
