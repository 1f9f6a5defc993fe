use std::time::Duration;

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
    pub(crate) clones: bool,
    pub(crate) attributes_classes: bool,
    pub(crate) claim_metadata: bool,
    pub(crate) node_labels: bool,
    pub(crate) node_annotations: bool,
    pub(crate) csi_driver: Option<String>,
    pub(crate) topology: TopologyKeys,
    pub(crate) visibility_lag: Duration,
}

/// Which node labels say where a volume can be reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum TopologyKeys {
    None,
    Fixed(Vec<String>),
    FromCsiNode,
}

impl Default for Capabilities {
    fn default() -> Self {
        Self {
            block_mode: false,
            snapshots: false,
            clones: false,
            attributes_classes: false,
            claim_metadata: false,
            node_labels: false,
            node_annotations: false,
            csi_driver: None,
            topology: TopologyKeys::None,
            // Outlasts the usual HTTP timeouts, for authors who never think about it.
            visibility_lag: Duration::from_secs(60),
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

    /// Accepts claims that clone another claim.
    pub fn clones(mut self) -> Self {
        self.clones = true;
        self
    }

    /// Accepts claims that name a VolumeAttributesClass.
    pub fn attributes_classes(mut self) -> Self {
        self.attributes_classes = true;
        self
    }

    /// Puts the claim's labels and annotations in the request, and so in the journal.
    pub fn claim_metadata(mut self) -> Self {
        self.claim_metadata = true;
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

    /// How long after a call its storage may still be invisible to
    /// [`abandon`](crate::Provisioner::abandon). One minute unless set.
    pub fn visibility_lag(mut self, lag: Duration) -> Self {
        self.visibility_lag = lag;
        self
    }
}
