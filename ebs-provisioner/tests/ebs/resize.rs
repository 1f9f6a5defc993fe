//! Growing volumes and changing their class. The resize role goes by the stock driver's name, so
//! each test has a control plane of its own, and several cases share it.

use std::time::Duration;

use aws_simulator::{Action, Fault, Instance, Modification, Stage, Volume};
use serde_json::{Value, json};
use testbed::{Kind, Replica, Sandbox, merged, until};

use crate::fixture::*;

async fn alone() -> Fixture {
    let fixture = Fixture::on(Sandbox::alone().await, config());
    fixture.class("ebs", DRIVER, json!({"allowVolumeExpansion": true})).await;
    fixture
}

async fn resizer(fixture: &Fixture) -> Replica {
    // Spares the next process the wait for the Lease of one that was killed.
    let (system, lease) = (fixture.within("kube-system"), "external-resizer-ebs-csi-aws-com");
    if system.get(Kind::LEASE, lease).await.is_some() {
        system.shorten_lease(lease).await;
    }
    let flags = ["--controllers=resize", "--sync-tags", "--extra-tags=kept=flag,team=flag"];
    fixture.launch(fixture.stock_command(&[]).args(flags)).await
}

fn gp3() -> Volume {
    let (iops, throughput) = (Some(3_000), Some(125));
    Volume { size_gib: 10, volume_type: "gp3".into(), iops, throughput, ..Volume::default() }
}

/// Binds a claim to a volume of 10 GiB, and returns the volume's id.
async fn seed(
    fixture: &Fixture,
    claim: &str,
    volume: Volume,
    pv: impl Fn(&str) -> Value,
) -> String {
    let id = fixture.aws.add_volume(volume);
    let pv = pv(&id);
    let spec = merged(sized("10Gi"), json!({"volumeMode": pv["spec"]["volumeMode"]}));
    let name = fixture.claim(claim, "ebs", json!({"spec": spec})).await;
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "10Gi"},
        "storageClassName": "ebs",
        "claimRef": {"namespace": fixture.name(), "name": claim, "uid": name.strip_prefix("pvc-")},
        "csi": {"driver": DRIVER, "volumeHandle": id},
    });
    fixture.create(Kind::VOLUME, &name, merged(json!({"spec": spec}), pv)).await;
    fixture.bound(claim).await;
    id
}

fn plain(_: &str) -> Value {
    json!({})
}

async fn grow(fixture: &Fixture, claim: &str, size: &str) {
    fixture.patch(Kind::CLAIM, claim, json!({"spec": sized(size)})).await;
}

/// Makes a VolumeAttributesClass, and gives it to the claim along with `spec`.
async fn reclass(fixture: &Fixture, claim: &str, class: &str, parameters: Value, spec: Value) {
    let body = json!({"driverName": DRIVER, "parameters": parameters});
    fixture.create(Kind::ATTRIBUTES_CLASS, class, body).await;
    let spec = merged(spec, json!({"volumeAttributesClassName": class}));
    fixture.patch(Kind::CLAIM, claim, json!({"spec": spec})).await;
}

async fn status_is(fixture: &Fixture, claim: &str, pointer: &str, value: &str) {
    let has_value = |claim: &Value| claim["status"].pointer(pointer).is_some_and(|it| it == value);
    fixture.wait_for(Kind::CLAIM, claim, &format!("{pointer} = {value}"), has_value).await;
}

async fn has_class(fixture: &Fixture, claim: &str, class: &str) {
    status_is(fixture, claim, "/currentVolumeAttributesClassName", class).await;
}

async fn is_the_nodes_turn(fixture: &Fixture, claim: &str, size: &str) {
    status_is(fixture, claim, "/allocatedResourceStatuses/storage", "NodeResizePending").await;
    assert_eq!(fixture.bound(claim).await["spec"]["capacity"]["storage"], size);
}

fn calls(fixture: &Fixture, action: Action, id: &str) -> usize {
    fixture.aws.requests(action).iter().filter(|call| call.params.mentions(id)).count()
}

fn modify_calls(fixture: &Fixture, id: &str) -> usize {
    calls(fixture, Action::ModifyVolume, id)
}

async fn waited_once(fixture: &Fixture, claim: &str, reason: &str) {
    let events = fixture.events(claim).await;
    let waits: Vec<_> = events.iter().filter(|event| event["reason"] == reason).collect();
    assert!(matches!(waits[..], [wait] if wait["count"].as_u64().unwrap_or(1) == 1), "{waits:?}");
    assert!(events.iter().all(|event| event["type"] == "Normal"), "{events:?}");
}

#[tokio::test]
async fn sizes_and_classes_reach_the_volume_in_as_few_calls_as_can_be() {
    let fixture = alone().await;
    fixture.aws.allow(Action::CreateTags);
    fixture.aws.allow(Action::DeleteTags);
    let replica = resizer(&fixture).await;
    tokio::join!(
        a_joint_change_makes_one_call(&fixture),
        a_change_of_nothing_makes_no_call(&fixture),
        iops_follow_the_size_of_a_block_volume(&fixture),
        an_in_tree_volume_grows(&fixture),
        a_size_that_is_too_large_can_be_lowered(&fixture),
        a_bad_class_is_refused_and_leaves_no_trace(&fixture),
        the_daily_limit_is_reported_once_and_waited_out(&fixture),
    );
    a_hand_made_in_tree_volume_grows_once_it_is_handed_over(&fixture).await;
    a_failed_modification_is_reported_and_not_repeated(&fixture, replica).await;
}

async fn a_joint_change_makes_one_call(fixture: &Fixture) {
    let tags = [("old", "1"), ("kept", "1")].map(|(key, value)| (key.into(), value.into()));
    let id = seed(fixture, "joint", Volume { tags: tags.into(), ..gp3() }, plain).await;
    let parameters = json!({
        "iops": "4000",
        "throughput": "250",
        "allowautoiopsincreaseonmodify": "true",
        "tagSpecification_1": "claim={{ .PVCName }}",
        "tagDeletion_1": "old",
        // These two keys are the flag's.
        "tagSpecification_2": "team=class",
        "tagDeletion_2": "kept",
    });
    reclass(fixture, "joint", "fast", parameters, sized("20000Mi")).await;
    has_class(fixture, "joint", "fast").await;
    is_the_nodes_turn(fixture, "joint", "20Gi").await;
    let volume = fixture.aws.volume(&id).unwrap();
    assert_eq!((volume.size_gib, volume.iops, volume.throughput), (20, Some(4_000), Some(250)));
    let rescale = "ebs.csi.aws.com/AllowAutoIOPSIncreaseOnModify";
    assert_eq!(json!(volume.tags), json!({"claim": "joint", "kept": "1", rescale: "true"}));
    assert_eq!(modify_calls(fixture, &id), 1);
}

async fn a_change_of_nothing_makes_no_call(fixture: &Fixture) {
    let id = seed(fixture, "same", Volume { size_gib: 30, ..gp3() }, plain).await;
    let parameters = json!({"type": "GP3", "iops": "3000", "tagDeletion_1": "absent"});
    reclass(fixture, "same", "usual", parameters, sized("20Gi")).await;
    has_class(fixture, "same", "usual").await;
    is_the_nodes_turn(fixture, "same", "30Gi").await;
    let annotations = json!({"ebs.csi.aws.com/iops": "5000"});
    fixture.patch(Kind::CLAIM, "same", json!({"metadata": {"annotations": annotations}})).await;
    fixture.event("same", "VolumeModifyFailed", "VolumeAttributesClass").await;
    for action in [Action::ModifyVolume, Action::CreateTags, Action::DeleteTags] {
        assert_eq!(calls(fixture, action, &id), 0);
    }
}

async fn iops_follow_the_size_of_a_block_volume(fixture: &Fixture) {
    let tags = [("IOPSPerGb", "50"), ("AllowAutoIOPSIncreaseOnModify", "true")];
    let tags = tags.map(|(key, value)| (format!("{DRIVER}/{key}"), value.into())).into();
    let io2 =
        Volume { volume_type: "io2".into(), iops: Some(500), throughput: None, tags, ..gp3() };
    let id = seed(fixture, "block", io2, |_| json!({"spec": {"volumeMode": "Block"}})).await;
    grow(fixture, "block", "40Gi").await;
    status_is(fixture, "block", "/capacity/storage", "40Gi").await;
    assert_eq!(
        (fixture.aws.volume(&id).unwrap().iops, modify_calls(fixture, &id)),
        (Some(2_000), 1)
    );
}

async fn an_in_tree_volume_grows(fixture: &Fixture) {
    let in_tree = |id: &str| {
        let source = json!({"volumeID": format!("aws://us-east-1a/{id}")});
        json!({
            "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": "kubernetes.io/aws-ebs"}},
            "spec": {"csi": null, "awsElasticBlockStore": source},
        })
    };
    let gp2 = Volume { volume_type: "gp2".into(), iops: Some(100), throughput: None, ..gp3() };
    let id = seed(fixture, "in-tree", gp2, in_tree).await;
    grow(fixture, "in-tree", "50Gi").await;
    is_the_nodes_turn(fixture, "in-tree", "50Gi").await;
    assert_eq!(fixture.aws.volume(&id).unwrap().size_gib, 50);
}

/// Kubernetes names the resizer in a write of its own, just after the request has changed. The test
/// makes that write itself, once the first has certainly been seen.
async fn a_hand_made_in_tree_volume_grows_once_it_is_handed_over(fixture: &Fixture) {
    let in_tree =
        |id: &str| json!({"spec": {"csi": null, "awsElasticBlockStore": {"volumeID": id}}});
    let id = seed(fixture, "hand-made", gp3(), in_tree).await;
    seed(fixture, "barrier", gp3(), plain).await;
    fixture.plane().stop_controllers();
    grow(fixture, "hand-made", "20Gi").await;
    grow(fixture, "barrier", "20Gi").await;
    is_the_nodes_turn(fixture, "barrier", "20Gi").await;

    let annotations = json!({"volume.kubernetes.io/storage-resizer": DRIVER});
    fixture
        .patch(Kind::CLAIM, "hand-made", json!({"metadata": {"annotations": annotations}}))
        .await;
    is_the_nodes_turn(fixture, "hand-made", "20Gi").await;
    assert_eq!(modify_calls(fixture, &id), 1);
    fixture.plane().start_controllers().unwrap();
}

async fn a_size_that_is_too_large_can_be_lowered(fixture: &Fixture) {
    let id = seed(fixture, "huge", gp3(), plain).await;
    grow(fixture, "huge", "900Ti").await;
    status_is(fixture, "huge", "/allocatedResourceStatuses/storage", "ControllerResizeInfeasible")
        .await;
    fixture.event("huge", "VolumeResizeFailed", "too large").await;
    grow(fixture, "huge", "11Gi").await;
    is_the_nodes_turn(fixture, "huge", "11Gi").await;
    assert_eq!(fixture.aws.volume(&id).unwrap().modifications.len(), 1);
}

async fn a_bad_class_is_refused_and_leaves_no_trace(fixture: &Fixture) {
    let id = seed(fixture, "bad", gp3(), plain).await;
    for (class, key, value, words) in [
        ("typo", "troughput", "250", "did you mean \"throughput\""),
        ("reserved", "tagDeletion_1", "CSIVolumeName", "reserved"),
        ("excess", "throughput", "99999", "too high"),
    ] {
        reclass(fixture, "bad", class, json!({key: value, "tagSpecification_1": "a=b"}), json!({}))
            .await;
        fixture.event("bad", "VolumeModifyFailed", words).await;
        status_is(fixture, "bad", "/modifyVolumeStatus/status", "Infeasible").await;
    }
    let volume = fixture.aws.volume(&id).unwrap();
    assert!(volume.modifications.is_empty() && volume.tags.is_empty());
}

async fn the_daily_limit_is_reported_once_and_waited_out(fixture: &Fixture) {
    let id = seed(fixture, "busy", gp3(), plain).await;
    let refusal = Fault::error("VolumeModificationRateExceeded", "Wait at least 6 hours.");
    let unexplained = seed(fixture, "unexplained", gp3(), plain).await;
    fixture.aws.inject(Action::ModifyVolume, refusal.mentioning(&unexplained));
    grow(fixture, "unexplained", "20Gi").await;
    fixture.event("unexplained", "VolumeResizeWaiting", "24 hours").await;

    // The oldest of four leaves the 24 hours in five real seconds.
    fixture.aws.advance(Duration::from_hours(24));
    let started_at = fixture.aws.now() + Duration::from_secs(50) - Duration::from_hours(24);
    let earlier = Modification { started_at, ..Modification::default() };
    fixture.aws.change_volume(&id, |volume| volume.modifications = vec![earlier; 4]);
    grow(fixture, "busy", "20Gi").await;
    is_the_nodes_turn(fixture, "busy", "20Gi").await;
    assert!(modify_calls(fixture, &id) <= 2);
    assert_eq!(modify_calls(fixture, &unexplained), 1);
    waited_once(fixture, "unexplained", "VolumeResizeWaiting").await;
}

async fn a_failed_modification_is_reported_and_not_repeated(
    fixture: &Fixture,
    mut replica: Replica,
) {
    let id = seed(fixture, "failed", gp3(), plain).await;
    fixture.aws.fail_next_modifications(1, "out of disks");
    grow(fixture, "failed", "20Gi").await;
    fixture.event("failed", "VolumeResizeFailed", "out of disks").await;
    replica.stop().await;
    resizer(fixture).await.logged("out of disks").await;
    assert_eq!(modify_calls(fixture, &id), 1);
    assert_eq!(fixture.bound("failed").await["spec"]["capacity"]["storage"], "10Gi");
}

#[tokio::test]
async fn a_change_that_another_process_began_is_finished_and_the_next_waits_its_turn() {
    let fixture = alone().await;
    let (ours, stock) =
        tokio::join!(seed(&fixture, "ours", gp3(), plain), seed(&fixture, "stock", gp3(), plain));
    fixture.aws.hold(Stage::Modifying);
    fixture.aws.hold(Stage::Optimizing);
    fixture.aws.inject(Action::ModifyVolume, Fault::hold_reply().mentioning(&ours));
    reclass(&fixture, "ours", "fast", json!({"iops": "4000"}), sized("20Gi")).await;
    let mut replica = resizer(&fixture).await;
    until("a modification", async || !fixture.aws.volume(&ours).unwrap().modifications.is_empty())
        .await;
    replica.kill();
    fixture.aws.clear_faults();

    grow(&fixture, "stock", "20Gi").await;
    let status = json!({
        "allocatedResources": {"storage": "20Gi"},
        "allocatedResourceStatuses": {"storage": "ControllerResizeInProgress"},
        "conditions": [{"type": "Resizing", "status": "True"}],
    });
    fixture.patch(Kind::CLAIM, "stock/status", json!({"status": status})).await;
    let client = fixture.client(&fixture.aws.endpoint());
    client.modify_volume().volume_id(&stock).size(20).send().await.unwrap();
    // EC2 can show the new size before the volume has it.
    fixture.aws.change_volume(&stock, |volume| volume.size_gib = 20);

    let _replica = resizer(&fixture).await;
    for claim in ["ours", "stock"] {
        fixture.event(claim, "VolumeResizeWaiting", "still modifying").await;
        assert_eq!(fixture.bound(claim).await["spec"]["capacity"]["storage"], "10Gi");
    }
    let describes = fixture.aws.requests(Action::DescribeVolumesModifications);
    assert!(describes.iter().any(|it| it.params.mentions(&ours) && it.params.mentions(&stock)));
    fixture.aws.release(Stage::Modifying);
    for (claim, id) in [("ours", &ours), ("stock", &stock)] {
        is_the_nodes_turn(&fixture, claim, "20Gi").await;
        assert_eq!(modify_calls(&fixture, id), 1);
    }
    has_class(&fixture, "ours", "fast").await;

    reclass(&fixture, "stock", "wide", json!({"throughput": "250"}), json!({})).await;
    fixture.event("stock", "VolumeModifyWaiting", "last modification").await;
    fixture.more_calls(Action::DescribeVolumesModifications, 2).await;
    assert_eq!(modify_calls(&fixture, &stock), 1);
    fixture.aws.finish(&stock);
    has_class(&fixture, "stock", "wide").await;
    assert_eq!(modify_calls(&fixture, &stock), 2);
    waited_once(&fixture, "stock", "VolumeModifyWaiting").await;
}

fn shows_an_error(claim: &Value) -> bool {
    claim["status"]["conditions"].to_string().contains("Error")
}

#[tokio::test]
async fn a_modification_that_was_sent_stays_the_claims_target() {
    let fixture = alone().await;
    let id = seed(&fixture, "data", gp3(), plain).await;
    fixture.aws.hold(Stage::Modifying);
    fixture.aws.hold(Stage::Optimizing);
    let mut replica = resizer(&fixture).await;
    let is_on_course = async || {
        fixture.more_calls(Action::DescribeVolumesModifications, 45).await;
        let claim = fixture.get(Kind::CLAIM, "data").await.unwrap();
        assert_eq!(claim["status"]["allocatedResources"]["storage"], "1000Gi");
        assert!(!shows_an_error(&claim), "{claim}");
    };
    grow(&fixture, "data", "1000Gi").await;
    fixture.event("data", "VolumeResizeWaiting", "still modifying").await;
    grow(&fixture, "data", "11Gi").await;
    is_on_course().await;

    replica.kill();
    let outage = Fault::error("InternalError", "Try again");
    let outage = fixture.aws.inject(Action::DescribeVolumesModifications, outage);
    let _replica = resizer(&fixture).await;
    fixture.event("data", "VolumeResizeFailed", "InternalError").await;
    outage.clear();
    is_on_course().await;

    // A class that must wait its turn neither holds up the size nor is bound by it.
    reclass(&fixture, "data", "fast", json!({"iops": "4000"}), json!({})).await;
    fixture.event("data", "VolumeModifyWaiting", "").await;
    fixture.aws.release(Stage::Modifying);
    is_the_nodes_turn(&fixture, "data", "1000Gi").await;
    reclass(&fixture, "data", "wide", json!({"throughput": "250"}), json!({})).await;
    status_is(&fixture, "data", "/modifyVolumeStatus/targetVolumeAttributesClassName", "wide")
        .await;
    fixture.aws.finish(&id);
    has_class(&fixture, "data", "wide").await;
    status_is(&fixture, "data", "/allocatedResources/storage", "1000Gi").await;
    assert_eq!(
        (fixture.aws.volume(&id).unwrap().iops, modify_calls(&fixture, &id)),
        (Some(3_000), 2)
    );
}

#[tokio::test]
async fn a_modification_that_fails_late_shows_why_and_pauses_from_then() {
    let fixture = alone().await;
    let id = seed(&fixture, "data", gp3(), plain).await;
    fixture.aws.hold(Stage::Modifying);
    fixture.aws.fail_next_modifications(2, "out of disks");
    let mut replica = resizer(&fixture).await;
    grow(&fixture, "data", "1000Gi").await;
    fixture.event("data", "VolumeResizeWaiting", "still modifying").await;
    replica.stop().await;
    fixture.aws.change_volume(&id, |it| it.modifications[0].start_time -= Duration::from_hours(1));
    fixture.aws.release(Stage::Modifying);

    let mut replica = resizer(&fixture).await;
    fixture.event("data", "VolumeResizeFailed", "out of disks").await;
    fixture.more_calls(Action::DescribeVolumesModifications, 3).await;
    assert_eq!(modify_calls(&fixture, &id), 1);

    replica.stop().await;
    fixture.age_conditions("data", Duration::from_mins(16)).await;
    let _replica = resizer(&fixture).await;
    until("a second try", async || modify_calls(&fixture, &id) == 2).await;
    let has_failed = async || fixture.aws.volume(&id).unwrap().modifications[1].failure.is_some();
    until("a second failure", has_failed).await;
    fixture.more_calls(Action::DescribeVolumesModifications, 5).await;
    assert_eq!(modify_calls(&fixture, &id), 2);

    grow(&fixture, "data", "11Gi").await;
    is_the_nodes_turn(&fixture, "data", "11Gi").await;
}

#[tokio::test]
async fn a_size_that_is_reached_goes_to_the_node_while_the_class_waits() {
    let fixture = alone().await;
    fixture.aws.allow(Action::CreateTags);
    fixture.aws.hold(Stage::Optimizing);
    let _replica = resizer(&fixture).await;

    // Grown by hand, so that the class must wait for the optimization.
    let cooling = seed(&fixture, "cooling", gp3(), plain).await;
    let client = fixture.client(&fixture.aws.endpoint());
    client.modify_volume().volume_id(&cooling).size(20).send().await.unwrap();
    until("the new size", async || fixture.aws.volume(&cooling).unwrap().size_gib == 20).await;
    reclass(&fixture, "cooling", "fast", json!({"iops": "4000"}), sized("20Gi")).await;

    let spent = seed(&fixture, "spent", Volume { size_gib: 20, ..gp3() }, plain).await;
    let refusal = Fault::error("VolumeModificationRateExceeded", "Wait at least 6 hours.");
    fixture.aws.inject(Action::ModifyVolume, refusal.mentioning(&spent));
    reclass(&fixture, "spent", "wide", json!({"throughput": "250"}), sized("20Gi")).await;

    let queued = seed(&fixture, "queued", gp3(), plain).await;
    let throttle = fixture.aws.inject(Action::CreateTags, Fault::throttle());
    reclass(&fixture, "queued", "red", json!({"tagSpecification_1": "a=b"}), sized("20Gi")).await;

    for claim in ["cooling", "spent", "queued"] {
        is_the_nodes_turn(&fixture, claim, "20Gi").await;
    }
    fixture.event("cooling", "VolumeModifyWaiting", "last modification").await;
    fixture.event("spent", "VolumeModifyWaiting", "24 hours").await;
    assert_eq!(modify_calls(&fixture, &cooling), 1);
    // The whole, the class alone, and again for the writes of the hand-over.
    assert!(modify_calls(&fixture, &spent) <= 4);
    throttle.clear();
    fixture.aws.finish(&cooling);
    has_class(&fixture, "cooling", "fast").await;
    has_class(&fixture, "queued", "red").await;
    assert_eq!((modify_calls(&fixture, &cooling), modify_calls(&fixture, &queued)), (2, 1));
}

#[tokio::test]
async fn a_volume_is_attached_while_a_call_of_its_resize_is_queued() {
    let fixture = alone().await;
    fixture.aws.allow(Action::CreateTags);
    let node = fixture.machine(Instance::default()).await;
    let _replica = fixture.start_as_stock(&[]).await;
    for (claim, action, parameters) in [
        ("tagged", Action::CreateTags, json!({"tagSpecification_1": "a=b"})),
        ("modified", Action::ModifyVolume, json!({"iops": "4000"})),
    ] {
        let id = seed(&fixture, claim, gp3(), plain).await;
        let throttle = fixture.aws.inject(action, Fault::throttle());
        reclass(&fixture, claim, claim, parameters, json!({})).await;
        until("a throttled call", async || throttle.hits() > 0).await;
        let pv = fixture.bound(claim).await;
        fixture.request(pv["metadata"]["name"].as_str().unwrap(), &node).await;
        fixture.is_on(&id, &node).await;
        throttle.clear();
        has_class(&fixture, claim, claim).await;
    }
}

#[tokio::test]
async fn a_refused_repeat_does_not_undo_a_modification_whose_reply_was_lost() {
    let fixture = alone().await;
    let id = seed(&fixture, "data", gp3(), plain).await;
    fixture.aws.hold(Stage::Modifying);
    fixture.aws.set_timing(|timing| timing.describe_lag = Duration::from_hours(1));
    fixture.aws.inject(Action::ModifyVolume, Fault::lose_reply().times(1));
    // The first call has used up the account's quota.
    let refusal = Fault::error("VolumeModificationSizeLimitExceeded", "Too much is being modified");
    fixture.aws.inject(Action::ModifyVolume, refusal);
    let flags = ["--controllers=resize", "--visibility-lag=1h"];
    let _replica = fixture.launch(&mut fixture.stock_command(&flags)).await;
    grow(&fixture, "data", "1000Gi").await;
    until("a modification", async || modify_calls(&fixture, &id) > 0).await;
    grow(&fixture, "data", "11Gi").await;
    fixture.event("data", "VolumeResizeFailed", "Too much").await;
    fixture.more_calls(Action::ModifyVolume, 2).await;

    assert_eq!(fixture.aws.volume(&id).unwrap().modifications[0].target.size_gib, 1000);
    let claim = fixture.get(Kind::CLAIM, "data").await.unwrap();
    assert_eq!(claim["status"]["allocatedResources"]["storage"], "1000Gi");
}
