//! What outlasts a term: settings, caches and connections.

use std::sync::{Arc, Weak};

use k8s_openapi::api::{
    core::v1::{Secret as SecretObject, SecretReference},
    storage::v1::{StorageClass, VolumeAttributesClass},
};
use parking_lot::Mutex;

use super::{
    backend::Backend,
    caches::Caches,
    failure::{Failure, Reason},
    identity::Identity,
    journal::Location,
    leader::Leader,
    queue::{Cause, Lane},
    storage::Holders,
};
use crate::{
    AttributesClass, Capabilities, Class, Options, Role, Secret,
    cluster::{ApiError, Cluster},
    events::Events,
    metrics::Metrics,
};

pub struct Context {
    pub identity: Identity,
    pub roles: Vec<Role>,
    pub options: Options,
    pub capabilities: Capabilities,
    pub journal_location: Location,
    /// Tells this process's CSI volumes from another's, as the sidecar's identity does.
    pub csi_identity: String,
    pub backend: Backend,
    pub cluster: Cluster,
    pub caches: Arc<Caches>,
    pub holders: Holders,
    pub events: Events,
    pub metrics: Metrics,
    /// The current term's. A standby has none, and so gathers no work.
    pub leader: Mutex<Weak<Leader>>,
}

impl Context {
    pub fn runs(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    pub fn wake(&self, lane: Lane, name: &str) {
        self.leader()
            .filter(|leader| leader.term_of(lane.role()).is_some())
            .inspect(|leader| leader.queue.wake(lane, name));
    }

    pub fn wake_dependants(&self, cause: &Cause) {
        self.leader().inspect(|leader| leader.queue.wake_dependants(cause));
    }

    pub fn leader(&self) -> Option<Arc<Leader>> {
        self.leader.lock().upgrade().filter(|leader| leader.term.is_current())
    }

    pub fn own_class(&self, class: StorageClass) -> Option<Arc<Class>> {
        self.identity.answers_to(&class.provisioner).then(|| Arc::new(class.into()))
    }

    /// `None` if there is no such class, and `Some(None)` if it is another provisioner's.
    pub async fn class(&self, name: &str) -> Result<Option<Option<Arc<Class>>>, ApiError> {
        match self.caches.classes.get(name) {
            Some(class) => Ok(Some(class)),
            // A class and its claim are often applied together, and their watches race.
            None => Ok(self.cluster.get(None, name).await?.map(|class| self.own_class(class))),
        }
    }

    pub async fn attributes_class(&self, name: &str) -> Result<AttributesClass, Failure> {
        let fault = |reason: Reason, problem: &str| {
            reason.because(format!("the VolumeAttributesClass {name} {problem}"))
        };
        let class: Option<VolumeAttributesClass> = self.cluster.get(None, name).await?;
        let class = class.ok_or_else(|| fault(Reason::Blocked, "does not exist"))?;
        let driver = self.identity.driver();
        if class.driver_name != driver {
            return Err(fault(
                Reason::Invalid,
                &format!("is for {}, not for {driver}", class.driver_name),
            ));
        }
        Ok(AttributesClass { name: name.into(), parameters: class.parameters.unwrap_or_default() })
    }

    /// Reads a secret. Going on without it could address the wrong account, where a
    /// delete would find nothing and pass for a success.
    pub async fn secret(
        &self,
        reference: Option<&SecretReference>,
    ) -> Result<Option<Secret>, Failure> {
        let Some(SecretReference { namespace: Some(namespace), name: Some(name) }) = reference
        else {
            return Ok(None);
        };
        let refuse = |problem: String| {
            Reason::Secret.because(format!("secret {namespace}/{name}: {problem}"))
        };
        let secret: Option<SecretObject> =
            self.cluster.get(Some(namespace), name).await.map_err(|error| {
                if error.is_refusal() { refuse(error.to_string()) } else { error.into() }
            })?;
        let data = secret.ok_or_else(|| refuse("not found".into()))?.data.unwrap_or_default();
        let text = data.into_iter().map(|(key, value)| match String::from_utf8(value.0) {
            Ok(value) => Ok((key, value)),
            Err(_) => Err(refuse(format!("the value of {key:?} is not UTF-8"))),
        });
        text.collect::<Result<std::collections::BTreeMap<_, _>, _>>().map(|data| Some(data.into()))
    }
}
