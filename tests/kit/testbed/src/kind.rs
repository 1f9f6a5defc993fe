//! The kinds of object that tests handle.

/// A kind of Kubernetes object.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    pub(crate) api_version: &'static str,
    pub(crate) name: &'static str,
    pub(crate) plural: &'static str,
    pub(crate) is_namespaced: bool,
}

macro_rules! kinds {
    ($($constant:ident = $api_version:literal $name:literal $plural:literal $is_namespaced:literal,)*) => {
        impl Kind {$(
            #[doc = concat!("`", $name, "`")]
            pub const $constant: Self =
                Self { api_version: $api_version, name: $name, plural: $plural, is_namespaced: $is_namespaced };
        )*}
    };
}

kinds! {
    ADMISSION_POLICY = "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "validatingadmissionpolicies" false,
    ADMISSION_POLICY_BINDING = "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicyBinding" "validatingadmissionpolicybindings" false,
    ATTACHMENT = "storage.k8s.io/v1" "VolumeAttachment" "volumeattachments" false,
    ATTRIBUTES_CLASS = "storage.k8s.io/v1" "VolumeAttributesClass" "volumeattributesclasses" false,
    BETA_ATTRIBUTES_CLASS = "storage.k8s.io/v1beta1" "VolumeAttributesClass" "volumeattributesclasses" false,
    CLAIM = "v1" "PersistentVolumeClaim" "persistentvolumeclaims" true,
    CLASS = "storage.k8s.io/v1" "StorageClass" "storageclasses" false,
    CLUSTER_ROLE = "rbac.authorization.k8s.io/v1" "ClusterRole" "clusterroles" false,
    CLUSTER_ROLE_BINDING = "rbac.authorization.k8s.io/v1" "ClusterRoleBinding" "clusterrolebindings" false,
    CONFIG_MAP = "v1" "ConfigMap" "configmaps" true,
    CSI_DRIVER = "storage.k8s.io/v1" "CSIDriver" "csidrivers" false,
    CSI_NODE = "storage.k8s.io/v1" "CSINode" "csinodes" false,
    DEFINITION = "apiextensions.k8s.io/v1" "CustomResourceDefinition" "customresourcedefinitions" false,
    DEPLOYMENT = "apps/v1" "Deployment" "deployments" true,
    DISRUPTION_BUDGET = "policy/v1" "PodDisruptionBudget" "poddisruptionbudgets" true,
    EVENT = "v1" "Event" "events" true,
    GROUP_SNAPSHOT = "groupsnapshot.storage.k8s.io/v1" "VolumeGroupSnapshot" "volumegroupsnapshots" true,
    GROUP_SNAPSHOT_CLASS = "groupsnapshot.storage.k8s.io/v1" "VolumeGroupSnapshotClass" "volumegroupsnapshotclasses" false,
    GROUP_SNAPSHOT_CONTENT = "groupsnapshot.storage.k8s.io/v1" "VolumeGroupSnapshotContent" "volumegroupsnapshotcontents" false,
    LEASE = "coordination.k8s.io/v1" "Lease" "leases" true,
    MUTATING_WEBHOOK = "admissionregistration.k8s.io/v1" "MutatingWebhookConfiguration" "mutatingwebhookconfigurations" false,
    NAMESPACE = "v1" "Namespace" "namespaces" false,
    NODE = "v1" "Node" "nodes" false,
    POD = "v1" "Pod" "pods" true,
    SECRET = "v1" "Secret" "secrets" true,
    SERVICE_ACCOUNT = "v1" "ServiceAccount" "serviceaccounts" true,
    SNAPSHOT = "snapshot.storage.k8s.io/v1" "VolumeSnapshot" "volumesnapshots" true,
    SNAPSHOT_CLASS = "snapshot.storage.k8s.io/v1" "VolumeSnapshotClass" "volumesnapshotclasses" false,
    SNAPSHOT_CONTENT = "snapshot.storage.k8s.io/v1" "VolumeSnapshotContent" "volumesnapshotcontents" false,
    STORAGE_CAPACITY = "storage.k8s.io/v1" "CSIStorageCapacity" "csistoragecapacities" true,
    VOLUME = "v1" "PersistentVolume" "persistentvolumes" false,
}

impl Kind {
    /// One of the three group snapshot kinds, as a cluster with older definitions serves it.
    #[must_use]
    pub fn v1beta2(self) -> Self {
        assert!(self.name.starts_with("VolumeGroupSnapshot"), "{} has no v1beta2", self.name);
        Self { api_version: "groupsnapshot.storage.k8s.io/v1beta2", ..self }
    }

    pub(crate) fn path(self, namespace: &str) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let scope =
            if self.is_namespaced { format!("namespaces/{namespace}/") } else { String::new() };
        format!("/{root}/{}/{scope}{}", self.api_version, self.plural)
    }
}
