//! The same snapshots through each controller, on a cluster and an account of its own.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use aws_simulator::{Config, Snapshot, Volume};
use futures::future::join_all;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use testbed::{Kind, text};

use super::real::{DRIVER, Real};
use crate::{fields::Fields, fixture::Side, trial::parameters};

const BEING_CREATED: &str = "snapshot.storage.kubernetes.io/volumesnapshot-being-created";

/// The cases that share a cluster, and the flags that both controllers get there.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Run {
    flags: Vec<String>,
    cases: BTreeMap<String, Case>,
}

/// A VolumeSnapshot with a class and a volume of its own.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Case {
    parameters: Map<String, Value>,
    /// If not Delete.
    policy: Option<String>,
    source: Source,
    /// Whether neither side makes it ready.
    refused: bool,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum Source {
    #[default]
    Volume,
    LostVolume,
    /// A pre-provisioned content.
    Imported,
    LostImport,
}

#[tokio::test]
#[ignore = "needs PEERS_BIN and SNAPSHOT_CRDS"]
async fn contents_calls_and_tags_are_the_stock_ones() {
    let runs: Vec<Run> = serde_saphyr::from_str(include_str!("cases.yaml")).unwrap();
    let (mut faults, mut count, mut ready) = (String::new(), 0, 0);
    for run in &runs {
        let (stock, ours) = tokio::join!(try_on(Side::Stock, run), try_on(Side::Ours, run));
        for ((name, case), (stock, ours)) in run.cases.iter().zip(stock.iter().zip(&ours)) {
            for line in stock.differences(ours) {
                faults += &format!("{name}: {line}\n");
            }
            // Two refusals are alike too, and would hide a mistake in the case.
            let outcomes = [stock, ours].map(Fields::outcome);
            if case.refused == outcomes.contains(&"ready") {
                faults +=
                    &format!("{name}: refused is {}, but they are {outcomes:?}\n", case.refused);
            }
            count += 1;
            ready += usize::from(outcomes == ["ready"; 2]);
        }
    }
    println!("{count} snapshots, {ready} made ready by both");
    assert!(faults.is_empty(), "differences, as `field = stock -> ours`:\n{faults}");
}

async fn try_on(side: Side, run: &Run) -> Vec<Fields> {
    // With nothing left to wait for, a refusal is the first error.
    let mut config = Config::scaled(1000.0);
    config.timing.describe_lag = Duration::ZERO;
    let real = Real::new(config).await;
    let keys =
        json!({"accessKeyId": real.aws.access_key(), "secretAccessKey": real.aws.secret_key()});
    real.cluster.create(Kind::SECRET, "keys", json!({"stringData": keys})).await;
    let flags: Vec<_> = run.flags.iter().map(String::as_str).collect();
    let _controller = real.start(side, &flags).await;
    join_all(run.cases.iter().map(|(name, case)| live(&real, name, case))).await
}

/// Takes one snapshot through its life, and returns what was seen of it.
async fn live(real: &Real, name: &str, case: &Case) -> Fields {
    let cluster = &real.cluster;
    let policy = json!(case.policy.as_deref().unwrap_or("Delete"));
    let class = json!({"parameters": case.parameters, "deletionPolicy": policy});
    cluster.snapshot_class(name, DRIVER, class).await;
    let outpost_arn = case.parameters.get("outpostArn").map(|arn| text(arn).into());
    let volume = real.source(name, Volume { outpost_arn, ..Volume::default() }).await;
    let content = match case.source {
        Source::Volume | Source::LostVolume => {
            if case.source == Source::LostVolume {
                real.aws.remove_volume(&volume);
            }
            cluster.snapshot_of(name, name, name).await
        }
        Source::Imported | Source::LostImport => {
            let handle = match case.source {
                Source::Imported => real
                    .aws
                    .add_snapshot(Snapshot { volume_id: volume.clone(), ..Snapshot::default() }),
                _ => "snap-0123456789abcdef0".into(),
            };
            let spec = json!({"spec": {"deletionPolicy": policy}});
            let content = cluster.content_for(name, DRIVER, &handle, spec).await;
            cluster.snapshot_from_content(name, &content).await;
            content
        }
    };

    let is_settled = |it: &Value| {
        let is_in_flight = it["metadata"]["annotations"][BEING_CREATED].is_string();
        let has_result = case.refused && it["status"]["error"].is_object()
            || it["status"]["readyToUse"] == true && !is_in_flight;
        has_result && it["metadata"]["finalizers"].is_array()
    };
    let what = format!("a result for the case {name}");
    let mut settled = cluster.wait_for(Kind::SNAPSHOT_CONTENT, &content, &what, is_settled).await;
    let is_ready = settled["status"]["readyToUse"] == true;
    let mut fields = Fields::default();
    fields.add("outcome", &json!(if is_ready { "ready" } else { "refused" }));
    if is_ready {
        cluster.snapshot_ready(name).await;
        fields.add("Snapshot", &cluster.get(Kind::SNAPSHOT, name).await.unwrap()["status"]);
    } else {
        // A retry may be under way, which marks the content until its call is answered.
        let annotations = &mut settled["metadata"]["annotations"];
        if annotations[BEING_CREATED].take().is_string() {
            annotations["provisioner-lib/unsettled"].take();
        }
    }
    // These are our notes to ourselves, and stock has nothing like them.
    for key in ["provisioner-lib/place", "provisioner-lib/finished"] {
        settled["metadata"]["annotations"][key].take();
    }
    fields.add("Content", &settled);

    let uid = cluster.get(Kind::SNAPSHOT, name).await.unwrap()["metadata"]["uid"].take();
    if is_ready {
        cluster.remove(Kind::SNAPSHOT, name).await;
        cluster.remove(Kind::SNAPSHOT_CONTENT, &content).await;
    }
    add_aws(&mut fields, real, &volume);
    fields.mask(text(&uid), "<uid>");
    for time in ["creationTime", "error.time"] {
        fields.rewrite(time, |_| "<time>".into());
    }
    fields
}

/// Adds the snapshots of a volume as EC2 has them, and the first call of each action on them.
fn add_aws(fields: &mut Fields, real: &Real, volume: &str) {
    let snapshots = real.snapshots_of(volume);
    let ids: Vec<_> = snapshots.iter().map(|it| &*it.id).chain([volume]).collect();
    let mut actions = BTreeSet::new();
    for call in real.mutations() {
        if ids.iter().any(|id| call.params.mentions(id)) && actions.insert(call.action) {
            fields.add(&format!("{:?}", call.action), &parameters(&call));
        }
    }
    for (index, snapshot) in snapshots.iter().enumerate() {
        let state = json!({"tags": snapshot.tags, "exists": snapshot.exists()});
        fields.add(&format!("EC2.{index}"), &state);
    }
    snapshots.iter().for_each(|snapshot| fields.mask(&snapshot.id, "<id>"));
    fields.mask(volume, "<volume>");
}
