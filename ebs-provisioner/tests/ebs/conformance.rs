//! The conformance kit.

use std::{cell::Cell, process::Command};

use aws_simulator::{Account, Config, Instance, Simulator, Volume};
use provisioner_conformance::{Cluster, Conformance};

use crate::fixture::{DRIVER, PROGRAM, ZONE};

#[tokio::test]
async fn it_passes_the_conformance_kit() {
    let simulator = Simulator::start(Config::scaled(20.0)).unwrap();
    let accounts = Cell::new(0);
    let run = async |cluster| {
        let aws = simulator.account(&format!("{:012}", accounts.replace(accounts.get() + 1)));
        aws.add_volume(Volume::default());
        let program = || {
            let mut command = Command::new(PROGRAM);
            Account::isolate(&mut command, aws.env())
                .args(["--poll-interval=100ms", "--visibility-lag=2s"]);
            command
        };
        let kit = Conformance::new(DRIVER, program)
            .cluster(&cluster)
            .csi_driver(DRIVER)
            .node_label(ZONE, "us-east-1a")
            .node_id(aws.add_instance(Instance::default()))
            .attribute("throughput", "200");
        kit.run(async || aws.volumes().into_iter().map(|volume| volume.id).collect()).await
    };
    Cluster::start().await.side_by_side(run).await.unwrap();
}
