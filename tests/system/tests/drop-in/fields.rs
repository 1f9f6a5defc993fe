//! What became of one claim, as flat fields that can be compared across clusters.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// Fields that no two runs share, wherever they are.
const VOLATILE: [&str; 9] = [
    "creationTimestamp",
    "lastPhaseTransitionTime",
    "lastProbeTime",
    "lastTransitionTime",
    "managedFields",
    "message",
    "ownerReferences",
    "resourceVersion",
    "uid",
];

#[derive(Debug, Default)]
pub struct Fields(BTreeMap<String, String>);

impl Fields {
    /// Adds each leaf of `value`. Lists are sorted, unless their order has a meaning.
    pub fn add(&mut self, path: &str, value: &Value) {
        match value {
            Value::Null => {}
            Value::Object(members) => {
                for (key, value) in members.iter().filter(|(key, _)| !VOLATILE.contains(&&***key)) {
                    self.add(&format!("{path}.{key}"), value);
                }
            }
            Value::Array(items) if items.iter().all(Value::is_string) => {
                let mut items: Vec<_> = items.iter().filter_map(Value::as_str).collect();
                // The last of two mount options wins.
                if !path.ends_with("mountOptions") {
                    items.sort_unstable();
                }
                self.0.insert(path.into(), items.join(","));
            }
            Value::Array(items) => {
                let mut items: Vec<_> = items.iter().collect();
                items.sort_by_key(|item| item["key"].as_str().or(item["type"].as_str()));
                for (index, item) in items.into_iter().enumerate() {
                    self.add(&format!("{path}.{index}"), item);
                }
            }
            Value::String(text) => _ = self.0.insert(path.into(), text.clone()),
            scalar => _ = self.0.insert(path.into(), scalar.to_string()),
        }
    }

    /// Puts a placeholder wherever a value has something of this run's own, such as an id.
    pub fn mask(&mut self, actual: &str, placeholder: &str) {
        self.0.values_mut().for_each(|value| *value = value.replace(actual, placeholder));
    }

    /// Rewrites the values of the fields whose names end so.
    pub fn rewrite(&mut self, ending: &str, change: impl Fn(&str) -> String) {
        let fields = self.0.iter_mut().filter(|(name, _)| name.ends_with(ending));
        fields.for_each(|(_, value)| *value = change(value));
    }

    pub fn outcome(&self) -> &str {
        &self.0["outcome"]
    }

    /// Lines of the form `field = value -> other value`. After unlike outcomes, only calls that both made
    /// are worth comparing.
    pub fn differences(&self, other: &Self) -> BTreeSet<String> {
        let is_comparable = |name: &&String| {
            let subject = name.split('.').next();
            let has = |side: &Self| side.0.keys().any(|key| key.split('.').next() == subject);
            let is_result = matches!(subject, Some("PV" | "Claim"));
            self.outcome() == other.outcome() || !is_result && has(self) && has(other)
        };
        let line = |name: &String| {
            let [one, other] = [self, other].map(|side| side.0.get(name));
            let show = |value: Option<&String>| match value {
                None => "none".into(),
                Some(value) if value.is_empty() || value.trim() != value => format!("{value:?}"),
                Some(value) => value.clone(),
            };
            (one != other).then(|| format!("{name} = {} -> {}", show(one), show(other)))
        };
        self.0.keys().chain(other.0.keys()).filter(is_comparable).filter_map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn differences(stock: Value, ours: Value) -> Vec<String> {
        let [stock, ours] = [stock, ours].map(|subjects| {
            let mut fields = Fields::default();
            subjects.as_object().unwrap().iter().for_each(|(name, it)| fields.add(name, it));
            fields
        });
        stock.differences(&ours).into_iter().collect()
    }

    #[test]
    fn a_changed_missing_or_extra_field_is_a_difference() {
        assert_eq!(
            differences(
                json!({"outcome": "bound", "PV": {"a": 1, "b": "", "mountOptions": ["ro", "rw"]}}),
                json!({"outcome": "bound", "PV": {"a": 2, "mountOptions": ["rw", "ro"]}, "Call": {"c": true}}),
            ),
            [
                "Call.c = none -> true",
                "PV.a = 1 -> 2",
                "PV.b = \"\" -> none",
                "PV.mountOptions = ro,rw -> rw,ro"
            ]
        );
    }

    #[test]
    fn order_and_volatile_fields_are_not() {
        let [a, b] = ["a", "b"].map(|key| json!({"key": key, "values": [key]}));
        let stock = json!({"uid": "1", "finalizers": ["x", "y"], "rules": [a, b]});
        let ours = json!({"uid": "2", "finalizers": ["y", "x"], "rules": [b, a]});
        let [stock, ours] = [stock, ours].map(|pv| json!({"outcome": "bound", "PV": pv}));
        assert_eq!(differences(stock, ours), [""; 0]);
    }

    #[test]
    fn after_unlike_outcomes_only_calls_that_both_made_are_compared() {
        assert_eq!(
            differences(
                json!({"outcome": "failed", "Call": {"type": "GP3"}, "PV": {"a": 0}}),
                json!({"outcome": "bound", "Call": {"type": "gp3"}, "Next": 1, "PV": {"a": 1}}),
            ),
            ["Call.type = GP3 -> gp3", "outcome = failed -> bound"]
        );
    }
}
