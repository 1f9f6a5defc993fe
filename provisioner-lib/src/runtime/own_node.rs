//! The node of an instance that serves only one.

use std::sync::OnceLock;

use k8s_openapi::api::core::v1::{
    Node, NodeSelectorRequirement, NodeSelectorTerm, PersistentVolumeSpec,
};

use crate::{
    Topology, Volume,
    cluster::{Cluster, Lean},
    keys,
};

pub(crate) struct OwnNode {
    pub name: String,
    /// As they were at start-up.
    labels: OnceLock<Topology>,
}

impl OwnNode {
    pub(crate) fn new(name: String) -> Self {
        Self { name, labels: OnceLock::new() }
    }

    pub(crate) async fn load(&self, cluster: &Cluster) -> Result<(), String> {
        let node =
            cluster.get::<Lean<Node>>(None, &self.name).await.map_err(|it| it.to_string())?;
        let node =
            node.ok_or_else(|| format!("this instance's node {:?} does not exist", self.name))?;
        self.set_labels(node.metadata.labels.unwrap_or_default())
    }

    pub(crate) fn set_labels(&self, labels: Topology) -> Result<(), String> {
        if !labels.contains_key(keys::HOSTNAME) {
            return Err(format!(
                "this instance's node {} has no label {}",
                self.name,
                keys::HOSTNAME
            ));
        }
        self.labels.get_or_init(|| labels);
        Ok(())
    }

    /// Adds this node to whatever else the volume is confined to.
    pub(crate) fn confine(&self, volume: &mut Volume) {
        if volume.topologies.is_empty() {
            volume.topologies.push(Topology::new());
        }
        for topology in &mut volume.topologies {
            topology
                .extend(self.label(keys::HOSTNAME).map(|it| (keys::HOSTNAME.into(), it.clone())));
        }
    }

    /// Whether the PV's node affinity names this node and no other. The storage of any other PV could
    /// be on another node, and this one would take it for gone.
    pub(crate) fn has(&self, spec: &PersistentVolumeSpec) -> bool {
        let required = spec.node_affinity.as_ref().and_then(|affinity| affinity.required.as_ref());
        let terms = required.map_or(&[][..], |it| &it.node_selector_terms);
        !terms.is_empty() && terms.iter().all(|term| self.is_named_by(term))
    }

    fn is_named_by(&self, term: &NodeSelectorTerm) -> bool {
        let is_only = |rule: &NodeSelectorRequirement, ours: Option<&String>| {
            rule.operator == "In"
                && matches!(rule.values.as_deref(), Some([it]) if Some(it) == ours)
        };
        let mut labels =
            term.match_expressions.iter().flatten().filter(|it| it.key == keys::HOSTNAME);
        // The node's name is the only field that Kubernetes allows here.
        labels.any(|it| is_only(it, self.label(&it.key)))
            || term.match_fields.iter().flatten().any(|it| is_only(it, Some(&self.name)))
    }

    fn label(&self, key: &str) -> Option<&String> {
        self.labels.get()?.get(key)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pv_is_the_nodes_only_if_its_affinity_names_the_node() {
        let node = OwnNode::new("a.example".into());
        node.set_labels([(keys::HOSTNAME.into(), "a".into()), ("zone".into(), "z".into())].into())
            .unwrap();
        let rule =
            |key, operator, value| json!([{"key": key, "operator": operator, "values": [value]}]);
        for (term, is_its) in [
            (json!({"matchExpressions": rule(keys::HOSTNAME, "In", "a")}), true),
            (json!({"matchFields": rule("metadata.name", "In", "a.example")}), true),
            (json!({"matchExpressions": rule(keys::HOSTNAME, "In", "b")}), false),
            (json!({"matchExpressions": rule(keys::HOSTNAME, "NotIn", "a")}), false),
            (json!({"matchExpressions": rule("zone", "In", "z")}), false),
            (json!({}), false),
        ] {
            let spec = json!({"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}});
            assert_eq!(node.has(&serde_json::from_value(spec).unwrap()), is_its, "{term}");
        }
        assert!(!node.has(&PersistentVolumeSpec::default()));
    }
}
