//! What snapshots and groups have in common: how each is tied to its content, and let go.

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::api::{Api, has_finalizer, is_terminating, name, uid};
use crate::{Kind, merged, text};

/// The names that differ between snapshots and groups. The *owner* is the namespaced object.
#[derive(Clone, Copy)]
pub(super) struct Family {
    pub(super) owner: Kind,
    pub(super) content: Kind,
    pub(super) class: Kind,
    pub(super) reference: &'static str,
    class_field: &'static str,
    content_field: &'static str,
    content_prefix: &'static str,
    /// Of finalizers and annotations, which go on with `noun`.
    domain: &'static str,
    noun: &'static str,
    secret_key: &'static str,
}

pub(super) const SINGLE: Family = Family {
    owner: Kind::SNAPSHOT,
    content: Kind::SNAPSHOT_CONTENT,
    class: Kind::SNAPSHOT_CLASS,
    reference: "volumeSnapshotRef",
    class_field: "volumeSnapshotClassName",
    content_field: "volumeSnapshotContentName",
    content_prefix: "snapcontent",
    domain: "snapshot.storage.kubernetes.io",
    noun: "volumesnapshot",
    secret_key: "csi.storage.k8s.io/snapshotter-secret",
};

pub(super) const GROUP: Family = Family {
    owner: Kind::GROUP_SNAPSHOT,
    content: Kind::GROUP_SNAPSHOT_CONTENT,
    class: Kind::GROUP_SNAPSHOT_CLASS,
    reference: "volumeGroupSnapshotRef",
    class_field: "volumeGroupSnapshotClassName",
    content_field: "volumeGroupSnapshotContentName",
    content_prefix: "groupsnapcontent",
    domain: "groupsnapshot.storage.kubernetes.io",
    noun: "volumegroupsnapshot",
    secret_key: "csi.storage.k8s.io/group-snapshotter-secret",
};

impl Family {
    /// The group family, in the version that the cluster serves.
    pub(super) async fn served(self, api: &Api) -> Self {
        if api.0.served(self.owner).await.api_version == self.owner.api_version {
            return self;
        }
        let [owner, content, class] = [self.owner, self.content, self.class].map(Kind::v1beta2);
        Self { owner, content, class, ..self }
    }

    /// A finalizer or an annotation, by what follows the noun.
    pub(super) fn key(&self, rest: &str) -> String {
        format!("{}/{}{rest}", self.domain, self.noun)
    }

    pub(super) fn needs_finalizer(&self, content: &Value) -> bool {
        content["spec"][self.reference]["uid"].is_string()
            && !is_terminating(content)
            && !has_finalizer(content, &self.key("content-bound-protection"))
    }

    /// Adds a content's finalizer. As with the real controller, a sidecar can see the content first.
    pub(super) async fn protect(&self, api: &Api, name: &str) -> Result<()> {
        match api.get(self.content, name).await? {
            Some(mut content) if self.needs_finalizer(&content) => {
                api.add_finalizer(self.content, &mut content, &self.key("content-bound-protection"))
                    .await
            }
            _ => Ok(()),
        }
    }

    pub(super) fn is_pre_provisioned(&self, owner: &Value) -> bool {
        owner["spec"]["source"][self.content_field].is_string()
    }

    /// The name that an owner's content has, or will have.
    pub(super) fn content_name(&self, owner: &Value) -> String {
        let named = owner["spec"]["source"][self.content_field].as_str();
        named.map_or_else(|| format!("{}-{}", self.content_prefix, uid(owner)), str::to_owned)
    }

    pub(super) async fn class_of(&self, api: &Api, owner: &Value) -> Result<Value> {
        api.require(self.class, text(&owner["spec"][self.class_field])).await
    }

    /// Creates a dynamic content. `spec` has what only this family knows.
    pub(super) async fn create_content(
        &self,
        api: &Api,
        owner: &Value,
        spec: Value,
    ) -> Result<Value> {
        let class = self.class_of(api, owner).await?;
        let content = self.content_name(owner);
        let common = json!({
            "driver": class["driver"],
            "deletionPolicy": class["deletionPolicy"],
            self.class_field: name(&class),
            self.reference: {"apiVersion": self.owner.api_version, "kind": self.owner.name, "namespace": api.namespace(), "name": name(owner), "uid": uid(owner)},
        });
        let mut annotations = json!({});
        for part in ["name", "namespace"] {
            if let Some(template) =
                class["parameters"][format!("{}-{part}", self.secret_key)].as_str()
            {
                let value = template
                    .replace(&format!("${{{}content.name}}", self.noun), &content)
                    .replace(&format!("${{{}.namespace}}", self.noun), api.namespace())
                    .replace(&format!("${{{}.name}}", self.noun), name(owner));
                annotations[format!("{}/deletion-secret-{part}", self.domain)] = value.into();
            }
        }
        let body = json!({"metadata": {"annotations": annotations}, "spec": merged(common, spec)});
        Ok(api.0.try_create(self.content, &content, body).await?)
    }

    /// Fills in the owner's UID, if the content is meant for it.
    pub(super) async fn bind(&self, api: &Api, owner: &Value, content: &mut Value) -> Result<()> {
        let reference = &content["spec"][self.reference];
        ensure!(
            reference["namespace"] == api.namespace()
                && reference["name"] == name(owner)
                && reference.get("uid").is_none_or(|it| it == uid(owner)),
            "{} is bound to another {}",
            name(content),
            self.owner.name
        );
        api.update(self.content, content, json!({"spec": {self.reference: {"uid": uid(owner)}}}))
            .await
    }

    /// Tells a terminating owner's content so, and deletes it under the policy Delete. Returns
    /// whether the owner must wait for it to go.
    pub(super) async fn let_go(&self, api: &Api, owner: &Value, content: &str) -> Result<bool> {
        let content = api.get(self.content, content).await?;
        let Some(mut content) =
            content.filter(|it| it["spec"][self.reference]["uid"] == uid(owner))
        else {
            return Ok(false);
        };
        let mark = json!({"metadata": {"annotations": {self.key("-being-deleted"): "yes"}}});
        api.update(self.content, &mut content, mark).await?;
        let is_deleted = content["spec"]["deletionPolicy"] == "Delete";
        if is_deleted {
            api.delete(self.content, &content).await?;
        }
        Ok(is_deleted)
    }

    /// Shows on the owner why it has no content, and passes the failure on so that it is retried.
    pub(super) async fn report(
        &self,
        api: &Api,
        owner: &mut Value,
        content: Result<Value>,
    ) -> Result<Value> {
        if let Err(error) = &content
            && !error.is::<kube::Error>()
            && owner["status"]["error"]["message"] != error.to_string()
        {
            let error = json!({"message": error.to_string(), "time": Timestamp::now().to_string()});
            api.update(self.owner, owner, json!({"status": {"readyToUse": false, "error": error}}))
                .await?;
        }
        content
    }
}

/// The error that an owner shows next. The real controller takes a content's error only if it comes
/// with `readyToUse`, and replaces one only if the time differs.
pub(super) fn copied_error(owner: &Value, content: &Value) -> Value {
    let (shown, status) = (&owner["status"]["error"], &content["status"]);
    let is_unchanged =
        !shown.is_null() && !status["error"].is_null() && shown["time"] == status["error"]["time"];
    match status["readyToUse"].as_bool() {
        Some(false) if is_unchanged => shown.clone(),
        Some(false) => status["error"].clone(),
        _ => Value::Null,
    }
}
