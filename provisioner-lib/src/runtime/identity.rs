//! The names by which this controller knows what is its own.

use std::sync::Arc;

use k8s_openapi::{
    api::{core::v1::PersistentVolumeSpec, storage::v1::StorageClass},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use super::own_node::OwnNode;
use crate::{Class, cluster::annotation, keys};

#[derive(Default)]
pub(crate) struct Identity {
    pub name: String,
    pub additional_names: Vec<String>,
    pub csi_driver: Option<String>,
    pub host_attribute: Option<String>,
    /// Set if the backend refreshes its volumes.
    pub revision: Option<String>,
    /// Set if there is an instance on each node.
    pub node: Option<OwnNode>,
}

impl Identity {
    /// Whether classes and PVs with this provisioner are ours.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.additional_names.iter().any(|other| other == name)
    }

    /// The name that CSI objects know the backend by.
    pub(crate) fn driver(&self) -> &str {
        self.csi_driver.as_deref().unwrap_or(&self.name)
    }

    /// Whether the backend can work on a volume or snapshot of this driver or provisioner.
    pub(crate) fn drives(&self, owner: &str) -> bool {
        self.csi_driver.as_ref().map_or_else(|| self.answers_to(owner), |driver| driver == owner)
    }

    pub(crate) fn own_class(&self, class: StorageClass) -> Option<Arc<Class>> {
        self.answers_to(&class.provisioner).then(|| Arc::new(class.into()))
    }

    /// Whether our backend wrote the PV's source. A copy made by hand may keep the annotation, but
    /// is not named after its claim.
    pub(crate) fn wrote(&self, pv: &ObjectMeta, spec: &PersistentVolumeSpec) -> bool {
        let claim = spec.claim_ref.as_ref().and_then(|claim| claim.uid.as_deref());
        annotation(pv, keys::PROVISIONED_BY).is_some_and(|name| self.answers_to(name))
            && claim.is_some_and(|uid| pv.name == Some(keys::volume_name(uid)))
    }

    /// The storage that a PV mounts by a host name, which need not be that of its handle.
    pub(crate) fn hosted_storage<'a>(&self, spec: &'a PersistentVolumeSpec) -> Option<&'a str> {
        let attributes = spec.csi.as_ref()?.volume_attributes.as_ref()?;
        attributes.get(self.host_attribute.as_ref()?)?.split('.').next()
    }

    /// Whether the PV is ours to reclaim.
    pub(crate) fn owns_volume(&self, pv: &ObjectMeta, spec: &PersistentVolumeSpec) -> bool {
        let migrated_to = annotation(pv, keys::MIGRATED_TO);
        let owners = match (annotation(pv, keys::PROVISIONED_BY), &spec.csi) {
            (Some(provisioner), _) => [Some(provisioner), migrated_to],
            (None, Some(csi)) => [Some(csi.driver.as_str()), None],
            (None, None) => [migrated_to, None],
        };
        owners.into_iter().flatten().any(|owner| self.answers_to(owner)) && self.reaches(spec)
    }

    fn reaches(&self, spec: &PersistentVolumeSpec) -> bool {
        self.node.as_ref().is_none_or(|node| node.has(spec))
    }

    /// Whether a claim with this selected node is another instance's.
    pub(crate) fn is_other_node(&self, selected: &str) -> bool {
        self.node.as_ref().is_some_and(|node| node.name != selected)
    }

    /// Whether the backend can change the PV's storage. `None` for a static in-tree PV, which
    /// nothing but its claim routes to a CSI driver.
    pub(crate) fn drives_volume(
        &self,
        pv: &ObjectMeta,
        spec: &PersistentVolumeSpec,
    ) -> Option<bool> {
        match (&spec.csi, annotation(pv, keys::PROVISIONED_BY)) {
            _ if !self.reaches(spec) => Some(false),
            (Some(csi), provisioner) if self.csi_driver.is_some() || provisioner.is_none() => {
                Some(self.drives(&csi.driver))
            }
            (_, Some(provisioner)) => Some(
                self.answers_to(provisioner)
                    || annotation(pv, keys::MIGRATED_TO) == Some(self.driver()),
            ),
            (_, None) => self.csi_driver.is_none().then_some(false),
        }
    }
}
