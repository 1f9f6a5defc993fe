//! Objects decoded in part. `managedFields` alone is often half of an object, and a watch decodes
//! every change in the cluster.

use std::{borrow::Cow, collections::BTreeMap, fmt::Debug, marker::PhantomData};

use k8s_openapi::{
    Metadata, Resource,
    apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta, Time},
};
use serde::{Deserialize, Deserializer, de::IgnoredAny};

use crate::keys;

/// A `K` with only as much of its spec and status as the two types read.
#[derive(Clone, Debug, Deserialize)]
#[serde(bound = "Spec: Deserialize<'de> + Default, Status: Deserialize<'de> + Default")]
pub(crate) struct Lean<K, Spec = IgnoredAny, Status = IgnoredAny> {
    #[serde(deserialize_with = "lean_metadata")]
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Spec,
    #[serde(default)]
    pub status: Status,
    #[serde(skip)]
    kind: PhantomData<K>,
}

impl<K: Resource, Spec, Status> Resource for Lean<K, Spec, Status> {
    const API_VERSION: &'static str = K::API_VERSION;
    const GROUP: &'static str = K::GROUP;
    const KIND: &'static str = K::KIND;
    const VERSION: &'static str = K::VERSION;
    const URL_PATH_SEGMENT: &'static str = K::URL_PATH_SEGMENT;
    type Scope = K::Scope;
}

impl<K: Resource, Spec, Status> Metadata for Lean<K, Spec, Status> {
    type Ty = ObjectMeta;

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn metadata_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

fn lean_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Fields<'a> {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        creation_timestamp: Option<Time>,
        deletion_timestamp: Option<Time>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<BTreeMap<String, String>>,
        finalizers: Option<Vec<String>>,
        #[serde(borrow)]
        managed_fields: Option<Vec<Writer<'a>>>,
    }

    #[derive(Deserialize)]
    struct Writer<'a> {
        #[serde(borrow)]
        manager: Option<Text<'a>>,
        #[serde(borrow)]
        time: Option<Text<'a>>,
    }

    #[derive(Deserialize)]
    struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

    let fields = Fields::deserialize(deserializer)?;
    // Writers matter only to tell when a claim that still waits was handed off.
    let has = |key| fields.annotations.as_ref().is_some_and(|all| all.contains_key(key));
    let is_waiting = !has(keys::BIND_COMPLETED)
        && (has(keys::STORAGE_PROVISIONER) || has(keys::BETA_STORAGE_PROVISIONER));
    // An object's owner can write a time here that Kubernetes accepts and `Time` cannot hold, and
    // one object that fails to decode fails the whole listing.
    let entry = |Writer { manager, time }| ManagedFieldsEntry {
        manager: manager.map(|it| it.0.into()),
        time: time.and_then(|it| it.0.parse().ok().map(Time)),
        ..Default::default()
    };
    Ok(ObjectMeta {
        name: fields.name,
        namespace: fields.namespace,
        uid: fields.uid,
        resource_version: fields.resource_version,
        creation_timestamp: fields.creation_timestamp,
        deletion_timestamp: fields.deletion_timestamp,
        labels: fields.labels,
        annotations: fields.annotations,
        finalizers: fields.finalizers,
        managed_fields: fields
            .managed_fields
            .filter(|_| is_waiting)
            .map(|writers| writers.into_iter().map(entry).collect()),
        ..Default::default()
    })
}
