//! The storage that a backend makes, and gets back to delete.

use std::{collections::BTreeMap, fmt, sync::Arc};

use k8s_openapi::api::core::v1::{self as core, PersistentVolume, PersistentVolumeSpec};

use super::{
    AttributesClass, Callbacks, Claim, Class, Clearance, Error, Offline, Places, Secret, Topology,
    Whereabouts, storage_id,
};
use crate::cluster::Severity;

/// Any source that a PV can have. Convert one of `k8s_openapi`'s, such as
/// [`CSIPersistentVolumeSource`](core::CSIPersistentVolumeSource), with `into`.
#[derive(Clone, Debug, PartialEq)]
pub struct VolumeSource(pub(crate) Box<PersistentVolumeSpec>);

macro_rules! sources {
    ($($field:ident: $source:ident,)*) => {$(
        impl From<core::$source> for VolumeSource {
            fn from(source: core::$source) -> Self {
                Self(Box::new(PersistentVolumeSpec { $field: Some(source), ..Default::default() }))
            }
        }
    )*};
}

sources! {
    aws_elastic_block_store: AWSElasticBlockStoreVolumeSource,
    azure_disk: AzureDiskVolumeSource,
    azure_file: AzureFilePersistentVolumeSource,
    cephfs: CephFSPersistentVolumeSource,
    cinder: CinderPersistentVolumeSource,
    csi: CSIPersistentVolumeSource,
    fc: FCVolumeSource,
    flex_volume: FlexPersistentVolumeSource,
    flocker: FlockerVolumeSource,
    gce_persistent_disk: GCEPersistentDiskVolumeSource,
    glusterfs: GlusterfsPersistentVolumeSource,
    host_path: HostPathVolumeSource,
    iscsi: ISCSIPersistentVolumeSource,
    local: LocalVolumeSource,
    nfs: NFSVolumeSource,
    photon_persistent_disk: PhotonPersistentDiskVolumeSource,
    portworx_volume: PortworxVolumeSource,
    quobyte: QuobyteVolumeSource,
    rbd: RBDPersistentVolumeSource,
    scale_io: ScaleIOPersistentVolumeSource,
    storageos: StorageOSPersistentVolumeSource,
    vsphere_volume: VsphereVirtualDiskVolumeSource,
}

/// Storage that now exists. The framework builds the rest of the PV around it.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Volume {
    pub(crate) source: VolumeSource,
    pub(crate) bytes: Option<u64>,
    pub(crate) topologies: Vec<Topology>,
    pub(crate) labels: BTreeMap<String, String>,
    pub(crate) annotations: BTreeMap<String, String>,
    pub(crate) mount_options: Vec<String>,
}

impl Volume {
    /// A volume of the requested size that every node can reach.
    pub fn new(source: impl Into<VolumeSource>) -> Self {
        Self {
            source: source.into(),
            bytes: None,
            topologies: Vec::new(),
            labels: BTreeMap::new(),
            annotations: BTreeMap::new(),
            mount_options: Vec::new(),
        }
    }

    /// The real size. One below the request could never bind, so it is abandoned.
    pub fn bytes(mut self, bytes: u64) -> Self {
        self.bytes = Some(bytes);
        self
    }

    /// Confines the volume to nodes with all of these labels. Each call adds an alternative.
    pub fn reachable_from(
        mut self,
        topology: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        let labels = topology.into_iter().map(|(key, value)| (key.into(), value.into()));
        self.topologies.push(labels.collect());
        self
    }

    /// Adds a label to the PV.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Adds an annotation to the PV. The framework's own annotations take precedence.
    pub fn annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.annotations.insert(key.into(), value.into());
        self
    }

    /// Adds a mount option to the PV, ahead of the class's.
    pub fn mount_option(mut self, option: impl Into<String>) -> Self {
        self.mount_options.push(option.into());
        self
    }

    /// A PV's spec with nothing in it but the source.
    pub fn source(&self) -> &PersistentVolumeSpec {
        &self.source.0
    }

    /// The CSI handle, in-tree volume id or path of the source, if its kind has one.
    pub fn storage_id(&self) -> Option<&str> {
        storage_id(self.source())
    }

    /// The size that was given to [`bytes`](Self::bytes).
    pub fn size(&self) -> Option<u64> {
        self.bytes
    }

    /// Where it is [reachable from](Self::reachable_from). Empty if that is everywhere.
    pub fn topologies(&self) -> &[Topology] {
        &self.topologies
    }

    /// Its labels.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        &self.labels
    }

    /// Its annotations.
    pub fn annotations(&self) -> &BTreeMap<String, String> {
        &self.annotations
    }

    /// Its mount options, without the class's.
    pub fn mount_options(&self) -> &[String] {
        &self.mount_options
    }
}

/// An existing volume, to delete, attach, resize or refresh.
pub struct ProvisionedVolume {
    pub(crate) pv: PersistentVolume,
    pub(crate) class: Option<Arc<Class>>,
    pub(crate) attributes_class: Option<AttributesClass>,
    pub(crate) claim: Option<Box<Claim>>,
    pub(crate) secret: Option<Secret>,
    pub(crate) places: Places,
    /// Whether the gate has let its deletion through.
    pub(crate) is_cleared: bool,
    pub(crate) callbacks: Arc<dyn Callbacks>,
}

impl ProvisionedVolume {
    /// A volume with no cluster behind it, for a backend's unit tests. A
    /// [`Harness`](crate::testing::Harness) can set more.
    pub fn offline(pv: PersistentVolume, class: Option<Class>) -> Self {
        Self {
            pv,
            class: class.map(Arc::new),
            attributes_class: None,
            claim: None,
            secret: None,
            places: Places::default(),
            is_cleared: true,
            callbacks: Arc::new(Offline::default()),
        }
    }

    /// The PV's name.
    pub fn name(&self) -> &str {
        self.pv.metadata.name.as_deref().unwrap_or_default()
    }

    /// The whole PV, as a live read just showed it. It may have been written by another release,
    /// another implementation or an administrator, so check its source.
    pub fn pv(&self) -> &PersistentVolume {
        &self.pv
    }

    /// The CSI handle, in-tree volume id or path of the PV's source, if its kind has one.
    pub fn storage_id(&self) -> Option<&str> {
        self.pv.spec.as_ref().and_then(storage_id)
    }

    /// The PV's class, if that still exists and names this provisioner.
    pub fn class(&self) -> Option<&Class> {
        self.class.as_deref()
    }

    /// During [`refresh`](crate::Provisioner::refresh), the PV's VolumeAttributesClass, if that
    /// still exists and names this driver.
    pub fn attributes_class(&self) -> Option<&AttributesClass> {
        self.attributes_class.as_ref()
    }

    /// During [`refresh`](crate::Provisioner::refresh), the PV's claim with its
    /// [listed](crate::Capabilities::claim_labels) labels and annotations, if the claim still exists
    /// and the backend lists any.
    pub fn claim(&self) -> Option<&Claim> {
        self.claim.as_deref()
    }

    /// During [`refresh`](crate::Provisioner::refresh), notes on the PV what is about to be done.
    /// The refresh is then repeated until it has succeeded, even if its cause is undone.
    pub async fn save_annotation(&self, key: &str, value: &str) -> Result<(), Error> {
        self.callbacks.annotate(key, value).await
    }

    /// The secret that the PV names for this operation, or else the provisioner secret that it was
    /// made with, if any.
    pub fn secret(&self) -> Option<&Secret> {
        self.secret.as_ref()
    }

    /// Checks that this process still leads and, during `delete`, that a live read shows the storage
    /// still to be deleted. Call it after a long wait, just before changing anything.
    pub async fn confirm(&self) -> Result<(), Error> {
        self.callbacks.confirm().await
    }

    /// Leave to destroy the storage. Only [`delete`](crate::Provisioner::delete) gets it.
    pub fn clearance(&self) -> Result<Clearance, Error> {
        let storage_id = self.storage_id().filter(|_| self.is_cleared).map(Into::into);
        let storage_id = storage_id
            .ok_or_else(|| Error::invalid("the PV names no storage that is to be deleted"))?;
        Ok(Clearance { storage_id, callbacks: self.callbacks.clone() })
    }

    /// Call it when the storage is not found, before taking that for a success.
    ///
    /// It fails while it is unknown whether calls go to the [`Place`](crate::Place) that the PV
    /// records. If the PV records none, it succeeds and puts a Warning on it.
    pub fn confirm_absence(&self) -> Result<(), Error> {
        if self.places.whereabouts() == Whereabouts::Unrecorded {
            let message = format!(
                "{} was not found in {}, and is taken to be gone. The PV does not record all of \
                 where it was made: if that was elsewhere, it is still there",
                self.storage_id().unwrap_or("The storage"),
                self.places.current
            );
            self.warn("StorageNotFound", &message);
        }
        self.places.check_absence()
    }

    /// Puts a Normal event on the PV, or on the claim or attachment being served, in the background.
    pub fn inform(&self, reason: &str, message: &str) {
        self.callbacks.report(Severity::Normal, reason, message);
    }

    /// Like [`inform`](Self::inform), with a Warning.
    pub fn warn(&self, reason: &str, message: &str) {
        self.callbacks.report(Severity::Warning, reason, message);
    }
}

impl fmt::Debug for ProvisionedVolume {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("ProvisionedVolume").field(&self.pv).finish()
    }
}
