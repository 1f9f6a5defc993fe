//! Growing file systems.

use aws_sdk_fsx::operation::update_file_system::builders::UpdateFileSystemFluentBuilder;
use aws_simulator::{FileSystem, Lifecycle, Stage};
use serde_json::json;

use crate::support::*;

fn scratch_2() -> FileSystem {
    FileSystem { lustre: Some(json!({ "DeploymentType": "SCRATCH_2" })), ..FileSystem::default() }
}

fn grow(aws: &Aws, id: &str, gib: i32) -> UpdateFileSystemFluentBuilder {
    aws.fsx.update_file_system().file_system_id(id).storage_capacity(gib)
}

/// The life cycle and capacity, then each action's status with its target or failure.
async fn summary(aws: &Aws, id: &str) -> String {
    let reply = aws.fsx.describe_file_systems().file_system_ids(id).send().await.unwrap();
    let fs = &reply.file_systems()[0];
    let mut words =
        vec![format!("{} {}:", fs.lifecycle().unwrap(), fs.storage_capacity().unwrap())];
    for action in fs.administrative_actions() {
        words.push(action.status().unwrap().to_string());
        let target = action.target_file_system_values().and_then(|it| it.storage_capacity());
        let is_update = action.administrative_action_type == Some("FILE_SYSTEM_UPDATE".into());
        assert_eq!(target.is_some(), is_update);
        words.extend(target.map(|gib| gib.to_string()));
        words.extend(action.failure_details().and_then(|it| it.message.clone()));
    }
    words.join(" ")
}

#[tokio::test]
async fn one_update_runs_at_a_time_and_the_next_waits_six_hours() {
    let aws = Aws::new();
    let id = aws.add_file_system(scratch_2());
    grow(&aws, &id, 2400).send().await.unwrap();
    for (expected, minutes) in [
        ("AVAILABLE 1200: PENDING 2400 PENDING", 1),
        ("UPDATING 1200: IN_PROGRESS 2400 PENDING", 5),
        ("AVAILABLE 2400: UPDATED_OPTIMIZING 2400 IN_PROGRESS", 353),
    ] {
        assert_eq!(summary(&aws, &id).await, expected);
        assert_eq!(
            message(grow(&aws, &id, 4800).send().await),
            "Unable to perform the storage capacity update. There is an update already in progress."
        );
        aws.advance(minutes * MINUTE);
    }
    assert_eq!(summary(&aws, &id).await, "AVAILABLE 2400: COMPLETED 2400 COMPLETED");
    assert!(message(grow(&aws, &id, 4800).send().await).contains("6 hours"));
    aws.advance(MINUTE);
    assert_eq!(code(grow(&aws, &id, 4800).send().await), "ok");
}

#[tokio::test]
async fn an_update_can_be_replayed_held_or_fail() {
    let aws = Aws::new();
    let id = aws.add_file_system(scratch_2());
    aws.fail_next_updates(1, "no room");
    aws.hold(Stage::Modifying);
    for (gib, expected) in [(2400, "ok"), (2400, "ok"), (4800, "IncompatibleParameterError")] {
        assert_eq!(code(grow(&aws, &id, gib).client_request_token("t").send().await), expected);
    }
    aws.advance(60 * MINUTE);
    assert_eq!(summary(&aws, &id).await, "UPDATING 1200: IN_PROGRESS 2400 PENDING");
    aws.release(Stage::Modifying);
    assert_eq!(summary(&aws, &id).await, "AVAILABLE 1200: FAILED 2400 no room");

    grow(&aws, &id, 2400).send().await.unwrap();
    aws.fsx.delete_file_system().file_system_id(&id).send().await.unwrap();
    aws.advance(60 * MINUTE);
    assert_eq!(aws.file_systems(), [], "an update brings nothing back to life");
}

#[tokio::test]
async fn capacity_grows_only_by_the_steps_of_its_type() {
    let aws = Aws::new();
    let persistent = |storage: &str, throughput: u32, efa: bool| FileSystem {
        storage_type: Some(storage.into()),
        lustre: Some(json!({
            "DeploymentType": if efa { "PERSISTENT_2" } else { "PERSISTENT_1" },
            "PerUnitStorageThroughput": throughput,
            "EfaEnabled": efa,
        })),
        ..FileSystem::default()
    };
    for (fs, refused, accepted) in [
        (scratch_2(), 3600, Some(4800)),
        (FileSystem { capacity_gib: Some(4800), ..scratch_2() }, 4800, Some(7200)),
        (persistent("HDD", 12, false), 7200, Some(12_000)),
        (persistent("HDD", 40, false), 2400, Some(3600)),
        (persistent("SSD", 500, true), 4800, Some(9600)),
        (FileSystem::default(), 7200, None),
        (FileSystem { lifecycle: Lifecycle::Creating, ..scratch_2() }, 2400, None),
    ] {
        let id = aws.add_file_system(fs.clone());
        assert_eq!(code(grow(&aws, &id, refused).send().await), "BadRequest", "{fs:?}");
        if let Some(gib) = accepted {
            assert_eq!(code(grow(&aws, &id, gib).send().await), "ok", "{fs:?}");
        }
    }
    assert_eq!(code(grow(&aws, "fs-00000000", 2400).send().await), "FileSystemNotFound");
}

#[tokio::test]
async fn growth_counts_against_the_storage_quota() {
    let aws = Aws::new();
    let id = aws.add_file_system(scratch_2());
    aws.set_file_system_quota(Some(1), Some(2400));
    assert_eq!(code(grow(&aws, &id, 4800).send().await), "ServiceLimitExceeded");
    assert_eq!(code(grow(&aws, &id, 2400).send().await), "ok");
}
