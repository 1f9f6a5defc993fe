//! `kill -9` with provisions in flight, and what the next leader makes of the journal.

use serde_json::{Value, json};
use testbed::{Kind, Replica};

use crate::{
    backend::{Step::*, disk},
    fixture::*,
};

/// Returns the names of the PVs to be.
async fn crash_in_flight(fixture: &Fixture, count: usize) -> Vec<String> {
    let replica = fixture.start(&[]).await;
    fixture.backend.always("provision", &[Make, Hold]);
    let volumes = fixture.claims(count, fixture.name(), json!({})).await;
    fixture.backend.holding(count).await;
    fixture.crash(replica).await;
    fixture.backend.always("provision", &[]);
    volumes
}

async fn nothing_is_deleted_and_all_is_reported(
    fixture: &Fixture,
    replica: &Replica,
    count: usize,
    cause: &str,
) {
    replica.metric_is(UNRESOLVED, count as u32).await;
    fixture.event("claim-0", "VolumeUnresolved", cause).await;
    let is_reported = |entry: &&Value| entry["state"] == "unresolved";
    testbed::until("the entries", async || {
        fixture.journal().await.iter().filter(is_reported).count() == count
    })
    .await;
    assert_eq!(fixture.backend.disks().len(), count);
    assert!(
        fixture.backend.calls("abandon").is_empty() && fixture.backend.calls("delete").is_empty()
    );
}

#[tokio::test]
async fn with_the_claims_deleted_nothing_is_left() {
    for class_goes in [false, true] {
        let fixture = Fixture::new().await;
        crash_in_flight(&fixture, 20).await;
        fixture.remove_claims().await;
        if class_goes {
            fixture.remove(Kind::CLASS, fixture.name()).await;
        }
        let _replica = fixture.start(&[]).await;
        fixture.journal_emptied().await;
        assert!(fixture.backend.disks().is_empty());
        assert_eq!(fixture.backend.calls("provision").len(), 20);
    }
}

#[tokio::test]
async fn with_the_claims_kept_each_adopts_its_volume_whatever_became_of_the_class() {
    for class in ["kept", "deleted", "replaced"] {
        let fixture = Fixture::with_class(json!({"parameters": {"tier": "old"}})).await;
        let volumes = crash_in_flight(&fixture, 20).await;
        match class {
            "deleted" => fixture.remove(Kind::CLASS, fixture.name()).await,
            "replaced" => fixture.replace_class(json!({"parameters": {"tier": "new"}})).await,
            _ => {}
        }
        let _replica = fixture.start(&[]).await;
        fixture.all_bound(20).await;
        fixture.journal_emptied().await;

        assert_eq!(fixture.backend.disks().len(), 20);
        for volume in volumes {
            let [first, replay] = &fixture.backend.calls_for("provision", &volume)[..] else {
                panic!("not two calls")
            };
            assert_eq!((&replay["isReplay"], &replay["class"]), (&json!(true), &first["class"]));
        }
    }
}

#[tokio::test]
async fn after_a_foreign_holder_nothing_is_deleted() {
    let fixture = Fixture::new().await;
    crash_in_flight(&fixture, 20).await;
    fixture.take_lease(fixture.name(), "go-library", 1).await;
    fixture.remove_claims().await;
    let replica = fixture.start(&[]).await;
    nothing_is_deleted_and_all_is_reported(&fixture, &replica, 20, "another controller").await;
}

#[tokio::test]
async fn after_the_lease_was_deleted_nothing_is_deleted() {
    let fixture = Fixture::new().await;
    crash_in_flight(&fixture, 2).await;
    fixture.remove(Kind::LEASE, fixture.name()).await;
    fixture.remove_claims().await;
    let replica = fixture.start(&[]).await;
    nothing_is_deleted_and_all_is_reported(&fixture, &replica, 2, "another controller").await;
}

#[tokio::test]
async fn under_retain_nothing_is_deleted_until_an_operator_dismisses_the_entries() {
    let fixture = Fixture::with_class(json!({"reclaimPolicy": "Retain"})).await;
    crash_in_flight(&fixture, 20).await;
    fixture.remove_claims().await;
    let mut replica = fixture.start(&[]).await;
    nothing_is_deleted_and_all_is_reported(&fixture, &replica, 20, "retains").await;

    replica.stop().await;
    let replica = fixture.start(&[]).await;
    replica.metric_is(UNRESOLVED, 20).await;
    let segment = fixture.list(Kind::CONFIG_MAP).await.remove(0);
    let keys: Vec<_> = segment["data"].as_object().unwrap().keys().collect();
    let name = segment["metadata"]["name"].as_str().unwrap();
    fixture.patch(Kind::CONFIG_MAP, name, json!({"data": {keys[0]: null}})).await;
    replica.metric_is(UNRESOLVED, 19).await;
    fixture.patch(Kind::CONFIG_MAP, name, json!({"data": null})).await;
    fixture.journal_emptied().await;
    replica.metric_is("provisioner_journal_entries", 0).await;
    assert_eq!(fixture.backend.disks().len(), 20);
}

#[tokio::test]
async fn a_waiting_claim_is_resumed_even_after_a_foreign_holder() {
    let fixture = Fixture::new().await;
    crash_in_flight(&fixture, 3).await;
    fixture.take_lease(fixture.name(), "go-library", 1).await;
    let _replica = fixture.start(&[]).await;
    fixture.all_bound(3).await;
    fixture.journal_emptied().await;
    assert_eq!(fixture.backend.disks().len(), 3);
}

#[tokio::test]
async fn several_of_our_own_leaders_in_between_are_no_cause_for_doubt() {
    let fixture = Fixture::new().await;
    crash_in_flight(&fixture, 2).await;
    fixture.remove_claims().await;
    fixture.backend.always("abandon", &[Hold]);
    let second = fixture.start(&[]).await;
    fixture.backend.holding(2).await;
    fixture.crash(second).await;
    fixture.backend.always("abandon", &[]);
    let _third = fixture.start(&[]).await;
    fixture.journal_emptied().await;
    assert!(fixture.backend.disks().is_empty());
}

#[tokio::test]
async fn storage_that_a_pv_of_another_name_holds_is_kept() {
    let fixture = Fixture::new().await;
    let volumes = crash_in_flight(&fixture, 2).await;
    fixture.remove_claims().await;
    fixture.volume(&fixture.unique("by-id"), &disk(&volumes[0], 0), json!({})).await;
    fixture.volume(&fixture.unique("by-name"), &format!("/export/{}", volumes[1]), json!({})).await;
    let replica = fixture.start(&[]).await;
    replica.metric_is(UNRESOLVED, 2).await;

    assert_eq!(fixture.backend.disks().len(), 3);
    // The second is one that the framework can see for itself, however careless the backend.
    assert!(fixture.backend.calls_for("abandon", &volumes[1]).is_empty());
}

#[tokio::test]
async fn a_pv_that_another_controller_made_settles_the_entry_only_if_it_holds_our_storage() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    fixture.backend.always("provision", &[Make, Checkpoint, Hold]);
    let (same, other) =
        (fixture.ask("same", json!({})).await, fixture.ask("other", json!({})).await);
    fixture.backend.holding(2).await;
    fixture.crash(replica).await;
    fixture.take_lease(fixture.name(), "sidecar", 1).await;
    fixture
        .volume(
            &same,
            &disk(&same, 0),
            json!({"spec": {"claimRef": fixture.claim_ref("same", &same)}}),
        )
        .await;
    fixture
        .volume(&other, "theirs", json!({"spec": {"claimRef": fixture.claim_ref("other", &other)}}))
        .await;

    let replica = fixture.start(&[]).await;
    fixture.event("other", "VolumeUnresolved", "another controller made the PV").await;
    replica.metric_is("provisioner_journal_entries", 1).await;
    assert_eq!(fixture.backend.disks().len(), 3);
}

#[tokio::test]
async fn a_new_pv_keeps_its_finalizer_under_retain_until_its_entry_is_gone() {
    let fixture = Fixture::with_class(json!({"reclaimPolicy": "Retain"})).await;
    let replica = fixture.start(&[]).await;
    fixture.backend.always("provision", &[Hold]);
    let volume = fixture.ask("data", json!({})).await;
    fixture.backend.holding(1).await;
    // The entry cannot be cleared while its ConfigMap is immutable and cannot be emptied either.
    let segment = fixture.list(Kind::CONFIG_MAP).await.remove(0);
    let segment = segment["metadata"]["name"].as_str().unwrap();
    fixture
        .patch(Kind::CONFIG_MAP, segment, json!({"immutable": true, "data": {"ballast": "?"}}))
        .await;
    fixture.backend.release();
    fixture.bound("data").await;
    replica.logged("cannot write the journal").await;
    assert!(has_finalizer(&fixture.bound("data").await, FINALIZER));

    let data = fixture.get(Kind::CONFIG_MAP, segment).await.unwrap()["data"].take();
    let labels = fixture.get(Kind::CONFIG_MAP, segment).await.unwrap()["metadata"]["labels"].take();
    fixture.crash(replica).await;
    fixture.remove(Kind::CONFIG_MAP, segment).await;
    fixture
        .create(Kind::CONFIG_MAP, segment, json!({"metadata": {"labels": labels}, "data": data}))
        .await;
    let replica = fixture.start(&[]).await;
    fixture.finalizer_is(Kind::VOLUME, &volume, FINALIZER, false).await;
    // The entry was recognised as finished, and what cannot be read is reported and kept.
    assert_eq!(fixture.journal().await, ["?"]);
    replica.metric_is(UNRESOLVED, 1).await;
    assert_eq!(fixture.backend.calls("provision").len(), 1);
}

#[tokio::test]
async fn a_segment_that_cannot_be_read_is_reported_and_kept() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    fixture.backend.always("provision", &[Hold]);
    fixture.ask("data", json!({})).await;
    fixture.backend.holding(1).await;
    fixture.crash(replica).await;
    fixture.backend.always("provision", &[Make]);

    let segment = fixture.list(Kind::CONFIG_MAP).await.remove(0);
    let name = segment["metadata"]["name"].as_str().unwrap();
    let (key, entry) = segment["data"].as_object().unwrap().iter().next().unwrap();
    let torn = &entry.as_str().unwrap()[..100];
    let damage = json!({"data": {key: torn, "misfiled": entry}, "binaryData": {"bytes": "/w=="}});
    let damaged = fixture.patch(Kind::CONFIG_MAP, name, damage).await;
    let labels = testbed::merged(
        segment["metadata"]["labels"].clone(),
        json!({"provisioner-lib/journal-format": "2"}),
    );
    let newer = json!({"metadata": {"labels": labels}, "data": {key: entry}});
    let newer = fixture.create(Kind::CONFIG_MAP, "newer", newer).await;

    // The claim's new entry passes through the damaged segment.
    let replica = fixture.start(&[]).await;
    fixture.bound("data").await;
    replica.metric_is(UNRESOLVED, 4).await;
    let is_rewritten = |now: &serde_json::Value| {
        now["metadata"]["resourceVersion"] != damaged["metadata"]["resourceVersion"]
            && now["data"] == damaged["data"]
    };
    let rewritten = fixture.wait_for(Kind::CONFIG_MAP, name, "only the damage", is_rewritten).await;
    assert_eq!(rewritten["binaryData"], damaged["binaryData"]);
    assert_eq!(fixture.get(Kind::CONFIG_MAP, "newer").await, Some(newer));
    assert_eq!(replica.log().matches("cannot be read; it is kept").count(), 4);
}

#[tokio::test]
async fn without_an_election_an_instance_cleans_up_after_itself() {
    let fixture = Fixture::new().await;
    let mut replica = fixture.start(&["--leader-election=false"]).await;
    fixture.backend.always("provision", &[Make, Hold]);
    fixture.ask("data", json!({})).await;
    fixture.backend.holding(1).await;
    replica.kill();
    fixture.remove_claims().await;
    let _replica = fixture.start(&["--leader-election=false"]).await;
    fixture.journal_emptied().await;
    assert!(fixture.backend.disks().is_empty() && fixture.list(Kind::LEASE).await.is_empty());
}
