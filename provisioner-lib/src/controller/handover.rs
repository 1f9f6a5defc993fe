//! An existing PV as a backend gets it: with its class and its secret, and only in its own place.

use std::sync::Arc;

use k8s_openapi::{
    api::core::v1::{PersistentVolume, SecretReference},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use super::{Context, failure::Failure};
use crate::{
    Class, Error, Place, ProvisionedVolume,
    cluster::annotation,
    keys,
    provisioner::{Callbacks, Places, SecretUse},
};

impl Context {
    /// The secret is the first that the PV names for one of `uses`, or else the provisioner
    /// secret, whose credentials are known to reach the storage.
    pub async fn hand_over(
        &self,
        pv: PersistentVolume,
        uses: &[SecretUse],
        host: impl Callbacks + 'static,
    ) -> Result<ProvisionedVolume, Failure> {
        let class = self.class(class_name(&pv)).await?.flatten();
        let reference = match uses.iter().find_map(|purpose| named_secret(&pv, *purpose)) {
            Some(reference) => Some(reference),
            None => provisioner_secret(&pv, class.as_deref())?,
        };
        let secret = self.secret(reference.as_ref()).await?;
        let current = self.backend.place(secret.as_ref()).await?;
        let places = Places { made: Place::of(&pv), current };
        places.check_reach()?;
        Ok(ProvisionedVolume {
            pv,
            class,
            attributes_class: None,
            secret,
            places,
            is_cleared: false,
            callbacks: Arc::new(host),
        })
    }
}

pub fn class_name(pv: &PersistentVolume) -> &str {
    let named = pv.spec.as_ref().and_then(|spec| spec.storage_class_name.as_deref());
    annotation(&pv.metadata, keys::BETA_STORAGE_CLASS).or(named).unwrap_or_default()
}

fn named_secret(pv: &PersistentVolume, purpose: SecretUse) -> Option<SecretReference> {
    let annotated = |keys: [&str; 2]| {
        let [name, namespace] = keys.map(|key| annotation(&pv.metadata, key).map(Into::into));
        name.is_some().then_some(SecretReference { name, namespace })
    };
    let csi = pv.spec.as_ref().and_then(|spec| spec.csi.as_ref());
    match purpose {
        SecretUse::Provisioner => {
            annotated([keys::DELETION_SECRET_NAME, keys::DELETION_SECRET_NAMESPACE])
        }
        SecretUse::ControllerModify => {
            annotated([keys::MODIFY_SECRET_NAME, keys::MODIFY_SECRET_NAMESPACE])
        }
        SecretUse::ControllerPublish => csi?.controller_publish_secret_ref.clone(),
        SecretUse::ControllerExpand => csi?.controller_expand_secret_ref.clone(),
        SecretUse::NodeStage | SecretUse::NodePublish | SecretUse::NodeExpand => None,
    }
}

/// The PV's annotations name the secret, or by being empty say that there is none. Only a PV
/// without them falls back on its class.
fn provisioner_secret(
    pv: &PersistentVolume,
    class: Option<&Class>,
) -> Result<Option<SecretReference>, Error> {
    let is_annotated = pv
        .metadata
        .annotations
        .as_ref()
        .is_some_and(|all| all.contains_key(keys::DELETION_SECRET_NAME));
    let Some(class) = class.filter(|_| !is_annotated) else {
        return Ok(named_secret(pv, SecretUse::Provisioner));
    };
    let claim = pv.spec.as_ref().and_then(|spec| spec.claim_ref.clone()).unwrap_or_default();
    let claim = ObjectMeta { namespace: claim.namespace, name: claim.name, ..Default::default() };
    class.secret(SecretUse::Provisioner, pv.metadata.name.as_deref().unwrap_or_default(), &claim)
}
