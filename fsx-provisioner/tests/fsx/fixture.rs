//! One test's namespace and AWS account.

use std::ops::Deref;

use aws_fixture::AwsFixture;
use aws_simulator::{Action, Config, FileSystem, Lifecycle};
use futures::future::join_all;
use serde_json::{Value, json};
use testbed::{Kind, Replica, Sandbox, eventually, merged, until};

use crate::service::Fsx;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_fsx-provisioner");
pub const DRIVER: &str = "fsx.csi.aws.com";
pub const SUBNET: &str = "subnet-0123456789abcdef0";
pub const GROUP: &str = "sg-0123456789abcdef0";
/// As much of the stock IAM policy as the simulator knows.
pub const STOCK_POLICY: [Action; 4] = [
    Action::CreateFileSystem,
    Action::DeleteFileSystem,
    Action::DescribeFileSystems,
    Action::UpdateFileSystem,
];

/// A creation takes 0.6 s, and that is how long a token may last.
pub fn quick() -> Config {
    Config::scaled(500.0)
}

/// Runs a test with the simulator's switches all off and all on, side by side.
pub async fn both_ways(test: impl AsyncFn(Fixture)) {
    join_all(quick().both_ways().map(async |config| test(Fixture::with(config).await).await)).await;
}

/// Its default class is named after its sandbox.
pub struct Fixture(AwsFixture<Fsx>);

impl Fixture {
    pub async fn new() -> Self {
        Self::with(quick()).await
    }

    pub async fn with(config: Config) -> Self {
        Self::on(Sandbox::shared().await, config)
    }

    pub fn on(sandbox: Sandbox, config: Config) -> Self {
        Self(AwsFixture::on(sandbox, config))
    }

    /// Creates a class, with a subnet and a security group unless `patch` removes them.
    pub async fn named_class(&self, name: &str, patch: Value) {
        let base = json!({"parameters": {"subnetId": SUBNET, "securityGroupIds": GROUP}});
        self.class(name, self.name(), merged(base, patch)).await;
    }

    /// Creates or replaces the fixture's class.
    pub async fn set_class(&self, parameters: Value) {
        self.remove(Kind::CLASS, self.name()).await;
        self.named_class(self.name(), json!({"parameters": parameters})).await;
    }

    /// Creates a claim of the fixture's class, and returns its PV's name.
    pub async fn ask(&self, claim: &str) -> String {
        self.claim(claim, self.name(), sized("1200Gi")).await
    }

    /// Creates the fixture's class and the claim `data`, and returns the PV's name.
    pub async fn plain_claim(&self) -> String {
        self.set_class(json!({})).await;
        self.ask("data").await
    }

    /// Creates a claim with a class of its own, and returns the PV's name.
    pub async fn claim_with(&self, claim: &str, parameters: Value, patch: Value) -> String {
        let class = format!("{}-{claim}", self.name());
        self.named_class(&class, json!({"parameters": parameters})).await;
        self.claim(claim, &class, patch).await
    }

    /// Waits until a claim is Bound, and returns its file system's id.
    pub async fn handle(&self, claim: &str) -> String {
        self.bound(claim).await["spec"]["csi"]["volumeHandle"].as_str().unwrap().into()
    }

    /// Waits until `data` is Bound, to the only file system that was ever made for it.
    pub async fn binds_once(&self, volume: &str) -> String {
        let id = self.handle("data").await;
        assert_eq!(self.ever_tagged(volume), [id.as_str()]);
        id
    }

    pub fn ever_tagged(&self, volume: &str) -> Vec<String> {
        let all = self.aws.file_systems_ever().into_iter();
        all.filter(|fs| fs.tag("CSIVolumeName") == Some(volume)).map(|fs| fs.id).collect()
    }

    /// Waits until the journal has the id of a file system for this volume.
    pub async fn recorded(&self, volume: &str) -> String {
        eventually("a recorded file system", async || {
            let journal = self.journal().await;
            let entry = journal.iter().find(|entry| entry["request"]["volumeName"] == volume)?;
            entry["checkpoint"]["storageId"].as_str().map(Into::into)
        })
        .await
    }

    /// Waits until the journal has an unresolved entry, and returns its reason.
    pub async fn unresolved(&self) -> String {
        eventually("an unresolved entry", async || {
            self.journal().await.iter().find_map(|entry| entry["reason"].as_str().map(Into::into))
        })
        .await
    }

    /// Seeds a file system as if it had been made for a volume.
    pub fn seed(&self, volume: &str, lifecycle: Lifecycle) -> String {
        let tags = [("CSIVolumeName".into(), volume.into())].into();
        self.aws.add_file_system(FileSystem { tags, lifecycle, ..FileSystem::default() })
    }

    /// Creates a PV by hand, and returns its name.
    pub async fn static_volume(&self, name: &str, handle: &str, patch: Value) -> String {
        let name = format!("{}-{name}", self.name());
        let spec = json!({
            "accessModes": ["ReadWriteMany"],
            "capacity": {"storage": "1200Gi"},
            "csi": {"driver": DRIVER, "volumeHandle": handle},
        });
        self.create(Kind::VOLUME, &name, merged(json!({"spec": spec}), patch)).await;
        name
    }

    pub fn calls(&self, action: Action) -> usize {
        self.aws.count(action).calls
    }

    /// How many listings have begun.
    pub fn listings(&self) -> usize {
        let describes = self.aws.requests(Action::DescribeFileSystems);
        describes.iter().filter(|call| call.params.iter().next().is_none()).count()
    }

    /// How many describes have named a file system.
    pub fn looks_at(&self, id: &str) -> usize {
        let describes = self.aws.requests(Action::DescribeFileSystems);
        describes.iter().filter(|call| call.params.mentions(id)).count()
    }

    /// Waits until the provisioner has had time to act on a file system's present state.
    pub async fn polled(&self, id: &str) {
        let before = self.looks_at(id);
        until("more polls", async || self.looks_at(id) >= before + 3).await;
    }

    /// Waits until a listing that begins after now has ended.
    pub async fn listed_again(&self) {
        let before = self.listings();
        until("more listings", async || self.listings() >= before + 2).await;
    }
}

impl Deref for Fixture {
    type Target = AwsFixture<Fsx>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// The patch for a ReadWriteMany claim of this size.
pub fn sized(size: &str) -> Value {
    json!({"spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": size}}}})
}

/// Waits until a replica holds its first whole listing, of this many file systems.
pub async fn has_listed(replica: &Replica, count: u32) {
    replica.metric_is("provisioner_cloud_inventory_resources", count).await;
    let listings = r#"provisioner_cloud_calls_total{helper="inventory",outcome="ok"}"#;
    until("a listing", async || replica.metrics().await.get(listings) >= Some(1.0)).await;
}
