//! Growing file systems. The resize role goes by the stock driver's name, so the cases share one
//! control plane of their own.

use std::time::Duration;

use aws_simulator::{Action, Fault, FileSystem, Stage, Update, UpdateStatus};
use jiff::Timestamp;
use serde_json::json;
use testbed::{Kind, Replica, Sandbox, until};

use crate::fixture::*;

const LEASE: &str = "external-resizer-fsx-csi-aws-com";

async fn resizer(rig: &Rig) -> Replica {
    rig.launch(&mut rig.stock_command(&[
        "--controllers=resize",
        "--poll-interval=50ms",
        "--retry-interval-max=1s",
    ]))
    .await
}

/// Binds a claim to a file system of 1200 GiB, and returns its id.
async fn seed(rig: &Rig, claim: &str, deployment: &str) -> String {
    let lustre = Some(json!({"DeploymentType": deployment}));
    let id = rig.aws.add_file_system(FileSystem { lustre, ..FileSystem::default() });
    let name = rig.claim(claim, "lustre", sized("1200Gi")).await;
    let reference =
        json!({"namespace": rig.name(), "name": claim, "uid": name.strip_prefix("pvc-")});
    let spec = json!({"storageClassName": "lustre", "claimRef": reference});
    rig.static_volume(claim, &id, json!({"spec": spec})).await;
    rig.bound(claim).await;
    id
}

async fn grow(rig: &Rig, claim: &str, size: &str) {
    rig.patch(Kind::CLAIM, claim, sized(size)).await;
}

async fn holds(rig: &Rig, claim: &str, size: &str) {
    rig.wait_for(Kind::CLAIM, claim, size, |it| it["status"]["capacity"]["storage"] == size).await;
    assert_eq!(rig.bound(claim).await["spec"]["capacity"]["storage"], size);
}

fn updates(rig: &Rig, id: &str) -> usize {
    let calls = rig.aws.requests(Action::UpdateFileSystem);
    calls.iter().filter(|call| call.params.mentions(id)).count()
}

#[tokio::test]
async fn a_file_system_grows_once_whoever_began_it() {
    let rig = Rig::on(Sandbox::alone().await, quick());
    rig.class("lustre", DRIVER, json!({"allowVolumeExpansion": true})).await;
    rig.aws.hold(Stage::Optimizing);
    let (_replica, id) = after_a_kill_or_the_stock_controller(&rig).await;
    tokio::join!(a_cool_down_is_reported_once(&rig, &id), what_cannot_grow_is_refused(&rig));
    a_failure_is_reported_and_not_repeated(&rig).await;
}

async fn after_a_kill_or_the_stock_controller(rig: &Rig) -> (Replica, String) {
    let (ours, stock) =
        tokio::join!(seed(rig, "ours", "SCRATCH_2"), seed(rig, "stock", "SCRATCH_2"));
    rig.aws.hold(Stage::Modifying);
    rig.aws.inject(Action::UpdateFileSystem, Fault::hold_reply());
    grow(rig, "ours", "2000Gi").await;
    let mut replica = resizer(rig).await;
    until("an update", async || !rig.aws.file_system(&ours).unwrap().updates.is_empty()).await;
    replica.kill();
    rig.within("kube-system").shorten_lease(LEASE).await;
    rig.aws.clear_faults();

    grow(rig, "stock", "4800Gi").await;
    let status = json!({
        "allocatedResources": {"storage": "4800Gi"},
        "allocatedResourceStatuses": {"storage": "ControllerResizeInProgress"},
    });
    rig.patch(Kind::CLAIM, "stock/status", json!({"status": status})).await;
    let status = UpdateStatus::InProgress;
    let begun =
        Update { status, target_gib: 4800, request_time: Timestamp::now(), ..Update::default() };
    rig.aws.change_file_system(&stock, |fs| fs.updates.push(begun));

    let replica = resizer(rig).await;
    rig.event("ours", "VolumeResizeWaiting", "still updating").await;
    rig.event("stock", "VolumeResizeWaiting", "still updating").await;
    rig.aws.release(Stage::Modifying);
    rig.aws.change_file_system(&stock, |fs| {
        fs.capacity_gib = Some(4800);
        fs.updates[0].status = UpdateStatus::UpdatedOptimizing;
    });
    tokio::join!(holds(rig, "ours", "2400Gi"), holds(rig, "stock", "4800Gi"));
    assert_eq!((updates(rig, &ours), updates(rig, &stock), rig.warnings().await), (1, 0, vec![]));
    (replica, ours)
}

async fn a_cool_down_is_reported_once(rig: &Rig, id: &str) {
    let too_soon = Fault::error("BadRequest", "Not yet.").mentioning(id);
    let too_soon = rig.aws.inject(Action::UpdateFileSystem, too_soon);
    grow(rig, "ours", "4000Gi").await;
    rig.event("ours", "VolumeResizeWaiting", "6 hours").await;
    rig.polled(id).await;
    assert_eq!(too_soon.hits(), 0, "nothing is sent while it is rebalanced");
    rig.aws.finish(id);
    until("a refusal", async || too_soon.hits() > 0).await;
    rig.aws.advance(Duration::from_hours(6));
    too_soon.clear();
    holds(rig, "ours", "4800Gi").await;
    rig.event("ours", "CapacityRoundedUp", "4800 GiB").await;
    let events = rig.events("ours").await;
    assert!(events.iter().all(|event| event["type"] == "Normal"), "{events:?}");
    let waits = events.iter().filter(|it| it["message"].as_str().unwrap().contains("6 hours"));
    assert_eq!(waits.map(|wait| wait["count"].as_u64().unwrap_or(1)).sum::<u64>(), 1);
}

async fn what_cannot_grow_is_refused(rig: &Rig) {
    let id = seed(rig, "scratch", "SCRATCH_1").await;
    grow(rig, "scratch", "2400Gi").await;
    rig.event("scratch", "VolumeResizeFailed", "SCRATCH_1").await;
    assert_eq!(updates(rig, &id), 0);
}

async fn a_failure_is_reported_and_not_repeated(rig: &Rig) {
    let id = seed(rig, "failed", "SCRATCH_2").await;
    rig.aws.fail_next_updates(1, "out of addresses");
    grow(rig, "failed", "2000Gi").await;
    rig.event("failed", "VolumeResizeFailed", "out of addresses").await;
    // A new request is looked at at once, and this one comes to the same size.
    let looks = rig.looks_at(&id);
    grow(rig, "failed", "2400Gi").await;
    until("another attempt", async || rig.looks_at(&id) > looks).await;
    grow(rig, "failed", "4800Gi").await;
    holds(rig, "failed", "4800Gi").await;
    assert_eq!(updates(rig, &id), 2);
}

#[tokio::test]
async fn an_increase_that_was_sent_stays_the_claims_target() {
    let rig = Rig::on(Sandbox::alone().await, quick());
    rig.class("lustre", DRIVER, json!({"allowVolumeExpansion": true})).await;
    let id = seed(&rig, "data", "SCRATCH_2").await;
    rig.aws.hold(Stage::Modifying);
    let mut replica = resizer(&rig).await;
    let is_on_course = async || {
        let looks = rig.looks_at(&id);
        until("two attempts", async || rig.looks_at(&id) > looks + 85).await;
        let status = &rig.get(Kind::CLAIM, "data").await.unwrap()["status"];
        assert_eq!(status["allocatedResources"]["storage"], "9600Gi");
        assert!(!status["conditions"].to_string().contains("Error"), "{status}");
    };
    grow(&rig, "data", "9600Gi").await;
    rig.event("data", "VolumeResizeWaiting", "still updating").await;
    grow(&rig, "data", "1300Gi").await;
    is_on_course().await;

    replica.stop().await;
    let outage = Fault::error("InternalServerError", "Try again");
    let outage = rig.aws.inject(Action::DescribeFileSystems, outage.mentioning(&id));
    let _replica = resizer(&rig).await;
    rig.event("data", "VolumeResizeFailed", "InternalServerError").await;
    outage.clear();
    is_on_course().await;
    rig.aws.release(Stage::Modifying);
    holds(&rig, "data", "9600Gi").await;
    assert_eq!(updates(&rig, &id), 1);
}

#[tokio::test]
async fn an_increase_that_fails_late_shows_why_and_each_pause_is_longer() {
    let rig = Rig::on(Sandbox::alone().await, quick());
    rig.class("lustre", DRIVER, json!({"allowVolumeExpansion": true})).await;
    let id = seed(&rig, "data", "SCRATCH_2").await;
    rig.aws.hold(Stage::Modifying);
    rig.aws.fail_next_updates(2, "out of addresses");
    let mut replica = resizer(&rig).await;
    grow(&rig, "data", "2400Gi").await;
    rig.event("data", "VolumeResizeWaiting", "still updating").await;
    replica.stop().await;
    rig.aws.change_file_system(&id, |fs| fs.updates[0].request_time -= Duration::from_hours(1));
    rig.aws.release(Stage::Modifying);

    for (minutes, sent) in [(0, 1), (10, 1), (14, 2), (20, 2)] {
        rig.age_conditions("data", Duration::from_mins(minutes)).await;
        let mut replica = resizer(&rig).await;
        replica.logged("out of addresses").await;
        rig.polled(&id).await;
        replica.stop().await;
        assert_eq!(updates(&rig, &id), sent, "after {minutes} more minutes");
    }
    rig.event("data", "VolumeResizeFailed", "out of addresses").await;
    rig.age_conditions("data", Duration::from_mins(10)).await;
    let _replica = resizer(&rig).await;
    holds(&rig, "data", "2400Gi").await;
    assert_eq!(updates(&rig, &id), 3);
}
