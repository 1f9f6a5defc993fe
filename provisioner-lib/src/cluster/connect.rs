//! Finding the cluster.

use std::path::Path;

use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
};

use crate::text;

/// Loads `--kubeconfig`, else `KUBECONFIG`, else the pod's service account. The home directory is
/// left alone: a program that deletes storage should be pointed at its cluster on purpose.
pub(crate) async fn load_config(flag: Option<&Path>) -> Result<Config, String> {
    let variable = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
    let (origin, kubeconfig) = match (flag, variable) {
        (Some(path), _) => {
            (format!("--kubeconfig {}", path.display()), Kubeconfig::read_from(path))
        }
        (None, Some(paths)) => (format!("KUBECONFIG={}", paths.display()), Kubeconfig::read()),
        (None, None) => {
            return Config::incluster().map_err(|error| {
                let cause = text::with_causes(&error);
                format!("no cluster is configured: give --kubeconfig, set KUBECONFIG or run in a pod ({cause})")
            });
        }
    };
    let config =
        async { Config::from_custom_kubeconfig(kubeconfig?, &KubeConfigOptions::default()).await };
    config.await.map_err(|error| {
        // After its first line a YAML error quotes the file, tokens included.
        let cause = text::with_causes(&error);
        format!("{origin}: {}", cause.lines().next().unwrap_or_default())
    })
}

/// The pod's namespace, else the client's.
pub(crate) fn home_namespace(client: &Client) -> String {
    let mounted = || {
        std::fs::read_to_string(Path::new(
            "/var/run/secrets/kubernetes.io/serviceaccount/namespace",
        ))
        .ok()
    };
    let pods = std::env::var("POD_NAMESPACE").ok().filter(|name| !name.is_empty()).or_else(mounted);
    pods.map_or_else(|| client.default_namespace().into(), |name| name.trim().into())
}
