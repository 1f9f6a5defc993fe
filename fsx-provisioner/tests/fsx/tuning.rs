//! VolumeAttributesClasses. The resize role goes by the stock driver's name, so the cases share one
//! control plane of their own.

use std::time::Duration;

use aws_simulator::{Action, Config, Fault, Stage};
use serde_json::{Value, json};
use testbed::{Kind, Replica, Sandbox, merged, until};

use crate::{fixture::*, tiering::tiered};

const LEASES: [&str; 2] = ["fsx-csi-aws-com", "external-resizer-fsx-csi-aws-com"];
const FLAGS: [&str; 2] = ["--poll-interval=50ms", "--retry-interval-max=1s"];

fn persistent() -> Value {
    json!({"deploymentType": "PERSISTENT_2", "perUnitStorageThroughput": "125", "metadataConfigurationMode": "USER_PROVISIONED", "metadataIops": "1500"})
}

async fn lead(fixture: &Fixture) -> Replica {
    fixture.launch(&mut fixture.stock_command(&FLAGS)).await
}

/// Binds a claim with a class of its own name, and returns its file system's id.
async fn bind(
    fixture: &Fixture,
    name: &str,
    parameters: Value,
    attributes: Option<&str>,
) -> String {
    let parameters = merged(json!({"subnetId": SUBNET}), parameters);
    fixture
        .class(name, DRIVER, json!({"parameters": parameters, "allowVolumeExpansion": true}))
        .await;
    let spec = json!({"spec": {"volumeAttributesClassName": attributes}});
    fixture.claim(name, name, merged(sized("1200Gi"), spec)).await;
    fixture.handle(name).await
}

async fn define(fixture: &Fixture, name: &str, parameters: Value) {
    let class = json!({"driverName": DRIVER, "parameters": parameters});
    fixture.create(Kind::ATTRIBUTES_CLASS, name, class).await;
}

async fn change(fixture: &Fixture, claim: &str, class: &str, parameters: Value) {
    define(fixture, class, parameters).await;
    fixture.patch(Kind::CLAIM, claim, json!({"spec": {"volumeAttributesClassName": class}})).await;
}

/// Waits for a class, and lets the cool-downs pass meanwhile.
async fn reaches(fixture: &Fixture, claim: &str, class: &str) {
    until(class, async || {
        fixture.aws.advance(Duration::from_hours(1));
        let claim = fixture.get(Kind::CLAIM, claim).await.unwrap();
        claim["status"]["currentVolumeAttributesClassName"] == class
    })
    .await;
}

fn lustre(fixture: &Fixture, id: &str) -> Value {
    fixture.aws.file_system(id).unwrap().lustre.unwrap()
}

/// What each call asked for, once however often it was refused.
fn sent(fixture: &Fixture, id: &str) -> Vec<String> {
    let calls = fixture.aws.requests(Action::UpdateFileSystem).into_iter();
    let mut all = Vec::from_iter(calls.filter(|call| call.params.mentions(id)).map(|call| {
        let asked = call
            .params
            .iter()
            .filter(|(name, _)| !["ClientRequestToken", "FileSystemId"].contains(name));
        Vec::from_iter(asked.map(|(_, value)| value)).join(" ")
    }));
    all.dedup();
    all
}

#[tokio::test]
async fn a_class_is_reached_step_by_step_or_refused_by_name() {
    let run = async |config: Config| {
        let fixture = Fixture::on(Sandbox::alone().await, config);
        let _replica = a_kill_at_each_step_repeats_none(&fixture).await;
        a_cool_down_is_a_wait(&fixture).await;
        tokio::join!(
            tiering_scales_and_has_no_size(&fixture),
            a_broken_rule_costs_no_call(&fixture)
        );
        a_failure_is_not_repeated(&fixture).await;
    };
    let [off, on] = quick().both_ways().map(run);
    tokio::join!(off, on);
}

async fn a_kill_at_each_step_repeats_none(fixture: &Fixture) -> Replica {
    let mut replica = lead(fixture).await;
    let id = bind(fixture, "data", persistent(), None).await;
    fixture.patch(Kind::CLAIM, "data", sized("2400Gi")).await;
    fixture.event("data", "VolumeResizeFailed", "first needs metadataIops of at least 3000").await;
    assert_eq!(fixture.calls(Action::UpdateFileSystem), 0);

    let lost = fixture.aws.inject(Action::UpdateFileSystem, Fault::hold_reply());
    let fast = json!({"metadataIops": "3000", "perUnitStorageThroughput": "250", "dataCompressionType": "lz4"});
    change(fixture, "data", "fast", fast).await;
    for calls in 1..=4 {
        until("a call", async || lost.hits() == calls).await;
        replica.kill();
        for lease in LEASES {
            fixture.within("kube-system").shorten_lease(lease).await;
        }
        fixture.aws.advance(Duration::from_hours(6));
        replica = lead(fixture).await;
    }
    lost.clear();
    reaches(fixture, "data", "fast").await;
    assert_eq!(sent(fixture, &id), ["LZ4", "3000 USER_PROVISIONED", "2400", "250"]);
    assert_eq!(fixture.calls(Action::UpdateFileSystem), 4);
    assert_eq!(fixture.bound("data").await["spec"]["capacity"]["storage"], "2400Gi");
    replica
}

async fn a_cool_down_is_a_wait(fixture: &Fixture) {
    define(fixture, "double", json!({"perUnitStorageThroughput": "250"})).await;
    let id = bind(fixture, "cool", persistent(), Some("double")).await;
    assert_eq!(lustre(fixture, &id)["PerUnitStorageThroughput"], 250);
    change(fixture, "cool", "up", json!({"perUnitStorageThroughput": "500"})).await;
    fixture.event("cool", "VolumeModifySuccessful", "up").await;
    fixture.aws.finish(&id);
    change(fixture, "cool", "down", json!({"perUnitStorageThroughput": "125"})).await;
    fixture.event("cool", "VolumeModifyWaiting", "6 hours").await;
    reaches(fixture, "cool", "down").await;
    assert_eq!(sent(fixture, &id), ["500", "125"]);
    let events = fixture.events("cool").await;
    assert!(events.iter().all(|event| event["type"] == "Normal"), "{events:?}");
}

async fn tiering_scales_and_has_no_size(fixture: &Fixture) {
    let backed_up = merged(tiered(), json!({"automaticBackupRetentionDays": "7"}));
    let id = bind(fixture, "tiered", backed_up, None).await;
    fixture.patch(Kind::CLAIM, "tiered", sized("9Ti")).await;
    let wide = json!({"throughputCapacity": "8000", "dataReadCacheSizeGiB": "64", "automaticBackupRetentionDays": "0"});
    change(fixture, "tiered", "wide", wide).await;
    reaches(fixture, "tiered", "wide").await;
    assert_eq!(sent(fixture, &id), ["0", "8000", "64 USER_PROVISIONED"]);
    assert_eq!(fixture.bound("tiered").await["spec"]["capacity"]["storage"], "9Ti");
}

async fn a_broken_rule_costs_no_call(fixture: &Fixture) {
    let id =
        bind(fixture, "bad", merged(persistent(), json!({"metadataIops": "6000"})), None).await;
    for (class, key, value, words) in [
        ("lower", "metadataIops", "3000", "metadataIops is 6000, and FSx cannot lower it"),
        ("fixed", "deploymentType", "SCRATCH_2", "\"deploymentType\" is not a parameter that can"),
        ("odd", "perUnitStorageThroughput", "200", "perUnitStorageThroughput must be one of"),
    ] {
        change(fixture, "bad", class, json!({key: value, "dataCompressionType": "LZ4"})).await;
        fixture.event("bad", "VolumeModifyFailed", words).await;
    }
    let is_infeasible =
        |claim: &Value| claim["status"]["modifyVolumeStatus"]["status"] == "Infeasible";
    fixture.wait_for(Kind::CLAIM, "bad", "infeasible", is_infeasible).await;
    change(fixture, "bad", "same", json!({"metadataIops": "6000", "autoImportPolicy": "NONE"}))
        .await;
    reaches(fixture, "bad", "same").await;
    assert_eq!(sent(fixture, &id), [""; 0]);
}

async fn a_failure_is_not_repeated(fixture: &Fixture) {
    let id = fixture.handle("bad").await;
    let calls = fixture.calls(Action::UpdateFileSystem);
    fixture.aws.fail_next_updates(1, "out of servers");
    fixture.aws.hold(Stage::Modifying);
    change(fixture, "bad", "doomed", json!({"metadataIops": "12000"})).await;
    fixture.event("bad", "VolumeModifyWaiting", "still updating").await;
    fixture.aws.release(Stage::Modifying);
    fixture.event("bad", "VolumeModifyFailed", "out of servers").await;
    fixture.polled(&id).await;
    assert_eq!(fixture.calls(Action::UpdateFileSystem), calls + 1);
}
