//! What the cluster's users and administrators do.

use aws_simulator::Instance;
use serde_json::{Value, json};
use testbed::{Kind, text};

use crate::{
    rules::Promise,
    world::{EBS, FSX, World},
};

const ZONE: &str = "topology.kubernetes.io/zone";
const CLASSES: [&str; 4] = ["immediate", "late", "retained", "lustre"];
/// Beyond this many, each new claim displaces an old one.
const LIVE_CLAIMS: usize = 80;

impl World {
    pub async fn furnish(&mut self) {
        for class in CLASSES {
            self.make_class(class).await;
        }
        for _ in 0..4 {
            self.add_node().await;
        }
    }

    /// One new claim, and perhaps some other change.
    pub async fn churn(&mut self) {
        let class = match self.random.u8(..20) {
            0 => "retained",
            1..=3 => "lustre",
            4..=8 => "late",
            _ => "immediate",
        };
        self.add_claim(class).await;
        if self.claims.len() > LIVE_CLAIMS {
            let any = self.random.usize(..self.claims.len());
            self.delete_claim(any).await;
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
                let age = self.random.usize(..self.claims.len().min(20));
                self.delete_claim(self.claims.len() - 1 - age).await;
            }
            41..=43 => self.delete_bound_volume().await,
            _ => {}
        }
    }

    pub async fn add_claim(&mut self, class: &str) -> String {
        self.count("claims created");
        let name = format!("claim-{}", self.tally["claims created"]);
        let volume = self.cluster.claim(&name, class, json!({})).await;
        if class == "late" {
            self.cluster.pod(&name, &name, json!({})).await;
            self.count("pods created");
        }
        self.claims.push((name, volume.clone()));
        volume
    }

    pub async fn delete_claim(&mut self, index: usize) {
        let (name, volume) = self.claims.remove(index);
        let (is_rescued, is_removed) = (self.random.u8(..20) == 0, self.random.bool());
        // A PV exists for as long as its claim does, so none of this races with its deletion.
        let mut pv = self.cluster.get(Kind::VOLUME, &volume).await;
        let was_bound = pv.is_none() && self.is_bound(&name).await;
        if was_bound {
            pv = self.cluster.get(Kind::VOLUME, &volume).await;
        }
        match pv {
            Some(mut pv) => {
                if is_rescued {
                    let retain = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
                    pv = self.cluster.patch(Kind::VOLUME, &volume, retain).await;
                    self.count("PVs changed to Retain");
                }
                let promise = Promise::of(&pv, self.aws.now());
                if promise.is_for_ever() && is_removed {
                    self.cluster.delete(Kind::VOLUME, &volume).await;
                    self.count("PVs deleted under Retain");
                }
                self.promises.push(promise);
            }
            None if was_bound => self.bereft.push(name.clone()),
            None => self.count("claims deleted before they had a PV"),
        }
        self.cluster.delete(Kind::POD, &name).await;
        self.cluster.delete(Kind::CLAIM, &name).await;
        self.count("claims deleted");
    }

    /// The PV stays until its claim goes, and so must its storage.
    async fn delete_bound_volume(&mut self) {
        let (name, volume) = &self.claims[self.random.usize(..self.claims.len())];
        if self.is_bound(name).await {
            self.cluster.delete(Kind::VOLUME, volume).await;
            self.count("PVs deleted while Bound");
        }
    }

    async fn is_bound(&self, claim: &str) -> bool {
        let claim = self.cluster.get(Kind::CLAIM, claim).await;
        claim.is_some_and(|claim| claim["spec"]["volumeName"].is_string())
    }

    async fn make_class(&mut self, name: &str) {
        let edition = format!("edition={}", self.random.u32(..));
        let tagged = json!({"tagSpecification_1": edition});
        let (provisioner, class): (_, Value) = match name {
            "lustre" => (
                FSX,
                json!({"parameters": {"subnetId": "subnet-0123456789abcdef0", "extraTags": edition}}),
            ),
            "late" => {
                (EBS, json!({"parameters": tagged, "volumeBindingMode": "WaitForFirstConsumer"}))
            }
            "retained" => (EBS, json!({"parameters": tagged, "reclaimPolicy": "Retain"})),
            _ => (EBS, json!({"parameters": tagged})),
        };
        self.cluster.class(name, provisioner, class).await;
    }

    async fn add_node(&mut self) {
        let zone = ["us-east-1a", "us-east-1b"][self.random.usize(..2)];
        let id = self.aws.add_instance(Instance { zone: zone.into(), ..Instance::default() });
        self.cluster.csi_node(&id, EBS, &id, &[ZONE]).await;
        self.cluster.node(&id, json!({ZONE: zone})).await;
        self.nodes.push(id);
    }

    async fn replace_node(&mut self) {
        self.add_node().await;
        let old = self.nodes.remove(0);
        self.aws.terminate_instance(&old);
        self.cluster.delete(Kind::NODE, &old).await;
        self.cluster.delete(Kind::CSI_NODE, &old).await;
        self.end_idle_attachments().await;
        self.count("nodes replaced");
    }

    /// Asks for the detach of each volume whose claim has gone. The controller manager takes a
    /// volume to be mounted until its node's status next changes, or else for six minutes, and here
    /// no kubelet reports one. The detach itself is still the provisioner's to do.
    pub async fn end_idle_attachments(&self) {
        for attachment in self.cluster.list(Kind::ATTACHMENT).await {
            let volume = &attachment["spec"]["source"]["persistentVolumeName"];
            if attachment["metadata"]["deletionTimestamp"].is_null()
                && !self.claims.iter().any(|(_, live)| volume == live)
            {
                self.cluster.delete(Kind::ATTACHMENT, text(&attachment["metadata"]["name"])).await;
            }
        }
    }
}
