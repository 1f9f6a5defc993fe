//! The snapshot objects that tests need. Each maker takes a merge patch of its differences.

use serde_json::{Value, json};

use crate::{Kind, Sandbox, merged, text};

/// The patch that makes a claim a restore of this VolumeSnapshot.
pub fn restore_of(snapshot: &str) -> Value {
    json!({"spec": {"dataSource": {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": snapshot}}})
}

impl Sandbox {
    /// Creates a VolumeSnapshotClass with the policy Delete.
    pub async fn snapshot_class(&self, name: &str, driver: &str, patch: Value) {
        let class = json!({"driver": driver, "deletionPolicy": "Delete"});
        self.create(Kind::SNAPSHOT_CLASS, name, merged(class, patch)).await;
    }

    /// Creates a VolumeSnapshot of a claim, and returns the name that its content will have.
    pub async fn snapshot_of(&self, name: &str, claim: &str, class: &str) -> String {
        let spec = json!({"source": {"persistentVolumeClaimName": claim}, "volumeSnapshotClassName": class});
        let snapshot = self.create(Kind::SNAPSHOT, name, json!({"spec": spec})).await;
        format!("snapcontent-{}", text(&snapshot["metadata"]["uid"]))
    }

    /// Creates an unbound, pre-provisioned content with the policy Retain, for the VolumeSnapshot
    /// `snapshot`. Returns its name.
    pub async fn content_for(
        &self,
        snapshot: &str,
        driver: &str,
        handle: &str,
        patch: Value,
    ) -> String {
        let name = format!("{}-{snapshot}", self.name());
        let spec = json!({
            "driver": driver,
            "deletionPolicy": "Retain",
            "source": {"snapshotHandle": handle},
            "volumeSnapshotRef": {"namespace": self.name(), "name": snapshot},
        });
        self.create(Kind::SNAPSHOT_CONTENT, &name, merged(json!({"spec": spec}), patch)).await;
        name
    }

    /// Creates a VolumeSnapshot that names a pre-provisioned content.
    pub async fn snapshot_from_content(&self, name: &str, content: &str) -> Value {
        let spec = json!({"source": {"volumeSnapshotContentName": content}});
        self.create(Kind::SNAPSHOT, name, json!({"spec": spec})).await
    }

    /// Creates a ready VolumeSnapshot and its content, for a test that runs no snapshot controller.
    pub async fn snapshot(&self, name: &str, driver: &str, handle: &str, size: &str) {
        self.define_snapshots().await;
        let content = format!("{}-{name}", self.name());
        let uid = self.snapshot_from_content(name, &content).await["metadata"]["uid"].take();
        let spec = json!({"volumeSnapshotRef": {"uid": uid}, "sourceVolumeMode": "Filesystem"});
        self.content_for(name, driver, handle, json!({"spec": spec})).await;
        let status = json!({"status": {"snapshotHandle": handle, "readyToUse": true}});
        self.patch(Kind::SNAPSHOT_CONTENT, &format!("{content}/status"), status).await;
        let status = json!({"boundVolumeSnapshotContentName": content, "readyToUse": true, "restoreSize": size});
        self.patch(Kind::SNAPSHOT, &format!("{name}/status"), json!({"status": status})).await;
    }

    /// Waits until a VolumeSnapshot is ready, and returns its content.
    pub async fn snapshot_ready(&self, name: &str) -> Value {
        let snapshot = self.wait_for(Kind::SNAPSHOT, name, "ready", is_ready).await;
        let content = text(&snapshot["status"]["boundVolumeSnapshotContentName"]);
        self.get(Kind::SNAPSHOT_CONTENT, content).await.expect("a ready snapshot's content")
    }

    /// Creates a VolumeGroupSnapshotClass with the policy Delete.
    pub async fn group_snapshot_class(&self, name: &str, driver: &str, patch: Value) {
        let class = merged(json!({"driver": driver, "deletionPolicy": "Delete"}), patch);
        self.create(self.served(Kind::GROUP_SNAPSHOT_CLASS).await, name, class).await;
    }

    /// Creates a VolumeGroupSnapshot of the claims with these labels, and returns the name that its
    /// content will have.
    pub async fn group_snapshot_of(&self, name: &str, labels: Value, class: &str) -> String {
        let spec = json!({"source": {"selector": {"matchLabels": labels}}, "volumeGroupSnapshotClassName": class});
        let kind = self.served(Kind::GROUP_SNAPSHOT).await;
        let group = self.create(kind, name, json!({"spec": spec})).await;
        format!("groupsnapcontent-{}", text(&group["metadata"]["uid"]))
    }

    /// Creates a pre-provisioned group content with the policy Retain, and a VolumeGroupSnapshot
    /// that names it. Returns the content's name.
    pub async fn import_group_snapshot(
        &self,
        name: &str,
        driver: &str,
        handle: &str,
        members: &[&str],
        patch: Value,
    ) -> String {
        let content = format!("{}-{name}", self.name());
        let spec = json!({
            "driver": driver,
            "deletionPolicy": "Retain",
            "source": {"groupSnapshotHandles": {"volumeGroupSnapshotHandle": handle, "volumeSnapshotHandles": members}},
            "volumeGroupSnapshotRef": {"namespace": self.name(), "name": name},
        });
        let kind = self.served(Kind::GROUP_SNAPSHOT_CONTENT).await;
        self.create(kind, &content, merged(json!({"spec": spec}), patch)).await;
        let spec = json!({"source": {"volumeGroupSnapshotContentName": content}});
        self.create(self.served(Kind::GROUP_SNAPSHOT).await, name, json!({"spec": spec})).await;
        content
    }

    /// Waits until a VolumeGroupSnapshot is ready, and returns its content.
    pub async fn group_snapshot_ready(&self, name: &str) -> Value {
        let kind = self.served(Kind::GROUP_SNAPSHOT).await;
        let group = self.wait_for(kind, name, "ready", is_ready).await;
        let content = text(&group["status"]["boundVolumeGroupSnapshotContentName"]);
        let kind = self.served(Kind::GROUP_SNAPSHOT_CONTENT).await;
        self.get(kind, content).await.expect("a ready group's content")
    }

    /// The VolumeSnapshots that a VolumeGroupSnapshot owns.
    pub async fn group_members(&self, group: &str) -> Vec<Value> {
        let mut snapshots = self.list(Kind::SNAPSHOT).await;
        snapshots.retain(|it| it["metadata"]["ownerReferences"][0]["name"] == group);
        snapshots
    }
}

pub(super) fn is_ready(object: &Value) -> bool {
    object["status"]["readyToUse"] == true
}
