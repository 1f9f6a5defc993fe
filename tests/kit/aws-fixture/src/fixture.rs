//! One test's sandbox and simulated account.

use std::{marker::PhantomData, ops::Deref, process::Command};

use aws_simulator::{Account, Config, Simulator};
use serde_json::{Value, json};
use testbed::{Kind, Replica, Sandbox, merged, text};

use crate::Service;

/// A sandbox and an account. The provisioner and its Lease are named after the sandbox.
pub struct AwsFixture<S> {
    sandbox: Sandbox,
    /// The account.
    pub aws: Simulator,
    service: PhantomData<S>,
}

impl<S> Deref for AwsFixture<S> {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl<S: Service> AwsFixture<S> {
    /// On the shared control plane, with the service's usual settings.
    pub async fn new() -> Self {
        Self::on(Sandbox::shared().await, S::config())
    }

    /// Starts a simulator beside the sandbox.
    pub fn on(sandbox: Sandbox, config: Config) -> Self {
        let aws = Simulator::start(config).unwrap();
        aws.allow_only(S::POLICY);
        Self { sandbox, aws, service: PhantomData }
    }

    /// The program under its default name, with the account's keys.
    pub fn stock_command(&self, flags: &[&str]) -> Command {
        let mut command = S::program(flags);
        Account::isolate(&mut command, self.aws.env());
        command
    }

    /// The program under the sandbox's name, as it runs beside the stock controller.
    pub fn command(&self, flags: &[&str]) -> Command {
        let mut command = self.stock_command(flags);
        command.args(["--provisioner-name", self.name()]);
        command
    }

    /// Starts that, and waits until it is ready.
    pub async fn start(&self, flags: &[&str]) -> Replica {
        self.launch(&mut self.command(flags)).await
    }

    /// `kill -9`, and no wait for the Lease.
    pub async fn crash(&self, mut replica: Replica) {
        replica.kill();
        self.within("kube-system").shorten_lease(self.name()).await;
    }

    /// Makes a PV as the stock controller would have, and returns its name.
    pub async fn stock_pv(&self, suffix: &str, id: &str, patch: Value) -> String {
        let name = format!("{}-{suffix}", self.name());
        let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}});
        let pv = json!({
            "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": self.name()}},
            "spec": merged(spec, S::stock_spec(id)),
        });
        self.create(Kind::VOLUME, &name, merged(pv, patch)).await;
        name
    }

    /// The same, under policy Delete and for a claim that has gone.
    pub async fn released_pv(&self, suffix: &str, id: &str, mut patch: Value) -> String {
        let claim = json!({"namespace": self.name(), "name": "gone", "uid": "1"});
        let spec = json!({"claimRef": claim, "persistentVolumeReclaimPolicy": "Delete"});
        for (field, value) in spec.as_object().unwrap() {
            // Merging would drop the patch's nulls.
            if patch["spec"].get(field).is_none() {
                patch["spec"][field] = value.clone();
            }
        }
        self.stock_pv(suffix, id, patch).await
    }

    /// How many calls have asked for this storage to be deleted.
    pub fn deletes_of(&self, id: &str) -> usize {
        self.aws.requests(S::DELETE).iter().filter(|call| call.params.mentions(id)).count()
    }

    /// Waits for a Warning that names both places.
    pub async fn warns_of(&self, object: &str, reason: &str, [made, pointed]: [&str; 2]) {
        let event = self.event(object, reason, pointed).await;
        assert!(event["type"] == "Warning" && text(&event["message"]).contains(made), "{event}");
    }

    /// Waits until a PV has gone, having left its storage to another.
    pub async fn goes_and_leaves(&self, pv: &str, id: &str, other: &str) {
        self.gone(Kind::VOLUME, pv).await;
        assert_eq!(self.deletes_of(id), 0, "{id} was deleted under {other}");
        assert_eq!(self.event(pv, "StorageKept", other).await["type"], "Normal");
    }
}
