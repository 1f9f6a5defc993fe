//! A cluster and an account, on which either controller of a driver can run.

use std::{
    env,
    path::{self, PathBuf},
    process::Command,
};

use aws_simulator::{Account, Action, Config, Instance, Request, Simulator};
use serde_json::{Value, json};
use testbed::{Kind, Replica, Sandbox, Stock, StockPod, built_program, merged};

pub const ZONE: &str = "topology.kubernetes.io/zone";
/// The stock programs' own rates would only make the tests longer.
pub const API_RATE: [&str; 2] = ["--kube-api-qps=200", "--kube-api-burst=200"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Driver {
    Ebs,
    Fsx,
}

impl Driver {
    pub fn word(self) -> &'static str {
        match self {
            Self::Ebs => "ebs",
            Self::Fsx => "fsx",
        }
    }

    pub fn name(self) -> String {
        format!("{}.csi.aws.com", self.word())
    }

    /// The least that a working class has.
    pub fn class(self) -> Value {
        match self {
            Self::Ebs => json!({
                "allowVolumeExpansion": true,
                "allowedTopologies": [{"matchLabelExpressions": [{"key": ZONE, "values": ["us-east-1a"]}]}],
            }),
            Self::Fsx => json!({
                "allowVolumeExpansion": true,
                "parameters": {"subnetId": "subnet-0123456789abcdef0", "securityGroupIds": "sg-0123456789abcdef0"},
            }),
        }
    }

    /// A usual size, and twice that.
    pub fn sizes(self) -> [&'static str; 2] {
        match self {
            Self::Ebs => ["10Gi", "20Gi"],
            Self::Fsx => ["1200Gi", "2400Gi"],
        }
    }

    /// Whether the stock program is the EBS driver up to v1.65, or does not say. The cases were
    /// run with v1.64 and v1.69, and fit neither way for v1.66 to v1.68.
    pub fn is_older(self) -> bool {
        self == Self::Ebs && self.stock().version().is_none_or(|it| it.as_str() < "v1.66")
    }

    fn stock(self) -> Stock {
        let stock = match self {
            Self::Ebs => Stock::ebs(&folder("PEERS_BIN")),
            Self::Fsx => Stock::fsx(&folder("PEERS_BIN")),
        };
        stock.expect("PEERS_BIN")
    }
}

/// The folder that an environment variable names.
pub fn folder(variable: &str) -> PathBuf {
    let folder = env::var_os(variable).and_then(|folder| path::absolute(folder).ok());
    folder.unwrap_or_else(|| panic!("set {variable} to a folder; see docs/testing.md"))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Side {
    Stock,
    Ours,
}

impl Side {
    pub fn of_call(call: &Request) -> Self {
        let agent = call.user_agent.as_deref().unwrap_or_default();
        if agent.starts_with("aws-sdk-go") { Self::Stock } else { Self::Ours }
    }
}

pub enum Controller {
    Stock(StockPod),
    Ours(Replica),
}

impl Controller {
    pub async fn stop(&mut self) {
        match self {
            Self::Stock(pod) => pod.stop().await,
            Self::Ours(replica) => replica.stop().await,
        }
    }
}

/// A volume or a file system.
#[derive(Debug)]
pub struct Storage {
    pub id: String,
    pub pv: String,
    pub exists: bool,
    pub mount_name: Option<String>,
}

pub struct Fixture {
    pub driver: Driver,
    pub cluster: Sandbox,
    pub aws: Simulator,
    stock: Stock,
}

impl Fixture {
    pub async fn new(driver: Driver, config: Config) -> Self {
        Self::beside(driver.stock(), driver, config).await
    }

    /// Its namespace is `default`, so that two fixtures give the same tags.
    pub async fn beside(stock: Stock, driver: Driver, config: Config) -> Self {
        let stock = stock.sidecar_flags(&API_RATE);
        let cluster = Sandbox::alone().await.within("default");
        let spec = json!({"spec": {"attachRequired": driver == Driver::Ebs}});
        cluster.create(Kind::CSI_DRIVER, &driver.name(), spec).await;
        Self { driver, cluster, aws: Simulator::start(config).unwrap(), stock }
    }

    /// Both sides get the same `flags`, have the Lease's usual timings, and are audited.
    pub async fn start(&self, side: Side, flags: &[&str]) -> Controller {
        if side == Side::Stock {
            let stock = self.stock.clone().driver_flags(flags);
            return Controller::Stock(stock.start(&self.cluster, &self.aws.env()).await);
        }
        let program = built_program(&format!("{}-provisioner", self.driver.word())).unwrap();
        let mut command = Command::new(program);
        Account::isolate(&mut command, self.aws.env()).args(flags).args([
            "--poll-interval=1s",
            "--retry-interval-start=1s",
            "--leader-election-lease-duration=15s",
            "--leader-election-renew-deadline=10s",
            "--leader-election-retry-period=2s",
        ]);
        if self.driver == Driver::Ebs {
            // Most cases name a zone and have no node.
            command.arg("--allow-empty-zones");
            command.args(self.stock.version().map(|it| format!("--stock-version={it}")));
        }
        command.arg("--kubeconfig").arg(self.cluster.plane().audited_kubeconfig());
        Controller::Ours(self.cluster.launch(&mut command).await)
    }

    /// Makes an instance and its Node, and registers the driver there with these topology keys.
    pub async fn node(&self, name: &str, labels: Value, keys: &[&str]) -> String {
        let zone = labels[ZONE].as_str().expect("a zone").into();
        let id = self.aws.add_instance(Instance { zone, ..Instance::default() });
        self.cluster.node(name, labels).await;
        self.cluster.csi_node(name, &self.driver.name(), &id, keys).await;
        let migrated =
            json!({"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"});
        self.cluster
            .patch(Kind::CSI_NODE, name, json!({"metadata": {"annotations": migrated}}))
            .await;
        id
    }

    pub async fn pod(&self, claim: &str, node: &str) {
        let spec = json!({"nodeSelector": {"kubernetes.io/hostname": node}});
        self.cluster.pod(claim, claim, json!({"spec": spec})).await;
    }

    pub async fn claim(&self, name: &str, class: &str, spec: Value) -> String {
        let spec = merged(sized(self.driver.sizes()[0]), spec);
        self.cluster.claim(name, class, json!({"spec": spec})).await
    }

    /// All that was ever made for a PV.
    pub fn storage(&self) -> Vec<Storage> {
        const TAG: &str = "CSIVolumeName";
        let volumes = self.aws.volumes_ever().into_iter().filter_map(|it| {
            let (pv, exists) = (it.tag(TAG)?.into(), it.exists());
            Some(Storage { pv, exists, mount_name: None, id: it.id })
        });
        let file_systems = self.aws.file_systems_ever().into_iter().filter_map(|it| {
            let (pv, exists) = (it.tag(TAG)?.into(), it.exists());
            Some(Storage { pv, exists, mount_name: it.mount_name().map(Into::into), id: it.id })
        });
        volumes.chain(file_systems).collect()
    }

    /// The calls that ask AWS to change something, oldest first.
    pub fn mutations(&self) -> Vec<Request> {
        let mut calls = self.aws.log();
        assert!(calls.iter().all(|call| call.action != Action::Unsupported));
        calls.retain(|call| {
            !format!("{:?}", call.action).starts_with("Describe")
                && call.params.get("DryRun") != Some("true")
        });
        calls
    }
}

pub fn sized(storage: &str) -> Value {
    json!({"resources": {"requests": {"storage": storage}}})
}

pub fn named<'a>(objects: &'a [Value], name: &str) -> Option<&'a Value> {
    objects.iter().find(|object| object["metadata"]["name"] == name)
}

/// A PV's VolumeAttachment, once it is attached.
pub fn attachment<'a>(attachments: &'a [Value], pv: &str) -> Option<&'a Value> {
    attachments.iter().find(|it| {
        it["spec"]["source"]["persistentVolumeName"] == pv && it["status"]["attached"] == true
    })
}
