//! File systems that a request found, rather than made.

use aws_simulator::Lifecycle;
use testbed::until;

use crate::fixture::Rig;

/// Has a claim find a new file system in this state, and deletes the claim before it has a PV.
/// Returns the id once the entry is closed.
async fn found_and_given_up(rig: &Rig, lifecycle: Lifecycle) -> String {
    let volume = rig.plain_claim().await;
    let id = rig.seed(&volume, lifecycle);
    rig.refuse_volume(&volume).await;
    let _replica = rig.start(&["--visibility-lag=2s"]).await;
    assert_eq!(rig.recorded(&volume).await, id);
    rig.remove_claims().await;
    let is_closed = async || rig.journal().await.iter().all(|entry| entry["state"] != "open");
    until("the entry to close", is_closed).await;
    id
}

#[tokio::test]
async fn one_that_was_found_available_is_kept_and_put_on_record_however_young() {
    let rig = Rig::new().await;
    let id = found_and_given_up(&rig, Lifecycle::Available).await;
    assert_eq!(rig.deletes_of(&id), 0);
    rig.unresolved_entry(&id).await;
}

#[tokio::test]
async fn one_that_is_still_being_created_is_deleted() {
    let rig = Rig::new().await;
    found_and_given_up(&rig, Lifecycle::Creating).await;
    assert_eq!((rig.aws.file_systems(), rig.journal().await), (vec![], vec![]));
}
