//! Reaching the cluster from a subcommand.

use crate::{
    Error, Options,
    cluster::{self, Cluster},
};

/// The cluster, and the namespace that flags default to.
pub(super) async fn connect(options: &Options) -> Result<(Cluster, String), Error> {
    let client = options.connect().await?;
    let home = cluster::home_namespace(&client);
    Ok((Cluster::new(client, 1, options.kube_api_timeout), home))
}
