//! Edits of bound claims: a label that becomes a tag, and a file system's VolumeAttributesClass.

use serde_json::{Value, json};
use testbed::{Kind, text};

use crate::{
    records::handle,
    world::{FSX, World},
};

pub const FLAGS: [&str; 2] = ["--sync-tags", "--tags-from-labels=team"];
const TEAM: &str = "team";
const FASTER: &str = "faster";

pub fn labelled(team: &str) -> Value {
    json!({"metadata": {"labels": {TEAM: team}}})
}

impl World {
    pub async fn define_attributes(&self) {
        let parameters = json!({"throughputCapacity": "8000", "dataCompressionType": "LZ4"});
        let class = json!({"driverName": FSX, "parameters": parameters});
        self.cluster.create(Kind::ATTRIBUTES_CLASS, FASTER, class).await;
    }

    pub async fn relabel(&mut self, claim: &str) {
        let found = self.cluster.get(Kind::CLAIM, claim).await;
        if found.is_some_and(|it| it["metadata"]["deletionTimestamp"].is_null()) {
            let team = self.count("claims relabelled").to_string();
            self.cluster.patch(Kind::CLAIM, claim, labelled(&team)).await;
        }
    }

    /// Gives each bound Intelligent-Tiering claim the class.
    pub async fn speed_up(&mut self) {
        for claim in self.bound_claims().await {
            let spec = &claim["spec"];
            if spec["storageClassName"] == "tiered" && spec["volumeAttributesClassName"].is_null() {
                let patch = json!({"spec": {"volumeAttributesClassName": FASTER}});
                self.cluster.patch(Kind::CLAIM, text(&claim["metadata"]["name"]), patch).await;
                self.count("changes of attributes class");
            }
        }
    }

    /// A restore takes back an edit but not its tag, which only the next edit puts right.
    pub async fn relabel_all(&mut self) {
        for claim in self.cluster.list(Kind::CLAIM).await {
            self.relabel(text(&claim["metadata"]["name"])).await;
        }
    }

    /// The edits that have not reached their storage, or have reached it twice.
    pub async fn unmet_edits(&self, pvs: &[Value]) -> Vec<String> {
        let mut violations = Vec::new();
        for claim in self.bound_claims().await {
            let pv = pvs.iter().find(|pv| pv["metadata"]["name"] == claim["spec"]["volumeName"]);
            let Some(pv) = pv.filter(|pv| pv["metadata"]["deletionTimestamp"].is_null()) else {
                continue;
            };
            let id = handle(pv);
            // Two claims for one piece of storage take turns with its tag.
            if self.ledger.claims.iter().any(|it| it.shares.as_deref() == Some(id)) {
                continue;
            }
            let name = text(&claim["metadata"]["name"]);
            for account in self.accounts() {
                let fs = account.file_system(id);
                let tags = fs.clone().map(|fs| fs.tags).or(account.volume(id).map(|it| it.tags));
                let wanted = &claim["metadata"]["labels"][TEAM];
                if tags.is_some_and(|tags| json!(tags.get(TEAM)) != *wanted) {
                    violations.push(format!("mistagged: {id} lacks the label of {name}"));
                }
                let Some(fs) = fs.filter(|_| claim["spec"]["volumeAttributesClassName"] == FASTER)
                else {
                    continue;
                };
                let raises =
                    fs.updates.iter().filter(|it| it.settings["ThroughputCapacity"] == 8000);
                let is_done = claim["status"]["currentVolumeAttributesClassName"] == FASTER;
                if !is_done || raises.count() != 1 {
                    violations
                        .push(format!("unchanged: {id} did not get the class of {name} once"));
                }
            }
        }
        violations
    }

    async fn bound_claims(&self) -> Vec<Value> {
        let mut claims = self.cluster.list(Kind::CLAIM).await;
        claims.retain(|it| {
            it["status"]["phase"] == "Bound" && it["metadata"]["deletionTimestamp"].is_null()
        });
        claims
    }
}
