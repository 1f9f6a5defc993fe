//! The labels and annotations of a claim that a backend has asked for by name.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use sha2::{Digest, Sha256};

/// One annotation can be as large as a whole segment of the journal.
const MAX_VALUE_CHARS: usize = 512;

#[derive(Clone, Debug, Default)]
pub(crate) struct ClaimKeys {
    pub labels: Vec<String>,
    pub annotations: Vec<String>,
}

impl ClaimKeys {
    pub(crate) fn is_empty(&self) -> bool {
        self.labels.is_empty() && self.annotations.is_empty()
    }

    /// The claim's labels of these keys, and its annotations.
    pub(crate) fn pick(&self, claim: &ObjectMeta) -> [BTreeMap<String, String>; 2] {
        [(&self.labels, &claim.labels), (&self.annotations, &claim.annotations)].map(
            |(keys, all)| {
                let entry = |key: &String| {
                    let value = all.as_ref()?.get(key)?;
                    Some((key.clone(), value.chars().take(MAX_VALUE_CHARS).collect()))
                };
                keys.iter().filter_map(entry).collect()
            },
        )
    }

    /// A stored format. A claim that has none of the keys has none.
    pub(crate) fn digest(&self, claim: &ObjectMeta) -> Option<String> {
        let picked = self.pick(claim);
        let digest = || Sha256::digest(serde_json::json!(picked).to_string());
        picked.iter().any(|values| !values.is_empty()).then(|| hex::encode(&digest()[..8]))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_listed_keys_count_and_a_long_value_is_cut() {
        let keys = ClaimKeys { labels: vec!["team".into()], annotations: vec!["note".into()] };
        let claim = |metadata| serde_json::from_value::<ObjectMeta>(metadata).unwrap();
        let long = claim(json!({"annotations": {"note": "é".repeat(9999), "team": "a"}}));
        assert_eq!(json!(keys.pick(&long)), json!([{}, {"note": "é".repeat(512)}]));
        let digest = |labels| keys.digest(&claim(json!({"labels": labels})));
        assert_eq!(digest(json!({"note": "a"})), None);
        assert_eq!(digest(json!({"team": "a", "app": "b"})).unwrap(), "418de76a7f5dcb7b");
    }
}
