//! The instances, and what the kubelet and the cloud's controllers would say of them.

use aws_simulator::{AttachmentState, Instance, VolumeState};
use serde_json::json;
use testbed::{Kind, text};

use crate::{
    records::{attached_pv, name},
    world::{EBS, World},
};

const ZONE: &str = "topology.kubernetes.io/zone";

/// A node as it really is, whatever the cluster says.
#[derive(Clone)]
pub struct Node {
    pub name: String,
    pub zone: &'static str,
    pub instance: String,
}

impl World {
    pub fn launch_node(&mut self) {
        let zone = ["us-east-1a", "us-east-1b"][self.random.usize(..2)];
        let instance = self.launch_instance(zone);
        self.nodes.push(Node { name: format!("node-{instance}"), zone, instance });
    }

    /// Ends a node, and launches one of another name. The cluster is not told yet.
    pub fn retire_node(&mut self, position: usize) {
        self.launch_node();
        self.aws.terminate_instance(&self.nodes.remove(position).instance);
        self.count("nodes replaced");
    }

    pub async fn replace_node(&mut self) {
        self.retire_node(0);
        self.register_nodes().await;
        self.end_idle_attachments().await;
    }

    /// Half of the old instances run on, so their volumes stay attached until somebody detaches them.
    pub async fn replace_instance(&mut self) {
        let position = self.random.usize(..self.nodes.len());
        let new = self.launch_instance(self.nodes[position].zone);
        let old = std::mem::replace(&mut self.nodes[position].instance, new);
        if self.random.bool() {
            self.aws.terminate_instance(&old);
        }
        self.register_nodes().await;
        self.count("instances replaced under one node's name");
    }

    /// Brings the Nodes and CSINodes in line with the instances.
    pub async fn register_nodes(&self) {
        for Node { name, zone, instance } in &self.nodes {
            let registered = self.cluster.get(Kind::CSI_NODE, name).await;
            if registered.is_none_or(|it| it["spec"]["drivers"][0]["nodeID"] != *instance) {
                self.cluster.delete(Kind::CSI_NODE, name).await;
                self.cluster.csi_node(name, EBS, instance, &[ZONE]).await;
            }
            if self.cluster.get(Kind::NODE, name).await.is_none() {
                self.cluster.node(name, json!({ZONE: zone})).await;
            }
        }
        for node in self.cluster.list(Kind::NODE).await {
            if !self.has_node(name(&node)) {
                self.cluster.delete(Kind::NODE, name(&node)).await;
                self.cluster.delete(Kind::CSI_NODE, name(&node)).await;
            }
        }
    }

    /// Asks for the detach of each volume whose claim or node has gone. The controller manager takes
    /// a volume to be mounted until its node's status next changes, or else for six minutes, and
    /// here no kubelet reports one. The detach itself is still the provisioner's to do.
    pub async fn end_idle_attachments(&self) {
        for attachment in self.cluster.list(Kind::ATTACHMENT).await {
            let is_needed = self.has_node(text(&attachment["spec"]["nodeName"]))
                && self.ledger.live().any(|claim| claim.volume == attached_pv(&attachment));
            if !is_needed && attachment["metadata"]["deletionTimestamp"].is_null() {
                self.cluster.delete(Kind::ATTACHMENT, name(&attachment)).await;
            }
        }
    }

    /// Detaches a volume as an operator would.
    pub fn detach_by_hand(&mut self, id: &str) {
        self.aws.change_volume(id, |volume| {
            volume.attachments.retain(|it| it.state != AttachmentState::Attached);
            if volume.state == VolumeState::InUse && volume.attachments.is_empty() {
                volume.state = VolumeState::Available;
            }
        });
        self.count("volumes detached by hand, as a restore undid their attachments");
    }

    fn launch_instance(&self, zone: &str) -> String {
        self.aws.add_instance(Instance { zone: zone.into(), ..Instance::default() })
    }

    fn has_node(&self, name: &str) -> bool {
        self.nodes.iter().any(|node| node.name == name)
    }
}
