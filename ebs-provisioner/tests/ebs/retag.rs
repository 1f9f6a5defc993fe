//! `--sync-tags`.

use aws_simulator::{Action, Fault, Instance, Volume};
use futures::future::join_all;
use serde_json::{Value, json};
use testbed::{Kind, until};

use crate::{fixture::*, tagging::*};

/// Less the driver's own.
fn user_tags(volume: Option<Volume>) -> Value {
    let tags = volume.unwrap().tags.into_iter();
    tags.filter(|(key, _)| !key.contains('/') && key != "CSIVolumeName").collect()
}

#[tokio::test]
async fn only_the_flags_tags_change_and_what_they_overrode_comes_back() {
    let fixture = Fixture::new().await;
    let mut replica =
        sync(&fixture, "team=flag,tier=flag,gone=1,edited=1,claim={{ .PVCName }}", &[]).await;
    let gold = fixture.unique("gold");
    let class = json!({"driverName": DRIVER, "parameters": {"tagSpecification_1": "tier=gold"}});
    fixture.create(Kind::ATTRIBUTES_CLASS, &gold, class).await;
    let parameters = json!({"tagSpecification_1": "team=class", "tagSpecification_2": "own=class"});
    let pv = fixture.ask("data", parameters, json!({"volumeAttributesClassName": gold})).await;
    let id = fixture.volume_of("data").await.id;
    let first =
        json!({"team": "flag", "tier": "flag", "gone": "1", "edited": "1", "claim": "data"});
    assert_eq!(record(&fixture.bound("data").await), first);
    replica.stop().await;
    assert_eq!(tag_calls(&fixture), 0);

    let by_hand =
        [("edited", "2"), ("backup", "daily")].map(|(key, value)| (key.into(), value.into()));
    fixture.aws.change_volume(&id, |volume| volume.tags.extend(by_hand));
    let before = user_tags(fixture.aws.volume(&id));
    let replica = sync(&fixture, "claim={{ .PVCName }},new={{ .PVCName | toUpper }}", &[]).await;
    fixture.event(&pv, "VolumeRefreshFailed", "DeleteTags: UnauthorizedOperation").await;
    assert_eq!(
        (record(&fixture.bound("data").await), user_tags(fixture.aws.volume(&id))),
        (first.clone(), before)
    );

    // It dies with the removal made and the addition on its way.
    let held = fixture.aws.inject(Action::CreateTags, Fault::lose_request());
    fixture.aws.allow(Action::CreateTags);
    fixture.aws.allow(Action::DeleteTags);
    until("a CreateTags", async || held.hits() > 0).await;
    fixture.crash(replica).await;
    held.clear();
    assert_eq!(record(&fixture.bound("data").await), first);

    let _replica = sync(&fixture, "claim={{ .PVCName }},new={{ .PVCName | toUpper }}", &[]).await;
    recorded(&fixture, &pv, json!({"claim": "data", "new": "DATA"})).await;
    let expected = json!({
        "team": "class", "own": "class", "tier": "gold", "edited": "2", "backup": "daily",
        "claim": "data", "new": "DATA",
    });
    assert_eq!(user_tags(fixture.aws.volume(&id)), expected);
    let removals = fixture.aws.requests(Action::DeleteTags);
    assert!(removals.iter().all(|call| call.params.tags().keys().eq(["edited", "gone"])));
}

#[tokio::test]
async fn each_volume_is_tagged_in_its_own_account_unless_it_is_not_ours_to_tag() {
    let fixture = Fixture::new().await;
    fixture.aws.allow(Action::CreateTags);
    let other = fixture.aws.account("222222222222");
    fixture.aws.allow(Action::AssumeRole);
    let role = json!({"roleArn": other.role_arn("volumes")});
    fixture.create(Kind::SECRET, "other", json!({"stringData": role})).await;
    let parameters = json!({
        "csi.storage.k8s.io/provisioner-secret-name": "other",
        "csi.storage.k8s.io/provisioner-secret-namespace": fixture.name(),
    });
    let abroad = fixture.ask("abroad", parameters, json!({})).await;
    let [ours, forged, by_hand] = [(); 3].map(|()| fixture.aws.add_volume(Volume::default()));
    let (our_pv, forged_pv) = (adopt(&fixture, &ours).await, adopt(&fixture, &forged).await);
    let annotate = async |pv: &str, annotations: Value| {
        fixture.patch(Kind::VOLUME, pv, json!({"metadata": {"annotations": annotations}})).await
    };
    annotate(&forged_pv, json!({RECORD: r#"{"CSIVolumeName":"pv"}"#})).await;
    // A PV without this annotation belongs to whoever has its driver's name.
    let source = json!({"csi": {"driver": fixture.name(), "volumeHandle": by_hand}});
    let static_pv = fixture.static_pv("static", source).await;
    annotate(&static_pv, json!({"pv.kubernetes.io/provisioned-by": null})).await;

    let mut replica = fixture.start(&["--extra-tags=team=old"]).await;
    assert_eq!(record(&fixture.bound("abroad").await), Value::Null);
    replica.stop().await;
    assert_eq!(tag_calls(&fixture), 0, "nothing is synced without the flag");

    let _replica = sync(&fixture, "team=new", &[]).await;
    for pv in [&abroad, &our_pv] {
        recorded(&fixture, pv, json!({"team": "new"})).await;
    }
    let is_passed =
        |pv: &Value| pv["metadata"]["annotations"]["provisioner-lib/revision"].is_string();
    assert!(
        record(&fixture.wait_for(Kind::VOLUME, &static_pv, "a revision", is_passed).await)
            .is_null()
    );
    fixture.event(&forged_pv, "VolumeRefreshFailed", "reserved").await;
    assert_eq!(user_tags(other.volumes().pop()), json!({"team": "new"}));
    let tags = [ours, forged, by_hand].map(|id| user_tags(fixture.aws.volume(&id)));
    assert_eq!(tags, [json!({"team": "new"}), json!({}), json!({})]);
    assert_eq!(tag_calls(&fixture), 1);
}

#[tokio::test]
async fn a_volume_is_attached_while_its_tag_call_is_queued() {
    let fixture = Fixture::alone().await;
    fixture.aws.allow(Action::CreateTags);
    let throttle = fixture.aws.inject(Action::CreateTags, Fault::throttle());
    let (node, id) = tokio::join!(fixture.machine(Instance::default()), fixture.plain_disk());
    let annotations = json!({"pv.kubernetes.io/provisioned-by": DRIVER});
    fixture.patch(Kind::VOLUME, &id, json!({"metadata": {"annotations": annotations}})).await;
    let _replica = fixture.start_as_stock(&["--sync-tags", "--extra-tags=team=new"]).await;
    until("a throttled call", async || throttle.hits() > 0).await;

    fixture.request(&id, &node).await;
    fixture.is_on(&id, &node).await;
    throttle.clear();
    recorded(&fixture, &id, json!({"team": "new"})).await;
    assert_eq!(user_tags(fixture.aws.volume(&id)), json!({"team": "new"}));
}

#[tokio::test]
async fn claims_that_make_the_same_edit_share_their_calls() {
    let fixture = Fixture::new().await;
    fixture.aws.allow(Action::CreateTags);
    let class = fixture.class_with("class", json!({})).await;
    let _replica = fixture.start(&["--sync-tags", "--tags-from-labels=team"]).await;
    let names = Vec::from_iter((0..20).map(|n| format!("data-{n}")));
    let label = |team| json!({"metadata": {"labels": {"team": team}}});
    join_all(names.iter().map(|name| fixture.claim(name, &class, label("blue")))).await;
    fixture.all_bound(names.len()).await;
    assert_eq!(tag_calls(&fixture), 0);

    join_all(names.iter().map(|name| fixture.patch(Kind::CLAIM, name, label("green")))).await;
    let is_green = |volume: &Volume| volume.tag("team") == Some("green");
    until("the tags", async || fixture.aws.volumes().iter().all(is_green)).await;
    assert!(tag_calls(&fixture) <= 2, "{} calls", tag_calls(&fixture));
}
