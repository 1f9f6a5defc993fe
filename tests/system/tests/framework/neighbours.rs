//! One instance on each node, with no election and one journal between them.

use serde_json::{Value, json};
use testbed::{Kind, Replica, text, until};

use crate::{
    backend::{Step::*, disk},
    fixture::*,
};

const FLAGS: [&str; 2] = ["--able=veto", "--leader-election=false"];

/// Starts the instance whose backend takes the claims named `near-…`. Any other takes the rest.
fn start_neighbour(fixture: &Fixture) -> Replica {
    let neighbour = fixture.spawn(&mut fixture.command(&FLAGS));
    let process = neighbour.id();
    fixture.backend.script("should_provision", move |call| {
        let is_near = text(&call["claim"]["name"]).starts_with("near-");
        if is_near == (call["process"] == process) { vec![] } else { vec![Fail("no")] }
    });
    neighbour
}

/// Waits until the neighbour has met these entries, and checks that it only asked about them.
async fn only_asks(fixture: &Fixture, neighbour: &Replica, volumes: &[String], barrier: &str) {
    let calls = |method: &str, volume: &str| {
        let calls = fixture.backend.calls_for(method, volume);
        calls.iter().filter(|call| call["process"] == neighbour.id()).count()
    };
    let acts = |volume: &String| calls("provision", volume) + calls("abandon", volume);
    let is_met = |volume: &String| calls("should_provision", volume) + acts(volume) > 0;
    until("the neighbour to meet the entries", async || volumes.iter().all(is_met)).await;
    fixture.provisioned(barrier).await;
    assert_eq!(volumes.iter().map(acts).collect::<Vec<_>>(), vec![0; volumes.len()]);
}

async fn entries(fixture: &Fixture, volumes: &[String]) -> Vec<Value> {
    let mut entries = fixture.journal().await;
    entries.retain(|entry| volumes.iter().any(|name| entry["request"]["volumeName"] == *name));
    entries
}

#[tokio::test]
async fn a_declined_entry_is_left_for_its_owner_to_finish() {
    let fixture = Fixture::new().await;
    let owner = fixture.start(&FLAGS).await;
    fixture.backend.next("provision", &[&[Make, Hold][..]; 2]);
    let volumes = [fixture.ask("waiting", json!({})).await, fixture.ask("gone", json!({})).await];
    fixture.backend.holding(2).await;
    fixture.crash(owner).await;
    fixture.remove(Kind::CLAIM, "gone").await;
    let before = entries(&fixture, &volumes).await;

    let neighbour = start_neighbour(&fixture);
    only_asks(&fixture, &neighbour, &volumes, "near-1").await;
    assert_eq!(entries(&fixture, &volumes).await, before);

    let _owner = fixture.start(&FLAGS).await;
    fixture.bound("waiting").await;
    fixture.journal_emptied().await;
    let exist = volumes.each_ref().map(|volume| fixture.backend.disks().contains(&disk(volume, 0)));
    assert_eq!(exist, [true, false]);
    only_asks(&fixture, &neighbour, &volumes, "near-2").await;
}

#[tokio::test]
async fn a_declined_entry_that_its_owner_has_cleared_is_not_written_back() {
    let fixture = Fixture::new().await;
    let owner = fixture.start(&FLAGS).await;
    fixture.backend.next("provision", &[&[Make, AwaitWithdrawal, Fail("unknown")]]);
    let volumes = [fixture.ask("data", json!({})).await];
    fixture.backend.called("provision", 1).await;
    let neighbour = start_neighbour(&fixture);
    only_asks(&fixture, &neighbour, &volumes, "near-1").await;

    fixture.remove(Kind::CLAIM, "data").await;
    fixture.journal_emptied().await;
    // With the owner gone, nothing would clear an entry that came back.
    fixture.crash(owner).await;
    only_asks(&fixture, &neighbour, &volumes, "near-2").await;
    assert_eq!(entries(&fixture, &volumes).await, [Value::Null; 0]);
    assert!(!fixture.backend.disks().contains(&disk(&volumes[0], 0)));
}
