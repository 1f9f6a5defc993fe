//! Where a volume may go when no node has been selected for its claim.

use std::slice;

use k8s_openapi::api::core::v1::TopologySelectorTerm;

use super::run::Provisioning;
use crate::{
    Class, Topology,
    provisioner::{NodeRule, TopologyKeys},
    runtime::{Dependency, Failure, Reason, expand_topologies},
};

impl Provisioning<'_> {
    pub(super) fn candidates(&self, class: &Class) -> Result<Vec<Topology>, Failure> {
        let able = &self.runtime.capabilities;
        if able.topology == TopologyKeys::None {
            return Ok(Vec::new());
        }
        let allowed = expand_topologies(&class.allowed_topologies);
        if !allowed.is_empty() && able.node_rule == NodeRule::Ignore {
            return Ok(allowed);
        }
        let anywhere = [TopologySelectorTerm::default()];
        let terms = if allowed.is_empty() { &anywhere[..] } else { &class.allowed_topologies };
        let of_nodes = || Vec::from_iter(terms.iter().flat_map(|term| self.of_nodes(term)));
        let mut found = of_nodes();
        if found.is_empty() {
            // Only a claim that found none waits on nodes; others would retry at each new node.
            self.job.depend_on(Dependency::AnyNode);
            found = of_nodes();
        }
        let problem = if !found.is_empty() {
            return Ok(found);
        } else if allowed.is_empty() {
            format!("{}, and the class has no allowedTopologies", self.lack_of_nodes())
        } else if let NodeRule::Require(advice) = able.node_rule
            && !self.of_nodes(&anywhere[0]).is_empty()
        {
            let rules = terms.iter().flat_map(|term| term.match_label_expressions.iter().flatten());
            let rules = rules.map(|rule| format!("{} in [{}]", rule.key, rule.values.join(", ")));
            format!(
                "no node of {} fits the class's allowedTopologies ({}), so no pod could use the volume. {advice}",
                self.runtime.identity.driver(),
                Vec::from_iter(rules).join("; ")
            )
        } else {
            return Ok(allowed);
        };
        Err(Reason::Blocked.because(problem))
    }

    /// The topologies of the nodes that fit a term.
    fn of_nodes(&self, term: &TopologySelectorTerm) -> Vec<Topology> {
        let (stores, able) = (&self.runtime.stores, &self.runtime.capabilities);
        let mut nodes = stores.nodes.select(|name, labels| {
            labels.fit(slice::from_ref(term)).then(|| (stores.csi_nodes.get(name), labels.clone()))
        });
        let keys = match &able.topology {
            TopologyKeys::Fixed(keys) => keys.clone(),
            _ => {
                // The fewest keys are those that the most nodes have.
                let registered = nodes.iter().filter_map(|(driver, _)| driver.as_ref());
                let keys = registered.map(|it| &it.topology_keys).filter(|keys| !keys.is_empty());
                let Some(keys) = keys.min_by_key(|keys| keys.len()) else { return Vec::new() };
                let keys = keys.clone();
                // A node with more keys, as on an outpost, may not reach what these alone describe.
                if able.node_rule != NodeRule::Ignore {
                    nodes.retain(|(driver, _)| {
                        driver.as_ref().is_some_and(|it| it.topology_keys.len() == keys.len())
                    });
                }
                keys
            }
        };
        nodes.iter().filter_map(|(_, labels)| labels.topology(&keys).ok()).collect()
    }

    fn lack_of_nodes(&self) -> String {
        let keys = match &self.runtime.capabilities.topology {
            TopologyKeys::Fixed(keys) => Some(keys.clone()),
            _ => {
                let all =
                    self.runtime.stores.csi_nodes.select(|_, it| Some(it.topology_keys.clone()));
                all.into_iter().filter(|keys| !keys.is_empty()).min_by_key(Vec::len)
            }
        };
        match keys {
            Some(keys) => format!("no node has the labels {}", keys.join(", ")),
            None => format!("no CSINode has a topology from {}", self.runtime.identity.driver()),
        }
    }
}
