use std::time::Duration;

use super::ClaimKeys;
use crate::Role;

/// What a backend opts in to. A claim that needs anything else gets a Warning and no volume.
///
/// ```
/// use provisioner_lib::Capabilities;
///
/// let capabilities = Capabilities::default()
///     .block_mode()
///     .topology_keys(["topology.kubernetes.io/zone"]);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Capabilities {
    pub(crate) block_mode: bool,
    pub(crate) snapshots: bool,
    pub(crate) checks_restore_size: bool,
    pub(crate) snapshotting: bool,
    pub(crate) group_snapshots: bool,
    pub(crate) clones: bool,
    pub(crate) attributes_classes: bool,
    pub(crate) attachment: bool,
    pub(crate) parallel_attachments: bool,
    pub(crate) host_attribute: Option<String>,
    pub(crate) expansion: bool,
    pub(crate) modification: bool,
    pub(crate) interruptible_resize: bool,
    pub(crate) modifier_annotations: Vec<String>,
    pub(crate) revision: Option<String>,
    pub(crate) claim_metadata: bool,
    pub(crate) claim_keys: ClaimKeys,
    pub(crate) node_labels: bool,
    pub(crate) node_annotations: bool,
    pub(crate) csi_driver: Option<String>,
    pub(crate) topology: TopologyKeys,
    pub(crate) node_rule: NodeRule,
    pub(crate) visibility_lag: Duration,
    pub(crate) gated_cleanup: bool,
    pub(crate) own_node: Option<String>,
}

/// Which node labels say where a volume can be reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum TopologyKeys {
    None,
    Fixed(Vec<String>),
    FromCsiNode,
}

/// What nodes have to do with a class's `allowedTopologies`, when none has been selected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NodeRule {
    Ignore,
    Prefer,
    /// With the backend's advice.
    Require(&'static str),
}

impl Default for Capabilities {
    fn default() -> Self {
        Self {
            block_mode: false,
            snapshots: false,
            checks_restore_size: false,
            snapshotting: false,
            group_snapshots: false,
            clones: false,
            attributes_classes: false,
            attachment: false,
            parallel_attachments: false,
            host_attribute: None,
            expansion: false,
            modification: false,
            interruptible_resize: false,
            modifier_annotations: Vec::new(),
            revision: None,
            claim_metadata: false,
            claim_keys: ClaimKeys::default(),
            node_labels: false,
            node_annotations: false,
            csi_driver: None,
            topology: TopologyKeys::None,
            node_rule: NodeRule::Ignore,
            // Outlasts the usual HTTP timeouts, for authors who never think about it.
            visibility_lag: Duration::from_secs(60),
            gated_cleanup: false,
            own_node: None,
        }
    }
}

impl Capabilities {
    /// Accepts claims with `volumeMode: Block`.
    pub fn block_mode(mut self) -> Self {
        self.block_mode = true;
        self
    }

    /// Accepts claims that restore a VolumeSnapshot.
    pub fn snapshots(mut self) -> Self {
        self.snapshots = true;
        self
    }

    /// Leaves it to `provision` to refuse a claim that is too small for its snapshot. That suits
    /// storage that rounds sizes up, where a snapshot can be larger than the claim that it is of.
    /// Implies [`snapshots`](Self::snapshots).
    pub fn checks_restore_size(mut self) -> Self {
        self.checks_restore_size = true;
        self.snapshots()
    }

    /// Takes and deletes snapshots, through [`take_snapshot`](crate::Provisioner::take_snapshot),
    /// [`find_snapshots`](crate::Provisioner::find_snapshots),
    /// [`describe_snapshot`](crate::Provisioner::describe_snapshot) and
    /// [`delete_snapshot`](crate::Provisioner::delete_snapshot).
    pub fn snapshotting(mut self) -> Self {
        self.snapshotting = true;
        self
    }

    /// Takes VolumeGroupSnapshots through
    /// [`take_group_snapshot`](crate::Provisioner::take_group_snapshot). Implies
    /// [`snapshotting`](Self::snapshotting).
    pub fn group_snapshots(mut self) -> Self {
        self.group_snapshots = true;
        self.snapshotting()
    }

    /// Accepts claims that clone another claim.
    pub fn clones(mut self) -> Self {
        self.clones = true;
        self
    }

    /// Accepts claims that name a VolumeAttributesClass. Kubernetes allows one on CSI volumes only.
    pub fn attributes_classes(mut self) -> Self {
        self.attributes_classes = true;
        self
    }

    /// Serves the CSI driver's VolumeAttachments through [`attach`](crate::Provisioner::attach) and
    /// [`detach`](crate::Provisioner::detach).
    pub fn attachment(mut self) -> Self {
        self.attachment = true;
        self
    }

    /// Lets a volume whose access modes allow many nodes be attached to and detached from different
    /// nodes at the same time, so that one stuck node holds up no other.
    pub fn parallel_attachments(mut self) -> Self {
        self.parallel_attachments = true;
        self
    }

    /// Names the CSI volume attribute that nodes mount by, if that is a host name whose first label
    /// is the storage's id. A PV with that host then keeps the storage, whatever its handle.
    pub fn host_attribute(mut self, key: impl Into<String>) -> Self {
        self.host_attribute = Some(key.into());
        self
    }

    /// Lets a running [`resize`](crate::Provisioner::resize) be dropped when its volume is to be
    /// attached, detached or deleted, and be called again afterwards. It suits storage that goes on
    /// changing by itself, and can be used meanwhile.
    pub fn interruptible_resize(mut self) -> Self {
        self.interruptible_resize = true;
        self
    }

    /// Grows bound volumes through [`resize`](crate::Provisioner::resize).
    pub fn expansion(mut self) -> Self {
        self.expansion = true;
        self
    }

    /// Changes the VolumeAttributesClass of bound volumes through
    /// [`resize`](crate::Provisioner::resize). Implies [`attributes_classes`](Self::attributes_classes).
    pub fn modification(mut self) -> Self {
        self.modification = true;
        self.attributes_classes()
    }

    /// Claim annotations by which a modifier sidecar changed volumes. A claim that relies on one
    /// gets a Warning that points to VolumeAttributesClass.
    pub fn modifier_annotations(mut self, keys: impl IntoIterator<Item: Into<String>>) -> Self {
        self.modifier_annotations = keys.into_iter().map(Into::into).collect();
        self
    }

    /// A short digest of the settings that every volume should reflect. Each bound or retained PV of
    /// this provisioner that records another goes through [`refresh`](crate::Provisioner::refresh).
    pub fn revision(mut self, revision: impl Into<String>) -> Self {
        self.revision = Some(revision.into());
        self
    }

    /// Puts the claim's labels and annotations in the request, and so in the journal.
    pub fn claim_metadata(mut self) -> Self {
        self.claim_metadata = true;
        self
    }

    /// Puts only these of the claim's labels in the request. With a [`revision`](Self::revision),
    /// a later edit of one has the claim's volume [refreshed](crate::Provisioner::refresh).
    pub fn claim_labels(mut self, keys: impl IntoIterator<Item: Into<String>>) -> Self {
        self.claim_keys.labels = keys.into_iter().map(Into::into).collect();
        self
    }

    /// Like [`claim_labels`](Self::claim_labels), for annotations. Each value is cut to 512
    /// characters.
    pub fn claim_annotations(mut self, keys: impl IntoIterator<Item: Into<String>>) -> Self {
        self.claim_keys.annotations = keys.into_iter().map(Into::into).collect();
        self
    }

    /// Puts the selected node's labels in the request.
    pub fn node_labels(mut self) -> Self {
        self.node_labels = true;
        self
    }

    /// Puts the selected node's annotations in the request, at the cost of one read per claim.
    pub fn node_annotations(mut self) -> Self {
        self.node_annotations = true;
        self
    }

    /// Names the CSI driver that mounts the volumes. CSINodes, snapshots, clone sources and
    /// attribute classes are matched against this name rather than the provisioner's, and the
    /// Lease is named as the CSI sidecar would name it.
    pub fn csi_driver(mut self, name: impl Into<String>) -> Self {
        self.csi_driver = Some(name.into());
        self
    }

    /// Has the framework choose [topologies](crate::ProvisionRequest::topologies) by these node
    /// labels.
    pub fn topology_keys(mut self, keys: impl IntoIterator<Item: Into<String>>) -> Self {
        self.topology = TopologyKeys::Fixed(keys.into_iter().map(Into::into).collect());
        self
    }

    /// Like [`topology_keys`](Self::topology_keys), with the keys that the CSI driver registers
    /// in each CSINode.
    pub fn csi_topology(mut self) -> Self {
        self.topology = TopologyKeys::FromCsiNode;
        self
    }

    /// For a claim with no selected node, offers the topologies of the nodes that fit the class's
    /// `allowedTopologies`, whatever labels those name. If none fits, it offers the class's own.
    pub fn prefer_node_topologies(mut self) -> Self {
        self.node_rule = NodeRule::Prefer;
        self
    }

    /// Like [`prefer_node_topologies`](Self::prefer_node_topologies), but if the driver has nodes and
    /// none of them fits, the claim waits for one, with a Warning that ends in `advice`.
    pub fn require_node_topologies(mut self, advice: &'static str) -> Self {
        self.node_rule = NodeRule::Require(advice);
        self
    }

    /// How long after a call its storage may still be invisible to
    /// [`abandon`](crate::Provisioner::abandon), its change to
    /// [`resize`](crate::Provisioner::resize), or its snapshot to a look-up. One minute unless set.
    pub fn visibility_lag(mut self, lag: Duration) -> Self {
        self.visibility_lag = lag;
        self
    }

    /// Promises that `provision` and `abandon` remove nothing without leave from
    /// [`may_remove`](crate::ProvisionRequest::may_remove).
    ///
    /// Without it, `abandon` is trusted to remove only what the request made, and is not called at
    /// all for a request whose storage may have been used. With it, it is always called, so a
    /// request that left nothing, or nothing usable, does not end as unresolved.
    pub fn gated_cleanup(mut self) -> Self {
        self.gated_cleanup = true;
        self
    }

    /// Makes this the instance for one node, as in a DaemonSet, with storage that only that node has.
    ///
    /// It takes no Lease, provisions only for claims that the scheduler has put on the node, confines
    /// each volume to the node, and deletes, resizes and refreshes only PVs whose node affinity names
    /// it. Classes must be `WaitForFirstConsumer`. It cannot attach volumes or take snapshots.
    pub fn node_local(mut self, node_name: impl Into<String>) -> Self {
        self.own_node = Some(node_name.into());
        self
    }

    pub(crate) fn supports(&self, role: Role) -> bool {
        match role {
            Role::Provision => true,
            Role::Attach => self.attachment,
            Role::Resize => self.expansion || self.modification,
            Role::Snapshot => self.snapshotting,
        }
    }
}
