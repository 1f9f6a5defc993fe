//! The cluster, as a test sees it.

use std::path::PathBuf;

use testbed::Sandbox;

/// A namespace on a throwaway control plane, for one run of the kit.
///
/// Start it yourself to give the backend what it needs, such as a Secret or a stand-in for the kubelet
/// that finishes its helper pods, and pass it to [`Conformance::cluster`](crate::Conformance::cluster).
#[derive(Clone)]
pub struct Cluster {
    pub(crate) sandbox: Sandbox,
    /// Of all the kit's cluster-wide objects.
    pub(crate) name: String,
}

impl Cluster {
    /// On a control plane of its own. Its node is called `conformance`.
    ///
    /// # Panics
    /// If the control plane cannot be started.
    pub async fn start() -> Self {
        Self { sandbox: Sandbox::alone().await, name: "conformance".into() }
    }

    /// On the control plane that this process's tests share. Each run needs another provisioner name,
    /// such as its [`namespace`](Self::namespace).
    ///
    /// # Panics
    /// If the control plane cannot be started.
    pub async fn shared() -> Self {
        let sandbox = Sandbox::shared().await;
        Self { name: sandbox.name().into(), sandbox }
    }

    /// An administrator's client.
    pub fn client(&self) -> kube::Client {
        self.sandbox.client()
    }

    /// Writes an administrator's kubeconfig for the namespace.
    pub fn kubeconfig(&self) -> PathBuf {
        self.sandbox.kubeconfig(self.sandbox.plane().port(), None)
    }

    /// The namespace of the claims, the journal and the program.
    pub fn namespace(&self) -> &str {
        self.sandbox.name()
    }

    /// The name of the node that every claim selects. The run creates it.
    pub fn node(&self) -> &str {
        &self.name
    }
}
