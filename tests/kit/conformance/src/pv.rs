//! Reading a PV.

use std::path::Path;

use serde_json::{Value, json};
use testbed::text;

/// The fields of a spec that hold an object and are no source.
const NOT_SOURCES: [&str; 3] = ["capacity", "claimRef", "nodeAffinity"];

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn source(pv: &Value) -> &Value {
    let mut fields = pv["spec"].as_object().into_iter().flatten();
    let found =
        fields.find(|(key, value)| value.is_object() && !NOT_SOURCES.contains(&key.as_str()));
    found.map_or(&Value::Null, |(_, source)| source)
}

/// Its handle or path, or else its whole source.
pub fn storage_id(pv: &Value) -> String {
    let source = source(pv);
    let id = ["volumeHandle", "path", "volumeID"].into_iter().find_map(|key| source[key].as_str());
    id.map_or_else(|| source.to_string(), Into::into)
}

/// Whether a pod that uses one could reach the other's data.
pub fn overlap(one: &Value, other: &Value) -> bool {
    let [a, b] = [one, other].map(storage_id);
    let is_same_server = source(one)["server"] == source(other)["server"];
    is_same_server && (Path::new(&a).starts_with(&b) || Path::new(&b).starts_with(&a))
}

/// For the affinity that the library writes, whose rules are all `In`.
pub fn fits(pv: &Value, node: &Value) -> bool {
    let holds = |rule: &Value| {
        let label = &node["metadata"]["labels"][text(&rule["key"])];
        rule["values"].as_array().is_some_and(|values| values.contains(label))
    };
    let is_met =
        |term: &Value| term["matchExpressions"].as_array().into_iter().flatten().all(holds);
    let terms = pv["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].as_array();
    terms.is_none_or(|terms| terms.iter().any(is_met))
}

/// A PV that has gone, in a form that can be created again to have its storage deleted.
pub fn to_reclaim(pv: &Value) -> Value {
    let metadata =
        json!({"annotations": pv["metadata"]["annotations"], "labels": pv["metadata"]["labels"]});
    let mut copy = json!({"metadata": metadata, "spec": pv["spec"]});
    copy["spec"]["persistentVolumeReclaimPolicy"] = "Delete".into();
    copy
}
