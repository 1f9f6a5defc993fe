//! Reading what a backend call needs: classes, secrets, and a PV with both.

use std::sync::Arc;

use k8s_openapi::{
    api::core::v1::{PersistentVolume, Secret as SecretObject, SecretReference},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};

use super::{
    failure::{Failure, Reason},
    handles::Runtime,
    stores::volume_class,
};
use crate::{
    AttributesClass, Class, Error, Place, ProvisionedVolume, Secret,
    cluster::{
        ApiError, Cluster, annotation,
        kinds::{Attributes, BetaAttributes, ClassObject},
    },
    keys,
    provisioner::{Callbacks, Places, SecretUse},
};

impl Runtime {
    /// `None` if there is no such class, and `Some(None)` if it is another provisioner's.
    pub(crate) async fn class(&self, name: &str) -> Result<Option<Option<Arc<Class>>>, ApiError> {
        match self.stores.classes.get(name) {
            Some(class) => Ok(Some(class)),
            // A class and its claim are often applied together, and their watches race.
            None => {
                Ok(self.cluster.get(None, name).await?.map(|class| self.identity.own_class(class)))
            }
        }
    }

    pub(crate) async fn attributes_class(&self, name: &str) -> Result<AttributesClass, Failure> {
        let fault = |reason: Reason, problem: &str| {
            reason.because(format!("the VolumeAttributesClass {name} {problem}"))
        };
        let class = match self.cluster.get::<ClassObject<Attributes>>(None, name).await? {
            Some(class) => Some((class.driver, class.parameters)),
            // Before Kubernetes 1.34 only this version is served.
            None => (self.cluster.get::<ClassObject<BetaAttributes>>(None, name).await?)
                .map(|class| (class.driver, class.parameters)),
        };
        let (owner, parameters) = class.ok_or_else(|| fault(Reason::Blocked, "does not exist"))?;
        let driver = self.identity.driver();
        if owner != driver {
            return Err(fault(Reason::Invalid, &format!("is for {owner}, not for {driver}")));
        }
        Ok(AttributesClass { name: name.into(), parameters })
    }

    pub(crate) async fn secret(
        &self,
        reference: Option<&SecretReference>,
    ) -> Result<Option<Secret>, Failure> {
        read_secret(&self.cluster, reference).await
    }

    /// An existing PV as a backend gets it, and only in its own place.
    ///
    /// The secret is the first that the PV names for one of `uses`, or else the provisioner
    /// secret, whose credentials are known to reach the storage.
    pub(crate) async fn load_volume(
        &self,
        pv: PersistentVolume,
        uses: &[SecretUse],
        callbacks: impl Callbacks + 'static,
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
            claim: None,
            secret,
            places,
            is_cleared: false,
            callbacks: Arc::new(callbacks),
        })
    }
}

/// Going on without the secret could address the wrong account, where a delete would find nothing
/// and pass for a success.
pub(crate) async fn read_secret(
    cluster: &Cluster,
    reference: Option<&SecretReference>,
) -> Result<Option<Secret>, Failure> {
    let Some(SecretReference { namespace: Some(namespace), name: Some(name) }) = reference else {
        return Ok(None);
    };
    let refuse =
        |problem: String| Reason::Secret.because(format!("secret {namespace}/{name}: {problem}"));
    let secret: Option<SecretObject> =
        cluster.get(Some(namespace), name).await.map_err(|error| {
            if error.is_refusal() && !error.is_passing() {
                refuse(error.to_string())
            } else {
                error.into()
            }
        })?;
    let data = secret.ok_or_else(|| refuse("not found".into()))?.data.unwrap_or_default();
    let text = data.into_iter().map(|(key, value)| match String::from_utf8(value.0) {
        Ok(value) => Ok((key, value)),
        Err(_) => Err(refuse(format!("the value of {key:?} is not UTF-8"))),
    });
    text.collect::<Result<std::collections::BTreeMap<_, _>, _>>().map(|data| Some(data.into()))
}

pub(crate) fn class_name(pv: &PersistentVolume) -> &str {
    volume_class(&pv.metadata, pv.spec.as_ref())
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
