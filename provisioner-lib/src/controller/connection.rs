//! The clients that a controller works through.

use kube::{Client, Config};

use super::error::RunError;
use crate::{Options, cluster, text};

pub(crate) struct Connection {
    pub client: Client,
    /// `None` if the program has brought only a client.
    pub config: Option<Config>,
}

impl Options {
    /// A client for the cluster that a controller with these options uses: that of `--kubeconfig`,
    /// else of `KUBECONFIG`, else the pod's. Give it to a backend that makes objects of its own, since
    /// [`Client::try_default`] may reach another cluster.
    pub async fn connect(&self) -> Result<Client, RunError> {
        Ok(Connection::open(None, None, self).await?.client)
    }
}

impl Connection {
    /// From the first of these that there is.
    pub(crate) async fn open(
        client: Option<Client>,
        config: Option<Config>,
        options: &Options,
    ) -> Result<Self, RunError> {
        let config = match (client, config) {
            (Some(client), config) => return Ok(Self { client, config }),
            (None, Some(config)) => config,
            (None, None) => cluster::load_config(options.kubeconfig.as_deref())
                .await
                .map_err(RunError::Cluster)?,
        };
        Ok(Self { client: connect(config.clone())?, config: Some(config) })
    }

    /// kube's own retries would hide why a renewal fails, until it times out.
    pub(super) fn for_leases(&self) -> Result<Client, RunError> {
        let Some(mut config) = self.config.clone() else { return Ok(self.client.clone()) };
        config.default_retry = false;
        connect(config)
    }

    /// As errors name it.
    pub(super) fn server(&self) -> String {
        let url = self.config.as_ref().map(|config| format!(" at {}", config.cluster_url));
        format!("the Kubernetes API server{}", url.unwrap_or_default())
    }
}

fn connect(config: Config) -> Result<Client, RunError> {
    let url = config.cluster_url.clone();
    Client::try_from(config).map_err(|error| {
        RunError::Cluster(format!("cannot make a client for {url}: {}", text::with_causes(&error)))
    })
}
