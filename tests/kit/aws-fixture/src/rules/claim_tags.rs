//! Tags from a claim's labels and annotations.

use aws_simulator::{Fault, Tags};
use serde_json::{Value, json};
use testbed::{Kind, merged, text, until};

use super::QUICK;
use crate::{AwsFixture, Service};

const LABELS: &str = "--tags-from-labels=team,tier=Tier,KubernetesCluster,site,manual";
const ANNOTATIONS: &str = "--tags-from-annotations=example.com/note=Note,example.com/long=Long";
const FLAGS: [&str; 6] = [
    QUICK[0],
    QUICK[1],
    LABELS,
    ANNOTATIONS,
    "--k8s-tag-cluster-id=prod",
    "--extra-tags=site={{ .PVCName }}",
];

impl<S: Service> AwsFixture<S> {
    async fn ask_with(&self, claim: &str, metadata: Value) {
        self.claim(claim, self.name(), json!({"metadata": metadata})).await;
    }

    async fn relabel(&self, claim: &str, labels: Value) {
        self.patch(Kind::CLAIM, claim, json!({"metadata": {"labels": labels}})).await;
    }

    /// Waits until the storage has these tags, and lacks those that are null.
    async fn tagged(&self, id: &str, expected: Value) {
        let fits = |tags: Tags| {
            expected.as_object().unwrap().iter().all(|(key, value)| json!(tags.get(key)) == *value)
        };
        until(&format!("the tags {expected}"), async || fits(S::tags(&self.aws, id))).await;
    }
}

/// A claim's listed keys become tags, and nothing else of it reaches AWS or the journal.
pub async fn a_claim_fills_in_only_the_listed_tags_that_nobody_else_sets<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    fixture.class(fixture.name(), fixture.name(), S::class()).await;
    let held = fixture.aws.inject(S::CREATE, Fault::hold_reply());
    let replica = fixture.start(&FLAGS).await;
    let labels = json!({"team": "blue", "KubernetesCluster": "other", "site": "mine", "private": "unlisted"});
    let annotations = json!({"example.com/note": "a b", "example.com/long": "x".repeat(200_000), "private": "unlisted"});
    fixture.ask_with("data", json!({"labels": labels, "annotations": annotations})).await;
    until("a create", async || held.hits() > 0).await;
    let journal = json!(fixture.journal().await).to_string();
    assert!(journal.contains("blue") && !journal.contains("unlisted") && journal.len() < 5000);
    for words in ["label KubernetesCluster", "label site", "over 256"] {
        assert_eq!(fixture.event("data", "InvalidTag", words).await["type"], "Warning");
    }

    // The replay must repeat its token's tags, so the edit comes afterwards.
    fixture.crash(replica).await;
    held.clear();
    fixture.relabel("data", json!({"team": "green"})).await;
    let mut replica = fixture.start(&FLAGS).await;
    let id = fixture.storage_of("data").await;
    let first = json!({"team": "blue", "Note": "a b", "KubernetesCluster": "prod", "site": "data", "Long": null, "private": null});
    fixture.tagged(&id, first.clone()).await;
    assert_eq!(S::existing(&fixture.aws), [id.as_str()]);
    replica.stop().await;

    S::RETAG.into_iter().for_each(|action| fixture.aws.allow(action));
    let _replica = fixture.start(&[&FLAGS[..], &["--sync-tags"]].concat()).await;
    fixture.tagged(&id, merged(first, json!({"team": "green"}))).await;
}

/// With `--sync-tags` an edit reaches the storage, and only tags that are the claim's change.
pub async fn an_edit_of_a_claim_reaches_its_tags_whatever_is_killed<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let ([set, remove], flags) = (S::RETAG, [&FLAGS[..], &["--sync-tags"]].concat());
    fixture.class(fixture.name(), fixture.name(), S::class()).await;
    let replica = fixture.start(&flags).await;
    fixture.ask_with("data", json!({"labels": {"team": "blue"}})).await;
    let id = fixture.storage_of("data").await;
    S::set_tag(&fixture.aws, &id, "manual", "operator");
    assert_eq!(fixture.aws.count(set).calls, 0);

    fixture.relabel("data", json!({"tier": "gold", "manual": "tenant"})).await;
    fixture.event("data", "VolumeRefreshFailed", &format!("{set:?}")).await;
    fixture.event("data", "InvalidTag", "label manual").await;

    // It dies with the tag set, and the edit is undone before the next leader looks.
    let held = fixture.aws.inject(set, Fault::hold_reply());
    [set, remove].into_iter().for_each(|action| fixture.aws.allow(action));
    fixture.tagged(&id, json!({"Tier": "gold", "team": "blue", "manual": "operator"})).await;
    fixture.crash(replica).await;
    held.clear();
    fixture.relabel("data", json!({"tier": null, "manual": null})).await;
    let mut replica = fixture.start(&flags).await;
    fixture.tagged(&id, json!({"Tier": null, "team": "blue", "manual": "operator"})).await;
    let pv = fixture.bound("data").await["metadata"]["name"].take();
    let is_settled =
        |pv: &Value| pv["metadata"]["annotations"]["provisioner-lib/revision"].is_string();
    fixture.wait_for(Kind::VOLUME, text(&pv), "a revision", is_settled).await;
    assert_eq!(fixture.aws.count(remove).calls, 1);
    replica.stop().await;

    // The operator takes a key back.
    let _replica = fixture.start(&[&flags[..], &["--extra-tags=team=operator"]].concat()).await;
    fixture.tagged(&id, json!({"team": "operator", "site": "data"})).await;
}
