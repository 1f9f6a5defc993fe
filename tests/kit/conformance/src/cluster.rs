//! The cluster, as a test sees it.

use std::path::PathBuf;

use futures::future::try_join_all;
use testbed::Sandbox;

use crate::{Scenario, Violation, scenarios::PARTS};

/// A namespace on a throwaway control plane, for one run of the kit.
///
/// Start it yourself to give the backend what it needs, such as a Secret or a stand-in for the kubelet
/// that finishes its helper pods, and pass it to [`Conformance::cluster`](crate::Conformance::cluster).
#[derive(Clone)]
pub struct Cluster {
    pub(crate) sandbox: Sandbox,
    /// Of all the kit's cluster-wide objects.
    pub(crate) name: String,
    /// Which of the [`PARTS`] its run plays, if not all.
    part: Option<usize>,
}

impl Cluster {
    /// On a control plane of its own. Its node is called `conformance`.
    ///
    /// # Panics
    /// If the control plane cannot be started.
    pub async fn start() -> Self {
        Self { sandbox: Sandbox::alone().await, name: "conformance".into(), part: None }
    }

    /// On the control plane that this process's tests share. Each run needs another provisioner name,
    /// such as its [`namespace`](Self::namespace).
    ///
    /// # Panics
    /// If the control plane cannot be started.
    pub async fn shared() -> Self {
        Self::named_after(Sandbox::shared().await, None)
    }

    fn named_after(sandbox: Sandbox, part: Option<usize>) -> Self {
        Self { name: sandbox.name().into(), sandbox, part }
    }

    /// Shares the scenarios out among several runs on this control plane, which take less time
    /// than one. `run` is called for each with a cluster of its own, and must give it storage of
    /// its own, with ids that no other run has.
    ///
    /// One run has the provisioner's name, and tests attaching, resizing and snapshots. The others
    /// get their namespace as `--provisioner-name`.
    pub async fn side_by_side(
        self,
        run: impl AsyncFn(Self) -> Result<(), Violation>,
    ) -> Result<(), Violation> {
        let part = async |index| {
            let sandbox = Sandbox::on(self.sandbox.plane().clone()).await;
            run(Self::named_after(sandbox, Some(index))).await
        };
        try_join_all((0..PARTS.len()).map(part)).await.map(drop)
    }

    pub(crate) fn plays(&self, scenario: Scenario) -> bool {
        self.part.is_none_or(|part| PARTS[part].contains(&scenario))
    }

    /// What sets its program apart from that of the first part.
    pub(crate) fn provisioner_name(&self) -> Option<&str> {
        self.part.is_some_and(|part| part > 0).then(|| self.namespace())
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
