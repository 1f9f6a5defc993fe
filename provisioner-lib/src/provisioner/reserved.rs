//! The class parameters that the framework reads: the file system type and secret references.

use serde::{Deserialize, Serialize};

pub(super) const PREFIX: &str = "csi.storage.k8s.io/";
pub(super) const FS_TYPE: &str = "csi.storage.k8s.io/fstype";

/// The step in a volume's life that a secret is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum SecretUse {
    Provisioner,
    ControllerPublish,
    NodeStage,
    NodePublish,
    ControllerExpand,
    NodeExpand,
    ControllerModify,
}

/// Each use, with its word in the current keys and in the deprecated ones.
pub(super) const USES: [(SecretUse, &str, Option<&str>); 7] = [
    (SecretUse::Provisioner, "provisioner-", Some("Provisioner")),
    (SecretUse::ControllerPublish, "controller-publish-", Some("ControllerPublish")),
    (SecretUse::NodeStage, "node-stage-", Some("NodeStage")),
    (SecretUse::NodePublish, "node-publish-", Some("NodePublish")),
    (SecretUse::ControllerExpand, "controller-expand-", None),
    (SecretUse::NodeExpand, "node-expand-", None),
    (SecretUse::ControllerModify, "controller-modify-", None),
];

/// The keys of a secret's name and of its namespace.
pub(super) type KeyPair = [String; 2];

pub(super) fn current_keys(word: &str) -> KeyPair {
    ["name", "namespace"].map(|half| format!("{PREFIX}{word}secret-{half}"))
}

pub(super) fn deprecated_keys(word: &str) -> KeyPair {
    ["Name", "Namespace"].map(|half| format!("csi{word}Secret{half}"))
}

pub(super) fn known_keys() -> impl Iterator<Item = String> {
    let current = USES.iter().map(|(_, word, _)| current_keys(word));
    let deprecated = USES.iter().filter_map(|(_, _, word)| word.map(deprecated_keys));
    let pairs = current.chain(deprecated).chain([current_keys("")]);
    pairs.flatten().chain([FS_TYPE.to_owned()])
}

pub(super) fn is_reserved(key: &str) -> bool {
    key.starts_with(PREFIX) || known_keys().any(|known| known == key)
}
