//! From a live claim to the request for its volume.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Node as NodeObject, PersistentVolumeClaim};

use super::{
    admission::{admit, attributes_class_name},
    run::Provisioning,
};
use crate::{
    Class, Node, Topology,
    cluster::{Lean, Severity},
    keys,
    provisioner::{Intent, TopologyKeys, spread},
    roles::provision::{claim::Demand, data_source::Origin},
    runtime::{Dependency, Failure, Labels, Reason},
};

impl Provisioning<'_> {
    pub(super) async fn plan(
        &mut self,
        claim: &PersistentVolumeClaim,
        demand: &Demand,
    ) -> Result<Intent, Failure> {
        let runtime = self.runtime;
        let spec = claim.spec.clone().unwrap_or_default();
        let class = self.class(demand).await?;
        let source = match Origin::of(&claim.metadata, &spec) {
            Origin::Empty => None,
            Origin::Copy(source) => Some(source),
            Origin::Populator(kind) => {
                let message = format!("Leaving the claim to the volume populator for {kind}");
                runtime.reporter.events.emit(
                    &self.job.subject(),
                    Severity::Normal,
                    "Provisioning",
                    &message,
                );
                return Err(Reason::NotMine.because(message));
            }
        };
        self.describe(&class, demand.node.as_deref(), source.as_ref());

        let (able, node) = (&runtime.capabilities, demand.node.as_deref());
        let mut intent = admit(able, &runtime.identity.name, class, claim, node)?;
        (intent.node, intent.topologies) = match &demand.node {
            Some(node) => self.place_on(node, &intent.class).await?,
            None => {
                intent.skipped = *self.skipped;
                (None, spread(self.candidates(&intent.class)?, &intent.claim.name, intent.skipped))
            }
        };
        if let Some(name) = attributes_class_name(&spec) {
            intent.attributes = Some(runtime.attributes_class(name).await?);
        }
        if let Some(source) = source {
            intent.source = Some(source.resolve(runtime, &intent.claim).await?);
        }
        Ok(intent)
    }

    async fn class(&self, demand: &Demand) -> Result<Arc<Class>, Failure> {
        let name = &demand.class;
        self.job.depend_on(Dependency::Class(name.clone()));
        match self.runtime.class(name).await? {
            None => {
                Err(Reason::Blocked.because(format!("the StorageClass {name:?} does not exist")))
            }
            // The claim's owner can write the hand-off annotation, so only the class counts.
            Some(None) => Err(Reason::NotMine.because("the class names another provisioner")),
            Some(Some(class)) if class.waits_for_consumer && demand.node.is_none() => {
                Err(Reason::NotMine.because("no node is selected yet"))
            }
            Some(Some(class)) => Ok(class),
        }
    }

    /// The node's labels, or `None` once a live read agrees that it is gone.
    pub(super) async fn node_labels(&self, name: &str) -> Result<Option<Labels>, Failure> {
        self.job.depend_on(Dependency::Node(name.into()));
        if let Some(labels) = self.runtime.stores.nodes.get(name) {
            return Ok(Some(labels));
        }
        let node: Option<Lean<NodeObject>> = self.runtime.cluster.get(None, name).await?;
        Ok(node.map(|node| Labels::new(&node.metadata.labels.unwrap_or_default())))
    }

    async fn place_on(
        &self,
        name: &str,
        class: &Class,
    ) -> Result<(Option<Node>, Vec<Topology>), Failure> {
        let runtime = self.runtime;
        let fault = |reason: Reason, problem: &str| {
            reason.because(format!("the selected node {name} {problem}"))
        };
        let labels = self
            .node_labels(name)
            .await?
            .ok_or_else(|| fault(Reason::Reschedule, "does not exist"))?;
        let keys = match &runtime.capabilities.topology {
            TopologyKeys::None => None,
            TopologyKeys::Fixed(keys) => Some(keys.clone()),
            TopologyKeys::FromCsiNode => {
                Some(runtime.stores.csi_nodes.get(name).map(|driver| driver.topology_keys.clone()).filter(|keys| !keys.is_empty()).ok_or_else(|| {
                    fault(
                        Reason::Blocked,
                        &format!(
                            "has no topology from {} in its CSINode; is the node plugin running?",
                            runtime.identity.driver()
                        ),
                    )
                })?)
            }
        };
        let topology = keys.map(|keys| {
            labels
                .topology(&keys)
                .map_err(|key| fault(Reason::Blocked, &format!("has no label {key}")))
        });
        let topology = topology.transpose()?;
        if !labels.fit(&class.allowed_topologies) {
            return Err(fault(Reason::Blocked, "does not fit the class's allowedTopologies"));
        }

        let mut node = Node { name: name.into(), ..Node::default() };
        if runtime.capabilities.node_labels {
            node.labels = labels.to_map();
        }
        if runtime.capabilities.node_annotations {
            let object: Option<Lean<NodeObject>> = runtime.cluster.get(None, name).await?;
            node.annotations =
                keys::own_annotations(object.and_then(|node| node.metadata.annotations));
        }
        Ok((Some(node), topology.into_iter().collect()))
    }
}
