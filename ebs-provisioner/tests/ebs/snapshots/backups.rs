//! What Velero does, and contents that share a snapshot.

use aws_simulator::{Action, Fault, Rate, Stage};
use testbed::until;

use super::*;

impl Snapshots {
    /// Imports a snapshot, binds it, and returns the name of its content.
    async fn import(&self, name: &str, id: &str, patch: Value) -> String {
        let content = self.content_for(name, DRIVER, id, patch).await;
        self.snapshot_from_content(name, &content).await;
        self.snapshot_ready(name).await;
        self.wait_for(CONTENT, &content, "a finalizer", |it| {
            it["metadata"]["finalizers"].is_array()
        })
        .await;
        content
    }

    /// An unbound content with the saved copy's finalizer, deleted before it can have a status.
    async fn expire(&self, name: &str, id: &str) -> String {
        let unanswered = self.aws.inject(Action::DescribeSnapshots, Fault::hold_reply());
        let saved = json!({"metadata": {"finalizers": [FINALIZER]}, "spec": {"deletionPolicy": "Delete", "volumeSnapshotClassName": "gone"}});
        let content = self.content_for(name, DRIVER, id, saved).await;
        self.remove(CONTENT, &content).await;
        unanswered.clear();
        content
    }
}

#[tokio::test]
async fn velero_backs_up_restores_and_expires() {
    let cluster = Snapshots::with(quick()).await;
    let (aws, _replica) = (&cluster.aws, cluster.lead(&[]).await);
    let locked = json!({"parameters": {"lockMode": "compliance", "lockDuration": "1"}});
    cluster.snapshot_class("locked", DRIVER, locked).await;

    // Backup: it reads the size as soon as there is a handle, and in the end lets go under Retain.
    aws.hold(Stage::Snapshotting);
    let volume = cluster.request("backup", "plain", json!({})).await;
    let id = cluster.recorded("backup").await;
    assert_eq!(cluster.status("backup").await["restoreSize"], 7_u64 << 30);
    aws.release(Stage::Snapshotting);
    cluster.ready("backup").await;
    let saved =
        cluster.patch(CONTENT, "backup", json!({"spec": {"deletionPolicy": "Retain"}})).await;
    cluster.release("backup").await;
    cluster.gone(CONTENT, "backup").await;

    // Restore: with any class of the driver, whose lock is not for an imported snapshot.
    let copied = json!({"metadata": {"annotations": saved["metadata"]["annotations"]}, "spec": {"volumeSnapshotClassName": "locked"}});
    let restored = cluster.import("restored", &id, copied).await;
    assert_eq!(cluster.status(&restored).await["restoreSize"], 7_u64 << 30);
    assert_eq!(aws.count(Action::LockSnapshot).calls, 0);

    // Expiry: not while that can be restored from, but despite the content that it leaves behind.
    let early = cluster.expire("early", &id).await;
    cluster.event(&early, "SnapshotKept", &restored).await;
    assert_eq!(cluster.survivors(&volume), [&*id]);
    cluster.remove(Kind::SNAPSHOT, "restored").await;
    cluster.expire("expiry", &id).await;
    assert!(
        cluster.survivors(&volume).is_empty() && cluster.get(CONTENT, &restored).await.is_some()
    );
}

#[tokio::test]
async fn a_snapshot_goes_with_the_last_content_that_keeps_it() {
    let cluster = Snapshots::with(quick()).await;
    let (aws, _replica) = (&cluster.aws, cluster.lead(&["--aws-rate=DeleteSnapshot=1:1"]).await);
    let deletes = json!({"spec": {"deletionPolicy": "Delete"}});

    let volume = cluster.request("original", "plain", json!({})).await;
    let id = cluster.ready("original").await.id;
    let [mover, other] = [
        cluster.import("mover", &id, deletes.clone()).await,
        cluster.import("other", &id, deletes).await,
    ];
    cluster.release("original").await;
    cluster.gone(CONTENT, "original").await;
    assert_eq!(cluster.survivors(&volume), [id]);
    tokio::join!(cluster.remove(Kind::SNAPSHOT, "mover"), cluster.remove(Kind::SNAPSHOT, "other"));
    tokio::join!(cluster.gone(CONTENT, &mover), cluster.gone(CONTENT, &other));
    assert_eq!(cluster.survivors(&volume), [""; 0]);

    // The policy is read again when a call that has waited is let through.
    let volume = cluster.request("rescued", "plain", json!({})).await;
    let id = cluster.ready("rescued").await.id;
    aws.set_rate(Action::DeleteSnapshot, Rate::new(0, 0.0));
    cluster.release("rescued").await;
    until("a throttled call", async || aws.count(Action::DeleteSnapshot).throttled > 0).await;
    cluster.patch(CONTENT, "rescued", json!({"spec": {"deletionPolicy": "Retain"}})).await;
    cluster.gone(CONTENT, "rescued").await;
    assert_eq!(cluster.survivors(&volume), [id]);
}
