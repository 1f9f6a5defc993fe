//! One instance on each node, with no election and one journal between them.

use serde_json::{Value, json};
use testbed::{Kind, Replica, text, until};

use crate::{
    backend::{Step::*, disk},
    fixture::*,
};

const FLAGS: [&str; 2] = ["--able=veto", "--leader-election=false"];

/// Starts the instance whose backend takes the claims named `near-…`. Any other takes the rest.
fn start_neighbour(scene: &Scene) -> Replica {
    let neighbour = scene.spawn(&mut scene.command(&FLAGS));
    let process = neighbour.id();
    scene.backend.script("should_provision", move |call| {
        let is_near = text(&call["claim"]["name"]).starts_with("near-");
        if is_near == (call["process"] == process) { vec![] } else { vec![Fail("no")] }
    });
    neighbour
}

/// Waits until the neighbour has met these entries, and checks that it only asked about them.
async fn only_asks(scene: &Scene, neighbour: &Replica, volumes: &[String], barrier: &str) {
    let calls = |method: &str, volume: &str| {
        let calls = scene.backend.calls_for(method, volume);
        calls.iter().filter(|call| call["process"] == neighbour.id()).count()
    };
    let acts = |volume: &String| calls("provision", volume) + calls("abandon", volume);
    let is_met = |volume: &String| calls("should_provision", volume) + acts(volume) > 0;
    until("the neighbour to meet the entries", async || volumes.iter().all(is_met)).await;
    scene.provisioned(barrier).await;
    assert_eq!(volumes.iter().map(acts).collect::<Vec<_>>(), vec![0; volumes.len()]);
}

async fn entries(scene: &Scene, volumes: &[String]) -> Vec<Value> {
    let mut entries = scene.journal().await;
    entries.retain(|entry| volumes.iter().any(|name| entry["request"]["volumeName"] == *name));
    entries
}

#[tokio::test]
async fn a_declined_entry_is_left_for_its_owner_to_finish() {
    let scene = Scene::new().await;
    let owner = scene.start(&FLAGS).await;
    scene.backend.next("provision", &[&[Make, Hold][..]; 2]);
    let volumes = [scene.ask("waiting", json!({})).await, scene.ask("gone", json!({})).await];
    scene.backend.holding(2).await;
    scene.crash(owner).await;
    scene.remove(Kind::CLAIM, "gone").await;
    let before = entries(&scene, &volumes).await;

    let neighbour = start_neighbour(&scene);
    only_asks(&scene, &neighbour, &volumes, "near-1").await;
    assert_eq!(entries(&scene, &volumes).await, before);

    let _owner = scene.start(&FLAGS).await;
    scene.bound("waiting").await;
    scene.journal_emptied().await;
    let exist = volumes.each_ref().map(|volume| scene.backend.disks().contains(&disk(volume, 0)));
    assert_eq!(exist, [true, false]);
    only_asks(&scene, &neighbour, &volumes, "near-2").await;
}

#[tokio::test]
async fn a_declined_entry_that_its_owner_has_cleared_is_not_written_back() {
    let scene = Scene::new().await;
    let owner = scene.start(&FLAGS).await;
    scene.backend.next("provision", &[&[Make, AwaitWithdrawal, Fail("unknown")]]);
    let volumes = [scene.ask("data", json!({})).await];
    scene.backend.called("provision", 1).await;
    let neighbour = start_neighbour(&scene);
    only_asks(&scene, &neighbour, &volumes, "near-1").await;

    scene.remove(Kind::CLAIM, "data").await;
    scene.journal_emptied().await;
    // With the owner gone, nothing would clear an entry that came back.
    scene.crash(owner).await;
    only_asks(&scene, &neighbour, &volumes, "near-2").await;
    assert_eq!(entries(&scene, &volumes).await, [Value::Null; 0]);
    assert!(!scene.backend.disks().contains(&disk(&volumes[0], 0)));
}
