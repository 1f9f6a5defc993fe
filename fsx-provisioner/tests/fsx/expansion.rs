//! Growing file systems. The resize role goes by the stock driver's name, so the cases share one
//! control plane of their own.

use std::time::Duration;

use aws_simulator::{Action, Fault, FileSystem, Stage, Update, UpdateStatus};
use jiff::Timestamp;
use serde_json::json;
use testbed::{Kind, Replica, Sandbox, until};

use crate::fixture::*;

const LEASE: &str = "external-resizer-fsx-csi-aws-com";

async fn resizer(fixture: &Fixture) -> Replica {
    fixture
        .launch(&mut fixture.stock_command(&[
            "--controllers=resize",
            "--poll-interval=50ms",
            "--retry-interval-max=1s",
        ]))
        .await
}

/// Binds a claim to a file system of 1200 GiB, and returns its id.
async fn seed(fixture: &Fixture, claim: &str, deployment: &str) -> String {
    let lustre = Some(json!({"DeploymentType": deployment}));
    let id = fixture.aws.add_file_system(FileSystem { lustre, ..FileSystem::default() });
    let name = fixture.claim(claim, "lustre", sized("1200Gi")).await;
    let reference =
        json!({"namespace": fixture.name(), "name": claim, "uid": name.strip_prefix("pvc-")});
    let spec = json!({"storageClassName": "lustre", "claimRef": reference});
    fixture.static_volume(claim, &id, json!({"spec": spec})).await;
    fixture.bound(claim).await;
    id
}

async fn grow(fixture: &Fixture, claim: &str, size: &str) {
    fixture.patch(Kind::CLAIM, claim, sized(size)).await;
}

async fn holds(fixture: &Fixture, claim: &str, size: &str) {
    fixture
        .wait_for(Kind::CLAIM, claim, size, |it| it["status"]["capacity"]["storage"] == size)
        .await;
    assert_eq!(fixture.bound(claim).await["spec"]["capacity"]["storage"], size);
}

fn updates(fixture: &Fixture, id: &str) -> usize {
    let calls = fixture.aws.requests(Action::UpdateFileSystem);
    calls.iter().filter(|call| call.params.mentions(id)).count()
}

#[tokio::test]
async fn a_file_system_grows_once_whoever_began_it() {
    let fixture = Fixture::on(Sandbox::alone().await, quick());
    fixture.class("lustre", DRIVER, json!({"allowVolumeExpansion": true})).await;
    fixture.aws.hold(Stage::Optimizing);
    let (_replica, id) = after_a_kill_or_the_stock_controller(&fixture).await;
    tokio::join!(
        a_cool_down_is_reported_once(&fixture, &id),
        what_cannot_grow_is_refused(&fixture)
    );
    a_failure_is_reported_and_not_repeated(&fixture).await;
}

async fn after_a_kill_or_the_stock_controller(fixture: &Fixture) -> (Replica, String) {
    let (ours, stock) =
        tokio::join!(seed(fixture, "ours", "SCRATCH_2"), seed(fixture, "stock", "SCRATCH_2"));
    fixture.aws.hold(Stage::Modifying);
    fixture.aws.inject(Action::UpdateFileSystem, Fault::hold_reply());
    grow(fixture, "ours", "2000Gi").await;
    let mut replica = resizer(fixture).await;
    until("an update", async || !fixture.aws.file_system(&ours).unwrap().updates.is_empty()).await;
    replica.kill();
    fixture.within("kube-system").shorten_lease(LEASE).await;
    fixture.aws.clear_faults();

    grow(fixture, "stock", "4800Gi").await;
    let status = json!({
        "allocatedResources": {"storage": "4800Gi"},
        "allocatedResourceStatuses": {"storage": "ControllerResizeInProgress"},
    });
    fixture.patch(Kind::CLAIM, "stock/status", json!({"status": status})).await;
    let status = UpdateStatus::InProgress;
    let begun =
        Update { status, target_gib: 4800, request_time: Timestamp::now(), ..Update::default() };
    fixture.aws.change_file_system(&stock, |fs| fs.updates.push(begun));

    let replica = resizer(fixture).await;
    fixture.event("ours", "VolumeResizeWaiting", "still updating").await;
    fixture.event("stock", "VolumeResizeWaiting", "still updating").await;
    fixture.aws.release(Stage::Modifying);
    fixture.aws.change_file_system(&stock, |fs| {
        fs.capacity_gib = Some(4800);
        fs.updates[0].status = UpdateStatus::UpdatedOptimizing;
    });
    tokio::join!(holds(fixture, "ours", "2400Gi"), holds(fixture, "stock", "4800Gi"));
    assert_eq!(
        (updates(fixture, &ours), updates(fixture, &stock), fixture.warnings().await),
        (1, 0, vec![])
    );
    (replica, ours)
}

async fn a_cool_down_is_reported_once(fixture: &Fixture, id: &str) {
    let too_soon = Fault::error("BadRequest", "Not yet.").mentioning(id);
    let too_soon = fixture.aws.inject(Action::UpdateFileSystem, too_soon);
    grow(fixture, "ours", "4000Gi").await;
    fixture.event("ours", "VolumeResizeWaiting", "6 hours").await;
    fixture.polled(id).await;
    assert_eq!(too_soon.hits(), 0, "nothing is sent while it is rebalanced");
    fixture.aws.finish(id);
    until("a refusal", async || too_soon.hits() > 0).await;
    fixture.aws.advance(Duration::from_hours(6));
    too_soon.clear();
    holds(fixture, "ours", "4800Gi").await;
    fixture.event("ours", "CapacityRoundedUp", "4800 GiB").await;
    let events = fixture.events("ours").await;
    assert!(events.iter().all(|event| event["type"] == "Normal"), "{events:?}");
    let waits = events.iter().filter(|it| it["message"].as_str().unwrap().contains("6 hours"));
    assert_eq!(waits.map(|wait| wait["count"].as_u64().unwrap_or(1)).sum::<u64>(), 1);
}

async fn what_cannot_grow_is_refused(fixture: &Fixture) {
    let id = seed(fixture, "scratch", "SCRATCH_1").await;
    grow(fixture, "scratch", "2400Gi").await;
    fixture.event("scratch", "VolumeResizeFailed", "SCRATCH_1").await;
    assert_eq!(updates(fixture, &id), 0);
}

async fn a_failure_is_reported_and_not_repeated(fixture: &Fixture) {
    let id = seed(fixture, "failed", "SCRATCH_2").await;
    fixture.aws.fail_next_updates(1, "out of addresses");
    grow(fixture, "failed", "2000Gi").await;
    fixture.event("failed", "VolumeResizeFailed", "out of addresses").await;
    // A new request is looked at at once, and this one comes to the same size.
    let looks = fixture.looks_at(&id);
    grow(fixture, "failed", "2400Gi").await;
    until("another attempt", async || fixture.looks_at(&id) > looks).await;
    grow(fixture, "failed", "4800Gi").await;
    holds(fixture, "failed", "4800Gi").await;
    assert_eq!(updates(fixture, &id), 2);
}

#[tokio::test]
async fn an_increase_that_was_sent_stays_the_claims_target() {
    let fixture = Fixture::on(Sandbox::alone().await, quick());
    fixture.class("lustre", DRIVER, json!({"allowVolumeExpansion": true})).await;
    let id = seed(&fixture, "data", "SCRATCH_2").await;
    fixture.aws.hold(Stage::Modifying);
    let mut replica = resizer(&fixture).await;
    let is_on_course = async || {
        let looks = fixture.looks_at(&id);
        until("two attempts", async || fixture.looks_at(&id) > looks + 85).await;
        let status = &fixture.get(Kind::CLAIM, "data").await.unwrap()["status"];
        assert_eq!(status["allocatedResources"]["storage"], "9600Gi");
        assert!(!status["conditions"].to_string().contains("Error"), "{status}");
    };
    grow(&fixture, "data", "9600Gi").await;
    fixture.event("data", "VolumeResizeWaiting", "still updating").await;
    grow(&fixture, "data", "1300Gi").await;
    is_on_course().await;

    replica.stop().await;
    let outage = Fault::error("InternalServerError", "Try again");
    let outage = fixture.aws.inject(Action::DescribeFileSystems, outage.mentioning(&id));
    let _replica = resizer(&fixture).await;
    fixture.event("data", "VolumeResizeFailed", "InternalServerError").await;
    outage.clear();
    is_on_course().await;
    fixture.aws.release(Stage::Modifying);
    holds(&fixture, "data", "9600Gi").await;
    assert_eq!(updates(&fixture, &id), 1);
}

#[tokio::test]
async fn an_increase_that_fails_late_shows_why_and_each_pause_is_longer() {
    let fixture = Fixture::on(Sandbox::alone().await, quick());
    fixture.class("lustre", DRIVER, json!({"allowVolumeExpansion": true})).await;
    let id = seed(&fixture, "data", "SCRATCH_2").await;
    fixture.aws.hold(Stage::Modifying);
    fixture.aws.fail_next_updates(2, "out of addresses");
    let mut replica = resizer(&fixture).await;
    grow(&fixture, "data", "2400Gi").await;
    fixture.event("data", "VolumeResizeWaiting", "still updating").await;
    replica.stop().await;
    fixture.aws.change_file_system(&id, |fs| fs.updates[0].request_time -= Duration::from_hours(1));
    fixture.aws.release(Stage::Modifying);

    for (minutes, sent) in [(0, 1), (10, 1), (14, 2), (20, 2)] {
        fixture.age_conditions("data", Duration::from_mins(minutes)).await;
        let mut replica = resizer(&fixture).await;
        replica.logged("out of addresses").await;
        fixture.polled(&id).await;
        replica.stop().await;
        assert_eq!(updates(&fixture, &id), sent, "after {minutes} more minutes");
    }
    fixture.event("data", "VolumeResizeFailed", "out of addresses").await;
    fixture.age_conditions("data", Duration::from_mins(10)).await;
    let _replica = resizer(&fixture).await;
    holds(&fixture, "data", "2400Gi").await;
    assert_eq!(updates(&fixture, &id), 3);
}

#[tokio::test]
async fn a_file_system_is_deleted_while_its_update_is_queued() {
    let fixture = Fixture::on(Sandbox::alone().await, quick());
    fixture.class("lustre", DRIVER, json!({"allowVolumeExpansion": true})).await;
    let id = seed(&fixture, "data", "SCRATCH_2").await;
    let pv = fixture.bound("data").await;
    let ours = json!({
        "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": DRIVER}},
        "spec": {"persistentVolumeReclaimPolicy": "Delete"},
    });
    fixture.patch(Kind::VOLUME, pv["metadata"]["name"].as_str().unwrap(), ours).await;
    let throttle = fixture.aws.inject(Action::UpdateFileSystem, Fault::throttle());
    let _replica = fixture.launch(&mut fixture.stock_command(&["--poll-interval=50ms"])).await;
    grow(&fixture, "data", "2400Gi").await;
    until("a throttled update", async || throttle.hits() > 0).await;

    fixture.delete(Kind::CLAIM, "data").await;
    until("a deletion", async || fixture.deletes_of(&id) == 1).await;
}
