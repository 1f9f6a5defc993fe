//! What a backend is told about a claim.

use std::{
    collections::BTreeMap,
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use k8s_openapi::api::{core::v1::PersistentVolumeClaim, storage::v1::StorageClass};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    AttributesClass, Checkpoint, ClaimKeys, Class, CsiSettings, Error, Offline, Places, Provenance,
    RequestCallbacks, Secret, Topology, Verdict,
};
use crate::{
    cluster::{Severity, Subject},
    keys, quantity,
};

/// The claim that a volume is for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Claim {
    /// The claim's namespace.
    pub namespace: String,
    /// The claim's name, which its owner chose.
    pub name: String,
    /// The claim's UID.
    pub uid: String,
    /// The least size that will do, in bytes.
    pub bytes: u64,
    /// The greatest size that will do, if the claim sets a limit.
    pub limit_bytes: Option<u64>,
    /// Access modes as Kubernetes spells them, such as `ReadWriteOnce`.
    pub access_modes: Vec<String>,
    /// File system or raw block device.
    pub volume_mode: VolumeMode,
    /// Empty without [`claim_metadata`](crate::Capabilities::claim_metadata) or
    /// [`claim_labels`](crate::Capabilities::claim_labels). The claim's owner writes these: never
    /// let them decide which existing storage is used.
    pub untrusted_labels: BTreeMap<String, String>,
    /// As [`untrusted_labels`](Self::untrusted_labels).
    pub untrusted_annotations: BTreeMap<String, String>,
}

impl Claim {
    /// With no labels or annotations.
    pub(crate) fn new(claim: &PersistentVolumeClaim) -> Result<Self, Error> {
        let spec = claim.spec.clone().unwrap_or_default();
        let resources = spec.resources.unwrap_or_default();
        let storage = |amounts: Option<BTreeMap<String, _>>| {
            let amount = amounts.unwrap_or_default().remove("storage");
            amount.as_ref().map(quantity::to_bytes).transpose().map_err(Error::invalid)
        };
        Ok(Self {
            namespace: claim.metadata.namespace.clone().unwrap_or_default(),
            name: claim.metadata.name.clone().unwrap_or_default(),
            uid: claim.metadata.uid.clone().unwrap_or_default(),
            bytes: storage(resources.requests)?
                .ok_or_else(|| Error::invalid("the claim requests no storage"))?,
            limit_bytes: storage(resources.limits)?,
            access_modes: spec.access_modes.unwrap_or_default(),
            volume_mode: VolumeMode::from_spec(spec.volume_mode.as_deref()),
            ..Self::default()
        })
    }

    pub(crate) fn include(&mut self, keys: &ClaimKeys, claim: &PersistentVolumeClaim) {
        [self.untrusted_labels, self.untrusted_annotations] = keys.pick(&claim.metadata);
    }

    pub(crate) fn subject(&self) -> Subject {
        Subject::claim(&self.namespace, &self.name, &self.uid)
    }
}

/// How a pod sees a volume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum VolumeMode {
    /// As a mounted directory.
    #[default]
    Filesystem,
    /// As a raw device.
    Block,
}

impl VolumeMode {
    pub(crate) fn from_spec(mode: Option<&str>) -> Self {
        if mode == Some("Block") { Self::Block } else { Self::Filesystem }
    }
}

/// The node that the scheduler chose for the claim's pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Node {
    /// The node's name.
    pub name: String,
    /// Empty without [`node_labels`](crate::Capabilities::node_labels).
    pub labels: BTreeMap<String, String>,
    /// Empty without [`node_annotations`](crate::Capabilities::node_annotations).
    pub annotations: BTreeMap<String, String>,
}

/// What the new volume must contain. It has been checked to be ready, of this driver, in the
/// claim's own namespace and, unless the backend [checks that](crate::Capabilities::checks_restore_size),
/// no larger than the request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind")]
#[non_exhaustive]
pub enum DataSource {
    /// The contents of a VolumeSnapshot.
    #[non_exhaustive]
    Snapshot {
        /// The VolumeSnapshot's name.
        name: String,
        /// The backend's id for the snapshot.
        handle: String,
    },
    /// A copy of another claim's volume.
    #[non_exhaustive]
    Clone {
        /// The other claim's name.
        name: String,
        /// The backend's id for that volume: its CSI handle, or its path.
        handle: String,
    },
}

/// A request as the journal keeps it. Its serialised form is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Intent {
    pub volume_name: String,
    pub generation: u32,
    pub claim: Claim,
    pub class: Arc<Class>,
    pub csi: CsiSettings,
    pub node: Option<Node>,
    pub topologies: Vec<Topology>,
    /// How many earlier requests were told to try somewhere else, when no node was selected.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub skipped: u32,
    pub source: Option<DataSource>,
    pub attributes: Option<AttributesClass>,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Intent {
    /// The part that follows from the claim and class alone.
    pub(crate) fn new(class: Arc<Class>, claim: &PersistentVolumeClaim) -> Result<Self, Error> {
        let volume_name = keys::volume_name(claim.metadata.uid.as_deref().unwrap_or_default());
        Ok(Self {
            csi: class.csi_settings(&volume_name, &claim.metadata)?,
            volume_name,
            claim: Claim::new(claim)?,
            class,
            ..Self::default()
        })
    }

    pub(crate) fn include_claim_metadata(&mut self, claim: &PersistentVolumeClaim) {
        self.claim.untrusted_labels = claim.metadata.labels.clone().unwrap_or_default();
        self.claim.untrusted_annotations =
            keys::own_annotations(claim.metadata.annotations.clone());
    }
}

/// One volume to make, as [`provision`](crate::Provisioner::provision) and
/// [`abandon`](crate::Provisioner::abandon) get it.
pub struct ProvisionRequest {
    pub(crate) intent: Arc<Intent>,
    pub(crate) created: SystemTime,
    pub(crate) is_replay: bool,
    pub(crate) is_first: bool,
    pub(crate) secret: Option<Secret>,
    pub(crate) places: Places,
    pub(crate) checkpoint: Mutex<Checkpoint>,
    pub(crate) callbacks: Arc<dyn RequestCallbacks>,
}

impl ProvisionRequest {
    /// The most bytes that a [`Checkpoint`] may hold.
    pub const CHECKPOINT_LIMIT: usize = 4096;

    /// A bare request with no cluster behind it. It has all of the claim's labels and annotations,
    /// whatever the backend's capabilities, so test with a [`Harness`](crate::testing::Harness).
    pub fn offline(class: StorageClass, claim: &PersistentVolumeClaim) -> Result<Self, Error> {
        Self::hosted_offline(class, claim, Arc::default())
    }

    pub(crate) fn hosted_offline(
        class: StorageClass,
        claim: &PersistentVolumeClaim,
        callbacks: Arc<Offline>,
    ) -> Result<Self, Error> {
        let mut intent = Intent::new(Arc::new(class.into()), claim)?;
        intent.include_claim_metadata(claim);
        Ok(Self {
            intent: Arc::new(intent),
            created: SystemTime::now(),
            is_replay: false,
            is_first: true,
            secret: None,
            places: Places::default(),
            checkpoint: Mutex::default(),
            callbacks,
        })
    }

    /// The name of the PV to be, `pvc-<claim UID>`. No other claim ever has it, so it is the
    /// right thing to name or tag storage by.
    pub fn volume_name(&self) -> &str {
        &self.intent.volume_name
    }

    /// Counts earlier requests for this claim that ended without a PV after they saved a
    /// checkpoint or may have made something. Mix it into idempotency tokens. Between requests it
    /// is kept in memory only, so after a restart a spent token can come up again.
    pub fn generation(&self) -> u32 {
        self.intent.generation
    }

    /// When the request was first made.
    pub fn created(&self) -> SystemTime {
        self.created
    }

    /// Whether the request began before storage of this creation time. If such storage bears the
    /// request's name, the request [made](Provenance::Made) it.
    pub fn predates(&self, storage_created: SystemTime) -> bool {
        self.created <= storage_created
    }

    /// Whether storage of this creation time is over an hour older than the request, and so must
    /// not be removed as unused. Younger storage may hold data too: see
    /// [`may_remove`](Self::may_remove).
    pub fn is_long_after(&self, storage_created: SystemTime) -> bool {
        self.created
            .duration_since(storage_created)
            .is_ok_and(|lead| lead > Duration::from_hours(1))
    }

    /// Whether an earlier call with this request may have made something.
    pub fn is_replay(&self) -> bool {
        self.is_replay
    }

    /// Whether this is the first call that anyone has made for the claim: it was handed off during
    /// this leader's term, and nothing has been made for it since. A search for what another
    /// controller, or an earlier request, left behind can then be spared.
    pub fn is_first(&self) -> bool {
        self.is_first
    }

    /// Whether the journal records the [`Place`](crate::Place) where this request began. If so the
    /// framework compares places itself, and the backend must not guess at one from the topology.
    pub fn records_place(&self) -> bool {
        !self.places.made.is_empty()
    }

    /// The claim.
    pub fn claim(&self) -> &Claim {
        &self.intent.claim
    }

    /// The class, as it was when the request was first made.
    pub fn class(&self) -> &Class {
        &self.intent.class
    }

    /// The file system that the class asks for. The framework writes it into a CSI source that
    /// names none.
    pub fn fs_type(&self) -> Option<&str> {
        self.intent.csi.fs_type.as_deref()
    }

    /// The selected node, if any.
    pub fn node(&self) -> Option<&Node> {
        self.intent.node.as_ref()
    }

    /// Where the volume may be made, best first: the selected node's topology alone, or else up to
    /// 64 that the class allows, in an order that spreads a StatefulSet's claims. Empty unless the
    /// backend has [`topology_keys`](crate::Capabilities::topology_keys) or
    /// [`csi_topology`](crate::Capabilities::csi_topology).
    pub fn topologies(&self) -> &[Topology] {
        &self.intent.topologies
    }

    /// Orders candidates of the backend's own as [`topologies`](Self::topologies) are ordered.
    pub fn spread(&self, candidates: Vec<Topology>) -> Vec<Topology> {
        super::spread(candidates, &self.intent.claim.name, self.intent.skipped)
    }

    /// What the volume must contain. Only ever a kind that the backend opted in to.
    pub fn source(&self) -> Option<&DataSource> {
        self.intent.source.as_ref()
    }

    /// The claim's VolumeAttributesClass, if the backend opted in.
    pub fn attributes_class(&self) -> Option<&AttributesClass> {
        self.intent.attributes.as_ref()
    }

    /// The provisioner secret, if the class names one.
    pub fn secret(&self) -> Option<&Secret> {
        self.secret.as_ref()
    }

    /// The checkpoint as last saved, by this call or an earlier one with the same request.
    pub fn checkpoint(&self) -> Checkpoint {
        self.checkpoint.lock().clone()
    }

    /// Changes the checkpoint, and returns once that is durable.
    ///
    /// Fails, as [`Unknown`](crate::ErrorKind::Unknown), beyond [`Self::CHECKPOINT_LIMIT`].
    pub async fn save_checkpoint(&self, change: impl FnOnce(&mut Checkpoint)) -> Result<(), Error> {
        self.save_checkpoint_within(Duration::ZERO, change).await
    }

    /// Like [`save_checkpoint`](Self::save_checkpoint), for a backend that has to wait anyway, as
    /// for new storage to become ready. In a burst the write waits up to `patience` for other
    /// claims' checkpoints, which spares the API server a write for each.
    pub async fn save_checkpoint_within(
        &self,
        patience: Duration,
        change: impl FnOnce(&mut Checkpoint),
    ) -> Result<(), Error> {
        let durable = {
            let mut saved = self.checkpoint.lock();
            let mut checkpoint = saved.clone();
            change(&mut checkpoint);
            let parts = [&checkpoint.storage_id, &checkpoint.data, &checkpoint.reserved];
            let size: usize = parts.into_iter().flatten().map(String::len).sum();
            if size > Self::CHECKPOINT_LIMIT {
                return Err(Error::unknown(format!("a checkpoint of {size} bytes is too large")));
            }
            saved.clone_from(&checkpoint);
            self.callbacks.save(checkpoint, patience)
        };
        durable.await
    }

    /// Keeps other claims off storage whose name they could have too, such as a path from a pattern.
    /// Call it in `provision` before you look for the storage or make anything, and pass its error on.
    ///
    /// Without it, a claim can adopt the folder of an earlier claim of its name just before that
    /// claim's `delete` or `abandon` removes it. The id is the path or handle that the PV will have,
    /// and a path includes what is inside it. A request has one reservation, which outlasts a restart
    /// and ends once the request has its PV or is given up. Until then no other PV's deletion removes
    /// the storage.
    ///
    /// # Errors
    /// [`Error::not_started`], while another request has reserved the storage or a PV of this
    /// provisioner names it. A Released PV that retains its storage is no obstacle. The PVs are
    /// listed to find out, once for all the requests that ask at the same time.
    pub async fn reserve(&self, storage_id: &str) -> Result<(), Error> {
        if self.checkpoint.lock().reserved.as_deref() == Some(storage_id) {
            return Ok(());
        }
        let _provisional = self.callbacks.reserve(storage_id).await?;
        self.save_checkpoint(|checkpoint| checkpoint.reserved = Some(storage_id.into())).await
    }

    /// Records that this request is about to make storage that you have just seen not to exist, and
    /// returns once that is durable. Do not call it for storage that you found.
    ///
    /// It is for storage whose name another claim may have had, such as a path from a pattern, and
    /// follows [`reserve`](Self::reserve). [`made`](Self::made) then tells `abandon` what it may remove.
    /// The id is the path or handle that the PV will have, and becomes the [`Checkpoint::storage_id`].
    pub async fn will_make(&self, storage_id: &str) -> Result<(), Error> {
        self.save_checkpoint(|checkpoint| {
            checkpoint.storage_id = Some(storage_id.into());
            checkpoint.made = Some(storage_id.into());
        })
        .await?;
        self.vouch(storage_id, Provenance::Made);
        Ok(())
    }

    /// What a call with this request last passed to [`will_make`](Self::will_make), even before a
    /// restart. With `None`, any storage that the request has met was there before it.
    pub fn made(&self) -> Option<String> {
        self.checkpoint.lock().made.clone()
    }

    /// Checks that this process still leads. During `provision` it also checks that the claim
    /// still wants the volume and that calls go to the [`Place`](crate::Place) where earlier ones
    /// went; during `abandon`, that the storage may still be removed. Call it after a long wait,
    /// just before changing anything.
    ///
    /// The error promises that nothing was made, so pass it on only if that is true.
    pub async fn confirm(&self) -> Result<(), Error> {
        self.callbacks.confirm().await
    }

    /// Completes when the claim no longer wants this volume. A `provision` that waits for long
    /// can race it, and return [`Error::unknown`] to have the request abandoned at once.
    pub async fn withdrawn(&self) {
        self.callbacks.withdrawn().await;
    }

    /// Whether any PV, of any name, has this CSI handle or in-tree volume id, or a path at or
    /// below this one. The answer comes from a listing begun after the question.
    pub async fn is_held(&self, storage_id: &str) -> Result<bool, Error> {
        self.callbacks.is_held(storage_id).await
    }

    /// Tells the framework why this storage holds no data. That is remembered for the rest of the
    /// request, but not across a change of leader.
    pub fn vouch(&self, storage_id: &str, provenance: Provenance) {
        self.callbacks.vouch(storage_id, provenance);
    }

    /// Asks whether storage that was found for this request may be removed.
    ///
    /// After a restore of etcd a claim can look unbound although its volume is full of data. So
    /// the answer is to keep it, unless no PV or VolumeAttachment names it and:
    ///
    /// - it was [vouched](Self::vouch) for as never usable; or
    /// - it is the [`Checkpoint::storage_id`], was vouched for as made, and this process has led
    ///   since the request began; or
    /// - it is the [`Checkpoint::storage_id`] of a former leader's request whose claim has been
    ///   deleted under policy Delete.
    ///
    /// Whether a machine has it attached without Kubernetes knowing is the backend's to check.
    pub async fn may_remove(&self, storage_id: &str) -> Result<Verdict, Error> {
        self.callbacks.clone().may_remove(storage_id).await
    }

    /// Leaves storage to an operator that was found beside the claim's own and has to be kept, such
    /// as a duplicate. Unless a PV holds it, it gets one unresolved journal entry, which is durable
    /// on return. The request goes on.
    pub async fn leave_unresolved(&self, storage_id: &str, reason: &str) -> Result<(), Error> {
        self.callbacks.leave_unresolved(storage_id, reason).await
    }

    /// Puts a Normal event on the claim, in the background.
    pub fn inform(&self, reason: &str, message: &str) {
        self.callbacks.report(Severity::Normal, reason, message);
    }

    /// Puts a Warning event on the claim, in the background.
    pub fn warn(&self, reason: &str, message: &str) {
        self.callbacks.report(Severity::Warning, reason, message);
    }
}

impl fmt::Debug for ProvisionRequest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("ProvisionRequest").field(&self.intent).finish()
    }
}
