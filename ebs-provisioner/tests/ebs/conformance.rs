//! The conformance kit.

use std::process::Command;

use aws_simulator::{Account, Config, Instance, Simulator, Volume};
use provisioner_conformance::Conformance;

use crate::fixture::{DRIVER, PROGRAM, ZONE};

#[tokio::test]
async fn it_passes_the_conformance_kit() {
    let aws = Simulator::start(Config::scaled(20.0)).unwrap();
    aws.add_volume(Volume::default());
    let program = || {
        let mut command = Command::new(PROGRAM);
        Account::isolate(&mut command, aws.env())
            .args(["--poll-interval=100ms", "--visibility-lag=2s"]);
        command
    };
    let kit = Conformance::new(DRIVER, program)
        .csi_driver(DRIVER)
        .node_label(ZONE, "us-east-1a")
        .node_id(aws.add_instance(Instance::default()))
        .attribute("throughput", "200");
    kit.run(async || aws.volumes().into_iter().map(|volume| volume.id).collect()).await.unwrap();
}
