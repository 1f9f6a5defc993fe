//! Rules that hold for both AWS provisioners. Each suite compiles this, with its own `fixture` and
//! `service`.

mod lag;
mod places;
mod restores;
mod sharing;
mod upgrade;

use std::process::Command;

use aws_simulator::Fault;
use serde_json::{Value, json};
use testbed::{Kind, Replica, eventually, merged, text, until};

use crate::{fixture::Fixture, service};

const QUICK: [&str; 2] = ["--visibility-lag=2s", "--retry-interval-max=200ms"];

/// What became of some storage.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Bound,
    Unresolved,
    Deleted,
}

impl Fixture {
    /// The program under the sandbox's name.
    fn program(&self, flags: &[&str]) -> Command {
        let mut command = service::program(self, flags);
        command.args(["--provisioner-name", self.name()]);
        command
    }

    async fn run(&self) -> Replica {
        self.launch(&mut self.program(&QUICK)).await
    }

    /// `kill -9`, and no wait for the Lease.
    async fn halt(&self, replica: Replica) {
        drop(replica);
        self.within("kube-system").shorten_lease(self.name()).await;
    }

    /// Makes a claim and a class for it alone, and returns the name that its PV will have.
    async fn order(&self, name: &str, class: Value, claim: Value) -> String {
        let class_name = format!("{}-{name}", self.name());
        self.class(&class_name, self.name(), merged(service::class(), class)).await;
        self.claim(name, &class_name, claim).await
    }

    /// Like [`order`](Self::order), but the create is never answered, so the entry gets no storage
    /// id. Returns that id.
    async fn order_unanswered(&self, name: &str, class: Value, claim: Value) -> String {
        self.aws.inject(service::CREATE, Fault::hold_reply().times(1));
        self.made_for(&self.order(name, class, claim).await).await
    }

    /// Waits until there has been storage for a PV, and returns the first.
    async fn made_for(&self, pv: &str) -> String {
        let first = async || service::ever_made_for(&self.aws, pv).into_iter().next();
        eventually(&format!("storage for {pv}"), first).await
    }

    /// Waits until the entry for a PV has a storage id, and returns it.
    async fn journaled(&self, pv: &str) -> String {
        let id = self.made_for(pv).await;
        let has_id = |entry: &Value| entry["checkpoint"]["storageId"] == id;
        until("the id in the journal", async || self.journal().await.iter().any(has_id)).await;
        id
    }

    /// Waits until a claim is Bound, and returns its storage's id.
    async fn storage_of(&self, claim: &str) -> String {
        text(&self.bound(claim).await["spec"]["csi"]["volumeHandle"]).into()
    }

    /// Makes a PV as the stock controller would have, and returns its name.
    pub async fn stock_pv(&self, suffix: &str, id: &str, patch: Value) -> String {
        let name = format!("{}-{suffix}", self.name());
        let spec = json!({"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}});
        let pv = json!({
            "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": self.name()}},
            "spec": merged(spec, service::stock_spec(id)),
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
        self.aws.requests(service::DELETE).iter().filter(|call| call.params.mentions(id)).count()
    }

    async fn storage_gone(&self, id: &str) {
        let is_gone = async || service::existing(&self.aws).iter().all(|other| other != id);
        until(&format!("{id} to go"), is_gone).await;
    }

    /// Waits until storage has met one fate or another.
    async fn fate(&self, id: &str) -> Fate {
        let binds = |pv: &Value| {
            pv["spec"]["csi"]["volumeHandle"] == id && pv["status"]["phase"] == "Bound"
        };
        let reports = |entry: &Value| {
            entry["state"] == "unresolved" && entry["checkpoint"]["storageId"] == id
        };
        eventually(&format!("the fate of {id}"), async || {
            if self.deletes_of(id) > 0 {
                Some(Fate::Deleted)
            } else if self.list(Kind::VOLUME).await.iter().any(binds) {
                Some(Fate::Bound)
            } else {
                self.journal().await.iter().any(reports).then_some(Fate::Unresolved)
            }
        })
        .await
    }
}
