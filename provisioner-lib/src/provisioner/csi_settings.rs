//! What a class's reserved parameters come to for one volume.

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::SecretReference, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::{Deserialize, Serialize};

use super::{
    Class, Error,
    reserved::{FS_TYPE, KeyPair, SecretUse, USES, current_keys, deprecated_keys, known_keys},
};
use crate::text;

/// The reserved parameters, with their templates filled in for one volume.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct CsiSettings {
    pub fs_type: Option<String>,
    pub secrets: BTreeMap<SecretUse, SecretReference>,
}

impl Class {
    pub(crate) fn csi_settings(
        &self,
        volume: &str,
        claim: &ObjectMeta,
    ) -> Result<CsiSettings, Error> {
        let is_unknown = |key: &&String| !known_keys().any(|known| known == **key);
        if let Some(key) = self.reserved.keys().find(is_unknown) {
            let hint = crate::text::hint(key, &known_keys().collect::<Vec<_>>());
            return Err(Error::invalid(format!("unknown parameter {key:?}; {hint}")));
        }
        let mut secrets = BTreeMap::new();
        for (purpose, ..) in USES {
            secrets.extend(self.secret(purpose, volume, claim)?.map(|secret| (purpose, secret)));
        }
        Ok(CsiSettings { fs_type: self.fs_type()?, secrets })
    }

    fn fs_type(&self) -> Result<Option<String>, Error> {
        let bare = self.parameters.iter().find(|(key, _)| key.eq_ignore_ascii_case("fstype"));
        match (self.reserved.get(FS_TYPE), bare) {
            (Some(_), Some((key, _))) => Err(Error::invalid(format!(
                "parameters {key:?} and {FS_TYPE:?} are both set; keep the second"
            ))),
            (Some(value), None) | (None, Some((_, value))) => {
                Ok(Some(value.trim().to_owned()).filter(|value| !value.is_empty()))
            }
            (None, None) => Ok(None),
        }
    }

    pub(crate) fn secret(
        &self,
        purpose: SecretUse,
        volume: &str,
        claim: &ObjectMeta,
    ) -> Result<Option<SecretReference>, Error> {
        let Some([name_key, namespace_key]) = self.secret_keys(purpose)? else {
            return Ok(None);
        };
        let in_namespace = |token: &str| match token {
            "pv.name" => Some(volume.to_owned()),
            "pvc.namespace" => claim.namespace.clone(),
            _ => None,
        };
        // The claim's owner may choose a name, but never a namespace other than the claim's own.
        let in_name = |token: &str| match token {
            "pvc.name" => claim.name.clone(),
            _ => {
                match token.strip_prefix("pvc.annotations['").and_then(|key| key.strip_suffix("']"))
                {
                    Some(key) => claim.annotations.as_ref()?.get(key).cloned(),
                    None => in_namespace(token),
                }
            }
        };
        Ok(Some(SecretReference {
            name: Some(self.expand(&name_key, in_name, text::is_dns_subdomain)?),
            namespace: Some(self.expand(&namespace_key, in_namespace, text::is_dns_label)?),
        }))
    }

    /// Whether each namespace may have a provisioner secret, and so an account, of its own.
    pub(crate) fn has_secret_by_claim(&self) -> bool {
        let keys = self.secret_keys(SecretUse::Provisioner).ok().flatten();
        keys.iter()
            .flatten()
            .filter_map(|key| self.reserved.get(key))
            .any(|it| it.contains("${pvc."))
    }

    fn secret_keys(&self, purpose: SecretUse) -> Result<Option<KeyPair>, Error> {
        let given =
            |keys: KeyPair| keys.iter().any(|key| self.reserved.contains_key(key)).then_some(keys);
        let Some((_, word, old_word)) = USES.iter().find(|(known, ..)| *known == purpose) else {
            return Ok(None);
        };
        match (given(current_keys(word)), old_word.map(deprecated_keys).and_then(given)) {
            (Some([current, _]), Some([deprecated, _])) => Err(Error::invalid(format!(
                "parameters {deprecated:?} and {current:?} name the same secret; keep the second"
            ))),
            (current, deprecated) => Ok(current.or(deprecated).or_else(|| given(current_keys("")))),
        }
    }

    pub(super) fn expand(
        &self,
        key: &str,
        value_of: impl Fn(&str) -> Option<String>,
        is_valid: fn(&str) -> bool,
    ) -> Result<String, Error> {
        let refuse = |problem: String| Error::invalid(format!("parameter {key:?} {problem}"));
        let mut rest = self.reserved.get(key).map_or("", |template| template.trim());
        if rest.is_empty() {
            return Err(refuse(
                "is missing or empty; a secret needs a name and a namespace".into(),
            ));
        }
        let mut expanded = String::new();
        while let Some((before, after)) = rest.split_once("${") {
            let (token, after) =
                after.split_once('}').ok_or_else(|| refuse("has an unclosed ${".into()))?;
            let value = value_of(token);
            expanded += before;
            expanded += &value
                .ok_or_else(|| refuse(format!("uses ${{{token}}}, which has no value here")))?;
            rest = after;
        }
        expanded += rest;
        if !is_valid(&expanded) {
            return Err(refuse(format!("gives {expanded:?}, which is not a valid name")));
        }
        Ok(expanded)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn class(parameters: serde_json::Value) -> Class {
        let class = json!({"metadata": {}, "provisioner": "p", "parameters": parameters});
        serde_json::from_value::<k8s_openapi::api::storage::v1::StorageClass>(class).unwrap().into()
    }

    fn settings(parameters: serde_json::Value) -> Result<CsiSettings, Error> {
        let claim = json!({"name": "data", "namespace": "team", "annotations": {"key": "blue", "bad": "../x"}});
        class(parameters).csi_settings("pvc-1", &serde_json::from_value(claim).unwrap())
    }

    fn secret(name: &str, namespace: &str) -> serde_json::Value {
        json!({
            "csi.storage.k8s.io/provisioner-secret-name": name,
            "csi.storage.k8s.io/provisioner-secret-namespace": namespace,
        })
    }

    fn named(settings: &CsiSettings, purpose: SecretUse) -> String {
        let secret = settings.secrets[&purpose].clone();
        format!("{}/{}", secret.namespace.unwrap(), secret.name.unwrap())
    }

    #[test]
    fn reserved_parameters_are_withheld_from_the_backend() {
        let class = class(json!({FS_TYPE: "xfs", "csiNodeStageSecretName": "s", "type": "fast"}));
        assert_eq!(class.parameters.keys().collect::<Vec<_>>(), ["type"]);
    }

    #[test]
    fn templates_are_filled_in() {
        let parameters =
            secret("${pvc.name}-${pvc.annotations['key']}.${pv.name}", "${pvc.namespace}");
        let settings = settings(parameters).unwrap();
        assert_eq!(named(&settings, SecretUse::Provisioner), "team/data-blue.pvc-1");
        assert_eq!(settings.secrets.len(), 1);
    }

    #[test]
    fn the_bare_pair_serves_every_use_without_its_own() {
        let settings = settings(json!({
            "csi.storage.k8s.io/secret-name": "any", "csi.storage.k8s.io/secret-namespace": "ops",
            "csiNodeStageSecretName": "old", "csiNodeStageSecretNamespace": "ops",
        }))
        .unwrap();
        assert_eq!(named(&settings, SecretUse::NodeStage), "ops/old");
        assert_eq!(named(&settings, SecretUse::NodeExpand), "ops/any");
    }

    #[test]
    fn mistakes_are_named() {
        let mut mixed = secret("a", "b");
        mixed["csiProvisionerSecretName"] = "c".into();
        for (parameters, expected) in [
            (secret("a", "${pvc.name}"), "uses ${pvc.name}"),
            (secret("a", "${pvc.annotations['key']}"), "has no value here"),
            (secret("${pvc.annotations['absent']}", "b"), "has no value here"),
            (secret("${pvc.annotations['bad']}", "b"), "not a valid name"),
            (secret("${pv.name", "b"), "unclosed"),
            (secret("a", ""), "secret-namespace\" is missing or empty"),
            (mixed, "name the same secret"),
            (
                json!({"csi.storage.k8s.io/fsType": "xfs"}),
                "did you mean \"csi.storage.k8s.io/fstype\"",
            ),
            (json!({FS_TYPE: "xfs", "fsType": "xfs"}), "both set"),
        ] {
            let message = settings(parameters).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }
}
