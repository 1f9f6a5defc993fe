//! A VolumeSnapshotClass or VolumeGroupSnapshotClass.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::SecretReference;

use super::{
    Class, Error,
    reserved::{KeyPair, PREFIX, current_keys},
};
use crate::text;

#[derive(Debug, PartialEq)]
pub(crate) struct SnapshotClass {
    pub is_group: bool,
    /// Its driver and parameters.
    class: Class,
}

/// What a secret's templates may use.
#[derive(Clone, Copy)]
pub(crate) struct SnapshotNames<'a> {
    pub content: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
}

impl SnapshotClass {
    pub(crate) fn new(
        is_group: bool,
        driver: String,
        parameters: BTreeMap<String, String>,
    ) -> Self {
        let (reserved, parameters) =
            parameters.into_iter().partition(|(key, _)| key.starts_with(PREFIX));
        Self {
            is_group,
            class: Class { provisioner: driver, parameters, reserved, ..Class::default() },
        }
    }

    pub(crate) fn driver(&self) -> &str {
        &self.class.provisioner
    }

    pub(crate) fn parameters(&self) -> &BTreeMap<String, String> {
        &self.class.parameters
    }

    /// Checks the parameters that the framework and the snapshot-controller read.
    pub(crate) fn check(&self, names: SnapshotNames) -> Result<(), Error> {
        let pairs = self.secret_keys();
        let known = pairs.as_flattened();
        if let Some(key) = self.class.reserved.keys().find(|key| !known.contains(key)) {
            let hint = text::hint(key, known);
            return Err(Error::invalid(format!("unknown parameter {key:?}; {hint}")));
        }
        pairs.iter().try_for_each(|keys| self.secret(keys, names).map(drop))
    }

    /// The secret for looking up a snapshot that was taken elsewhere.
    pub(crate) fn lookup_secret(
        &self,
        names: SnapshotNames,
    ) -> Result<Option<SecretReference>, Error> {
        self.secret(&self.secret_keys()[1], names)
    }

    /// For taking and deleting, and for looking up.
    fn secret_keys(&self) -> [KeyPair; 2] {
        let words = match self.is_group {
            true => ["group-snapshotter-", "group-snapshotter-get-"],
            false => ["snapshotter-", "snapshotter-list-"],
        };
        words.map(current_keys)
    }

    fn secret(
        &self,
        keys: &KeyPair,
        names: SnapshotNames,
    ) -> Result<Option<SecretReference>, Error> {
        if !keys.iter().any(|key| self.class.reserved.contains_key(key)) {
            return Ok(None);
        }
        let kind = if self.is_group { "volumegroupsnapshot" } else { "volumesnapshot" };
        let in_namespace = |token: &str| match token.strip_prefix(kind)? {
            "content.name" => Some(names.content.to_owned()),
            ".namespace" => Some(names.namespace.to_owned()),
            _ => None,
        };
        // The snapshot's owner may choose a name, but never a namespace.
        let in_name = |token: &str| match token.strip_prefix(kind)? {
            ".name" => Some(names.name.to_owned()),
            _ => in_namespace(token),
        };
        Ok(Some(SecretReference {
            name: Some(self.class.expand(&keys[0], in_name, text::is_dns_subdomain)?),
            namespace: Some(self.class.expand(&keys[1], in_namespace, text::is_dns_label)?),
        }))
    }
}
