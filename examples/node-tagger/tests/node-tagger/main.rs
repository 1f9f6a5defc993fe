//! The node tagger, as its user runs it: a real control plane and the simulated EC2.

mod support;

use std::net::TcpListener;

use aws_simulator::{Action, Config, Fault, Instance, InstanceState, Switch, Volume};
use serde_json::json;
use testbed::{Kind, Metrics, eventually, http_get, until};

use crate::support::{Fixture, logged};

const OURS: &str = "empty=,team=red";

fn unknown() -> Instance {
    Instance { state: InstanceState::Unknown, ..Instance::default() }
}

#[tokio::test]
async fn under_its_own_role_it_adds_and_removes_only_its_own_tags() {
    let fixture = Fixture::new().await;
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/rbac.yaml");
    let applied =
        fixture.sandbox.plane().kubectl().args(["apply", "-f", manifest]).output().unwrap();
    assert!(applied.status.success(), "{applied:?}");
    let user = Some("system:serviceaccount:kube-system:node-tagger");
    let kubeconfig = fixture.sandbox.kubeconfig(fixture.sandbox.plane().port(), user);
    let (mut tagger, port) =
        fixture.launch(&[&format!("--kubeconfig={}", kubeconfig.display())]).await;

    let id = fixture.aws.add_instance(Instance {
        tags: [("Name".into(), "a".into())].into(),
        ..Instance::default()
    });
    fixture.node("late", "").await;
    let provider_id = json!({"spec": {"providerID": format!("aws:////{id}")}});
    fixture.sandbox.patch(Kind::NODE, &fixture.name("late"), provider_id).await;
    fixture.tags_become(&[&id], "Name=a,empty=,team=red").await;
    fixture
        .sandbox
        .patch(Kind::NODE, &fixture.name("late"), json!({"metadata": {"labels": {"a": "b"}}}))
        .await;
    fixture.aws.change_instance(&id, |it| drop(it.tags.insert("team".into(), "blue".into())));
    fixture.leave("late").await;
    fixture.tags_become(&[&id], "Name=a,team=blue").await;
    assert_eq!([Action::CreateTags, Action::DeleteTags].map(|it| fixture.batches(it)), [[1], [1]]);

    let metrics = Metrics(http_get(port, "/metrics").await.unwrap().1);
    assert_eq!(metrics.get(r#"provisioner_aws_calls_total{action="DeleteTags"}"#), Some(1.0));
    assert_eq!(http_get(port, "/healthz").await.unwrap().0, 200);
    tagger.signal("TERM");
    assert!(eventually("the tagger to end", async || tagger.status()).await.success());
}

#[tokio::test]
async fn batches_do_not_depend_on_the_workers() {
    let fixture = Fixture::new().await;
    let ids = fixture.join_many(60).await;
    for workers in [1, 10] {
        let before = fixture.aws.count(Action::CreateTags).calls;
        let flags = [format!("--tags=workers={workers}"), format!("--tag-workers={workers}")];
        let _tagger = fixture.spawn(&[&flags[0], &flags[1], "--tag-batch-size=20"]);
        fixture.tags_become(&ids, &format!("workers={workers}")).await;
        let batches = &fixture.batches(Action::CreateTags)[before..];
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
        let fixture = Fixture::with(config).await;
        let alive = fixture.join_many(37).await;
        for _ in 0..3 {
            fixture.join(unknown()).await;
        }
        let tagger = fixture.spawn(&["--visibility-lag=1ms"]);
        fixture.tags_become(&alive, OURS).await;
        logged(&tagger, "giving up", 3).await;
        let batches = fixture.batches(Action::CreateTags);
        assert!(batches.len() <= most_calls, "{batches:?}");
        assert!(!tagger.log().contains("will try again"), "{}", tagger.log());
    }
}

#[tokio::test]
async fn a_full_instance_fails_alone_and_other_ids_are_never_sent() {
    let fixture = Fixture::new().await;
    let healthy = fixture.join_many(3).await;
    let tags = (0..50).map(|n| (n.to_string(), String::new())).collect();
    fixture.join(Instance { tags, ..Instance::default() }).await;
    let volume = format!("aws:///us-east-1a/{}", fixture.aws.add_volume(Volume::default()));
    let others = [
        &volume,
        "aws:///us-east-1a/i-xyz",
        "aws:///us-east-1a/1/fargate-ip",
        "gce://p/z/i-01234567",
    ];
    for (n, provider_id) in others.iter().enumerate() {
        fixture.node(&n.to_string(), provider_id).await;
    }
    let tagger = fixture.spawn(&[]);
    fixture.tags_become(&healthy, OURS).await;
    logged(&tagger, "giving up", 1).await;
    logged(&tagger, "names no EC2 instance", others.len()).await;
    for call in fixture.aws.requests(Action::CreateTags) {
        assert!(matches!(call.error.as_deref(), None | Some("TagLimitExceeded")), "{call:?}");
    }
    assert!(fixture.aws.volumes()[0].tags.is_empty());
}

#[tokio::test]
async fn an_instance_too_young_to_be_seen_is_tried_again() {
    let fixture = Fixture::new().await;
    let id = fixture.join(unknown()).await;
    let tagger = fixture.spawn(&[]);
    logged(&tagger, "InvalidInstanceID.NotFound", 1).await;
    fixture.aws.change_instance(&id, |instance| instance.state = InstanceState::Running);
    fixture.tags_become(&[id], OURS).await;
}

#[tokio::test]
async fn a_throttle_or_an_outage_splits_no_batch() {
    let fixture = Fixture::new().await;
    let ids = fixture.join_many(10).await;
    fixture.aws.inject(Action::CreateTags, Fault::throttle().times(2));
    fixture.aws.inject(Action::CreateTags, Fault::error("InternalError", "down").times(1));
    let _tagger = fixture.spawn(&["--tag-batch-size=10"]);
    fixture.tags_become(&ids, OURS).await;
    assert_eq!(fixture.batches(Action::CreateTags), [10; 4]);
}

#[tokio::test]
async fn a_node_that_comes_back_during_its_untagging_is_tagged_afterwards() {
    let fixture = Fixture::new().await;
    let id = fixture.join(Instance::default()).await;
    let tagger = fixture.spawn(&[]);
    fixture.tags_become(&[&id], OURS).await;
    fixture.aws.inject(Action::DeleteTags, Fault::hold_request());
    fixture.leave(&id).await;
    until("the untagging", async || fixture.aws.count(Action::DeleteTags).calls == 1).await;
    fixture.node(&id, &id).await;
    // Once a later Node is tagged, the earlier one has been seen.
    fixture.tags_become(&fixture.join_many(1).await, OURS).await;
    fixture.aws.clear_faults();
    logged(&tagger, "done", 4).await;
    assert_eq!(fixture.tags(&id), OURS);
}

#[tokio::test]
async fn an_instance_keeps_its_tags_until_its_last_node_goes() {
    let fixture = Fixture::new().await;
    let ids = fixture.join_many(2).await;
    fixture.node("renamed", &ids[0]).await;
    let _tagger = fixture.spawn(&[]);
    fixture.tags_become(&ids, OURS).await;
    fixture.leave(&ids[0]).await;
    fixture.leave(&ids[1]).await;
    fixture.tags_become(&ids[1..], "").await;
    assert_eq!(fixture.tags(&ids[0]), OURS);
    fixture.leave("renamed").await;
    fixture.tags_become(&ids, "").await;
}

#[tokio::test]
async fn a_relist_shows_the_nodes_that_vanished_or_were_replaced() {
    let fixture = Fixture::new().await;
    let ids = fixture.join_many(3).await;
    let (kubeconfig, expire) = fixture.expiring_watches().await;
    let _tagger = fixture.spawn(&[&format!("--kubeconfig={}", kubeconfig.display())]);
    fixture.tags_become(&ids, OURS).await;

    fixture.leave(&ids[0]).await;
    fixture.leave(&ids[1]).await;
    let successor = fixture.aws.add_instance(Instance::default());
    fixture.node(&ids[1], &successor).await;
    expire.notify_one();
    fixture.tags_become(&ids[..2], "").await;
    fixture.tags_become(&[&ids[2], &successor], OURS).await;
    assert_eq!(fixture.batches(Action::CreateTags).iter().sum::<usize>(), 4);
}

#[tokio::test]
async fn bad_flags_are_refused_before_any_call() {
    let fixture = Fixture::new().await;
    fixture.join_many(1).await;
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = format!("--metrics-port={}", taken.local_addr().unwrap().port());
    let missing = format!("--kubeconfig={}", fixture.sandbox.folder().join("missing").display());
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
        let mut tagger = fixture.spawn(&[flag]);
        assert!(!eventually("the tagger to end", async || tagger.status()).await.success());
        assert!(tagger.log().contains(words), "{flag}: {}", tagger.log());
    }
    assert_eq!(fixture.aws.total().calls, 0);
}
