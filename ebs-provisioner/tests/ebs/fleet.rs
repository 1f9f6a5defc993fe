//! `--sync-tags` on 5,000 volumes.
//!
//! It is a target of its own so that it runs alone: a starved API server closes batches early.

#[allow(dead_code, reason = "shared with the other EBS tests")]
mod fixture;
mod service;
mod tagging;

use aws_simulator::{Action, Fault, Request, Simulator, Switch, Volume};
use futures::{StreamExt, stream};
use serde_json::json;
use testbed::{Kind, Sandbox, until};

use crate::{fixture::*, tagging::*};

const FLEET: usize = 5_000;

/// Adds the tag `key` to the flag's, waits until `count` volumes have it, and returns the calls made.
async fn add_tag(
    fixture: &Fixture,
    tags: &mut String,
    key: &str,
    workers: &str,
    count: usize,
) -> usize {
    let before = fixture.aws.count(Action::CreateTags).calls;
    *tags += &format!("{key}=1,");
    let mut replica = sync(
        fixture,
        tags,
        &["--tag-workers", workers, "--retry-interval-max=1h", "--shutdown-timeout=2m"],
    )
    .await;
    let is_tagged = |volume: &&Volume| volume.tag(key).is_some();
    until("the tag", async || fixture.aws.volumes().iter().filter(is_tagged).count() == count)
        .await;
    // Shutdown waits for the records to be written.
    replica.stop().await;
    let calls = fixture.aws.count(Action::CreateTags).calls - before;
    println!("{key}: {calls} CreateTags calls for {count} volumes with {workers} workers");
    calls
}

#[tokio::test]
async fn five_thousand_volumes_take_a_few_calls() {
    let mut fixture = Fixture::on(Sandbox::alone().await, config());
    fixture.aws.allow(Action::CreateTags);
    let ids: Vec<_> = (0..FLEET).map(|_| fixture.aws.add_volume(Volume::default())).collect();
    stream::iter(&ids).for_each_concurrent(32, async |id| drop(adopt(&fixture, id).await)).await;
    let tags = &mut String::new();
    assert!(add_tag(&fixture, tags, "one", "1", FLEET).await <= 15);

    let before = fixture.aws.count(Action::CreateTags).calls;
    fixture.aws.inject(Action::CreateTags, Fault::throttle().times(1));
    assert!(add_tag(&fixture, tags, "ten", "10", FLEET).await <= 15 + 1);
    let calls = fixture.aws.requests(Action::CreateTags).split_off(before);
    let throttled = calls.iter().find(|call| call.error.is_some()).unwrap();
    let is_its_retry = |call: &&Request| {
        call.error.is_none()
            && call.params.list("ResourceId") == throttled.params.list("ResourceId")
    };
    assert_eq!(calls.iter().filter(is_its_retry).count(), 1);

    // A PV that comes later shows that the others have been looked at.
    let before = tag_calls(&fixture);
    let mut replica = sync(&fixture, tags, &[]).await;
    let late = fixture.aws.add_volume(Volume::default());
    let late_pv = adopt(&fixture, &late).await;
    recorded(&fixture, &late_pv, json!({"one": "1", "ten": "1"})).await;
    replica.stop().await;
    assert_eq!(tag_calls(&fixture), before + 1);
    let last = fixture.aws.requests(Action::CreateTags).pop().unwrap();
    assert_eq!(last.params.list("ResourceId"), [&late]);
    fixture.remove(Kind::VOLUME, &late_pv).await;
    fixture.aws.remove_volume(&late);

    let dead = [7, 2_500, 4_990].map(|index| &ids[index]);
    dead.iter().for_each(|id| fixture.aws.remove_volume(id));
    assert!(add_tag(&fixture, tags, "named", "4", FLEET - 3).await <= 15 + 10);

    // The three PVs would now want two tags, and so a call of their own: let three others die.
    for id in dead {
        fixture.remove(Kind::VOLUME, &fixture.unique(id)).await;
    }
    let survivors = fixture.aws.volumes();
    fixture.0.aws = Simulator::start(config().with(Switch::NotFoundOmitsIds)).unwrap();
    let others = survivors.into_iter().enumerate().filter(|(index, _)| index % 2_000 != 100);
    others.for_each(|(_, volume)| drop(fixture.aws.add_volume(volume)));
    // Two calls for each of the nine halvings of 500.
    assert!(add_tag(&fixture, tags, "unnamed", "4", FLEET - 6).await <= 15 + 3 * 18);
}
