//! File systems that a request found, rather than made.

use aws_fixture::Service;
use aws_simulator::Lifecycle;
use serde_json::json;
use testbed::{Sandbox, until};

use crate::{fixture::Fixture, service::Fsx};

/// Has a claim find a new file system in this state, and deletes the claim before it has a PV.
/// Returns the id once the entry is closed.
async fn found_and_given_up(fixture: &Fixture, lifecycle: Lifecycle) -> String {
    let volume = fixture.plain_claim().await;
    let id = fixture.seed(&volume, lifecycle);
    fixture.refuse_volume(&volume).await;
    let _replica = fixture.start(&["--visibility-lag=2s"]).await;
    assert_eq!(fixture.recorded(&volume).await, id);
    fixture.remove_claims().await;
    let is_closed = async || fixture.journal().await.iter().all(|entry| entry["state"] != "open");
    until("the entry to close", is_closed).await;
    id
}

#[tokio::test]
async fn one_that_was_found_available_is_kept_and_put_on_record_however_young() {
    let fixture = Fixture::new().await;
    let id = found_and_given_up(&fixture, Lifecycle::Available).await;
    assert_eq!(fixture.deletes_of(&id), 0);
    fixture.unresolved_entry(&id).await;
}

#[tokio::test]
async fn one_that_is_still_being_created_is_deleted() {
    let fixture = Fixture::new().await;
    found_and_given_up(&fixture, Lifecycle::Creating).await;
    assert_eq!((fixture.aws.file_systems(), fixture.journal().await), (vec![], vec![]));
}

#[tokio::test]
async fn a_pv_that_mounts_it_under_a_handle_of_its_own_keeps_it() {
    let fixture = Fixture::new().await;
    let id = Fsx::seed(&fixture.aws);
    // The node plugin mounts by `dnsname`, and takes any handle.
    let handle = json!({"spec": {"csi": {"volumeHandle": format!("{id}-team-b")}}});
    let other = fixture.stock_pv("team-b", &id, handle).await;
    let released = fixture.released_pv("team-a", &id, json!({})).await;
    let _replica = fixture.start(&[]).await;
    fixture.goes_and_leaves(&released, &id, &other).await;
}

#[tokio::test]
async fn one_that_failed_after_it_was_used_is_kept_after_a_restore() {
    let fixture = Fixture::on(Sandbox::alone().await, Fsx::config());
    fixture.plain_claim().await;
    let snapshot = fixture.plane().save_etcd().unwrap();
    let replica = fixture.start(&[]).await;
    let id = fixture.handle("data").await;
    drop(replica);
    fixture.aws.change_file_system(&id, |fs| fs.lifecycle = Lifecycle::Failed);

    fixture.plane().restore_etcd(&snapshot).await.unwrap();
    let _replica = fixture.start(&[]).await;
    assert_ne!(fixture.handle("data").await, id);
    assert_eq!(fixture.deletes_of(&id), 0);
    fixture.unresolved_entry(&id).await;
}
