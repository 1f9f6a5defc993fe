//! Node labels, and the topologies that a class allows.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::TopologySelectorTerm;

use crate::Topology;

/// A node's labels, packed into one string: a map for each of thousands of nodes would be most of
/// the process's memory.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Labels(Arc<str>);

impl Labels {
    pub(crate) fn new(labels: &BTreeMap<String, String>) -> Self {
        Self(
            labels
                .iter()
                .flat_map(|(key, value)| [key, "=", value, "\n"])
                .collect::<String>()
                .into(),
        )
    }

    fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|label| label.split_once('='))
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.iter().find_map(|(other, value)| (other == key).then_some(value))
    }

    pub(crate) fn to_map(&self) -> BTreeMap<String, String> {
        self.iter().map(|(key, value)| (key.into(), value.into())).collect()
    }

    /// The node's topology, or the first key that it has no label for.
    pub(crate) fn topology<'a>(&self, keys: &'a [String]) -> Result<Topology, &'a str> {
        keys.iter()
            .map(|key| Ok((key.clone(), self.get(key).ok_or(key.as_str())?.into())))
            .collect()
    }

    /// Whether a volume that is confined to one of these topologies can be used on the node.
    pub(crate) fn reach(&self, topologies: &[Topology]) -> bool {
        let has = |(key, value): (&String, &String)| self.get(key) == Some(value);
        topologies.is_empty() || topologies.iter().any(|topology| topology.iter().all(has))
    }

    pub(crate) fn fit(&self, allowed: &[TopologySelectorTerm]) -> bool {
        let fits = |term: &TopologySelectorTerm| {
            let mut rules = term.match_label_expressions.iter().flatten();
            rules.all(|rule| {
                // Old classes name labels that nodes now have under another prefix.
                let successor = || {
                    let name = rule.key.strip_prefix("failure-domain.beta.kubernetes.io/")?;
                    self.get(&format!("topology.kubernetes.io/{name}"))
                };
                let actual = self.get(&rule.key).or_else(successor);
                rule.values.iter().any(|value| Some(value.as_str()) == actual)
            })
        };
        allowed.is_empty() || allowed.iter().any(fits)
    }
}

/// Every combination of values that the terms allow.
pub(crate) fn expand_topologies(allowed: &[TopologySelectorTerm]) -> Vec<Topology> {
    let combinations = |term: &TopologySelectorTerm| {
        term.match_label_expressions.iter().flatten().fold(
            vec![Topology::new()],
            |partial, rule| {
                let with = |topology: &Topology, value: &String| {
                    topology
                        .clone()
                        .into_iter()
                        .chain([(rule.key.clone(), value.clone())])
                        .collect()
                };
                partial
                    .iter()
                    .flat_map(|topology| rule.values.iter().map(|value| with(topology, value)))
                    .collect()
            },
        )
    };
    allowed.iter().flat_map(combinations).filter(|topology| !topology.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn allowed() -> Vec<TopologySelectorTerm> {
        serde_json::from_value(json!([
            {"matchLabelExpressions": [{"key": "zone", "values": ["b", "a"]}, {"key": "rack", "values": ["1", "2"]}]},
            {"matchLabelExpressions": [{"key": "zone", "values": ["c"]}]},
        ]))
        .unwrap()
    }

    fn labels(labels: serde_json::Value) -> Labels {
        Labels::new(&serde_json::from_value(labels).unwrap())
    }

    #[test]
    fn terms_expand_to_every_combination_shortest_first() {
        let topologies = crate::provisioner::spread(expand_topologies(&allowed()), "web", 0);
        let values: Vec<String> =
            topologies.iter().map(|topology| topology.values().cloned().collect()).collect();
        assert_eq!(values, ["c", "1a", "1b", "2a", "2b"]);
    }

    #[test]
    fn a_node_must_fit_all_of_some_term() {
        assert!(labels(json!({"zone": "a", "rack": "2"})).fit(&allowed()));
        assert!(labels(json!({"zone": "c"})).fit(&allowed()));
        assert!(!labels(json!({"zone": "a"})).fit(&allowed()));
        assert!(labels(json!({})).fit(&[]));
    }

    #[test]
    fn a_missing_label_is_named() {
        let keys = ["role".to_owned(), "zone".to_owned()];
        assert_eq!(labels(json!({"role": ""})).topology(&keys), Err("zone"));
    }
}
