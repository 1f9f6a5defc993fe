//! Growing volumes and changing their class. The resize role goes by the stock driver's name, so
//! each test has a control plane of its own, and several cases share it.

use std::time::Duration;

use aws_simulator::{Action, Fault, Modification, Stage, Volume};
use serde_json::{Value, json};
use testbed::{Kind, Replica, Sandbox, merged, until};

use crate::fixture::*;

async fn alone() -> Rig {
    let rig = Rig::on(Sandbox::alone().await, config());
    rig.class("ebs", DRIVER, json!({"allowVolumeExpansion": true})).await;
    rig
}

async fn resizer(rig: &Rig) -> Replica {
    // Spares the next process the wait for the Lease of one that was killed.
    let (system, lease) = (rig.within("kube-system"), "external-resizer-ebs-csi-aws-com");
    if system.get(Kind::LEASE, lease).await.is_some() {
        system.shorten_lease(lease).await;
    }
    let flags = ["--controllers=resize", "--sync-tags", "--extra-tags=kept=flag,team=flag"];
    rig.launch(rig.command(rig.aws.env()).args(flags)).await
}

fn gp3() -> Volume {
    let (iops, throughput) = (Some(3_000), Some(125));
    Volume { size_gib: 10, volume_type: "gp3".into(), iops, throughput, ..Volume::default() }
}

/// Binds a claim to a volume of 10 GiB, and returns the volume's id.
async fn seed(rig: &Rig, claim: &str, volume: Volume, pv: impl Fn(&str) -> Value) -> String {
    let id = rig.aws.add_volume(volume);
    let pv = pv(&id);
    let spec = merged(sized("10Gi"), json!({"volumeMode": pv["spec"]["volumeMode"]}));
    let name = rig.claim(claim, "ebs", json!({"spec": spec})).await;
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "10Gi"},
        "storageClassName": "ebs",
        "claimRef": {"namespace": rig.name(), "name": claim, "uid": name.strip_prefix("pvc-")},
        "csi": {"driver": DRIVER, "volumeHandle": id},
    });
    rig.create(Kind::VOLUME, &name, merged(json!({"spec": spec}), pv)).await;
    rig.bound(claim).await;
    id
}

fn plain(_: &str) -> Value {
    json!({})
}

async fn grow(rig: &Rig, claim: &str, size: &str) {
    rig.patch(Kind::CLAIM, claim, json!({"spec": sized(size)})).await;
}

/// Makes a VolumeAttributesClass, and gives it to the claim along with `spec`.
async fn reclass(rig: &Rig, claim: &str, class: &str, parameters: Value, spec: Value) {
    let body = json!({"driverName": DRIVER, "parameters": parameters});
    rig.create(Kind::ATTRIBUTES_CLASS, class, body).await;
    let spec = merged(spec, json!({"volumeAttributesClassName": class}));
    rig.patch(Kind::CLAIM, claim, json!({"spec": spec})).await;
}

async fn status_is(rig: &Rig, claim: &str, pointer: &str, value: &str) {
    let has_value = |claim: &Value| claim["status"].pointer(pointer).is_some_and(|it| it == value);
    rig.wait_for(Kind::CLAIM, claim, &format!("{pointer} = {value}"), has_value).await;
}

async fn has_class(rig: &Rig, claim: &str, class: &str) {
    status_is(rig, claim, "/currentVolumeAttributesClassName", class).await;
}

async fn is_the_nodes_turn(rig: &Rig, claim: &str, size: &str) {
    status_is(rig, claim, "/allocatedResourceStatuses/storage", "NodeResizePending").await;
    assert_eq!(rig.bound(claim).await["spec"]["capacity"]["storage"], size);
}

fn calls(rig: &Rig, action: Action, id: &str) -> usize {
    rig.aws.requests(action).iter().filter(|call| call.params.mentions(id)).count()
}

fn modify_calls(rig: &Rig, id: &str) -> usize {
    calls(rig, Action::ModifyVolume, id)
}

async fn waited_once(rig: &Rig, claim: &str, reason: &str) {
    let events = rig.events(claim).await;
    let waits: Vec<_> = events.iter().filter(|event| event["reason"] == reason).collect();
    assert!(matches!(waits[..], [wait] if wait["count"].as_u64().unwrap_or(1) == 1), "{waits:?}");
    assert!(events.iter().all(|event| event["type"] == "Normal"), "{events:?}");
}

#[tokio::test]
async fn sizes_and_classes_reach_the_volume_in_as_few_calls_as_can_be() {
    let rig = alone().await;
    rig.aws.allow(Action::CreateTags);
    rig.aws.allow(Action::DeleteTags);
    let replica = resizer(&rig).await;
    tokio::join!(
        a_joint_change_makes_one_call(&rig),
        a_change_of_nothing_makes_no_call(&rig),
        iops_follow_the_size_of_a_block_volume(&rig),
        an_in_tree_volume_grows(&rig),
        a_size_that_is_too_large_can_be_lowered(&rig),
        a_bad_class_is_refused_and_leaves_no_trace(&rig),
        the_daily_limit_is_reported_once_and_waited_out(&rig),
    );
    a_failed_modification_is_reported_and_not_repeated(&rig, replica).await;
}

async fn a_joint_change_makes_one_call(rig: &Rig) {
    let tags = [("old", "1"), ("kept", "1")].map(|(key, value)| (key.into(), value.into()));
    let id = seed(rig, "joint", Volume { tags: tags.into(), ..gp3() }, plain).await;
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
    reclass(rig, "joint", "fast", parameters, sized("20000Mi")).await;
    has_class(rig, "joint", "fast").await;
    is_the_nodes_turn(rig, "joint", "20Gi").await;
    let volume = rig.aws.volume(&id).unwrap();
    assert_eq!((volume.size_gib, volume.iops, volume.throughput), (20, Some(4_000), Some(250)));
    let rescale = "ebs.csi.aws.com/AllowAutoIOPSIncreaseOnModify";
    assert_eq!(json!(volume.tags), json!({"claim": "joint", "kept": "1", rescale: "true"}));
    assert_eq!(modify_calls(rig, &id), 1);
}

async fn a_change_of_nothing_makes_no_call(rig: &Rig) {
    let id = seed(rig, "same", Volume { size_gib: 30, ..gp3() }, plain).await;
    let parameters = json!({"type": "GP3", "iops": "3000", "tagDeletion_1": "absent"});
    reclass(rig, "same", "usual", parameters, sized("20Gi")).await;
    has_class(rig, "same", "usual").await;
    is_the_nodes_turn(rig, "same", "30Gi").await;
    let annotations = json!({"ebs.csi.aws.com/iops": "5000"});
    rig.patch(Kind::CLAIM, "same", json!({"metadata": {"annotations": annotations}})).await;
    rig.event("same", "VolumeModifyFailed", "VolumeAttributesClass").await;
    for action in [Action::ModifyVolume, Action::CreateTags, Action::DeleteTags] {
        assert_eq!(calls(rig, action, &id), 0);
    }
}

async fn iops_follow_the_size_of_a_block_volume(rig: &Rig) {
    let tags = [("IOPSPerGb", "50"), ("AllowAutoIOPSIncreaseOnModify", "true")];
    let tags = tags.map(|(key, value)| (format!("{DRIVER}/{key}"), value.into())).into();
    let io2 =
        Volume { volume_type: "io2".into(), iops: Some(500), throughput: None, tags, ..gp3() };
    let id = seed(rig, "block", io2, |_| json!({"spec": {"volumeMode": "Block"}})).await;
    grow(rig, "block", "40Gi").await;
    status_is(rig, "block", "/capacity/storage", "40Gi").await;
    assert_eq!((rig.aws.volume(&id).unwrap().iops, modify_calls(rig, &id)), (Some(2_000), 1));
}

async fn an_in_tree_volume_grows(rig: &Rig) {
    let in_tree = |id: &str| {
        let source = json!({"volumeID": format!("aws://us-east-1a/{id}")});
        json!({
            "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": "kubernetes.io/aws-ebs"}},
            "spec": {"csi": null, "awsElasticBlockStore": source},
        })
    };
    let gp2 = Volume { volume_type: "gp2".into(), iops: Some(100), throughput: None, ..gp3() };
    let id = seed(rig, "in-tree", gp2, in_tree).await;
    grow(rig, "in-tree", "50Gi").await;
    is_the_nodes_turn(rig, "in-tree", "50Gi").await;
    assert_eq!(rig.aws.volume(&id).unwrap().size_gib, 50);
}

async fn a_size_that_is_too_large_can_be_lowered(rig: &Rig) {
    let id = seed(rig, "huge", gp3(), plain).await;
    grow(rig, "huge", "900Ti").await;
    status_is(rig, "huge", "/allocatedResourceStatuses/storage", "ControllerResizeInfeasible")
        .await;
    rig.event("huge", "VolumeResizeFailed", "too large").await;
    grow(rig, "huge", "11Gi").await;
    is_the_nodes_turn(rig, "huge", "11Gi").await;
    assert_eq!(rig.aws.volume(&id).unwrap().modifications.len(), 1);
}

async fn a_bad_class_is_refused_and_leaves_no_trace(rig: &Rig) {
    let id = seed(rig, "bad", gp3(), plain).await;
    for (class, key, value, words) in [
        ("typo", "troughput", "250", "did you mean \"throughput\""),
        ("reserved", "tagDeletion_1", "CSIVolumeName", "reserved"),
        ("excess", "throughput", "99999", "too high"),
    ] {
        reclass(rig, "bad", class, json!({key: value, "tagSpecification_1": "a=b"}), json!({}))
            .await;
        rig.event("bad", "VolumeModifyFailed", words).await;
        status_is(rig, "bad", "/modifyVolumeStatus/status", "Infeasible").await;
    }
    let volume = rig.aws.volume(&id).unwrap();
    assert!(volume.modifications.is_empty() && volume.tags.is_empty());
}

async fn the_daily_limit_is_reported_once_and_waited_out(rig: &Rig) {
    let id = seed(rig, "busy", gp3(), plain).await;
    let refusal = Fault::error("VolumeModificationRateExceeded", "Wait at least 6 hours.");
    let unexplained = seed(rig, "unexplained", gp3(), plain).await;
    rig.aws.inject(Action::ModifyVolume, refusal.mentioning(&unexplained));
    grow(rig, "unexplained", "20Gi").await;
    rig.event("unexplained", "VolumeResizeWaiting", "24 hours").await;

    // The oldest of four leaves the 24 hours in five real seconds.
    rig.aws.advance(Duration::from_hours(24));
    let started_at = rig.aws.now() + Duration::from_secs(50) - Duration::from_hours(24);
    let earlier = Modification { started_at, ..Modification::default() };
    rig.aws.change_volume(&id, |volume| volume.modifications = vec![earlier; 4]);
    grow(rig, "busy", "20Gi").await;
    is_the_nodes_turn(rig, "busy", "20Gi").await;
    assert!(modify_calls(rig, &id) <= 2);
    assert_eq!(modify_calls(rig, &unexplained), 1);
    waited_once(rig, "unexplained", "VolumeResizeWaiting").await;
}

async fn a_failed_modification_is_reported_and_not_repeated(rig: &Rig, mut replica: Replica) {
    let id = seed(rig, "failed", gp3(), plain).await;
    rig.aws.fail_next_modifications(1, "out of disks");
    grow(rig, "failed", "20Gi").await;
    rig.event("failed", "VolumeResizeFailed", "out of disks").await;
    replica.stop().await;
    resizer(rig).await.logged("out of disks").await;
    assert_eq!(modify_calls(rig, &id), 1);
    assert_eq!(rig.bound("failed").await["spec"]["capacity"]["storage"], "10Gi");
}

#[tokio::test]
async fn a_change_that_another_process_began_is_finished_and_the_next_waits_its_turn() {
    let rig = alone().await;
    let (ours, stock) =
        tokio::join!(seed(&rig, "ours", gp3(), plain), seed(&rig, "stock", gp3(), plain));
    rig.aws.hold(Stage::Modifying);
    rig.aws.hold(Stage::Optimizing);
    rig.aws.inject(Action::ModifyVolume, Fault::hold_reply().mentioning(&ours));
    reclass(&rig, "ours", "fast", json!({"iops": "4000"}), sized("20Gi")).await;
    let mut replica = resizer(&rig).await;
    until("a modification", async || !rig.aws.volume(&ours).unwrap().modifications.is_empty())
        .await;
    replica.kill();
    rig.aws.clear_faults();

    grow(&rig, "stock", "20Gi").await;
    let status = json!({
        "allocatedResources": {"storage": "20Gi"},
        "allocatedResourceStatuses": {"storage": "ControllerResizeInProgress"},
        "conditions": [{"type": "Resizing", "status": "True"}],
    });
    rig.patch(Kind::CLAIM, "stock/status", json!({"status": status})).await;
    let client = rig.client(&rig.aws.endpoint());
    client.modify_volume().volume_id(&stock).size(20).send().await.unwrap();
    // EC2 can show the new size before the volume has it.
    rig.aws.change_volume(&stock, |volume| volume.size_gib = 20);

    let _replica = resizer(&rig).await;
    for claim in ["ours", "stock"] {
        rig.event(claim, "VolumeResizeWaiting", "still modifying").await;
        assert_eq!(rig.bound(claim).await["spec"]["capacity"]["storage"], "10Gi");
    }
    let describes = rig.aws.requests(Action::DescribeVolumesModifications);
    assert!(describes.iter().any(|it| it.params.mentions(&ours) && it.params.mentions(&stock)));
    rig.aws.release(Stage::Modifying);
    for (claim, id) in [("ours", &ours), ("stock", &stock)] {
        is_the_nodes_turn(&rig, claim, "20Gi").await;
        assert_eq!(modify_calls(&rig, id), 1);
    }
    has_class(&rig, "ours", "fast").await;

    reclass(&rig, "stock", "wide", json!({"throughput": "250"}), json!({})).await;
    rig.event("stock", "VolumeModifyWaiting", "last modification").await;
    rig.more_calls(Action::DescribeVolumesModifications, 2).await;
    assert_eq!(modify_calls(&rig, &stock), 1);
    rig.aws.finish(&stock);
    has_class(&rig, "stock", "wide").await;
    assert_eq!(modify_calls(&rig, &stock), 2);
    waited_once(&rig, "stock", "VolumeModifyWaiting").await;
}

fn shows_an_error(claim: &Value) -> bool {
    claim["status"]["conditions"].to_string().contains("Error")
}

#[tokio::test]
async fn a_modification_that_was_sent_stays_the_claims_target() {
    let rig = alone().await;
    let id = seed(&rig, "data", gp3(), plain).await;
    rig.aws.hold(Stage::Modifying);
    rig.aws.hold(Stage::Optimizing);
    let mut replica = resizer(&rig).await;
    let is_on_course = async || {
        rig.more_calls(Action::DescribeVolumesModifications, 45).await;
        let claim = rig.get(Kind::CLAIM, "data").await.unwrap();
        assert_eq!(claim["status"]["allocatedResources"]["storage"], "1000Gi");
        assert!(!shows_an_error(&claim), "{claim}");
    };
    grow(&rig, "data", "1000Gi").await;
    rig.event("data", "VolumeResizeWaiting", "still modifying").await;
    grow(&rig, "data", "11Gi").await;
    is_on_course().await;

    replica.kill();
    let outage = Fault::error("InternalError", "Try again");
    let outage = rig.aws.inject(Action::DescribeVolumesModifications, outage);
    let _replica = resizer(&rig).await;
    rig.event("data", "VolumeResizeFailed", "InternalError").await;
    outage.clear();
    is_on_course().await;

    // A class that must wait its turn neither holds up the size nor is bound by it.
    reclass(&rig, "data", "fast", json!({"iops": "4000"}), json!({})).await;
    rig.event("data", "VolumeModifyWaiting", "").await;
    rig.aws.release(Stage::Modifying);
    is_the_nodes_turn(&rig, "data", "1000Gi").await;
    reclass(&rig, "data", "wide", json!({"throughput": "250"}), json!({})).await;
    status_is(&rig, "data", "/modifyVolumeStatus/targetVolumeAttributesClassName", "wide").await;
    rig.aws.finish(&id);
    has_class(&rig, "data", "wide").await;
    status_is(&rig, "data", "/allocatedResources/storage", "1000Gi").await;
    assert_eq!((rig.aws.volume(&id).unwrap().iops, modify_calls(&rig, &id)), (Some(3_000), 2));
}

#[tokio::test]
async fn a_modification_that_fails_late_shows_why_and_pauses_from_then() {
    let rig = alone().await;
    let id = seed(&rig, "data", gp3(), plain).await;
    rig.aws.hold(Stage::Modifying);
    rig.aws.fail_next_modifications(2, "out of disks");
    let mut replica = resizer(&rig).await;
    grow(&rig, "data", "1000Gi").await;
    rig.event("data", "VolumeResizeWaiting", "still modifying").await;
    replica.stop().await;
    rig.aws.change_volume(&id, |it| it.modifications[0].start_time -= Duration::from_hours(1));
    rig.aws.release(Stage::Modifying);

    let mut replica = resizer(&rig).await;
    rig.event("data", "VolumeResizeFailed", "out of disks").await;
    rig.more_calls(Action::DescribeVolumesModifications, 3).await;
    assert_eq!(modify_calls(&rig, &id), 1);

    replica.stop().await;
    rig.age_conditions("data", Duration::from_mins(16)).await;
    let _replica = resizer(&rig).await;
    until("a second try", async || modify_calls(&rig, &id) == 2).await;
    let has_failed = async || rig.aws.volume(&id).unwrap().modifications[1].failure.is_some();
    until("a second failure", has_failed).await;
    rig.more_calls(Action::DescribeVolumesModifications, 5).await;
    assert_eq!(modify_calls(&rig, &id), 2);

    grow(&rig, "data", "11Gi").await;
    is_the_nodes_turn(&rig, "data", "11Gi").await;
}
