//! Templates, the cluster id, and changes of `--extra-tags`.

use aws_simulator::{Action, Lifecycle};
use serde_json::{Value, json};
use testbed::{Kind, until};

use crate::{commands::run, fixture::*};

#[tokio::test]
async fn the_flags_tags_follow_it_and_never_beat_the_class() {
    let fixture = Fixture::new().await;
    let class = json!({"extraTags": "team={{ .PVCName | toUpper }}", "tagSpecification_1": r#"first={{ field "," 0 "a,b" }}"#});
    fixture.set_class(class).await;
    let sync = async |tags: &str| {
        fixture.start(&["--sync-tags", "--k8s-tag-cluster-id=prod", "--extra-tags", tags]).await
    };
    let mut replica = sync("team=flag,Name=flag,gone=1,edited=1").await;
    let (pv, id) = (fixture.ask("data").await, fixture.handle("data").await);
    let bad = json!({"extraTags": r#"team={{ print .PVCName "&" }}"#});
    fixture.claim_with("bad", bad, sized("1200Gi")).await;
    fixture.event("bad", "ProvisioningFailed", "extraTags: the tag \"team\" holds '&'").await;
    replica.stop().await;

    fixture.aws.change_file_system(&id, |fs| _ = fs.tags.insert("edited".into(), "2".into()));
    let retag = [Action::TagResource, Action::UntagResource];
    retag.into_iter().for_each(|action| fixture.aws.allow(action));
    let _replica = sync("team=other,new={{ .PVCName }}").await;
    let record = |pv: &Value| pv["metadata"]["annotations"]["provisioner-lib/extra-tags"].clone();
    until("a record", async || {
        record(&fixture.get(Kind::VOLUME, &pv).await.unwrap()) == r#"{"new":"data"}"#
    })
    .await;
    let expected = json!({
        "CSIVolumeName": pv, "kubernetes.io/cluster/prod": "owned", "KubernetesCluster": "prod",
        "Name": format!("prod-dynamic-{pv}"), "team": "DATA", "first": "a", "edited": "2", "new": "data",
    });
    assert_eq!(json!(fixture.aws.file_system(&id).unwrap().tags), expected);
    assert_eq!(retag.map(|action| fixture.calls(action)), [1, 1]);
}

#[tokio::test]
async fn orphans_tells_clusters_apart() {
    let fixture = Fixture::new().await;
    let [ours, theirs, _] = ["a", "b", "c"].map(|name| fixture.seed(name, Lifecycle::Available));
    for (id, cluster) in [(&ours, "prod"), (&theirs, "test")] {
        let tag = (format!("kubernetes.io/cluster/{cluster}"), "owned".into());
        fixture.aws.change_file_system(id, |fs| fs.tags.extend([tag]));
    }
    let (_, list) = run(&fixture, &["orphans", "--output=json", "--k8s-tag-cluster-id=prod"]);
    let list: Value = serde_json::from_str(&list).unwrap();
    let [row] = &list["orphans"].as_array().unwrap()[..] else { panic!("{list}") };
    assert_eq!(row["storageId"], ours);
    assert!(list["caveats"][0].as_str().unwrap().starts_with("1 file system(s)"), "{list}");
}
