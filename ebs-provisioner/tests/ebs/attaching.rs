//! What the tests of the attach role share. The attacher's name is fixed, so each has a control plane.

use aws_simulator::{Attachment, AttachmentState, Instance, Volume};
use serde_json::{Value, json};
use testbed::{Kind, Replica, Sandbox, merged, until};

use crate::fixture::*;

pub const ATTACHER: &str = "external-attacher/ebs-csi-aws-com";

impl Fixture {
    pub async fn alone() -> Self {
        Self::on(Sandbox::alone().await, config())
    }

    /// Starts the program under the stock name, with all its roles.
    pub async fn start_as_stock(&self, flags: &[&str]) -> Replica {
        self.launch(self.stock_command(&[]).args(flags)).await
    }

    pub async fn crash_as_stock(&self, mut replica: Replica) {
        replica.kill();
        let system = self.within("kube-system");
        for lease in system.list(Kind::LEASE).await {
            let name = lease["metadata"]["name"].as_str().unwrap();
            if name.ends_with("ebs-csi-aws-com") {
                system.shorten_lease(name).await;
            }
        }
    }

    /// Seeds an instance and registers it, under its id, as the node plugin would.
    pub async fn machine(&self, instance: Instance) -> String {
        let id = self.aws.add_instance(instance);
        self.csi_node(&id, DRIVER, &id, &[ZONE]).await;
        id
    }

    /// Like [`machine`](Self::machine), with a Node that takes pods.
    pub async fn worker(&self, zone: &str) -> String {
        let id = self.machine(Instance { zone: zone.into(), ..Instance::default() }).await;
        // The scheduler matches an in-tree PV against the node plugin's own label.
        let labels = json!({
            ZONE: zone,
            "topology.ebs.csi.aws.com/zone": zone,
            "topology.kubernetes.io/region": "us-east-1",
        });
        self.node(&id, labels).await;
        id
    }

    /// Seeds a volume, with a static PV that is named after it.
    pub async fn disk(&self, volume: Volume, spec: Value) -> String {
        let id = self.aws.add_volume(volume);
        let base = json!({
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": DRIVER, "volumeHandle": id},
        });
        self.create(Kind::VOLUME, &id, json!({"spec": merged(base, spec)})).await;
        id
    }

    pub async fn plain_disk(&self) -> String {
        self.disk(Volume::default(), json!({})).await
    }

    /// Makes a VolumeAttachment, and returns its name.
    pub async fn request(&self, pv: &str, node: &str) -> String {
        let name = format!("{pv}.{node}");
        let source = json!({"persistentVolumeName": pv});
        let spec = json!({"attacher": DRIVER, "nodeName": node, "source": source});
        self.create(Kind::ATTACHMENT, &name, json!({"spec": spec})).await;
        name
    }

    /// Waits until a VolumeAttachment is attached, and returns its metadata for the node plugin.
    pub async fn attached(&self, name: &str) -> Value {
        let attachment = self.wait_for(Kind::ATTACHMENT, name, "attached", is_attached).await;
        attachment["status"]["attachmentMetadata"].clone()
    }

    /// Waits until Kubernetes and EC2 agree that a volume is on this node alone.
    pub async fn is_on(&self, volume: &str, node: &str) {
        until(&format!("{volume} to be on {node}"), async || {
            let [actual] = &self.attachments(volume)[..] else { return false };
            let agrees = |it: &Value| {
                it["spec"]["nodeName"] == node
                    && is_attached(it)
                    && it["status"]["attachmentMetadata"] == json!({"devicePath": actual.device})
            };
            (&*actual.instance_id, actual.state) == (node, AttachmentState::Attached)
                && self.list(Kind::ATTACHMENT).await.iter().any(agrees)
        })
        .await;
    }

    /// Waits for an `attachError` or `detachError` that has these words.
    pub async fn fails(&self, name: &str, field: &str, words: &str) {
        let says = |it: &Value| {
            it["status"][field]["message"].as_str().is_some_and(|text| text.contains(words))
        };
        self.wait_for(Kind::ATTACHMENT, name, words, says).await;
    }

    pub fn attachments(&self, volume: &str) -> Vec<Attachment> {
        self.aws.volume(volume).expect("a volume").attachments
    }
}

pub fn is_attached(attachment: &Value) -> bool {
    attachment["status"]["attached"] == true
}
