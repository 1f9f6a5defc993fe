//! Backups of file systems, and restores.

use aws_sdk_fsx::types::CreateFileSystemLustreConfiguration;
use aws_simulator::{FileSystem, Switch};
use serde_json::json;

use crate::support::*;

fn persistent(throughput: i32) -> CreateFileSystemLustreConfiguration {
    let lustre = CreateFileSystemLustreConfiguration::builder();
    lustre.deployment_type("PERSISTENT_2".into()).per_unit_storage_throughput(throughput).build()
}

#[tokio::test]
async fn a_backup_is_made_alone_and_restored_only_as_it_was() {
    let aws = Aws::new();
    let scratch = aws.add_file_system(FileSystem::default());
    aws.create_file_system().lustre_configuration(persistent(125)).send().await.unwrap();
    aws.advance(5 * MINUTE);
    let fs = aws.file_systems()[1].id.clone();
    let back_up = |id: &str| aws.fsx.create_backup().file_system_id(id);
    assert_eq!(code(back_up(&scratch).send().await), "UnsupportedOperation");
    for (token, outcome) in [("t", "ok"), ("t", "ok"), ("u", "BackupInProgress")] {
        assert_eq!(code(back_up(&fs).client_request_token(token).send().await), outcome);
    }
    let id = aws.backups()[0].id.clone();
    let delete = aws.fsx.delete_backup().backup_id(&id);
    assert_eq!(code(delete.clone().send().await), "BackupInProgress");

    let describe = aws.fsx.describe_backups().backup_ids(&id);
    let steps = [(30, "PENDING"), (30, "CREATING"), (300, "TRANSFERRING"), (0, "AVAILABLE")];
    for (seconds, state) in steps {
        let reply = describe.clone().send().await.unwrap();
        assert_eq!(reply.backups()[0].lifecycle().unwrap().as_str(), state);
        aws.advance(seconds * SECOND);
    }
    aws.set_backup_quota(Some(1));
    assert_eq!(code(back_up(&fs).send().await), "ServiceLimitExceeded");

    let restore = aws.fsx.create_file_system_from_backup().backup_id(&id).subnet_ids(SUBNET);
    let restore = restore.lustre_configuration(persistent(125));
    for (request, words) in [
        (restore.clone().storage_capacity(2400), "StorageCapacity"),
        (restore.clone().lustre_configuration(persistent(250)), "PerUnitStorageThroughput"),
    ] {
        assert!(message(request.send().await).starts_with(words));
    }
    restore.file_system_type_version("2.15").send().await.unwrap();
    assert_eq!(code(delete.clone().send().await), "BackupRestoring");
    aws.advance(5 * MINUTE);
    assert_eq!(code(delete.send().await), "ok");
    assert_eq!(code(describe.send().await), "BackupNotFound");
}

#[tokio::test]
async fn a_switch_has_intelligent_tiering_take_a_final_backup_unasked() {
    for (is_on, aws) in Aws::either_way(Switch::FsxTieringTakesFinalBackup) {
        let id = aws.add_file_system(FileSystem {
            storage_type: Some("INTELLIGENT_TIERING".into()),
            lustre: Some(json!({ "DeploymentType": "PERSISTENT_2" })),
            ..FileSystem::bare("LUSTRE")
        });
        aws.fsx.delete_file_system().file_system_id(id).send().await.unwrap();
        assert_eq!(aws.backups().len(), usize::from(is_on));
    }
}
