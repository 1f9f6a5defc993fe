//! The real snapshot-controller and resource definitions, from outside the repository.

use std::{ops::Deref, process::Command};

use aws_simulator::{Config, Snapshot, Volume};
use testbed::{Process, Sandbox, Stock};

use crate::fixture::{API_RATE, Driver, Fixture, folder};

pub const DRIVER: &str = "ebs.csi.aws.com";

/// An EBS fixture with those, whose stock side is the driver and the snapshot sidecar.
pub struct Real {
    _controller: Process,
    fixture: Fixture,
}

impl Real {
    pub async fn new(config: Config) -> Self {
        let stock = Stock::ebs_snapshots(&folder("PEERS_BIN")).expect("PEERS_BIN");
        let fixture = Fixture::beside(stock, Driver::Ebs, config).await;
        Self { _controller: start_controller(&fixture.cluster).await, fixture }
    }

    /// Makes a volume with a bound claim, and returns the volume's id.
    pub async fn source(&self, claim: &str, volume: Volume) -> String {
        let id = self.aws.add_volume(volume);
        self.cluster.static_claim(claim, DRIVER, &id).await;
        self.cluster.bound(claim).await;
        id
    }

    /// Every snapshot that was ever made of a volume.
    pub fn snapshots_of(&self, volume: &str) -> Vec<Snapshot> {
        self.aws.snapshots().into_iter().filter(|it| it.volume_id == volume).collect()
    }
}

impl Deref for Real {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

/// Installs the definitions, and starts the controller with groups turned on.
pub async fn start_controller(cluster: &Sandbox) -> Process {
    let mut kubectl = cluster.plane().kubectl();
    let output = kubectl.args(["create", "-f"]).arg(folder("SNAPSHOT_CRDS")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let installed = String::from_utf8_lossy(&output.stdout).lines().count();
    assert_eq!(installed, 6, "SNAPSHOT_CRDS must hold the six definitions");
    // They exist, so this only waits until they are served.
    cluster.define_group_snapshots("v1").await;

    let mut command = Command::new(folder("PEERS_BIN").join("snapshot-controller"));
    command.env_clear().arg("--kubeconfig").arg(cluster.plane().kubeconfig()).args(API_RATE);
    command.arg("--feature-gates=CSIVolumeGroupSnapshot=true");
    Process::start(&mut command, cluster.folder().join("snapshot-controller.log")).unwrap()
}
