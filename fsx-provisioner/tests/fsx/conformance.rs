//! The conformance kit.

use std::process::Command;

use aws_simulator::{Account, Simulator};
use provisioner_conformance::Conformance;

use crate::fixture::{DRIVER, PROGRAM, SUBNET, quick};

#[tokio::test]
async fn it_passes_the_conformance_kit() {
    let aws = Simulator::start(quick()).unwrap();
    aws.add_file_systems(3);
    let program = || {
        let mut command = Command::new(PROGRAM);
        Account::isolate(&mut command, aws.env())
            .args(["--poll-interval=100ms", "--visibility-lag=2s"]);
        command
    };
    let kit = Conformance::new(DRIVER, program)
        .parameter("subnetId", SUBNET)
        .parameter("deploymentType", "PERSISTENT_2")
        .parameter("perUnitStorageThroughput", "125")
        .size("1200Gi");
    kit.run(async || aws.file_systems().into_iter().map(|fs| fs.id).collect()).await.unwrap();
}
