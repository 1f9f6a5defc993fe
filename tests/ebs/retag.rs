//! `--sync-tags`.

use aws_simulator::{Action, Fault, Request, Simulator, Switch, Volume};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use testbed::{Kind, Replica, Sandbox, until};

use crate::rig::*;

const RECORD: &str = "provisioner-lib/extra-tags";

fn record(pv: &Value) -> Value {
    let text = pv["metadata"]["annotations"][RECORD].as_str();
    text.map_or(Value::Null, |text| serde_json::from_str(text).unwrap())
}

async fn recorded(rig: &Rig, pv: &str, tags: Value) {
    rig.wait_for(Kind::VOLUME, pv, &tags.to_string(), |pv| record(pv) == tags).await;
}

async fn sync(rig: &Rig, tags: &str, flags: &[&str]) -> Replica {
    rig.start(&[&["--sync-tags", "--extra-tags", tags], flags].concat()).await
}

/// Makes a PV of ours for a volume, and returns its name.
async fn adopt(rig: &Rig, id: &str) -> String {
    rig.static_pv(id, json!({"csi": {"driver": DRIVER, "volumeHandle": id}})).await
}

/// Less the driver's own.
fn user_tags(volume: Option<Volume>) -> Value {
    let tags = volume.unwrap().tags.into_iter();
    tags.filter(|(key, _)| !key.contains('/') && key != "CSIVolumeName").collect()
}

fn tag_calls(rig: &Rig) -> usize {
    rig.aws.count(Action::CreateTags).calls + rig.aws.count(Action::DeleteTags).calls
}

#[tokio::test]
async fn only_the_flags_tags_change_and_what_they_overrode_comes_back() {
    let rig = Rig::new().await;
    let mut replica =
        sync(&rig, "team=flag,tier=flag,gone=1,edited=1,claim={{ .PVCName }}", &[]).await;
    let gold = rig.unique("gold");
    let class = json!({"driverName": DRIVER, "parameters": {"tagSpecification_1": "tier=gold"}});
    rig.create(Kind::ATTRIBUTES_CLASS, &gold, class).await;
    let parameters = json!({"tagSpecification_1": "team=class", "tagSpecification_2": "own=class"});
    let pv = rig.ask("data", parameters, json!({"volumeAttributesClassName": gold})).await;
    let id = rig.volume_of("data").await.id;
    let first =
        json!({"team": "flag", "tier": "flag", "gone": "1", "edited": "1", "claim": "data"});
    assert_eq!(record(&rig.bound("data").await), first);
    replica.stop().await;
    assert_eq!(tag_calls(&rig), 0);

    let by_hand =
        [("edited", "2"), ("backup", "daily")].map(|(key, value)| (key.into(), value.into()));
    rig.aws.change_volume(&id, |volume| volume.tags.extend(by_hand));
    let before = user_tags(rig.aws.volume(&id));
    let replica = sync(&rig, "claim={{ .PVCName }},new={{ .PVCName | toUpper }}", &[]).await;
    rig.event(&pv, "VolumeRefreshFailed", "DeleteTags: UnauthorizedOperation").await;
    assert_eq!(
        (record(&rig.bound("data").await), user_tags(rig.aws.volume(&id))),
        (first.clone(), before)
    );

    // It dies with the removal made and the addition on its way.
    let held = rig.aws.inject(Action::CreateTags, Fault::lose_request());
    rig.aws.allow(Action::CreateTags);
    rig.aws.allow(Action::DeleteTags);
    until("a CreateTags", async || held.hits() > 0).await;
    rig.crash(replica).await;
    held.clear();
    assert_eq!(record(&rig.bound("data").await), first);

    let _replica = sync(&rig, "claim={{ .PVCName }},new={{ .PVCName | toUpper }}", &[]).await;
    recorded(&rig, &pv, json!({"claim": "data", "new": "DATA"})).await;
    let expected = json!({
        "team": "class", "own": "class", "tier": "gold", "edited": "2", "backup": "daily",
        "claim": "data", "new": "DATA",
    });
    assert_eq!(user_tags(rig.aws.volume(&id)), expected);
    let removals = rig.aws.requests(Action::DeleteTags);
    assert!(removals.iter().all(|call| call.params.tags().keys().eq(["edited", "gone"])));
}

#[tokio::test]
async fn each_volume_is_tagged_in_its_own_account_unless_it_is_not_ours_to_tag() {
    let rig = Rig::new().await;
    rig.aws.allow(Action::CreateTags);
    let other = rig.aws.account("222222222222");
    rig.aws.allow(Action::AssumeRole);
    let role = json!({"roleArn": other.role_arn("volumes")});
    rig.create(Kind::SECRET, "other", json!({"stringData": role})).await;
    let parameters = json!({
        "csi.storage.k8s.io/provisioner-secret-name": "other",
        "csi.storage.k8s.io/provisioner-secret-namespace": rig.name(),
    });
    let abroad = rig.ask("abroad", parameters, json!({})).await;
    let [ours, forged, by_hand] = [(); 3].map(|()| rig.aws.add_volume(Volume::default()));
    let (our_pv, forged_pv) = (adopt(&rig, &ours).await, adopt(&rig, &forged).await);
    let annotate = async |pv: &str, annotations: Value| {
        rig.patch(Kind::VOLUME, pv, json!({"metadata": {"annotations": annotations}})).await
    };
    annotate(&forged_pv, json!({RECORD: r#"{"CSIVolumeName":"pv"}"#})).await;
    // A PV without this annotation belongs to whoever has its driver's name.
    let source = json!({"csi": {"driver": rig.name(), "volumeHandle": by_hand}});
    let static_pv = rig.static_pv("static", source).await;
    annotate(&static_pv, json!({"pv.kubernetes.io/provisioned-by": null})).await;

    let mut replica = rig.start(&["--extra-tags=team=old"]).await;
    assert_eq!(record(&rig.bound("abroad").await), Value::Null);
    replica.stop().await;
    assert_eq!(tag_calls(&rig), 0, "nothing is synced without the flag");

    let _replica = sync(&rig, "team=new", &[]).await;
    for pv in [&abroad, &our_pv] {
        recorded(&rig, pv, json!({"team": "new"})).await;
    }
    let is_passed =
        |pv: &Value| pv["metadata"]["annotations"]["provisioner-lib/revision"].is_string();
    assert!(
        record(&rig.wait_for(Kind::VOLUME, &static_pv, "a revision", is_passed).await).is_null()
    );
    rig.event(&forged_pv, "VolumeRefreshFailed", "reserved").await;
    assert_eq!(user_tags(other.volumes().pop()), json!({"team": "new"}));
    let tags = [ours, forged, by_hand].map(|id| user_tags(rig.aws.volume(&id)));
    assert_eq!(tags, [json!({"team": "new"}), json!({}), json!({})]);
    assert_eq!(tag_calls(&rig), 1);
}

const FLEET: usize = 5_000;

/// Adds the tag `key` to the flag's, waits until `count` PVs record it, and returns the calls made.
async fn add_tag(rig: &Rig, tags: &mut String, key: &str, workers: &str, count: usize) -> usize {
    let before = rig.aws.count(Action::CreateTags).calls;
    *tags += &format!("{key}=1,");
    let mut replica = sync(rig, tags, &["--tag-workers", workers, "--retry-interval-max=1h"]).await;
    let is_tagged = |volume: &&Volume| volume.tag(key).is_some();
    until("the tag", async || rig.aws.volumes().iter().filter(is_tagged).count() == count).await;
    until("its records", async || {
        let pvs = rig.list(Kind::VOLUME).await;
        pvs.iter().filter(|pv| record(pv)[key] == "1").count() == count
    })
    .await;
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
    let usual = add_tag(&rig, tags, "ten", "10", FLEET).await - 1;
    assert!(usual <= 15);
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
    assert!(add_tag(&rig, tags, "named", "4", FLEET - 3).await <= usual + 10);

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
