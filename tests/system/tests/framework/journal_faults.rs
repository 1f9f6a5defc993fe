//! Admission policies that refuse writes to the journal.

use serde_json::{Value, json};
use testbed::{Kind, text, until};

use crate::{
    attaching::{ABLE, attached, pv, register, request},
    backend::Step::*,
    fixture::*,
};

async fn refuse_writes(fixture: &Fixture, operations: &[&str], condition: &str) {
    let condition = format!("request.namespace == '{}' && ({condition})", fixture.name());
    fixture.refuse(fixture.name(), operations, Kind::CONFIG_MAP, &condition).await;
}

/// Takes the Bound claim `data` through the rest of its life.
async fn attach_and_delete(fixture: &Fixture, volume: &str) {
    register(fixture, "a").await;
    let attachment = request(fixture, "a", pv(volume)).await;
    attached(fixture, &attachment).await;
    fixture.remove(Kind::ATTACHMENT, &attachment).await;
    fixture.delete(Kind::CLAIM, "data").await;
    fixture.gone(Kind::VOLUME, volume).await;
    let calls =
        ["provision", "attach", "detach", "delete"].map(|it| fixture.backend.calls(it).len());
    assert_eq!((calls, fixture.backend.disks()), ([1; 4], vec![]));
}

#[tokio::test]
async fn a_config_map_that_may_not_be_deleted_is_emptied() {
    let fixture = Fixture::new().await;
    refuse_writes(&fixture, &["DELETE"], "true").await;
    let replica = fixture.start(&[ABLE]).await;
    let volume = fixture.provisioned("data").await;
    until("the entry to be cleared", async || fixture.journal().await.is_empty()).await;
    replica.metric_is("provisioner_journal_entries", 0).await;
    attach_and_delete(&fixture, &volume).await;

    // It is used again, so they do not pile up.
    fixture.provisioned("later").await;
    until("the entry to be cleared", async || fixture.journal().await.is_empty()).await;
    assert_eq!(fixture.list(Kind::CONFIG_MAP).await.len(), 1);
}

#[tokio::test]
async fn an_entry_that_cannot_be_cleared_holds_up_neither_attach_nor_delete() {
    let fixture = Fixture::new().await;
    let clears = "request.operation == 'DELETE' || !has(object.data)";
    refuse_writes(&fixture, &["UPDATE", "DELETE"], clears).await;
    let replica = fixture.start(&[ABLE]).await;
    let volume = fixture.provisioned("data").await;
    replica.logged("cannot write the journal").await;
    attach_and_delete(&fixture, &volume).await;
    assert_eq!(fixture.journal().await.len(), 1);

    fixture.remove(Kind::ADMISSION_POLICY_BINDING, fixture.name()).await;
    until("the entry to be cleared", async || fixture.journal().await.is_empty()).await;
    assert_eq!(fixture.backend.calls("provision").len(), 1);
}

#[tokio::test]
async fn claims_move_on_from_a_config_map_that_cannot_be_written() {
    const CLAIMS: usize = 5;
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    fixture.backend.next("provision", &[&[Hold]]);
    fixture.ask("first", json!({})).await;
    fixture.backend.holding(1).await;
    let [frozen]: [Value; 1] = fixture.list(Kind::CONFIG_MAP).await.try_into().unwrap();
    let is_frozen = format!("request.name == '{}'", text(&frozen["metadata"]["name"]));
    refuse_writes(&fixture, &["UPDATE", "DELETE"], &is_frozen).await;

    // It has room, so it catches this one.
    fixture.provisioned("caught").await;
    let volumes = fixture.claims(CLAIMS, fixture.name(), json!({})).await;
    for (index, volume) in volumes.iter().enumerate() {
        let claim = format!("claim-{index}");
        fixture.bound(&claim).await;
        assert_eq!(fixture.backend.calls_for("provision", volume).len(), 1);
        let events = fixture.events(&claim).await;
        assert!(events.iter().all(|event| event["type"] == "Normal"), "{events:?}");
    }

    fixture.remove(Kind::ADMISSION_POLICY_BINDING, fixture.name()).await;
    fixture.backend.release();
    fixture.all_bound(2 + CLAIMS).await;
    until("the entries to be cleared", async || fixture.journal().await.is_empty()).await;
    assert_eq!(fixture.backend.disks().len(), 2 + CLAIMS);
    assert_eq!(fixture.backend.calls("abandon").len(), 0);
}

#[tokio::test]
async fn a_failed_claim_whose_entry_cannot_be_cleared_gives_up_its_place() {
    let fixture = Fixture::new().await;
    let clears = "request.operation == 'DELETE' || !has(object.data)";
    refuse_writes(&fixture, &["UPDATE", "DELETE"], clears).await;
    let replica = fixture.start(&["--worker-threads=1"]).await;
    fixture.backend.next("provision", &[&[Fail("retry")]]);
    fixture.ask("failed", json!({})).await;
    replica.logged("cannot write the journal").await;
    fixture.provisioned("next").await;

    fixture.remove(Kind::ADMISSION_POLICY_BINDING, fixture.name()).await;
    fixture.bound("failed").await;
}

#[tokio::test]
async fn a_duplicate_that_cannot_be_journaled_holds_up_no_attach() {
    let fixture = Fixture::new().await;
    refuse_writes(&fixture, &["UPDATE"], "true").await;
    let _replica = fixture.start(&[ABLE]).await;
    fixture.backend.next("provision", &[&[Hold]]);
    let volume = fixture.ask("data", json!({})).await;
    fixture.backend.holding(1).await;
    let theirs = json!({"spec": {"claimRef": fixture.claim_ref("data", &volume)}});
    fixture.volume(&volume, "theirs", theirs).await;
    fixture.backend.release();
    register(&fixture, "a").await;
    attached(&fixture, &request(&fixture, "a", pv(&volume)).await).await;
    assert_eq!(fixture.backend.calls("delete").len(), 0);

    fixture.remove(Kind::ADMISSION_POLICY_BINDING, fixture.name()).await;
    fixture.journal_emptied().await;
    assert_eq!(fixture.backend.disks(), ["theirs"]);
}

#[tokio::test]
async fn a_pv_whose_storage_cannot_be_put_on_record_says_why() {
    let fixture = Fixture::new().await;
    refuse_writes(&fixture, &["CREATE"], "true").await;
    let _replica = fixture.start(&[]).await;
    let pv = json!({"metadata": {"finalizers": [FINALIZER]}, "spec": {"persistentVolumeReclaimPolicy": "Delete"}});
    fixture.volume(fixture.name(), "rescued", pv).await;
    fixture.delete(Kind::VOLUME, fixture.name()).await;
    fixture.event(fixture.name(), "VolumeFailedDelete", "ValidatingAdmissionPolicy").await;

    fixture.remove(Kind::ADMISSION_POLICY_BINDING, fixture.name()).await;
    fixture.gone(Kind::VOLUME, fixture.name()).await;
    fixture.unresolved_entry("rescued").await;
}
