//! Finding the stock controller, in a cluster or a file.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use k8s_openapi::api::{
    apps::v1::{Deployment, DeploymentSpec},
    core::v1::{Container, Node, PodSpec, ServiceAccount},
};
use kube::{ResourceExt, api::ObjectMeta, core::PartialObjectMeta};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Error, Options,
    commands::{connect::connect, documents},
    parameters::Mistake,
};

const REGION: &str = "topology.kubernetes.io/region";
/// Decoded, an object can take a thousand times the memory of its text.
const MAX_OBJECT_KIB: usize = 256;

pub(super) struct Stock {
    pub namespace: String,
    pub is_namespace_assumed: bool,
    pub replicas: Option<i32>,
    /// The pods' labels and annotations.
    pub metadata: ObjectMeta,
    /// Without the driver's own container.
    pub pod: PodSpec,
    pub plugin: Container,
    /// Those of its ServiceAccount, or why they are not known.
    pub account_annotations: Result<BTreeMap<String, String>, String>,
    pub node_regions: BTreeSet<String>,
}

impl Stock {
    /// Looks in `namespace` first.
    pub(super) async fn in_cluster(
        driver: &str,
        namespace: &str,
        options: &Options,
    ) -> Result<Self, Error> {
        let (cluster, _) = connect(options).await?;
        let name = format!("{driver}-csi-controller");
        let found = match cluster.get::<Deployment>(Some(namespace), &name).await? {
            None => cluster.find(&name).await?,
            found => found,
        };
        let found = found.and_then(|deployment| Self::of(driver, namespace, deployment));
        let mut stock = found.ok_or_else(|| {
            format!("the cluster has no stock controller named {name}; if it has another name, pipe in its Deployment. EKS Auto Mode has none")
        })?;
        let account = cluster.get::<ServiceAccount>(Some(&stock.namespace), stock.account()).await;
        stock.account_annotations = match account {
            Ok(Some(account)) => Ok(account.annotations().clone()),
            Ok(None) => Err("it does not exist".into()),
            Err(error) => Err(error.to_string()),
        };
        // Without the right to list nodes there is a note that the region is unknown.
        let note_region = |node: PartialObjectMeta<Node>| stock.see_node(&node.metadata);
        let _ = cluster.list(None, Some(REGION), note_region).await;
        Ok(stock)
    }

    /// The file may have its ServiceAccount and some nodes too.
    pub(super) fn in_file(driver: &str, namespace: &str, path: &Path) -> Result<Self, Mistake> {
        let origin = if path == "-" { Path::new("standard input") } else { path };
        let found = documents::read(path).and_then(|all| Self::among(driver, namespace, &all));
        found.map_err(|problem| format!("{}: {problem}", origin.display()).into())
    }

    fn among(driver: &str, namespace: &str, documents: &[Value]) -> Result<Self, Mistake> {
        let (plugin, mut found) = (format!("{driver}-plugin"), None);
        for document in
            of_kind("Deployment", documents).filter(|it| it.to_string().contains(&plugin))
        {
            if let Some(stock) = Self::of(driver, namespace, decode(document)?)
                && found.replace(stock).is_some()
            {
                return Err("it has several stock controllers; give one".into());
            }
        }
        let mut stock = found.ok_or_else(|| {
            format!("it has no Deployment with the stock controller's container, {plugin}")
        })?;
        let is_its = |account: &&Value| {
            let Value::Object(metadata) = &account["metadata"] else { return false };
            metadata.get("name").is_some_and(|it| it == stock.account())
                && metadata.get("namespace").is_none_or(|it| it.is_null() || *it == stock.namespace)
        };
        if let Some(account) = of_kind("ServiceAccount", documents).find(is_its) {
            stock.account_annotations =
                Ok(decode::<ServiceAccount>(account)?.annotations().clone());
        }
        for node in of_kind("Node", documents) {
            stock.see_node(&decode::<Node>(node)?.metadata);
        }
        Ok(stock)
    }

    fn of(driver: &str, namespace: &str, deployment: Deployment) -> Option<Self> {
        // It is optional in the types of older Kubernetes versions.
        let spec = Option::<DeploymentSpec>::from(deployment.spec)?;
        let mut pod = spec.template.spec?;
        let plugin = pod.containers.iter().position(|it| it.name == format!("{driver}-plugin"))?;
        Some(Self {
            is_namespace_assumed: deployment.metadata.namespace.is_none(),
            namespace: deployment.metadata.namespace.unwrap_or_else(|| namespace.into()),
            replicas: spec.replicas,
            metadata: spec.template.metadata.unwrap_or_default(),
            plugin: pod.containers.remove(plugin),
            pod,
            account_annotations: Err("it is not in the file".into()),
            node_regions: BTreeSet::new(),
        })
    }

    pub(super) fn account(&self) -> &str {
        let names = [&self.pod.service_account_name, &self.pod.service_account];
        names.into_iter().flatten().find(|name| !name.is_empty()).map_or("default", |name| name)
    }

    fn see_node(&mut self, node: &ObjectMeta) {
        self.node_regions.extend(node.labels.as_ref().and_then(|it| it.get(REGION)).cloned());
    }
}

/// The items of a typed list, such as a DeploymentList, have no kind of their own.
fn of_kind<'a>(kind: &str, documents: &'a [Value]) -> impl Iterator<Item = &'a Value> + use<'a> {
    let mut found = Vec::new();
    let mut line: Vec<_> = documents.iter().map(|document| (document, "")).collect();
    while let Some((document, implied_kind)) = line.pop() {
        let own_kind = document["kind"].as_str().unwrap_or(implied_kind);
        if let Some((kind, items)) = own_kind.strip_suffix("List").zip(document["items"].as_array())
        {
            line.extend(items.iter().map(|item| (item, kind)));
        } else if own_kind == kind {
            found.push(document);
        }
    }
    found.into_iter()
}

fn decode<K: DeserializeOwned + k8s_openapi::Resource>(document: &Value) -> Result<K, Mistake> {
    let title = format!("{} {}", K::KIND, document["metadata"]["name"]);
    if document.to_string().len() > MAX_OBJECT_KIB << 10 {
        return Err(format!(
            "{title} has more than {MAX_OBJECT_KIB} KiB, the limit for one object"
        )
        .into());
    }
    K::deserialize(document).map_err(|error| format!("{title}: {error}").into())
}

/// The sidecars whose work we do, or have no need of.
pub(super) fn is_replaced(container: &Container) -> bool {
    ["csi-provisioner", "csi-attacher", "csi-resizer", "csi-snapshotter", "liveness-probe"]
        .contains(&container.name.as_str())
}
