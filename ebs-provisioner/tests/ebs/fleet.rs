//! `--sync-tags` on 5,000 volumes.
//!
//! It is a target of its own so that it runs alone: a starved API server closes batches early.

#[allow(dead_code, reason = "shared with the other EBS tests")]
mod fixture;
mod tagging;

use aws_simulator::{Action, Fault, Request, Simulator, Switch, Volume};
use futures::{StreamExt, stream};
use serde_json::json;
use testbed::{Kind, Sandbox, until};

use crate::{fixture::*, tagging::*};

const FLEET: usize = 5_000;

/// Adds the tag `key` to the flag's, waits until `count` volumes have it, and returns the calls made.
async fn add_tag(rig: &Rig, tags: &mut String, key: &str, workers: &str, count: usize) -> usize {
    let before = rig.aws.count(Action::CreateTags).calls;
    *tags += &format!("{key}=1,");
    let mut replica = sync(
        rig,
        tags,
        &["--tag-workers", workers, "--retry-interval-max=1h", "--shutdown-timeout=2m"],
    )
    .await;
    let is_tagged = |volume: &&Volume| volume.tag(key).is_some();
    until("the tag", async || rig.aws.volumes().iter().filter(is_tagged).count() == count).await;
    // Shutdown waits for the records to be written.
    replica.stop().await;
    let calls = rig.aws.count(Action::CreateTags).calls - before;
    println!("{key}: {calls} CreateTags calls for {count} volumes with {workers} workers");
    calls
}

#[tokio::test]
async fn five_thousand_volumes_take_a_few_calls() {
    let mut rig = Rig::on(Sandbox::alone().await, config());
    rig.aws.allow(Action::CreateTags);
    let ids: Vec<_> = (0..FLEET).map(|_| rig.aws.add_volume(Volume::default())).collect();
    stream::iter(&ids).for_each_concurrent(32, async |id| drop(adopt(&rig, id).await)).await;
    let tags = &mut String::new();
    assert!(add_tag(&rig, tags, "one", "1", FLEET).await <= 15);

    let before = rig.aws.count(Action::CreateTags).calls;
    rig.aws.inject(Action::CreateTags, Fault::throttle().times(1));
    assert!(add_tag(&rig, tags, "ten", "10", FLEET).await <= 15 + 1);
    let calls = rig.aws.requests(Action::CreateTags).split_off(before);
    let throttled = calls.iter().find(|call| call.error.is_some()).unwrap();
    let is_its_retry = |call: &&Request| {
        call.error.is_none()
            && call.params.list("ResourceId") == throttled.params.list("ResourceId")
    };
    assert_eq!(calls.iter().filter(is_its_retry).count(), 1);

    // A PV that comes later shows that the others have been looked at.
    let before = tag_calls(&rig);
    let mut replica = sync(&rig, tags, &[]).await;
    let late = rig.aws.add_volume(Volume::default());
    let late_pv = adopt(&rig, &late).await;
    recorded(&rig, &late_pv, json!({"one": "1", "ten": "1"})).await;
    replica.stop().await;
    assert_eq!(tag_calls(&rig), before + 1);
    let last = rig.aws.requests(Action::CreateTags).pop().unwrap();
    assert_eq!(last.params.list("ResourceId"), [&late]);
    rig.remove(Kind::VOLUME, &late_pv).await;
    rig.aws.remove_volume(&late);

    let dead = [7, 2_500, 4_990].map(|index| &ids[index]);
    dead.iter().for_each(|id| rig.aws.remove_volume(id));
    assert!(add_tag(&rig, tags, "named", "4", FLEET - 3).await <= 15 + 10);

    // The three PVs would now want two tags, and so a call of their own: let three others die.
    for id in dead {
        rig.remove(Kind::VOLUME, &rig.unique(id)).await;
    }
    let survivors = rig.aws.volumes();
    rig.aws = Simulator::start(config().with(Switch::NotFoundOmitsIds)).unwrap();
    let others = survivors.into_iter().enumerate().filter(|(index, _)| index % 2_000 != 100);
    others.for_each(|(_, volume)| drop(rig.aws.add_volume(volume)));
    // Two calls for each of the nine halvings of 500.
    assert!(add_tag(&rig, tags, "unnamed", "4", FLEET - 6).await <= 15 + 3 * 18);
}
