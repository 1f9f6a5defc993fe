//! Telling the scheduler how much room the node has.

use provisioner_lib::{
    Error,
    k8s_openapi::api::{
        core::v1::Node,
        storage::v1::{CSIStorageCapacity, StorageClass},
    },
    kube::{
        Api, Client, Resource, ResourceExt,
        api::{ListParams, Patch, PatchParams},
    },
    quantity,
};
use serde_json::json;

const HOSTNAME: &str = "kubernetes.io/hostname";

pub struct Publisher {
    pub client: Client,
    pub provisioner: String,
    pub node: String,
}

impl Publisher {
    /// Writes one CSIStorageCapacity for each of the provisioner's classes. They go with the node.
    pub async fn publish(&self, free: u64) -> Result<(), Error> {
        let node = Api::<Node>::all(self.client.clone()).get(&self.node).await?;
        let classes =
            Api::<StorageClass>::all(self.client.clone()).list(&ListParams::default()).await?;
        let capacities = Api::<CSIStorageCapacity>::default_namespaced(self.client.clone());
        for class in classes.iter().filter(|class| class.provisioner == self.provisioner) {
            let name = format!("{}.{}", self.node, class.uid().unwrap_or_default());
            let capacity = json!({
                "apiVersion": "storage.k8s.io/v1",
                "kind": "CSIStorageCapacity",
                "metadata": {"name": name, "ownerReferences": [node.owner_ref(&())]},
                "storageClassName": class.name_any(),
                "nodeTopology": {"matchLabels": {HOSTNAME: node.labels().get(HOSTNAME)}},
                "capacity": quantity::from_bytes(free),
            });
            let params = PatchParams::apply(&self.provisioner).force();
            capacities.patch(&name, &params, &Patch::Apply(capacity)).await?;
        }
        Ok(())
    }
}
