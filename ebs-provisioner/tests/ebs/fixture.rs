//! One test's sandbox and simulated account.

use std::{ops::Deref, process::Command};

use aws_fixture::{AwsFixture, Service};
use aws_sdk_ec2::config::{BehaviorVersion, Credentials, Region};
use aws_simulator::{Account, Action, Config, REGION, Volume, VolumeState};
use serde_json::{Value, json};
use testbed::{Kind, Sandbox, eventually, merged, until};

use crate::service::Ebs;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_ebs-provisioner");
pub const DRIVER: &str = "ebs.csi.aws.com";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const FAILED: &str = "ProvisioningFailed";

/// Simulated seconds in a real one. [`SCALED_FLAGS`] go with it.
const SCALE: f64 = 10.0;
/// On the shared control plane, other tests' nodes come and go in any zone.
pub const SCALED_FLAGS: [&str; 4] = [
    "--poll-interval=100ms",
    "--retry-interval-max=1s",
    "--visibility-lag=2s",
    "--allow-empty-zones=true",
];

/// What the stock driver's policies allow of the simulator's actions, less tagging after creation.
pub const STOCK_POLICY: &[Action] = &[
    Action::AttachVolume,
    Action::CopyVolumes,
    Action::CreateSnapshot,
    Action::CreateVolume,
    Action::DeleteSnapshot,
    Action::DeleteVolume,
    Action::DescribeAvailabilityZones,
    Action::DescribeInstances,
    Action::DescribeInstanceTypes,
    Action::DescribeSnapshots,
    Action::DescribeVolumes,
    Action::DescribeVolumesModifications,
    Action::DescribeVolumeStatus,
    Action::DetachVolume,
    Action::EnableFastSnapshotRestores,
    Action::LockSnapshot,
    Action::ModifyVolume,
];

pub fn config() -> Config {
    Config::scaled(SCALE)
}

/// Runs a test with all of the simulator's switches off and, at the same time, on.
pub async fn both_ways(test: impl AsyncFn(Fixture)) {
    let [off, on] =
        config().both_ways().map(|config| async { test(Fixture::with(config).await).await });
    tokio::join!(off, on);
}

pub struct Fixture(pub AwsFixture<Ebs>);

impl Fixture {
    pub async fn new() -> Self {
        Self::with(config()).await
    }

    pub async fn with(config: Config) -> Self {
        Self::on(Sandbox::shared().await, config)
    }

    pub fn on(sandbox: Sandbox, config: Config) -> Self {
        Self(AwsFixture::on(sandbox, config))
    }

    /// The program under its default name, with other credentials.
    pub fn command_with(&self, env: Vec<(&'static str, String)>) -> Command {
        let mut command = Ebs::program(&[]);
        Account::isolate(&mut command, env);
        command
    }

    /// An EC2 client of the test's own.
    pub fn client(&self, endpoint: &str) -> aws_sdk_ec2::Client {
        let keys =
            Credentials::new(self.aws.access_key(), self.aws.secret_key(), None, None, "test");
        let config = aws_sdk_ec2::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .region(Region::new(REGION))
            .endpoint_url(endpoint)
            .credentials_provider(keys);
        aws_sdk_ec2::Client::from_conf(config.build())
    }

    /// Makes a claim and a class for it alone, and returns the name that its PV will have.
    pub async fn ask(&self, claim: &str, parameters: Value, spec: Value) -> String {
        let class = self.class_with(claim, json!({"parameters": parameters})).await;
        self.claim(claim, &class, json!({"spec": spec})).await
    }

    pub async fn ask_plainly(&self, claim: &str) -> String {
        self.ask(claim, json!({}), json!({})).await
    }

    /// Makes a class, by default for us-east-1a, and returns its name.
    pub async fn class_with(&self, suffix: &str, patch: Value) -> String {
        let name = self.unique(suffix);
        self.class(&name, self.name(), merged(confined_to(ZONE, "us-east-1a"), patch)).await;
        name
    }

    /// A name for a cluster-wide object.
    pub fn unique(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.name())
    }

    /// Waits until a claim is Bound, and returns its volume.
    pub async fn volume_of(&self, claim: &str) -> Volume {
        let volume = self.aws.volume(handle(&self.bound(claim).await)).expect("the PV's volume");
        assert_eq!(volume.state, VolumeState::Available);
        volume
    }

    /// All calls but those to STS and the check of readiness.
    pub fn ec2_calls(&self) -> Vec<Action> {
        let actions = self.aws.log().into_iter().map(|call| call.action);
        actions
            .filter(|it| {
                ![Action::GetCallerIdentity, Action::DescribeAvailabilityZones].contains(it)
            })
            .collect()
    }

    /// Waits until there has been a volume for this PV.
    pub async fn created_for(&self, pv: &str) -> Volume {
        let is_for_pv = |volume: &Volume| volume.tag("CSIVolumeName") == Some(pv);
        eventually("a volume", async || self.aws.volumes_ever().into_iter().find(is_for_pv)).await
    }

    /// Waits until the account has these volumes and no others.
    pub async fn only(&self, ids: &[&str]) {
        let exist = async || {
            let volumes = self.aws.volumes();
            volumes.len() == ids.len() && volumes.iter().all(|it| ids.contains(&&*it.id))
        };
        until(&format!("only the volumes {ids:?}"), exist).await;
    }

    /// Waits for this many more calls.
    pub async fn more_calls(&self, action: Action, calls: usize) {
        let goal = self.aws.count(action).calls + calls;
        until("more calls", async || self.aws.count(action).calls >= goal).await;
    }

    /// Makes a PV, which is Released if the patch gives it a `claimRef`.
    pub async fn static_pv(&self, suffix: &str, spec: Value) -> String {
        let name = self.unique(suffix);
        let base = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}});
        let metadata = json!({"annotations": {"pv.kubernetes.io/provisioned-by": self.name()}});
        self.create(Kind::VOLUME, &name, json!({"metadata": metadata, "spec": merged(base, spec)}))
            .await;
        name
    }
}

impl Deref for Fixture {
    type Target = AwsFixture<Ebs>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

pub fn confined_to(key: &str, value: &str) -> Value {
    json!({"allowedTopologies": [{"matchLabelExpressions": [{"key": key, "values": [value]}]}]})
}

pub fn sized(storage: &str) -> Value {
    json!({"resources": {"requests": {"storage": storage}}})
}

pub fn handle(pv: &Value) -> &str {
    pv["spec"]["csi"]["volumeHandle"].as_str().expect("a CSI PV")
}

/// The labels that a PV's one node affinity term requires.
pub fn affinity(pv: &Value) -> Value {
    let terms = pv["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].as_array().unwrap();
    assert_eq!(terms.len(), 1);
    let rules = terms[0]["matchExpressions"].as_array().unwrap().iter();
    rules.map(|rule| (rule["key"].as_str().unwrap(), rule["values"][0].clone())).collect()
}
