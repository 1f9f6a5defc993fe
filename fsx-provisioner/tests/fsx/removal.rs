//! Deleting file systems, with a PV or without.

use aws_simulator::{Action, Fault, Lifecycle, Stage};
use serde_json::json;
use testbed::{Kind, until};

use crate::fixture::{Rig, both_ways};

const WAITING_TO_SEND: &str = r#"provisioner_cloud_waiting_callers{helper="limiter"}"#;

#[tokio::test]
async fn a_pv_stays_until_its_file_system_is_gone_even_across_a_restart() {
    both_ways(async |rig| {
        rig.aws.hold(Stage::Deleting);
        let replica = rig.start(&[]).await;
        let volume = rig.plain_claim().await;
        let id = rig.handle("data").await;
        rig.delete(Kind::CLAIM, "data").await;
        rig.event(&volume, "DeletingFileSystem", &id).await;
        rig.polled(&id).await;
        rig.kill(replica).await;
        let _replica = rig.start(&[]).await;
        rig.polled(&id).await;
        assert_eq!(rig.get(Kind::VOLUME, &volume).await.unwrap()["status"]["phase"], "Released");

        rig.aws.release(Stage::Deleting);
        rig.gone(Kind::VOLUME, &volume).await;
        assert_eq!(rig.aws.file_systems(), []);
        assert!(rig.events(&volume).await.iter().all(|event| event["type"] == "Normal"));
    })
    .await;
}

#[tokio::test]
async fn a_refused_delete_is_reported_and_an_absent_file_system_is_a_success() {
    let rig = Rig::new().await;
    let _replica = rig.start(&[]).await;
    let released = json!({
        "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": rig.name()}},
        "spec": {
            "claimRef": {"namespace": rig.name(), "name": "gone", "uid": "1"},
            "persistentVolumeReclaimPolicy": "Delete",
        },
    });
    let id = rig.seed("pvc-stock", Lifecycle::Available);
    let task = Fault::error("BadRequest", "A data repository task is running.").mentioning(&id);
    let task = rig.aws.inject(Action::DeleteFileSystem, task);
    let busy = rig.static_volume("busy", &id, released.clone()).await;
    let absent = rig.static_volume("absent", "fs-0123abcd", released.clone()).await;
    let garbled = rig.static_volume("garbled", "fs-garbled", released).await;

    rig.gone(Kind::VOLUME, &absent).await;
    rig.event(&garbled, "VolumeFailedDelete", "is not a file system's id").await;
    rig.event(&busy, "VolumeFailedDelete", "A data repository task is running.").await;
    task.clear();
    rig.gone(Kind::VOLUME, &busy).await;
    assert_eq!(rig.aws.file_systems(), []);
}

#[tokio::test]
async fn a_claim_deleted_in_mid_creation_leaves_nothing() {
    both_ways(async |rig| {
        rig.aws.hold(Stage::Creating);
        let _replica = rig.start(&[]).await;
        let volume = rig.plain_claim().await;
        rig.polled(&rig.recorded(&volume).await).await;
        rig.remove(Kind::CLAIM, "data").await;
        until("a delete", async || rig.calls(Action::DeleteFileSystem) > 0).await;
        rig.aws.release(Stage::Creating);
        rig.journal_emptied().await;
        assert_eq!((rig.aws.file_systems(), rig.get(Kind::VOLUME, &volume).await), (vec![], None));
        assert_eq!((rig.warnings().await, rig.listings()), (vec![], 1));
    })
    .await;
}

#[tokio::test]
async fn so_does_one_whose_create_was_never_answered() {
    let rig = Rig::new().await;
    let silence = rig.aws.inject(Action::CreateFileSystem, Fault::hold_reply());
    let replica = rig.start(&[]).await;
    rig.plain_claim().await;
    until("a create", async || silence.hits() == 1).await;
    rig.kill(replica).await;
    rig.remove(Kind::CLAIM, "data").await;
    let _replica = rig.start(&[]).await;
    rig.journal_emptied().await;
    assert_eq!((rig.aws.file_systems_ever().len(), rig.aws.file_systems()), (1, vec![]));
}

#[tokio::test]
async fn a_copy_with_the_same_tag_is_reported_and_kept() {
    let rig = Rig::new().await;
    rig.aws.hold(Stage::Creating);
    let _replica = rig.start(&["--inventory-interval=200ms"]).await;
    let volume = rig.plain_claim().await;
    rig.recorded(&volume).await;
    let copy = rig.seed(&volume, Lifecycle::Available);
    rig.listed_again().await;
    rig.delete(Kind::CLAIM, "data").await;
    assert!(rig.unresolved().await.contains(&copy));
    assert_eq!(rig.aws.file_systems().into_iter().map(|fs| fs.id).collect::<Vec<_>>(), [copy]);
}

#[tokio::test]
async fn a_call_that_waited_for_its_turn_is_not_sent_once_its_reason_has_lapsed() {
    let rig = Rig::new().await;
    let replica = rig.start(&["--aws-rate=CreateFileSystem=20:1,DeleteFileSystem=20:1"]).await;
    let kept = rig.plain_claim().await;
    rig.bound("data").await;
    let throttles = [Action::CreateFileSystem, Action::DeleteFileSystem]
        .map(|action| rig.aws.inject(action, Fault::throttle()));
    rig.ask("brief").await;
    rig.delete(Kind::CLAIM, "data").await;
    until("both to queue", async || throttles.iter().all(|throttle| throttle.hits() > 0)).await;

    rig.remove(Kind::CLAIM, "brief").await;
    let retain = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
    rig.patch(Kind::VOLUME, &kept, retain).await;
    // While throttled, only the check after the limiter can end either call.
    rig.event(&kept, "VolumeDeleteWaiting", "its storage is kept").await;
    rig.journal_emptied().await;
    replica.metric_is(WAITING_TO_SEND, 0).await;
    assert_eq!((rig.aws.file_systems_ever().len(), rig.aws.file_systems().len()), (1, 1));
}

#[tokio::test]
async fn an_adopted_file_system_that_is_far_older_than_its_request_is_kept() {
    let rig = Rig::new().await;
    let volume = rig.plain_claim().await;
    let id = rig.seed(&volume, Lifecycle::Misconfigured);
    rig.aws
        .change_file_system(&id, |fs| fs.creation_time -= std::time::Duration::from_secs(86_400));
    let _replica = rig.start(&[]).await;
    assert_eq!(rig.recorded(&volume).await, id);
    rig.remove_claims().await;
    assert!(rig.unresolved().await.contains("older than the request"));
    assert_eq!(rig.calls(Action::DeleteFileSystem), 0);
}
