//! Deleting file systems, with a PV or without.

use aws_simulator::{Action, Fault, Lifecycle, Stage};
use serde_json::json;
use testbed::{Kind, until};

use crate::fixture::{Fixture, both_ways};

const WAITING_TO_SEND: &str = r#"provisioner_cloud_waiting_callers{helper="limiter"}"#;

#[tokio::test]
async fn a_pv_stays_until_its_file_system_is_gone_even_across_a_restart() {
    both_ways(async |fixture| {
        fixture.aws.hold(Stage::Deleting);
        let replica = fixture.start(&[]).await;
        let volume = fixture.plain_claim().await;
        let id = fixture.handle("data").await;
        fixture.delete(Kind::CLAIM, "data").await;
        fixture.event(&volume, "DeletingFileSystem", &id).await;
        fixture.polled(&id).await;
        fixture.crash(replica).await;
        let _replica = fixture.start(&[]).await;
        fixture.polled(&id).await;
        assert_eq!(
            fixture.get(Kind::VOLUME, &volume).await.unwrap()["status"]["phase"],
            "Released"
        );

        fixture.aws.release(Stage::Deleting);
        fixture.gone(Kind::VOLUME, &volume).await;
        assert_eq!(fixture.aws.file_systems(), []);
        assert!(fixture.events(&volume).await.iter().all(|event| event["type"] == "Normal"));
    })
    .await;
}

#[tokio::test]
async fn a_refused_delete_is_reported_and_an_absent_file_system_is_a_success() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    let released = json!({
        "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": fixture.name()}},
        "spec": {
            "claimRef": {"namespace": fixture.name(), "name": "gone", "uid": "1"},
            "persistentVolumeReclaimPolicy": "Delete",
        },
    });
    let id = fixture.seed("pvc-stock", Lifecycle::Available);
    let task = Fault::error("BadRequest", "A data repository task is running.").mentioning(&id);
    let task = fixture.aws.inject(Action::DeleteFileSystem, task);
    let busy = fixture.static_volume("busy", &id, released.clone()).await;
    let absent = fixture.static_volume("absent", "fs-0123abcd", released.clone()).await;
    let garbled = fixture.static_volume("garbled", "fs-garbled", released).await;

    fixture.gone(Kind::VOLUME, &absent).await;
    fixture.event(&garbled, "VolumeFailedDelete", "is not a file system's id").await;
    fixture.event(&busy, "VolumeFailedDelete", "A data repository task is running.").await;
    task.clear();
    fixture.gone(Kind::VOLUME, &busy).await;
    assert_eq!(fixture.aws.file_systems(), []);
}

#[tokio::test]
async fn a_claim_deleted_in_mid_creation_leaves_nothing() {
    both_ways(async |fixture| {
        fixture.aws.hold(Stage::Creating);
        let _replica = fixture.start(&[]).await;
        let volume = fixture.plain_claim().await;
        fixture.polled(&fixture.recorded(&volume).await).await;
        fixture.remove(Kind::CLAIM, "data").await;
        until("a delete", async || fixture.calls(Action::DeleteFileSystem) > 0).await;
        fixture.aws.release(Stage::Creating);
        fixture.journal_emptied().await;
        assert_eq!(
            (fixture.aws.file_systems(), fixture.get(Kind::VOLUME, &volume).await),
            (vec![], None)
        );
        assert_eq!((fixture.warnings().await, fixture.listings()), (vec![], 1));
    })
    .await;
}

#[tokio::test]
async fn so_does_one_whose_create_was_never_answered() {
    let fixture = Fixture::new().await;
    let silence = fixture.aws.inject(Action::CreateFileSystem, Fault::hold_reply());
    let replica = fixture.start(&[]).await;
    fixture.plain_claim().await;
    until("a create", async || silence.hits() == 1).await;
    fixture.crash(replica).await;
    fixture.remove(Kind::CLAIM, "data").await;
    let _replica = fixture.start(&[]).await;
    fixture.journal_emptied().await;
    assert_eq!((fixture.aws.file_systems_ever().len(), fixture.aws.file_systems()), (1, vec![]));
}

#[tokio::test]
async fn a_copy_with_the_same_tag_is_reported_and_kept() {
    let fixture = Fixture::new().await;
    fixture.aws.hold(Stage::Creating);
    let _replica = fixture.start(&["--inventory-interval=200ms"]).await;
    let volume = fixture.plain_claim().await;
    fixture.recorded(&volume).await;
    let copy = fixture.seed(&volume, Lifecycle::Available);
    fixture.listed_again().await;
    fixture.delete(Kind::CLAIM, "data").await;
    assert!(fixture.unresolved().await.contains(&copy));
    assert_eq!(fixture.aws.file_systems().into_iter().map(|fs| fs.id).collect::<Vec<_>>(), [copy]);
}

#[tokio::test]
async fn a_call_that_waited_for_its_turn_is_not_sent_once_its_reason_has_lapsed() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&["--aws-rate=CreateFileSystem=20:1,DeleteFileSystem=20:1"]).await;
    let kept = fixture.plain_claim().await;
    fixture.bound("data").await;
    let throttles = [Action::CreateFileSystem, Action::DeleteFileSystem]
        .map(|action| fixture.aws.inject(action, Fault::throttle()));
    fixture.ask("brief").await;
    fixture.delete(Kind::CLAIM, "data").await;
    until("both to queue", async || throttles.iter().all(|throttle| throttle.hits() > 0)).await;

    fixture.remove(Kind::CLAIM, "brief").await;
    let retain = json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}});
    fixture.patch(Kind::VOLUME, &kept, retain).await;
    // While throttled, only the check after the limiter can end either call.
    fixture.event(&kept, "VolumeDeleteWaiting", "its storage is kept").await;
    fixture.journal_emptied().await;
    replica.metric_is(WAITING_TO_SEND, 0).await;
    assert_eq!((fixture.aws.file_systems_ever().len(), fixture.aws.file_systems().len()), (1, 1));
}

#[tokio::test]
async fn an_adopted_file_system_that_is_far_older_than_its_request_is_kept() {
    let fixture = Fixture::new().await;
    let volume = fixture.plain_claim().await;
    let id = fixture.seed(&volume, Lifecycle::Misconfigured);
    fixture
        .aws
        .change_file_system(&id, |fs| fs.creation_time -= std::time::Duration::from_secs(86_400));
    let _replica = fixture.start(&[]).await;
    assert_eq!(fixture.recorded(&volume).await, id);
    fixture.remove_claims().await;
    assert!(fixture.unresolved().await.contains("older than the request"));
    assert_eq!(fixture.calls(Action::DeleteFileSystem), 0);
}
