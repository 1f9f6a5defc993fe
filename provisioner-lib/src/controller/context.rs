//! What outlasts a term: settings, caches and connections.

use std::sync::{Arc, Weak};

use k8s_openapi::api::{
    core::v1::{Secret as SecretObject, SecretReference},
    storage::v1::StorageClass,
};
use parking_lot::Mutex;

use super::{
    backend::Backend,
    caches::Caches,
    failure::{Failure, Reason},
    journal::Location,
    leader::Leader,
    queue::{Cause, Lane},
    storage::Holders,
};
use crate::{
    Capabilities, Class, Options, Secret,
    cluster::{ApiError, Cluster},
    events::Events,
    metrics::Metrics,
};

/// The names that this provisioner answers to.
pub struct Names {
    pub own: String,
    pub additional: Vec<String>,
}

impl Names {
    pub fn contains(&self, name: &str) -> bool {
        self.own == name || self.additional.iter().any(|other| other == name)
    }
}

pub struct Context {
    pub names: Names,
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
    /// The name that CSI objects know the backend by.
    pub fn driver(&self) -> &str {
        self.capabilities.csi_driver.as_deref().unwrap_or(&self.names.own)
    }

    pub fn wake(&self, lane: Lane, name: &str) {
        self.leader().inspect(|leader| leader.queue.wake(lane, name));
    }

    pub fn wake_dependants(&self, cause: &Cause) {
        self.leader().inspect(|leader| leader.queue.wake_dependants(cause));
    }

    pub fn leader(&self) -> Option<Arc<Leader>> {
        self.leader.lock().upgrade().filter(|leader| leader.term.is_current())
    }

    pub fn own_class(&self, class: StorageClass) -> Option<Arc<Class>> {
        self.names.contains(&class.provisioner).then(|| Arc::new(class.into()))
    }

    /// `None` if there is no such class, and `Some(None)` if it is another provisioner's.
    pub async fn class(&self, name: &str) -> Result<Option<Option<Arc<Class>>>, ApiError> {
        match self.caches.classes.get(name) {
            Some(class) => Ok(Some(class)),
            // A class and its claim are often applied together, and their watches race.
            None => Ok(self.cluster.get(None, name).await?.map(|class| self.own_class(class))),
        }
    }

    /// Reads a provisioner secret. Going on without it could address the wrong account, where a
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
            Reason::Secret.because(format!("provisioner secret {namespace}/{name}: {problem}"))
        };
        let secret: Option<SecretObject> = self
            .cluster
            .get(Some(namespace), name)
            .await
            .map_err(|error| refuse(error.to_string()))?;
        let data = secret.ok_or_else(|| refuse("not found".into()))?.data.unwrap_or_default();
        let text = data.into_iter().map(|(key, value)| match String::from_utf8(value.0) {
            Ok(value) => Ok((key, value)),
            Err(_) => Err(refuse(format!("the value of {key:?} is not UTF-8"))),
        });
        text.collect::<Result<std::collections::BTreeMap<_, _>, _>>().map(|data| Some(data.into()))
    }
}
