//! The node tagger, as its user runs it: a real control plane and the simulated EC2.

mod support;

use std::net::TcpListener;

use aws_simulator::{Action, Config, Fault, Instance, InstanceState, Switch, Volume};
use serde_json::json;
use testbed::{Kind, Metrics, eventually, http_get, until};

use crate::support::{Bed, logged};

const OURS: &str = "empty=,team=red";

fn unknown() -> Instance {
    Instance { state: InstanceState::Unknown, ..Instance::default() }
}

#[tokio::test]
async fn under_its_own_role_it_adds_and_removes_only_its_own_tags() {
    let bed = Bed::new().await;
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/rbac.yaml");
    let applied = bed.sandbox.plane().kubectl().args(["apply", "-f", manifest]).output().unwrap();
    assert!(applied.status.success(), "{applied:?}");
    let user = Some("system:serviceaccount:kube-system:node-tagger");
    let kubeconfig = bed.sandbox.kubeconfig(bed.sandbox.plane().port(), user);
    let (mut tagger, port) = bed.launch(&[&format!("--kubeconfig={}", kubeconfig.display())]).await;

    let id = bed.aws.add_instance(Instance {
        tags: [("Name".into(), "a".into())].into(),
        ..Instance::default()
    });
    bed.node("late", "").await;
    let provider_id = json!({"spec": {"providerID": format!("aws:////{id}")}});
    bed.sandbox.patch(Kind::NODE, &bed.name("late"), provider_id).await;
    bed.tags_become(&[&id], "Name=a,empty=,team=red").await;
    bed.sandbox
        .patch(Kind::NODE, &bed.name("late"), json!({"metadata": {"labels": {"a": "b"}}}))
        .await;
    bed.aws.change_instance(&id, |it| drop(it.tags.insert("team".into(), "blue".into())));
    bed.leave("late").await;
    bed.tags_become(&[&id], "Name=a,team=blue").await;
    assert_eq!([Action::CreateTags, Action::DeleteTags].map(|it| bed.batches(it)), [[1], [1]]);

    let metrics = Metrics(http_get(port, "/metrics").await.unwrap().1);
    assert_eq!(metrics.get(r#"provisioner_aws_calls_total{action="DeleteTags"}"#), Some(1.0));
    assert_eq!(http_get(port, "/healthz").await.unwrap().0, 200);
    tagger.signal("TERM");
    assert!(eventually("the tagger to end", async || tagger.status()).await.success());
}

#[tokio::test]
async fn batches_do_not_depend_on_the_workers() {
    let bed = Bed::new().await;
    let ids = bed.join_many(60).await;
    for workers in [1, 10] {
        let before = bed.aws.count(Action::CreateTags).calls;
        let flags = [format!("--tags=workers={workers}"), format!("--tag-workers={workers}")];
        let _tagger = bed.spawn(&[&flags[0], &flags[1], "--tag-batch-size=20"]);
        bed.tags_become(&ids, &format!("workers={workers}")).await;
        let batches = &bed.batches(Action::CreateTags)[before..];
        // A stalled machine may close a batch early.
        assert!(batches.len() <= 5 && batches.iter().all(|&size| size <= 20), "{batches:?}");
        assert_eq!(batches.iter().sum::<usize>(), 60);
    }
}

#[tokio::test]
async fn dead_ids_are_dropped_and_spoil_nothing_for_the_others() {
    for config in Config::default().either_way(Switch::NotFoundOmitsIds) {
        // Bisecting 40 ids takes up to 6 rounds of two calls for each dead one.
        let most_calls = if config.is_on(Switch::NotFoundOmitsIds) { 37 } else { 9 };
        let bed = Bed::with(config).await;
        let alive = bed.join_many(37).await;
        for _ in 0..3 {
            bed.join(unknown()).await;
        }
        let tagger = bed.spawn(&["--visibility-lag=1ms"]);
        bed.tags_become(&alive, OURS).await;
        logged(&tagger, "giving up", 3).await;
        let batches = bed.batches(Action::CreateTags);
        assert!(batches.len() <= most_calls, "{batches:?}");
        assert!(!tagger.log().contains("will try again"), "{}", tagger.log());
    }
}

#[tokio::test]
async fn a_full_instance_fails_alone_and_other_ids_are_never_sent() {
    let bed = Bed::new().await;
    let healthy = bed.join_many(3).await;
    let tags = (0..50).map(|n| (n.to_string(), String::new())).collect();
    bed.join(Instance { tags, ..Instance::default() }).await;
    let volume = format!("aws:///us-east-1a/{}", bed.aws.add_volume(Volume::default()));
    let others = [
        &volume,
        "aws:///us-east-1a/i-xyz",
        "aws:///us-east-1a/1/fargate-ip",
        "gce://p/z/i-01234567",
    ];
    for (n, provider_id) in others.iter().enumerate() {
        bed.node(&n.to_string(), provider_id).await;
    }
    let tagger = bed.spawn(&[]);
    bed.tags_become(&healthy, OURS).await;
    logged(&tagger, "giving up", 1).await;
    logged(&tagger, "names no EC2 instance", others.len()).await;
    for call in bed.aws.requests(Action::CreateTags) {
        assert!(matches!(call.error.as_deref(), None | Some("TagLimitExceeded")), "{call:?}");
    }
    assert!(bed.aws.volumes()[0].tags.is_empty());
}

#[tokio::test]
async fn an_instance_too_young_to_be_seen_is_tried_again() {
    let bed = Bed::new().await;
    let id = bed.join(unknown()).await;
    let tagger = bed.spawn(&[]);
    logged(&tagger, "InvalidInstanceID.NotFound", 1).await;
    bed.aws.change_instance(&id, |instance| instance.state = InstanceState::Running);
    bed.tags_become(&[id], OURS).await;
}

#[tokio::test]
async fn a_throttle_or_an_outage_splits_no_batch() {
    let bed = Bed::new().await;
    let ids = bed.join_many(10).await;
    bed.aws.inject(Action::CreateTags, Fault::throttle().times(2));
    bed.aws.inject(Action::CreateTags, Fault::error("InternalError", "down").times(1));
    let _tagger = bed.spawn(&["--tag-batch-size=10"]);
    bed.tags_become(&ids, OURS).await;
    assert_eq!(bed.batches(Action::CreateTags), [10; 4]);
}

#[tokio::test]
async fn a_node_that_comes_back_during_its_untagging_is_tagged_afterwards() {
    let bed = Bed::new().await;
    let id = bed.join(Instance::default()).await;
    let tagger = bed.spawn(&[]);
    bed.tags_become(&[&id], OURS).await;
    bed.aws.inject(Action::DeleteTags, Fault::hold_request());
    bed.leave(&id).await;
    until("the untagging", async || bed.aws.count(Action::DeleteTags).calls == 1).await;
    bed.node(&id, &id).await;
    // Once a later Node is tagged, the earlier one has been seen.
    bed.tags_become(&bed.join_many(1).await, OURS).await;
    bed.aws.clear_faults();
    logged(&tagger, "done", 4).await;
    assert_eq!(bed.tags(&id), OURS);
}

#[tokio::test]
async fn an_instance_keeps_its_tags_until_its_last_node_goes() {
    let bed = Bed::new().await;
    let ids = bed.join_many(2).await;
    bed.node("renamed", &ids[0]).await;
    let _tagger = bed.spawn(&[]);
    bed.tags_become(&ids, OURS).await;
    bed.leave(&ids[0]).await;
    bed.leave(&ids[1]).await;
    bed.tags_become(&ids[1..], "").await;
    assert_eq!(bed.tags(&ids[0]), OURS);
    bed.leave("renamed").await;
    bed.tags_become(&ids, "").await;
}

#[tokio::test]
async fn a_relist_shows_the_nodes_that_vanished_or_were_replaced() {
    let bed = Bed::new().await;
    let ids = bed.join_many(3).await;
    let (kubeconfig, expire) = bed.expiring_watches().await;
    let _tagger = bed.spawn(&[&format!("--kubeconfig={}", kubeconfig.display())]);
    bed.tags_become(&ids, OURS).await;

    bed.leave(&ids[0]).await;
    bed.leave(&ids[1]).await;
    let successor = bed.aws.add_instance(Instance::default());
    bed.node(&ids[1], &successor).await;
    expire.notify_one();
    bed.tags_become(&ids[..2], "").await;
    bed.tags_become(&[&ids[2], &successor], OURS).await;
    assert_eq!(bed.batches(Action::CreateTags).iter().sum::<usize>(), 4);
}

#[tokio::test]
async fn bad_flags_are_refused_before_any_call() {
    let bed = Bed::new().await;
    bed.join_many(1).await;
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = format!("--metrics-port={}", taken.local_addr().unwrap().port());
    let missing = format!("--kubeconfig={}", bed.sandbox.folder().join("missing").display());
    for (flag, words) in [
        ("--tags=,", "at least one tag"),
        ("--tags=team", "key=value"),
        ("--tags=aws:team=red", "AWS reserves"),
        ("--tag-batch-size=1001", "1..=1000"),
        ("--tag-workers=0", "--tag-workers"),
        ("--aws-rate=CreateVolume=1:1", "CreateVolume"),
        (&missing, "missing"),
        (&port, "cannot listen"),
    ] {
        let mut tagger = bed.spawn(&[flag]);
        assert!(!eventually("the tagger to end", async || tagger.status()).await.success());
        assert!(tagger.log().contains(words), "{flag}: {}", tagger.log());
    }
    assert_eq!(bed.aws.total().calls, 0);
}
