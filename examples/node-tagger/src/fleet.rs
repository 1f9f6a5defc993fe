//! Which instances have Nodes, and what is due for each. It does no I/O.
//!
//! Batches are not ordered, so an instance has one job at a time. Otherwise the untagging for a
//! deleted Node could overtake the tagging for its successor.

use std::{
    collections::{HashMap, HashSet},
    time::SystemTime,
};

use provisioner_lib::{
    aws::is_id,
    k8s_openapi::api::core::v1::Node,
    kube::{ResourceExt, runtime::watcher::Event},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Change {
    Tag,
    Untag,
}

pub struct Job {
    pub instance: String,
    pub change: Change,
    /// How many attempts at this change have failed.
    pub failures: u32,
    pub node_created: SystemTime,
}

pub enum Outcome {
    /// The change was made, or never can be.
    Settled(Job),
    Retry(Job),
}

#[derive(Default)]
pub struct Fleet {
    /// Each Node's provider id, by name.
    nodes: HashMap<String, String>,
    /// The Nodes that the listing under way has yet to show.
    unlisted: HashSet<String>,
    instances: HashMap<String, Instance>,
    due: Vec<Job>,
}

struct Instance {
    /// Usually one, but an instance may register under a new name before the old one goes.
    nodes: usize,
    node_created: SystemTime,
    busy: bool,
}

impl Fleet {
    pub fn observe(&mut self, event: Event<Node>) {
        match event {
            Event::Init => self.unlisted = self.nodes.keys().cloned().collect(),
            Event::InitApply(node) | Event::Apply(node) => self.add(node),
            Event::Delete(node) => self.remove(&node.name_any()),
            // A Node that went while the watch was broken gets no event of its own.
            Event::InitDone => {
                std::mem::take(&mut self.unlisted).iter().for_each(|name| self.remove(name));
            }
        }
    }

    pub fn finish(&mut self, outcome: Outcome) {
        let (Outcome::Settled(job) | Outcome::Retry(job)) = &outcome;
        let (id, change) = (job.instance.clone(), job.change);
        let Some(instance) = self.instances.get_mut(&id) else { return };
        instance.busy = false;
        match outcome {
            _ if instance.wanted() != change => self.start(&id, 0),
            Outcome::Retry(job) => self.start(&id, job.failures.saturating_add(1)),
            Outcome::Settled(_) if change == Change::Untag => drop(self.instances.remove(&id)),
            Outcome::Settled(_) => {}
        }
    }

    /// The jobs to begin. Each must come back through `finish`.
    pub fn due(&mut self) -> impl Iterator<Item = Job> {
        self.due.drain(..)
    }

    fn add(&mut self, node: Node) {
        let name = node.name_any();
        let node_created = node.creation_timestamp().map_or_else(SystemTime::now, |at| at.0.into());
        // The cloud controller may set it only later.
        let provider_id = node.spec.and_then(|spec| spec.provider_id).unwrap_or_default();
        self.unlisted.remove(&name);
        if self.nodes.get(&name) == Some(&provider_id) {
            return;
        }
        self.remove(&name);
        if let Some(id) = instance_id(&provider_id) {
            let new = Instance { nodes: 0, node_created, busy: false };
            let instance = self.instances.entry(id.to_owned()).or_insert(new);
            instance.nodes += 1;
            instance.node_created = instance.node_created.max(node_created);
            self.start(id, 0);
        } else if !provider_id.is_empty() {
            tracing::warn!(node = name, provider_id, "skipping a Node that names no EC2 instance");
        }
        self.nodes.insert(name, provider_id);
    }

    fn remove(&mut self, name: &str) {
        if let Some(provider_id) = self.nodes.remove(name)
            && let Some(id) = instance_id(&provider_id)
            && let Some(instance) = self.instances.get_mut(id)
        {
            instance.nodes -= 1;
            if instance.nodes == 0 {
                self.start(id, 0);
            }
        }
    }

    /// A busy instance is looked at again when its job finishes.
    fn start(&mut self, id: &str, failures: u32) {
        if let Some(instance) = self.instances.get_mut(id).filter(|instance| !instance.busy) {
            instance.busy = true;
            let (change, node_created) = (instance.wanted(), instance.node_created);
            self.due.push(Job { instance: id.to_owned(), change, failures, node_created });
        }
    }
}

impl Instance {
    fn wanted(&self) -> Change {
        if self.nodes > 0 { Change::Tag } else { Change::Untag }
    }
}

/// The id in `aws:///<zone>/<id>`, where the zone may be missing, or a bare id.
///
/// A kubelet chooses its own provider id, and the tag calls take any kind of resource, so only an
/// instance's id may pass.
fn instance_id(provider_id: &str) -> Option<&str> {
    let id = match provider_id.strip_prefix("aws://") {
        Some(path) => path.rsplit('/').next()?,
        None => provider_id,
    };
    is_id("i", id).then_some(id)
}
