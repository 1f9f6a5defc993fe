//! The conformance kit.

use std::{cell::Cell, process::Command};

use aws_simulator::{Account, Simulator};
use provisioner_conformance::{Cluster, Conformance};

use crate::fixture::{DRIVER, PROGRAM, SUBNET, quick};

#[tokio::test]
async fn it_passes_the_conformance_kit() {
    let simulator = Simulator::start(quick()).unwrap();
    let accounts = Cell::new(0);
    let run = async |cluster| {
        let aws = simulator.account(&format!("{:012}", accounts.replace(accounts.get() + 1)));
        aws.add_file_systems(3);
        let program = || {
            let mut command = Command::new(PROGRAM);
            Account::isolate(&mut command, aws.env())
                .args(["--poll-interval=100ms", "--visibility-lag=2s"]);
            command
        };
        let kit = Conformance::new(DRIVER, program)
            .cluster(&cluster)
            .parameter("subnetId", SUBNET)
            .parameter("deploymentType", "PERSISTENT_2")
            .parameter("perUnitStorageThroughput", "125")
            .size("1200Gi")
            .attribute("dataCompressionType", "LZ4");
        kit.run(async || aws.file_systems().into_iter().map(|fs| fs.id).collect()).await
    };
    Cluster::start().await.side_by_side(run).await.unwrap();
}
