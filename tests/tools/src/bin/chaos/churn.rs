//! What the cluster's users and administrators do.

use serde_json::{Value, json};
use testbed::{Kind, merged};

use crate::{
    accounts::{Place, SECRET},
    backups::Backups,
    edits::labelled,
    ledger::Claim,
    lustre::{self, LINKED},
    records::{handle, is_retained},
    schedule::Trouble,
    world::{EBS, FSX, World},
};

const CLASSES: [&str; 8] =
    ["immediate", "late", "retained", "late-retained", "delegated", "lustre", LINKED, "tiered"];
/// Beyond this many, each new claim displaces an old one.
const LIVE_CLAIMS: usize = 80;

impl World {
    pub async fn furnish(&mut self) {
        self.cluster.create(Kind::CSI_DRIVER, EBS, json!({"spec": {"attachRequired": true}})).await;
        self.cluster.create(Kind::SECRET, SECRET, json!({})).await;
        self.point_secret(Place::Home).await;
        for class in CLASSES {
            self.make_class(class).await;
        }
        self.define_attributes().await;
        (0..4).for_each(|_| self.launch_node());
        self.register_nodes().await;
        if self.flags.has(Trouble::Snapshots) {
            self.backups = Some(Backups::start(&self.cluster, &self.aws).await);
        }
    }

    /// One new claim, and perhaps some other change.
    pub async fn churn(&mut self) {
        let class = match self.random.u8(..20) {
            0 => "retained",
            1 => "lustre",
            2 => LINKED,
            3 => "tiered",
            4..=8 => "late",
            9..=11 if self.flags.has(Trouble::RepointSecret) => "delegated",
            _ => "immediate",
        };
        self.add_claim(class).await;
        if self.ledger.live().count() > LIVE_CLAIMS {
            let any = self.pick_among_latest(usize::MAX);
            self.delete_claim(any).await;
        }
        if self.random.u8(..10) == 0 {
            self.churn_snapshots().await;
        }
        match self.random.u8(..100) {
            0 => self.replace_node().await,
            1..=2 => {
                let class = CLASSES[self.random.usize(..CLASSES.len())];
                self.cluster.remove(Kind::CLASS, class).await;
                self.make_class(class).await;
                self.count("classes replaced");
            }
            // A recent one, which may well be in the making.
            3..=40 => {
                let recent = self.pick_among_latest(20);
                self.delete_claim(recent).await;
            }
            41..=43 => self.delete_bound_volume().await,
            44..=51 if self.flags.has(Trouble::SecondPv) => self.share_storage().await,
            52..=53 if self.flags.has(Trouble::ReplaceInstance) => self.replace_instance().await,
            54..=68 => {
                let any = self.pick_among_latest(usize::MAX);
                self.relabel(&self.ledger.claims[any].name.clone()).await;
            }
            69..=72 => self.speed_up().await,
            _ => {}
        }
    }

    pub async fn add_claim(&mut self, class: &str) -> Claim {
        let name = format!("claim-{}", self.count("claims created"));
        let volume = self.cluster.claim(&name, class, labelled("first")).await;
        if class.starts_with("late") {
            self.cluster.pod(&name, &name, json!({})).await;
            self.count("pods created");
        }
        let began_retained = class.ends_with("retained");
        self.ledger
            .claims
            .push_mut(Claim { name, volume, began_retained, ..Claim::default() })
            .clone()
    }

    /// Takes its position in the ledger.
    pub async fn delete_claim(&mut self, position: usize) {
        let mut claim = self.ledger.claims[position].clone();
        let (is_rescued, is_removed) = (self.random.u8(..20) == 0, self.random.bool());
        // A PV exists for as long as its claim does, so none of this races with its deletion.
        let was_bound = self.is_bound(&claim.name).await;
        match self.cluster.get(Kind::VOLUME, &claim.volume).await {
            Some(pv) => {
                if is_rescued {
                    let retain = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
                    self.cluster.patch(Kind::VOLUME, &claim.volume, retain).await;
                    claim.is_rescued = true;
                    self.count("PVs changed to Retain");
                }
                let is_going = !pv["metadata"]["deletionTimestamp"].is_null();
                if (is_rescued || is_retained(&pv)) && (is_removed || is_going) {
                    self.cluster.delete(Kind::VOLUME, &claim.volume).await;
                    claim.is_pv_removed = true;
                    self.count("PVs deleted under Retain");
                }
            }
            None if was_bound => {
                self.noted.push(format!("lost: the PV of {} went before it", claim.name));
            }
            None => self.add("claims deleted before they had a PV", 1),
        }
        claim.deleted_at = Some(self.aws.now());
        self.cluster.delete(Kind::POD, &claim.name).await;
        self.cluster.delete(Kind::CLAIM, &claim.name).await;
        self.ledger.claims[position] = claim;
        self.count("claims deleted");
    }

    pub async fn is_bound(&self, claim: &str) -> bool {
        let claim = self.cluster.get(Kind::CLAIM, claim).await;
        claim.is_some_and(|claim| claim["spec"]["volumeName"].is_string())
    }

    /// The position of a live claim.
    fn pick_among_latest(&mut self, count: usize) -> usize {
        let live = self.ledger.live_positions();
        live[live.len() - 1 - self.random.usize(..live.len().min(count))]
    }

    /// Some live claim, if it is bound to a PV that a provisioner made: its position, and that PV.
    async fn pick_provisioned(&mut self) -> Option<(usize, Value)> {
        let position = self.pick_among_latest(usize::MAX);
        let claim = &self.ledger.claims[position];
        if claim.shares.is_some() || !self.is_bound(&claim.name).await {
            return None;
        }
        Some((position, self.cluster.get(Kind::VOLUME, &claim.volume).await?))
    }

    /// The PV stays until its claim goes, and so must its storage.
    async fn delete_bound_volume(&mut self) {
        if let Some((position, _)) = self.pick_provisioned().await {
            self.cluster.delete(Kind::VOLUME, &self.ledger.claims[position].volume).await;
            self.count("PVs deleted while Bound");
        }
    }

    /// Copies a PV for a claim of its own, as an administrator would.
    async fn share_storage(&mut self) {
        let Some((first, pv)) = self.pick_provisioned().await else { return };
        let name = format!("second-{}", self.count("second PVs"));
        let began_retained = self.random.u8(..3) == 0;
        let policy = if began_retained { "Retain" } else { "Delete" };
        let claim = self.cluster.claim(&name, "", json!({"spec": {"volumeName": name}})).await;
        let uid = claim.trim_start_matches("pvc-");
        let own = json!({
            "storageClassName": "",
            "persistentVolumeReclaimPolicy": policy,
            "claimRef": {"name": name, "uid": uid, "resourceVersion": null},
        });
        // The annotations say which account has the storage, and which secret reaches it.
        let metadata = json!({"annotations": pv["metadata"]["annotations"]});
        let copy = json!({"metadata": metadata, "spec": merged(pv["spec"].clone(), own)});
        self.cluster.create(Kind::VOLUME, &name, copy).await;
        let (volume, shares) = (name.clone(), Some(handle(&pv).to_owned()));
        self.ledger.claims.push(Claim { name, volume, shares, began_retained, ..Claim::default() });

        // Neither, either or both go at once. If both do, each PV may see the other still there.
        for position in [first, self.ledger.claims.len() - 1] {
            if self.random.bool() {
                self.delete_claim(position).await;
            }
        }
    }

    async fn make_class(&mut self, name: &str) {
        let edition = format!("edition={}", self.random.u32(..));
        let (provisioner, parameters) = match name {
            "lustre" | LINKED | "tiered" => (FSX, lustre::parameters(name, &edition)),
            "delegated" => (
                EBS,
                json!({
                    "tagSpecification_1": edition,
                    "csi.storage.k8s.io/provisioner-secret-name": SECRET,
                    "csi.storage.k8s.io/provisioner-secret-namespace": self.cluster.name(),
                }),
            ),
            _ => (EBS, json!({"tagSpecification_1": edition})),
        };
        let class = json!({
            "parameters": parameters,
            "volumeBindingMode": name.starts_with("late").then_some("WaitForFirstConsumer"),
            "reclaimPolicy": name.ends_with("retained").then_some("Retain"),
        });
        self.cluster.class(name, provisioner, class).await;
    }
}
