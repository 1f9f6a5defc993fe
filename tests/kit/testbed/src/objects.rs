//! The storage objects that most tests need. Each maker takes a merge patch of its differences.

use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::{Kind, Sandbox, eventually, until};

/// `base` with a JSON merge patch applied.
pub fn merged(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

/// A field as a string, which is empty if the field is missing.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Sandbox {
    /// Creates a StorageClass.
    pub async fn class(&self, name: &str, provisioner: &str, patch: Value) {
        self.create(Kind::CLASS, name, merged(json!({"provisioner": provisioner}), patch)).await;
    }

    /// Creates a ReadWriteOnce claim for 1Gi, and returns the name that its PV will have.
    pub async fn claim(&self, name: &str, class: &str, patch: Value) -> String {
        let spec = json!({"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        let claim = self.create(Kind::CLAIM, name, merged(json!({"spec": spec}), patch)).await;
        format!("pvc-{}", text(&claim["metadata"]["uid"]))
    }

    /// Creates the claims `claim-0`, `claim-1` and so on, and returns their PVs' names.
    pub async fn claims(&self, count: usize, class: &str, patch: Value) -> Vec<String> {
        let create =
            async |index| self.claim(&format!("claim-{index}"), class, patch.clone()).await;
        stream::iter(0..count).map(&create).buffered(16).collect().await
    }

    /// Creates a PV for storage that exists, and a claim of the same name that will be bound to it.
    pub async fn static_claim(&self, name: &str, driver: &str, handle: &str) {
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "claimRef": {"namespace": self.name(), "name": name},
            "csi": {"driver": driver, "volumeHandle": handle},
        });
        self.create(Kind::VOLUME, name, json!({"spec": spec})).await;
        self.claim(name, "", json!({"spec": {"volumeName": name}})).await;
    }

    /// Deletes every claim, and waits until they are gone.
    pub async fn remove_claims(&self) {
        let delete =
            async |claim: Value| self.delete(Kind::CLAIM, text(&claim["metadata"]["name"])).await;
        stream::iter(self.list(Kind::CLAIM).await).for_each_concurrent(16, &delete).await;
        until("the claims to go", async || self.list(Kind::CLAIM).await.is_empty()).await;
    }

    /// Waits until a claim is Bound, and returns its PV.
    pub async fn bound(&self, claim: &str) -> Value {
        let claim = self
            .wait_for(Kind::CLAIM, claim, "Bound", |claim| claim["status"]["phase"] == "Bound")
            .await;
        self.get(Kind::VOLUME, text(&claim["spec"]["volumeName"]))
            .await
            .expect("a bound claim's PV")
    }

    /// Waits until there are `count` claims, all Bound.
    pub async fn all_bound(&self, count: usize) {
        until(&format!("{count} Bound claims"), async || {
            let claims = self.list(Kind::CLAIM).await;
            claims.len() == count && claims.iter().all(|claim| claim["status"]["phase"] == "Bound")
        })
        .await;
    }

    /// Creates a Ready node that takes pods.
    pub async fn node(&self, name: &str, labels: Value) {
        let room = json!({"cpu": "64", "memory": "256Gi", "pods": "2000"});
        let node = json!({
            "metadata": {
                "labels": merged(json!({"kubernetes.io/hostname": name, "sandbox": self.name()}), labels),
                "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
            },
            "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
        });
        self.create(Kind::NODE, name, node).await;
    }

    /// Registers a CSI driver on a node, as its node plugin would.
    pub async fn csi_node(&self, node: &str, driver: &str, node_id: &str, topology_keys: &[&str]) {
        let driver = json!({"name": driver, "nodeID": node_id, "topologyKeys": topology_keys});
        self.create(Kind::CSI_NODE, node, json!({"spec": {"drivers": [driver]}})).await;
    }

    /// Creates a pod that uses a claim, and may be scheduled on this sandbox's nodes.
    pub async fn pod(&self, name: &str, claim: &str, patch: Value) {
        let spec = json!({
            "nodeSelector": {"sandbox": self.name()},
            "containers": [{"name": "app", "image": "none"}],
            "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}],
        });
        self.create(Kind::POD, name, merged(json!({"spec": spec}), patch)).await;
    }

    /// Waits until the scheduler has placed a pod, and returns its node's name.
    pub async fn scheduled(&self, pod: &str) -> String {
        let pod = self
            .wait_for(Kind::POD, pod, "a node", |pod| pod["spec"]["nodeName"].is_string())
            .await;
        text(&pod["spec"]["nodeName"]).into()
    }

    /// The events of a claim or pod in this namespace, or of a PV.
    pub async fn events(&self, object: &str) -> Vec<Value> {
        let query = format!("fieldSelector=involvedObject.name={object}");
        [
            self.select(Kind::EVENT, &query).await,
            self.within("default").select(Kind::EVENT, &query).await,
        ]
        .concat()
    }

    /// Moves a claim's conditions into the past, as if this much time had gone by.
    pub async fn age_conditions(&self, claim: &str, by: Duration) {
        let mut conditions =
            self.get(Kind::CLAIM, claim).await.expect("a claim")["status"]["conditions"].take();
        for condition in conditions.as_array_mut().into_iter().flatten() {
            let time: Timestamp = text(&condition["lastTransitionTime"]).parse().expect("a time");
            condition["lastTransitionTime"] = (time - by).to_string().into();
        }
        let patch = json!({"status": {"conditions": conditions}});
        self.patch(Kind::CLAIM, &format!("{claim}/status"), patch).await;
    }

    /// Waits for an event with this reason whose message contains `words`.
    pub async fn event(&self, object: &str, reason: &str, words: &str) -> Value {
        let matches =
            |event: &Value| event["reason"] == reason && text(&event["message"]).contains(words);
        let what = format!("a {reason} event on {object} that says {words:?}");
        eventually(&what, async || self.events(object).await.into_iter().find(matches)).await
    }

    /// Waits for the event that a job gets once it has been held up for 30 seconds.
    pub async fn held_up(&self, object: &str, reason: &str) -> Value {
        self.event(object, reason, "Waiting since ").await
    }

    /// The messages of the Warning events on this namespace's claims.
    pub async fn warnings(&self) -> Vec<String> {
        let events = self
            .select(
                Kind::EVENT,
                "fieldSelector=type=Warning,involvedObject.kind=PersistentVolumeClaim",
            )
            .await;
        events.iter().map(|event| text(&event["message"]).into()).collect()
    }

    /// The entries of the journals in this namespace.
    pub async fn journal(&self) -> Vec<Value> {
        let segments = self.select(Kind::CONFIG_MAP, "labelSelector=provisioner-lib/journal").await;
        let entries = segments
            .iter()
            .filter_map(|segment| segment["data"].as_object())
            .flat_map(|data| data.values());
        entries
            .map(|entry| serde_json::from_str(text(entry)).unwrap_or_else(|_| entry.clone()))
            .collect()
    }

    /// Waits until this namespace has no journal ConfigMap.
    pub async fn journal_emptied(&self) {
        until("an empty journal", async || {
            self.select(Kind::CONFIG_MAP, "labelSelector=provisioner-lib/journal").await.is_empty()
        })
        .await;
    }

    /// Waits until the journal has an unresolved entry with this storage id, and returns it.
    pub async fn unresolved_entry(&self, storage: &str) -> Value {
        let is_it = |entry: &Value| {
            entry["state"] == "unresolved" && entry["checkpoint"]["storageId"] == storage
        };
        let what = format!("an unresolved entry for {storage}");
        eventually(&what, async || self.journal().await.into_iter().find(is_it)).await
    }

    /// Has the API server refuse to create a PV of this name.
    pub async fn refuse_volume(&self, name: &str) {
        let condition = format!("object.metadata.name == '{name}'");
        self.refuse(name, &["CREATE"], Kind::VOLUME, &condition).await;
    }

    /// Makes an admission policy that refuses these operations on a core kind whenever a CEL
    /// condition holds, and waits until it is in force.
    pub async fn refuse(&self, name: &str, operations: &[&str], kind: Kind, condition: &str) {
        let rule = |operations: &[&str], kind: Kind| json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": operations, "resources": [kind.plural]});
        // A Secret of the policy's name is refused too, which shows when it has taken effect.
        let allowed =
            format!("request.kind.kind == 'Secret' ? request.name != '{name}' : !({condition})");
        let policy = json!({
            "matchConstraints": {"resourceRules": [rule(operations, kind), rule(&["CREATE"], Kind::SECRET)]},
            "validations": [{"expression": allowed}],
        });
        self.create(Kind::ADMISSION_POLICY, name, json!({"spec": policy})).await;
        let binding = json!({"spec": {"policyName": name, "validationActions": ["Deny"]}});
        self.create(Kind::ADMISSION_POLICY_BINDING, name, binding).await;
        until("the admission policy", async || {
            let probe = self.try_create(Kind::SECRET, name, json!({})).await;
            probe.is_err_and(|error| error.to_string().contains("ValidatingAdmissionPolicy"))
        })
        .await;
    }

    /// Spares the next leader the wait for a dead one's Lease.
    pub async fn shorten_lease(&self, name: &str) {
        self.patch(Kind::LEASE, name, json!({"spec": {"leaseDurationSeconds": 1}})).await;
    }

    /// Takes a Lease as client-go would, for `seconds`.
    pub async fn take_lease(&self, name: &str, holder: &str, seconds: u32) {
        let Some(lease) = self.get(Kind::LEASE, name).await else {
            let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": seconds, "leaseTransitions": 0});
            return drop(self.create(Kind::LEASE, name, json!({"spec": spec})).await);
        };
        let transitions = lease["spec"]["leaseTransitions"].as_i64().unwrap_or_default() + 1;
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": seconds, "leaseTransitions": transitions});
        self.patch(Kind::LEASE, name, json!({"spec": spec})).await;
    }
}
