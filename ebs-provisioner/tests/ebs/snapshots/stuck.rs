//! Contents that must not hang, and snapshots that must be neither lost nor left.

use std::{net::TcpListener, time::Duration};

use aws_simulator::{Account, Action, Fault};
use provisioner_lib::k8s_openapi::jiff::Timestamp;

use super::*;

const GROUP_CONTENT: Kind = Kind::GROUP_SNAPSHOT_CONTENT;

impl Snapshots {
    fn with_secret(&self, name: &str) -> Value {
        json!({"metadata": {"annotations": {
            "snapshot.storage.kubernetes.io/deletion-secret-name": name,
            "snapshot.storage.kubernetes.io/deletion-secret-namespace": self.name(),
        }}})
    }

    async fn group_content(&self, name: &str, source: Value) {
        let owner = json!({"namespace": "kube-public", "name": name, "uid": name});
        let spec = json!({"driver": DRIVER, "deletionPolicy": "Retain", "source": source, "volumeGroupSnapshotRef": owner});
        self.create(GROUP_CONTENT.v1beta2(), name, json!({"spec": spec})).await;
    }

    /// Imports a snapshot under the policy Delete and deletes the content, which is returned.
    async fn discard(&self, name: &str, id: &str) -> String {
        let patch =
            json!({"metadata": {"finalizers": [FINALIZER]}, "spec": {"deletionPolicy": "Delete"}});
        let content = self.content_for(name, DRIVER, id, patch).await;
        self.delete(CONTENT, &content).await;
        content
    }
}

#[tokio::test]
async fn a_new_leader_frees_what_made_nothing_and_deletes_only_what_nobody_keeps() {
    let cluster = Snapshots::with(quick()).await;
    cluster.define_group_snapshots("v1beta2").await;
    let (aws, mut replica) = (&cluster.aws, cluster.lead(&[]).await);

    // Calls that the wrong account refused, and none at all for want of a secret.
    let other = aws.account("222222222222");
    let role =
        |account: &Account| json!({"stringData": {"roleArn": account.role_arn("snapshots")}});
    aws.allow(Action::AssumeRole);
    cluster.create(Kind::SECRET, "keys", role(aws)).await;
    for name in ["mended", "dropped"] {
        cluster
            .request_for(name, "vol-0123456789abcdef0", "plain", cluster.with_secret("keys"))
            .await;
        cluster.fails(name, "InvalidVolume.NotFound").await;
    }
    cluster.request("keyless", "plain", cluster.with_secret("none")).await;
    cluster.fails("keyless", "none: not found").await;
    // Not killed, which could leave a call in doubt.
    replica.stop().await;
    other.add_volume(Volume { id: "vol-0123456789abcdef0".into(), ..Volume::default() });
    cluster.patch(Kind::SECRET, "keys", role(&other)).await;

    // Retained, and its secret went while twins were still looked for.
    let patch = json!({"metadata": {"annotations": {UNSETTLED: "yes"}}, "spec": {"deletionPolicy": "Retain"}});
    cluster.request("retained", "plain", merged(cluster.with_secret("none"), patch)).await;
    let status =
        json!({"snapshotHandle": aws.add_snapshot(Snapshot::default()), "readyToUse": true});
    cluster.patch(CONTENT, "retained/status", json!({"status": status})).await;
    for name in ["dropped", "keyless", "retained"] {
        cluster.release(name).await;
    }

    // Someone has copied a member of an unrecorded group, with its tags.
    let volume = aws.add_volume(Volume::default());
    let tags = [("CSIVolumeSnapshotName".into(), "groupsnapshot-copied".into())].into();
    let member = Snapshot { volume_id: volume.clone(), tags, ..Snapshot::default() };
    let copy = aws.add_snapshot(Snapshot { volume_id: "vol-ffffffff".into(), ..member.clone() });
    aws.change_snapshot(&copy, |it| it.start_time += Duration::from_secs(60));
    aws.add_snapshot(member);
    cluster.group_content("copied", json!({"volumeHandles": [volume]})).await;

    let mut replica = cluster.lead(&[]).await;
    let is_settled = |it: &Value| {
        it["status"]["readyToUse"] == true && it["metadata"]["annotations"][UNSETTLED].is_null()
    };
    tokio::join!(
        cluster.wait_for(CONTENT, "mended", "ready", is_settled),
        cluster.gone(CONTENT, "dropped"),
        async {
            cluster.gone(CONTENT, "keyless").await;
            cluster.event("keyless", "SnapshotKept", "snapshot-keyless").await;
        },
        cluster.gone(CONTENT, "retained"),
        async {
            cluster.wait_for(GROUP_CONTENT.v1beta2(), "copied", "settled", is_settled).await;
            assert!(cluster.stored(&copy).exists());
        },
        async {
            // An import that was made from an old content's manifest, and is yet to be bound.
            let id = aws.add_snapshot(Snapshot::default());
            let copied = json!({"metadata": {"annotations": {BEING_DELETED: "yes"}}});
            cluster.content_for("rescue", DRIVER, &id, copied).await;
            cluster.gone(CONTENT, &cluster.discard("old", &id).await).await;
            assert!(cluster.stored(&id).exists());
        },
        async {
            // So new that only describes see it.
            let id = aws.add_snapshot(Snapshot::default());
            let later = Timestamp::now() + Duration::from_hours(1);
            aws.change_snapshot(&id, |it| it.start_time = later);
            let unseen = Fault::error("InvalidSnapshot.NotFound", "It does not exist.");
            aws.inject(Action::DeleteSnapshot, unseen.mentioning(&id).times(1));
            cluster.gone(CONTENT, &cluster.discard("new", &id).await).await;
            assert!(!cluster.stored(&id).exists());
        }
    );

    // Groups cannot be listed while their conversion webhook is silent, and one names the snapshot.
    replica.stop().await;
    let id = aws.add_snapshot(Snapshot::default());
    let handles = json!({"volumeGroupSnapshotHandle": "imported", "volumeSnapshotHandles": [id]});
    cluster.group_content("keeper", json!({"groupSnapshotHandles": handles})).await;
    let (name, webhook) = (
        "volumegroupsnapshotcontents.groupsnapshot.storage.k8s.io",
        TcpListener::bind("127.0.0.1:0").unwrap(),
    );
    let stored = cluster.get(Kind::DEFINITION, name).await.unwrap()["spec"]["versions"][0].take();
    let versions = [merged(stored.clone(), json!({"name": "v1", "storage": false})), stored];
    let client = json!({"url": format!("https://{}", webhook.local_addr().unwrap())});
    let conversion = json!({"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}});
    cluster
        .patch(
            Kind::DEFINITION,
            name,
            json!({"spec": {"versions": versions, "conversion": conversion}}),
        )
        .await;
    let content = cluster.discard("shared", &id).await;
    let _replica = cluster.lead(&[]).await;
    cluster.event(&content, "SnapshotDeleteWaiting", "another may name the snapshot").await;
    let conversion = json!({"strategy": "None", "webhook": null});
    cluster.patch(Kind::DEFINITION, name, json!({"spec": {"conversion": conversion}})).await;
    cluster.event(&content, "SnapshotKept", "keeper").await;
    assert!(cluster.stored(&id).exists());
}
