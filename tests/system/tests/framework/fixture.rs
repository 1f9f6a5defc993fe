//! A sandbox with a backend. The provisioner, its driver, its Lease and the default class all have
//! the sandbox's name.

use std::{ops::Deref, process::Command};

use serde_json::{Value, json};
use testbed::{Kind, Proxy, Replica, Sandbox, merged};

use crate::backend::Backend;

pub const FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const PROVISIONED: &str = "controller_persistentvolumeclaim_provision_total";
pub const PROVISION_FAILED: &str = "controller_persistentvolumeclaim_provision_failed_total";
pub const DELETED: &str = "controller_persistentvolume_delete_total";
pub const DELETE_FAILED: &str = "controller_persistentvolume_delete_failed_total";
pub const UNRESOLVED: &str = "provisioner_journal_unresolved_entries";
/// With these, only a change of cause can bring a retry within a test's patience.
pub const NO_TIMED_RETRY: [&str; 2] = ["--retry-interval-start=1h", "--retry-interval-max=1h"];

pub struct Fixture {
    sandbox: Sandbox,
    pub backend: Backend,
}

impl Deref for Fixture {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Fixture {
    pub async fn new() -> Self {
        Self::with_class(json!({})).await
    }

    pub async fn with_class(class: Value) -> Self {
        let fixture = Self::without_class().await;
        fixture.class(fixture.name(), fixture.name(), class).await;
        fixture
    }

    pub async fn without_class() -> Self {
        Self::on(Sandbox::shared().await).await
    }

    /// With no class.
    pub async fn on(sandbox: Sandbox) -> Self {
        Self { sandbox, backend: Backend::start().await }
    }

    pub fn command(&self, flags: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_scripted"));
        command
            .args(["--test-port", &self.backend.port.to_string(), "--driver", self.name()])
            .args(flags);
        command
    }

    pub async fn start(&self, flags: &[&str]) -> Replica {
        self.launch(&mut self.command(flags)).await
    }

    pub async fn start_behind(&self, proxy: &Proxy, flags: &[&str]) -> Replica {
        self.launch(
            self.command(flags).arg("--kubeconfig").arg(self.kubeconfig(proxy.port(), None)),
        )
        .await
    }

    pub async fn crash(&self, mut replica: Replica) {
        replica.kill();
        for lease in self.list(Kind::LEASE).await {
            self.shorten_lease(lease["metadata"]["name"].as_str().unwrap()).await;
        }
    }

    /// A cluster-wide name of this fixture's own.
    pub fn unique(&self, name: &str) -> String {
        format!("{}-{name}", self.name())
    }

    /// A claim of the default class. Returns its PV's name.
    pub async fn ask(&self, claim: &str, patch: Value) -> String {
        self.claim(claim, self.name(), patch).await
    }

    /// A Bound claim of the default class. Returns its PV's name.
    pub async fn provisioned(&self, claim: &str) -> String {
        let volume = self.ask(claim, json!({})).await;
        self.bound(claim).await;
        volume
    }

    /// What a tenant can write in place of the PV controller and the scheduler.
    pub fn forged_handoff(&self, node: Option<&str>) -> Value {
        json!({"metadata": {"annotations": {"volume.kubernetes.io/storage-provisioner": self.name(), SELECTED_NODE: node}}})
    }

    pub async fn replace_class(&self, class: Value) {
        self.remove(Kind::CLASS, self.name()).await;
        self.class(self.name(), self.name(), class).await;
    }

    /// A PV that somebody else wrote for this driver's storage.
    pub async fn volume(&self, name: &str, disk: &str, patch: Value) {
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": self.name(), "volumeHandle": disk},
            "storageClassName": self.unique("static"),
        });
        self.backend.add_disk(disk);
        self.create(Kind::VOLUME, name, merged(json!({"spec": spec}), patch)).await;
    }

    /// A `claimRef` for the claim whose PV would be called `volume`.
    pub fn claim_ref(&self, claim: &str, volume: &str) -> Value {
        json!({"namespace": self.name(), "name": claim, "uid": volume.strip_prefix("pvc-")})
    }

    pub async fn set_policy(&self, volume: &str, policy: &str) {
        self.patch(
            Kind::VOLUME,
            volume,
            json!({"spec": {"persistentVolumeReclaimPolicy": policy}}),
        )
        .await;
    }

    pub async fn finalizer_is(&self, kind: Kind, name: &str, finalizer: &str, present: bool) {
        let what = format!("{finalizer} to be present: {present}");
        self.wait_for(kind, name, &what, |object| has_finalizer(object, finalizer) == present)
            .await;
    }
}

pub fn has_finalizer(object: &Value, finalizer: &str) -> bool {
    object["metadata"]["finalizers"].as_array().is_some_and(|all| all.contains(&finalizer.into()))
}
