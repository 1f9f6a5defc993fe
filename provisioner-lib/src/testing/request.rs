//! A request for `provision` and `abandon`.

use std::{collections::BTreeMap, sync::Arc, time::SystemTime};

use k8s_openapi::api::{
    core::v1::{
        PersistentVolumeClaim, PersistentVolumeClaimSpec, TypedLocalObjectReference,
        VolumeResourceRequirements,
    },
    storage::v1::StorageClass,
};
use parking_lot::Mutex;

use super::{
    inputs::{PROVISIONER, strings},
    recorder::{Entry, Recorder},
};
use crate::{
    AttributesClass, Capabilities, Checkpoint, Class, DataSource, Error, Node, ProvisionRequest,
    ReclaimPolicy, Secret, Topology, keys,
    provisioner::{Intent, Places, TopologyKeys, spread},
    quantity,
    roles::provision::admit,
    runtime::{Labels, OwnNode, expand_topologies},
    text,
};

const SOURCE: &str = "source";

/// See [`Harness::request`](super::Harness::request).
#[must_use]
pub struct RequestBuilder {
    able: Capabilities,
    recorder: Arc<Recorder>,
    claim: PersistentVolumeClaim,
    class: StorageClass,
    node: Option<Node>,
    topologies: Vec<Topology>,
    source: Option<DataSource>,
    attributes: Option<AttributesClass>,
    secret: Option<Secret>,
    checkpoint: Option<Checkpoint>,
}

impl RequestBuilder {
    pub(super) fn new(able: Capabilities, recorder: Arc<Recorder>, name: &str) -> Self {
        let (mut claim, mut class) = (PersistentVolumeClaim::default(), StorageClass::default());
        claim.metadata.name = Some(name.into());
        claim.spec.get_or_insert_default().access_modes = Some(vec!["ReadWriteOnce".into()]);
        (class.metadata.name, class.provisioner) = (Some("test".into()), PROVISIONER.into());
        let (node, topologies, source, attributes, secret, checkpoint) = Default::default();
        Self {
            able,
            recorder,
            claim,
            class,
            node,
            topologies,
            source,
            attributes,
            secret,
            checkpoint,
        }
        .bytes(1 << 30)
    }

    /// Changes anything about the claim, such as its namespace or modes.
    pub fn claim(mut self, change: impl FnOnce(&mut PersistentVolumeClaim)) -> Self {
        change(&mut self.claim);
        self
    }

    /// Changes anything about the class.
    pub fn class(mut self, change: impl FnOnce(&mut StorageClass)) -> Self {
        change(&mut self.class);
        self
    }

    /// The claim's size.
    pub fn bytes(mut self, bytes: u64) -> Self {
        let requests = Some([("storage".into(), quantity::from_bytes(bytes))].into());
        self.spec().resources = Some(VolumeResourceRequirements { requests, limits: None });
        self
    }

    /// Adds a label to the claim.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.claim.metadata.labels.get_or_insert_default().insert(key.into(), value.into());
        self
    }

    /// Adds an annotation to the claim.
    pub fn annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.claim.metadata.annotations.get_or_insert_default().insert(key.into(), value.into());
        self
    }

    /// Adds a parameter to the class.
    pub fn parameter(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.class.parameters.get_or_insert_default().insert(key.into(), value.into());
        self
    }

    /// Selects a node, whose name is also its `kubernetes.io/hostname`.
    pub fn node(mut self, name: impl Into<String>) -> Self {
        self.node.get_or_insert_default().name = name.into();
        self.class.volume_binding_mode.get_or_insert("WaitForFirstConsumer".into());
        self
    }

    /// Adds a label to that node.
    pub fn node_label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.node.get_or_insert_default().labels.insert(key.into(), value.into());
        self
    }

    /// Adds an annotation to that node.
    pub fn node_annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.node.get_or_insert_default().annotations.insert(key.into(), value.into());
        self
    }

    /// Adds a topology in which the cluster has nodes. A selected node is in the first, and its CSINode
    /// has that one's keys.
    pub fn topology(
        mut self,
        labels: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.topologies.push(strings(labels));
        self
    }

    /// Makes the claim a restore of the snapshot with this handle.
    pub fn restore_of(self, handle: impl Into<String>) -> Self {
        let source = DataSource::Snapshot { name: SOURCE.into(), handle: handle.into() };
        self.source(Some("snapshot.storage.k8s.io"), "VolumeSnapshot", source)
    }

    /// Makes the claim a clone of the volume with this handle.
    pub fn clone_of(self, handle: impl Into<String>) -> Self {
        let source = DataSource::Clone { name: SOURCE.into(), handle: handle.into() };
        self.source(None, "PersistentVolumeClaim", source)
    }

    /// Gives the claim a VolumeAttributesClass.
    pub fn attributes_class(
        mut self,
        name: &str,
        parameters: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.spec().volume_attributes_class_name = Some(name.into());
        self.attributes =
            Some(AttributesClass { name: name.into(), parameters: strings(parameters) });
        self
    }

    /// The provisioner secret.
    pub fn secret(
        mut self,
        data: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.secret = Some(strings(data).into());
        self
    }

    /// Makes it the replay of a request that has saved this checkpoint.
    pub fn checkpoint(mut self, change: impl FnOnce(&mut Checkpoint)) -> Self {
        change(self.checkpoint.get_or_insert_default());
        self
    }

    /// Fails where the controller would refuse the claim without calling the backend.
    pub fn build(mut self) -> Result<ProvisionRequest, Error> {
        let metadata = &mut self.claim.metadata;
        metadata.namespace.get_or_insert("default".into());
        metadata.uid.get_or_insert_with(|| text::random_suffix(32));
        let class = Arc::new(Class::from(self.class.clone()));
        let node = self.node.as_ref().map(|node| node.name.as_str());
        let mut intent = admit(&self.able, "the backend", class, &self.claim, node)
            .map_err(|failure| Error::invalid(failure.message))?;
        self.place(&mut intent)?;
        (intent.source, intent.attributes) = (self.source, self.attributes);
        let is_replay = self.checkpoint.is_some();
        let checkpoint = self.checkpoint.unwrap_or_default();
        Ok(ProvisionRequest {
            callbacks: entry(&self.recorder, &intent, &checkpoint, false),
            intent: Arc::new(intent),
            created: SystemTime::now(),
            is_replay,
            is_first: !is_replay,
            secret: self.secret,
            places: Places::default(),
            checkpoint: Mutex::new(checkpoint),
        })
    }

    fn place(&self, intent: &mut Intent) -> Result<(), Error> {
        let Some(node) = &self.node else {
            if intent.class.waits_for_consumer {
                return Err(Error::invalid("the class waits for a consumer, so select a node"));
            }
            if self.able.topology != TopologyKeys::None {
                let allowed = expand_topologies(&intent.class.allowed_topologies);
                let candidates = if allowed.is_empty() { self.topologies.clone() } else { allowed };
                if candidates.is_empty() {
                    return Err(Error::invalid("the backend needs a node or a topology"));
                }
                intent.topologies = spread(candidates, &intent.claim.name, 0);
            }
            return Ok(());
        };
        if self.able.own_node.as_ref().is_some_and(|own| *own != node.name) {
            return Err(Error::not_mine(format!("it is for the instance on {}", node.name)));
        }
        let home = self.topologies.first().cloned().unwrap_or_default();
        let keys = match &self.able.topology {
            TopologyKeys::None => None,
            TopologyKeys::Fixed(keys) => Some(keys.clone()),
            TopologyKeys::FromCsiNode if home.is_empty() => {
                return Err(Error::invalid("the backend needs a topology for the node's CSINode"));
            }
            TopologyKeys::FromCsiNode => Some(home.keys().cloned().collect()),
        };
        let labels = Labels::new(&home.into_iter().chain(all_labels(node)).collect());
        if !labels.fit(&intent.class.allowed_topologies) {
            return Err(Error::invalid("the node does not fit the class's allowedTopologies"));
        }
        if let Some(keys) = keys {
            let lack = |key| Error::invalid(format!("the node has no label {key}"));
            intent.topologies = vec![labels.topology(&keys).map_err(lack)?];
        }
        let shown = |is_asked: bool, all| if is_asked { all } else { BTreeMap::new() };
        intent.node = Some(Node {
            name: node.name.clone(),
            labels: shown(self.able.node_labels, labels.to_map()),
            annotations: shown(self.able.node_annotations, node.annotations.clone()),
        });
        Ok(())
    }

    fn source(mut self, group: Option<&str>, kind: &str, source: DataSource) -> Self {
        let (api_group, kind, name) = (group.map(Into::into), kind.into(), SOURCE.into());
        self.spec().data_source = Some(TypedLocalObjectReference { api_group, kind, name });
        self.source = Some(source);
        self
    }

    fn spec(&mut self) -> &mut PersistentVolumeClaimSpec {
        self.claim.spec.get_or_insert_default()
    }
}

fn all_labels(node: &Node) -> Topology {
    [(keys::HOSTNAME.into(), node.name.clone())].into_iter().chain(node.labels.clone()).collect()
}

/// The node that a node-local backend's volumes are confined to.
pub(super) fn own_node(able: &Capabilities, selected: Option<&Node>) -> Option<OwnNode> {
    let node = OwnNode::new(able.own_node.clone()?);
    node.set_labels(all_labels(selected?)).ok().map(|()| node)
}

/// The request as a leader gets it that has inherited its entry.
pub(super) fn again(request: &ProvisionRequest, recorder: &Arc<Recorder>) -> ProvisionRequest {
    let checkpoint = request.checkpoint();
    ProvisionRequest {
        callbacks: entry(recorder, &request.intent, &checkpoint, true),
        intent: request.intent.clone(),
        created: request.created,
        is_replay: true,
        is_first: false,
        secret: request.secret.clone(),
        places: request.places.clone(),
        checkpoint: Mutex::new(checkpoint),
    }
}

fn entry(
    recorder: &Arc<Recorder>,
    intent: &Intent,
    checkpoint: &Checkpoint,
    is_inherited: bool,
) -> Arc<Entry> {
    Arc::new(Entry {
        recorder: recorder.clone(),
        volume: intent.volume_name.clone(),
        is_inherited,
        class_deletes: intent.class.reclaim_policy == ReclaimPolicy::Delete,
        storage_id: Mutex::new(checkpoint.storage_id.clone()),
    })
}
