//! Snapshots and groups. Every provisioner of a cluster would serve these contents, so each test has
//! a cluster of its own, and runs its cases side by side.

mod backups;
mod errors;
mod groups;
mod life;
mod rights;
mod stuck;
mod twins;

use std::ops::Deref;

use aws_simulator::{Config, Snapshot, Volume};
use serde_json::{Value, json};
use testbed::{Kind, Replica, Sandbox, SnapshotController, eventually, merged, text};

use crate::fixture::{DRIVER, Fixture, config};

const CONTENT: Kind = Kind::SNAPSHOT_CONTENT;
const FINALIZER: &str = "snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection";
const BEING_CREATED: &str = "snapshot.storage.kubernetes.io/volumesnapshot-being-created";
const BEING_DELETED: &str = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted";
const UNSETTLED: &str = "provisioner-lib/unsettled";
const LEASE: &str = "external-snapshotter-leader-ebs-csi-aws-com";
const FAILED: &str = "SnapshotCreationFailed";

/// With all of the simulator's switches on, and snapshots that complete in a real second.
fn quick() -> Config {
    let [_, mut config] = config().both_ways();
    config.timing.snapshot_pending /= 6;
    config
}

/// A cluster with the snapshot resources, their controller and the class `plain`.
struct Snapshots {
    fixture: Fixture,
    _controller: SnapshotController,
}

impl Deref for Snapshots {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.fixture
    }
}

impl Snapshots {
    async fn with(config: Config) -> Self {
        let fixture = Fixture::on(Sandbox::alone().await, config);
        fixture.define_snapshots().await;
        fixture.snapshot_class("plain", DRIVER, json!({})).await;
        Self { _controller: fixture.snapshot_controller(), fixture }
    }

    async fn lead(&self, flags: &[&str]) -> Replica {
        let replica = self.launch(&mut self.stock_command(flags)).await;
        replica.metric_is(r#"provisioner_leader{role="snapshot"}"#, 1).await;
        replica
    }

    async fn kill(&self, mut replica: Replica) {
        replica.kill();
        for lease in ["ebs-csi-aws-com", LEASE] {
            self.within("kube-system").shorten_lease(lease).await;
        }
    }

    /// A content for a new volume, whose id is returned, as the snapshot-controller makes it. It
    /// belongs to another namespace, so that the stand-in leaves it alone.
    async fn request(&self, name: &str, class: &str, patch: Value) -> String {
        let volume = self.aws.add_volume(Volume { size_gib: 7, ..Volume::default() });
        self.request_for(name, &volume, class, patch).await;
        volume
    }

    async fn request_for(&self, name: &str, volume: &str, class: &str, patch: Value) {
        let spec = json!({
            "driver": DRIVER,
            "deletionPolicy": "Delete",
            "volumeSnapshotClassName": class,
            "source": {"volumeHandle": volume},
            "volumeSnapshotRef": {"namespace": "kube-public", "name": name, "uid": name},
        });
        let content = json!({"metadata": {"finalizers": [FINALIZER]}, "spec": spec});
        self.create(CONTENT, name, merged(content, patch)).await;
    }

    /// Deletes a content as the snapshot-controller does when its VolumeSnapshot goes.
    async fn release(&self, name: &str) {
        self.patch(CONTENT, name, json!({"metadata": {"annotations": {BEING_DELETED: "yes"}}}))
            .await;
        self.delete(CONTENT, name).await;
    }

    async fn status(&self, name: &str) -> Value {
        self.get(CONTENT, name).await.unwrap()["status"].take()
    }

    async fn recorded(&self, name: &str) -> String {
        let has_handle = |it: &Value| it["status"]["snapshotHandle"].is_string();
        text(
            &self.wait_for(CONTENT, name, "a handle", has_handle).await["status"]["snapshotHandle"],
        )
        .into()
    }

    /// Waits until a content is ready and rid of twins, and returns its snapshot.
    async fn ready(&self, name: &str) -> Snapshot {
        let is_done = |it: &Value| {
            it["status"]["readyToUse"] == true && it["metadata"]["annotations"][UNSETTLED].is_null()
        };
        let content = self.wait_for(CONTENT, name, "ready", is_done).await;
        assert_eq!(content["status"]["error"], Value::Null);
        self.stored(text(&content["status"]["snapshotHandle"]))
    }

    async fn fails(&self, name: &str, words: &str) {
        let says_so = |it: &Value| text(&it["status"]["error"]["message"]).contains(words);
        let status = self.wait_for(CONTENT, name, words, says_so).await["status"].take();
        assert!(status["readyToUse"] == false && status["error"]["time"].is_string(), "{status}");
        self.event(name, FAILED, words).await;
    }

    fn stored(&self, id: &str) -> Snapshot {
        self.aws.snapshots().into_iter().find(|it| it.id == id).unwrap()
    }

    /// All that were ever cut of a volume.
    fn cuts(&self, volume: &str) -> Vec<Snapshot> {
        self.aws.snapshots().into_iter().filter(|it| it.volume_id == volume).collect()
    }

    /// Those that nobody has deleted.
    fn survivors(&self, volume: &str) -> Vec<String> {
        self.cuts(volume).into_iter().filter(|it| it.deleted_at.is_none()).map(|it| it.id).collect()
    }

    async fn first_cut(&self, volume: &str) -> String {
        eventually("a snapshot", async || self.cuts(volume).first().map(|it| it.id.clone())).await
    }
}
