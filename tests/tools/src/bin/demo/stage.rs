//! What differs between the forms of the demo.

use std::{fs, path::PathBuf, process::Command};

use anyhow::Result;
use aws_simulator::{Account, Config, Simulator};
use serde_json::{Value, json};
use testbed::{Sandbox, built_program};

pub struct Stage {
    pub command: Command,
    pub class: Value,
    pub size: &'static str,
    pub default_claims: u16,
    pub storage: Storage,
}

pub enum Storage {
    Directories(PathBuf),
    Aws(Simulator),
}

impl Stage {
    pub fn hostpath(cluster: &Sandbox) -> Result<Self> {
        let root = cluster.folder().join("volumes");
        let mut command = Command::new(built_program("hostpath-provisioner")?);
        command.arg("--root").arg(&root);
        let class = json!({"provisioner": "example.com/hostpath"});
        Ok(Self {
            command,
            class,
            size: "1Gi",
            default_claims: 1,
            storage: Storage::Directories(root),
        })
    }

    pub fn ebs() -> Result<Self> {
        println!(
            "Simulated EC2 runs four times as fast as the real one, and the provisioner is paced to match"
        );
        let aws = Simulator::start(Config::scaled(4.0))?;
        aws.set_timing(|timing| timing.snapshot_pending /= 4);
        let mut command = Command::new(built_program("ebs-provisioner")?);
        Account::isolate(&mut command, aws.env());
        command
            .args(["--aws-rate=CreateVolume=20:100,DeleteVolume=20:100", "--poll-interval=250ms"]);
        let zones =
            json!({"key": "topology.kubernetes.io/zone", "values": ["us-east-1a", "us-east-1b"]});
        let class = json!({
            "provisioner": "ebs.csi.aws.com",
            "parameters": {"type": "gp3", "encrypted": "true"},
            "allowedTopologies": [{"matchLabelExpressions": [zones]}],
        });
        Ok(Self { command, class, size: "10Gi", default_claims: 300, storage: Storage::Aws(aws) })
    }

    pub fn fsx() -> Result<Self> {
        println!(
            "Simulated FSx runs 60 times as fast as the real one, and holds 500 file systems of others"
        );
        let aws = Simulator::start(Config::scaled(60.0))?;
        aws.add_file_systems(500);
        let mut command = Command::new(built_program("fsx-provisioner")?);
        Account::isolate(&mut command, aws.env());
        command.args([
            "--aws-rate=CreateFileSystem=120:10,DeleteFileSystem=120:10,DescribeFileSystems=300:20",
            "--poll-interval=250ms",
        ]);
        let parameters = json!({"subnetId": "subnet-0123456789abcdef0", "securityGroupIds": "sg-0123456789abcdef0", "deploymentType": "SCRATCH_2"});
        let class = json!({"provisioner": "fsx.csi.aws.com", "parameters": parameters});
        Ok(Self { command, class, size: "1200Gi", default_claims: 20, storage: Storage::Aws(aws) })
    }
}

impl Storage {
    pub fn show(&self) -> Result<()> {
        match self {
            Self::Directories(root) => {
                println!("Directories in {}: {}", root.display(), fs::read_dir(root)?.count())
            }
            Self::Aws(aws) => {
                for (action, count) in aws.counts() {
                    println!(
                        "{:<22} {:>5} calls made, {} throttled",
                        format!("{action:?}"),
                        count.calls,
                        count.throttled
                    );
                }
            }
        }
        Ok(())
    }
}
