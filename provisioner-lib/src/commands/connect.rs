//! Reaching the cluster from a subcommand.

use crate::{
    Error, Options,
    cluster::{self, Cluster},
};

/// The cluster, and the namespace that flags default to.
pub(super) async fn connect(options: &Options) -> Result<(Cluster, String), Error> {
    let config = cluster::load_config(options.kubeconfig.as_deref()).await?;
    let home = cluster::home_namespace(&config);
    Ok((Cluster::new(config.try_into()?, 1, options.kube_api_timeout), home))
}
