//! VolumeGroupSnapshots, and the snapshot and content that each of their members gets.

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    Controller,
    api::{is_terminating, items, name, uid},
    binding::{Family, GROUP, copied_error},
    single::{MEMBER_FINALIZER, group_of},
};
use crate::{Kind, snapshots::objects::is_ready, text};

impl Controller {
    pub(super) async fn sync_group(&self, name: &str) -> Result<()> {
        let api = &self.api;
        let family = GROUP.served(api).await;
        let Some(mut group) = api.get(family.owner, name).await? else { return Ok(()) };
        if is_terminating(&group) {
            return self.delete_group(family, group).await;
        }
        if is_ready(&group) {
            return Ok(());
        }
        api.add_finalizer(family.owner, &mut group, &family.key("-bound-protection")).await?;
        let content = self.bound_group_content(family, &group).await;
        let content = family.report(api, &mut group, content).await?;
        if !family.is_pre_provisioned(&group)
            && content["status"]["volumeGroupSnapshotHandle"].is_string()
        {
            for member in items(&content["status"]["volumeSnapshotInfoList"]) {
                self.sync_member(&group, &content, member).await?;
            }
        }
        let status = json!({
            "boundVolumeGroupSnapshotContentName": content["metadata"]["name"],
            "creationTime": content["status"]["creationTime"],
            "readyToUse": is_ready(&content),
            "error": copied_error(&group, &content),
        });
        api.update(family.owner, &mut group, json!({"status": status})).await
    }

    async fn bound_group_content(&self, family: Family, group: &Value) -> Result<Value> {
        let api = &self.api;
        if let Some(mut content) = api.get(family.content, &family.content_name(group)).await? {
            family.bind(api, group, &mut content).await?;
            return Ok(content);
        }
        ensure!(!family.is_pre_provisioned(group), "the content is missing");
        let wanted = group["spec"]["source"]["selector"]["matchLabels"].as_object();
        let mut handles = Vec::new();
        for claim in items(&api.list(Kind::CLAIM).await?["items"]) {
            let labels = &claim["metadata"]["labels"];
            if wanted.is_none_or(|all| all.iter().all(|(key, value)| labels[key] == *value)) {
                handles.push(self.volume_of(claim).await?["csi"]["volumeHandle"].take());
            }
        }
        ensure!(!handles.is_empty(), "the selector matches no claim");
        family.create_content(api, group, json!({"source": {"volumeHandles": handles}})).await
    }

    /// Makes a member's objects, and copies its entry over its content's status, even back to unready.
    async fn sync_member(&self, group: &Value, parent: &Value, member: &Value) -> Result<()> {
        let api = &self.api;
        let handle = &parent["status"]["volumeGroupSnapshotHandle"];
        let digest =
            hex::encode(Sha256::digest([uid(group), text(&member["volumeHandle"])].concat()));
        let snapshot = format!("snapshot-{digest}");
        let volumes = api.list(Kind::VOLUME).await?;
        let is_source = |spec: &&Value| {
            spec["csi"]["driver"] == parent["spec"]["driver"]
                && spec["csi"]["volumeHandle"] == member["volumeHandle"]
        };
        let volume = items(&volumes["items"])
            .iter()
            .map(|it| &it["spec"])
            .find(is_source)
            .unwrap_or(&Value::Null);

        let secret = |part| {
            &parent["metadata"]["annotations"]
                [format!("groupsnapshot.storage.kubernetes.io/deletion-secret-{part}")]
        };
        let body = json!({
            "metadata": {"annotations": {
                "groupsnapshot.storage.k8s.io/volumeGroupSnapshotHandle": handle,
                "snapshot.storage.kubernetes.io/deletion-secret-name": secret("name"),
                "snapshot.storage.kubernetes.io/deletion-secret-namespace": secret("namespace"),
            }},
            "spec": {
                "driver": parent["spec"]["driver"],
                "deletionPolicy": parent["spec"]["deletionPolicy"],
                "source": {"volumeHandle": member["volumeHandle"]},
                "sourceVolumeMode": volume["volumeMode"],
                "volumeSnapshotRef": {"kind": Kind::SNAPSHOT.name, "namespace": api.namespace(), "name": snapshot},
            },
        });
        let mut content = api
            .get_or_create(Kind::SNAPSHOT_CONTENT, &format!("snapcontent-{digest}"), body)
            .await?;
        let status = json!({
            "snapshotHandle": member["snapshotHandle"],
            "volumeGroupSnapshotHandle": handle,
            "creationTime": member["creationTime"],
            "restoreSize": member["restoreSize"],
            "readyToUse": member["readyToUse"],
            "error": null,
        });
        api.update(Kind::SNAPSHOT_CONTENT, &mut content, json!({"status": status})).await?;

        let owner = json!({"apiVersion": group["apiVersion"], "kind": group["kind"], "name": name(group), "uid": uid(group)});
        let body = json!({
            "metadata": {"ownerReferences": [owner], "finalizers": [MEMBER_FINALIZER]},
            "spec": {"source": {"persistentVolumeClaimName": text(&volume["claimRef"]["name"])}},
        });
        api.get_or_create(Kind::SNAPSHOT, &snapshot, body).await.map(drop)
    }

    async fn delete_group(&self, family: Family, mut group: Value) -> Result<()> {
        let api = &self.api;
        let snapshots = api.list(Kind::SNAPSHOT).await?;
        let members: Vec<_> = items(&snapshots["items"])
            .iter()
            .filter(|it| group_of(it) == Some(name(&group)))
            .collect();
        ensure!(
            !members.iter().any(|it| self.is_being_restored(it)),
            "a Pending claim names a member"
        );
        let must_wait = family.let_go(api, &group, &family.content_name(&group)).await?;
        for member in members {
            api.delete(Kind::SNAPSHOT, member).await?;
        }
        if must_wait {
            return Ok(());
        }
        api.remove_finalizers(family.owner, &mut group, &[&family.key("-bound-protection")]).await
    }
}
