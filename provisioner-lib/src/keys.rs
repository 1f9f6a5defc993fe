//! Names that Kubernetes and the Go provisioners agree on.

use std::collections::BTreeMap;

pub(crate) const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
pub(crate) const STORAGE_PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
pub(crate) const BETA_STORAGE_PROVISIONER: &str = "volume.beta.kubernetes.io/storage-provisioner";
pub(crate) const BETA_STORAGE_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
pub(crate) const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";

pub(crate) const STORAGE_RESIZER: &str = "volume.kubernetes.io/storage-resizer";
pub(crate) const NODE_EXPANSION_NOT_REQUIRED: &str =
    "volume.kubernetes.io/node-expansion-not-required";
pub(crate) const PRE_RESIZE_CAPACITY: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";
pub(crate) const NODE_ID: &str = "csi.alpha.kubernetes.io/node-id";

pub(crate) const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
pub(crate) const MIGRATED_TO: &str = "pv.kubernetes.io/migrated-to";
pub(crate) const DELETION_SECRET_NAME: &str =
    "volume.kubernetes.io/provisioner-deletion-secret-name";
pub(crate) const DELETION_SECRET_NAMESPACE: &str =
    "volume.kubernetes.io/provisioner-deletion-secret-namespace";
pub(crate) const MODIFY_SECRET_NAME: &str = "volume.kubernetes.io/controller-modify-secret-name";
pub(crate) const MODIFY_SECRET_NAMESPACE: &str =
    "volume.kubernetes.io/controller-modify-secret-namespace";
pub(crate) const CSI_PROVISIONER_IDENTITY: &str = "storage.kubernetes.io/csiProvisionerIdentity";
pub(crate) const ALLOW_VOLUME_MODE_CHANGE: &str =
    "snapshot.storage.kubernetes.io/allow-volume-mode-change";

pub(crate) const VOLUME_FINALIZER: &str = "external-provisioner.volume.kubernetes.io/finalizer";
/// What the attacher's finalizer begins with. The driver's name follows.
pub(crate) const ATTACHER_FINALIZERS: &str = "external-attacher/";
pub(crate) const CLONE_FINALIZER: &str = "provisioner.storage.kubernetes.io/cloning-protection";
pub(crate) const SNAPSHOT_FINALIZER: &str =
    "provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection";

/// Our own: the revision that a PV was last refreshed to.
pub(crate) const REVISION: &str = "provisioner-lib/revision";
/// Our own: a digest of the claim's listed labels and annotations, as a PV last took them in.
pub(crate) const CLAIM_REVISION: &str = "provisioner-lib/claim-revision";
/// Our own: the [`Place`](crate::Place) in which a PV's storage, or a content's snapshot, was made.
pub(crate) const PLACE: &str = "provisioner-lib/place";
/// Our own: a time that is written before a deletion only to see the write come back on the watch.
pub(crate) const WATCH_CHECK: &str = "provisioner-lib/watch-check";

/// Our own: what a VolumeAttachment remembers of its PV.
pub(crate) const ATTACHED_VOLUME: &str = "provisioner-lib/volume";

/// Our own: while a content has it, calls may have made snapshots that the content does not name.
/// Its value is a time, for people to read.
pub(crate) const UNSETTLED: &str = "provisioner-lib/unsettled";

/// Our own: the backend has finished the content's snapshots, which are still pending.
pub(crate) const FINISHED: &str = "provisioner-lib/finished";

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(crate) fn volume_name(claim_uid: &str) -> String {
    format!("pvc-{claim_uid}")
}

/// An object's annotations, less the copy of the whole object that kubectl keeps among them.
pub(crate) fn own_annotations(
    annotations: Option<BTreeMap<String, String>>,
) -> BTreeMap<String, String> {
    let mut annotations = annotations.unwrap_or_default();
    annotations.remove(LAST_APPLIED);
    annotations
}
