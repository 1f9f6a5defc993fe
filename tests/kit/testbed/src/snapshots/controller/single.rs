//! VolumeSnapshots.

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Controller,
    api::{is_terminating, name},
    binding::{GROUP, SINGLE, copied_error},
};
use crate::{Kind, snapshots::objects::is_ready, text};

pub(super) const CLAIM_FINALIZER: &str = "snapshot.storage.kubernetes.io/pvc-as-source-protection";
pub(super) const MEMBER_FINALIZER: &str =
    "snapshot.storage.kubernetes.io/volumesnapshot-in-group-protection";
const SOURCE_FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection";
const BOUND_FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshot-bound-protection";

pub(super) fn source_claim(snapshot: &Value) -> &str {
    text(&snapshot["spec"]["source"]["persistentVolumeClaimName"])
}

/// The name of the group that a snapshot is a member of.
pub(super) fn group_of(snapshot: &Value) -> Option<&str> {
    let owner = &snapshot["metadata"]["ownerReferences"][0];
    owner["name"].as_str().filter(|_| owner["kind"] == GROUP.owner.name)
}

fn content_name(snapshot: &Value) -> String {
    match group_of(snapshot) {
        Some(_) => name(snapshot).replacen("snapshot-", "snapcontent-", 1),
        None => SINGLE.content_name(snapshot),
    }
}

impl Controller {
    pub(super) async fn sync_snapshot(&self, name: &str) -> Result<()> {
        let api = &self.api;
        let Some(mut snapshot) = api.get(Kind::SNAPSHOT, name).await? else { return Ok(()) };
        if is_terminating(&snapshot) {
            return self.delete_snapshot(snapshot).await;
        }
        // Readiness cannot be taken back: a ready snapshot no longer follows its content.
        if is_ready(&snapshot) {
            return Ok(());
        }
        api.add_finalizer(Kind::SNAPSHOT, &mut snapshot, SOURCE_FINALIZER).await?;
        let content = self.bound_content(&snapshot).await;
        let content = SINGLE.report(api, &mut snapshot, content).await?;
        if content["spec"]["deletionPolicy"] == "Delete" {
            api.add_finalizer(Kind::SNAPSHOT, &mut snapshot, BOUND_FINALIZER).await?;
        }
        let seconds = content["status"]["creationTime"].as_i64().map(|nanos| nanos / 1_000_000_000);
        let time = seconds.map(Timestamp::from_second).transpose()?;
        let status = json!({
            "boundVolumeSnapshotContentName": content["metadata"]["name"],
            "volumeGroupSnapshotName": group_of(&snapshot),
            "creationTime": time.map(|time| time.to_string()),
            "restoreSize": content["status"]["restoreSize"].as_u64().map(quantity),
            "readyToUse": is_ready(&content),
            "error": copied_error(&snapshot, &content),
        });
        api.update(Kind::SNAPSHOT, &mut snapshot, json!({"status": status})).await
    }

    async fn bound_content(&self, snapshot: &Value) -> Result<Value> {
        let api = &self.api;
        if SINGLE.is_pre_provisioned(snapshot) || group_of(snapshot).is_some() {
            let mut content = api.require(Kind::SNAPSHOT_CONTENT, &content_name(snapshot)).await?;
            SINGLE.bind(api, snapshot, &mut content).await?;
            return Ok(content);
        }
        // Without its class a snapshot stays unready, even if its content is ready.
        SINGLE.class_of(api, snapshot).await?;
        if let Some(content) = api.get(Kind::SNAPSHOT_CONTENT, &content_name(snapshot)).await? {
            return Ok(content);
        }
        let mut claim = api.require(Kind::CLAIM, source_claim(snapshot)).await?;
        let volume = self.volume_of(&claim).await?;
        api.add_finalizer(Kind::CLAIM, &mut claim, CLAIM_FINALIZER).await?;
        let spec = json!({"source": {"volumeHandle": volume["csi"]["volumeHandle"]}, "sourceVolumeMode": volume["volumeMode"]});
        SINGLE.create_content(api, snapshot, spec).await
    }

    /// The spec of a bound claim's PV, which must be a CSI one.
    pub(super) async fn volume_of(&self, claim: &Value) -> Result<Value> {
        ensure!(claim["status"]["phase"] == "Bound", "the claim {} is not bound", name(claim));
        let mut volume = self.api.require(Kind::VOLUME, text(&claim["spec"]["volumeName"])).await?;
        volume["spec"].get("csi").context("snapshots need a CSI volume")?;
        Ok(volume["spec"].take())
    }

    async fn delete_snapshot(&self, mut snapshot: Value) -> Result<()> {
        let api = &self.api;
        if let Some(group) = group_of(&snapshot) {
            let group = api.get(GROUP.served(api).await.owner, group).await?;
            ensure!(group.is_none(), "a member goes only after its group");
        }
        ensure!(!self.is_being_restored(&snapshot), "a Pending claim names the snapshot");
        let mut done = vec![SOURCE_FINALIZER, MEMBER_FINALIZER];
        if !SINGLE.let_go(api, &snapshot, &content_name(&snapshot)).await? {
            done.push(BOUND_FINALIZER);
        }
        api.remove_finalizers(Kind::SNAPSHOT, &mut snapshot, &done).await
    }

    pub(super) fn is_being_restored(&self, snapshot: &Value) -> bool {
        self.claims.lock().values().any(|claim| {
            let source = &claim["spec"]["dataSource"];
            source["kind"] == Kind::SNAPSHOT.name
                && source["name"] == name(snapshot)
                && claim["status"]["phase"] == "Pending"
        })
    }

    /// Lets a claim go once each snapshot of it is ready or gone.
    pub(super) async fn release_source(&self, claim: &str) -> Result<()> {
        let holds =
            |it: &Value| source_claim(it) == claim && !is_ready(it) && group_of(it).is_none();
        if self.snapshots.lock().values().any(holds) {
            return Ok(());
        }
        let Some(mut claim) = self.api.get(Kind::CLAIM, claim).await? else { return Ok(()) };
        self.api.remove_finalizers(Kind::CLAIM, &mut claim, &[CLAIM_FINALIZER]).await
    }
}

/// Bytes as Kubernetes writes them, such as `1Gi`.
fn quantity(bytes: u64) -> String {
    let units = [(40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")];
    match units.into_iter().find(|&(bits, _)| bytes > 0 && bytes.trailing_zeros() >= bits) {
        Some((bits, unit)) => format!("{}{unit}", bytes >> bits),
        None => bytes.to_string(),
    }
}
