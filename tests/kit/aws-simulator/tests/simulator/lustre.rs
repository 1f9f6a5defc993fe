//! Which file systems FSx agrees to make.

use aws_sdk_fsx::types::{
    CreateFileSystemLustreConfiguration as Lustre, CreateFileSystemLustreMetadataConfiguration,
    Tag, builders::CreateFileSystemLustreConfigurationBuilder as Builder,
};
use aws_simulator::Switch;

use crate::support::*;

const BAD: &str = "BadRequest";
const THROUGHPUT: &str = "InvalidPerUnitStorageThroughput";

fn scratch(generation: u8) -> Builder {
    Lustre::builder().deployment_type(format!("SCRATCH_{generation}").as_str().into())
}

fn persistent(generation: u8, throughput: i32) -> Builder {
    Lustre::builder()
        .deployment_type(format!("PERSISTENT_{generation}").as_str().into())
        .per_unit_storage_throughput(throughput)
}

fn metadata(mode: &str, iops: Option<i32>) -> Builder {
    let metadata =
        CreateFileSystemLustreMetadataConfiguration::builder().mode(mode.into()).set_iops(iops);
    persistent(2, 1000).metadata_configuration(metadata.build())
}

#[tokio::test]
async fn sizes_and_combinations_are_checked() {
    let aws = Aws::new();
    let hdd = |throughput| persistent(1, throughput).drive_cache_type("NONE".into());
    let linked = |builder: Builder| builder.import_path("s3://bucket/in");
    for (lustre, storage, gib, expected) in [
        (scratch(1), "SSD", 3600, "ok"),
        (scratch(1), "SSD", 4800, BAD),
        (scratch(2), "SSD", 4800, "ok"),
        (scratch(2), "SSD", 3600, BAD),
        (scratch(2), "SSD", 0, BAD),
        (scratch(3), "SSD", 1200, BAD),
        (scratch(2), "HDD", 6000, BAD),
        (scratch(2).per_unit_storage_throughput(50), "SSD", 1200, BAD),
        (persistent(1, 200), "SSD", 1200, "ok"),
        (persistent(2, 200), "SSD", 1200, THROUGHPUT),
        (persistent(2, 125).set_per_unit_storage_throughput(None), "SSD", 1200, THROUGHPUT),
        (persistent(2, 125), "INTELLIGENT_TIERING", 1200, BAD),
        (hdd(12), "HDD", 6000, "ok"),
        (hdd(12), "HDD", 1800, BAD),
        (hdd(40), "HDD", 1800, "ok"),
        (persistent(1, 12), "HDD", 6000, BAD),
        (linked(scratch(2)).export_path("s3://bucket/out"), "SSD", 1200, "ok"),
        (linked(scratch(2)).export_path("s3://other"), "SSD", 1200, "InvalidExportPath"),
        (linked(persistent(2, 125)), "SSD", 1200, "IncompatibleParameterError"),
        (scratch(2).import_path("bucket"), "SSD", 1200, "InvalidImportPath"),
        (scratch(2).auto_import_policy("NEW".into()), "SSD", 1200, BAD),
        (persistent(1, 50).automatic_backup_retention_days(90), "SSD", 1200, "ok"),
        (persistent(1, 50).automatic_backup_retention_days(91), "SSD", 1200, BAD),
        (persistent(1, 50).daily_automatic_backup_start_time("24:00"), "SSD", 1200, BAD),
        (linked(persistent(1, 50)).automatic_backup_retention_days(1), "SSD", 1200, BAD),
        (scratch(2).automatic_backup_retention_days(1), "SSD", 1200, BAD),
        (scratch(2).weekly_maintenance_start_time("7:23:59"), "SSD", 1200, "ok"),
        (scratch(2).weekly_maintenance_start_time("8:00:00"), "SSD", 1200, BAD),
        (scratch(2).data_compression_type("lz4".into()), "SSD", 1200, BAD),
        (metadata("USER_PROVISIONED", Some(24_000)), "SSD", 1200, "ok"),
        (metadata("USER_PROVISIONED", Some(2000)), "SSD", 1200, BAD),
        (metadata("AUTOMATIC", Some(1500)), "SSD", 1200, BAD),
        (persistent(2, 1000).efa_enabled(true), "SSD", 4800, BAD),
    ] {
        let lustre = lustre.build();
        let request = aws.create_file_system().storage_type(storage.into()).storage_capacity(gib);
        let outcome = request.lustre_configuration(lustre.clone()).send().await;
        assert_eq!(code(outcome), expected, "{gib} GiB of {storage}, {lustre:?}");
    }
    for (steps, aws) in Aws::either_way(Switch::FsxEfaSteps) {
        let request = aws
            .create_file_system()
            .lustre_configuration(metadata("AUTOMATIC", None).efa_enabled(true).build());
        assert_eq!(request.clone().send().await.is_err(), steps);
        request.storage_capacity(4800).send().await.unwrap();
    }
}

#[tokio::test]
async fn the_version_depends_on_the_deployment() {
    let aws = Aws::new();
    for (lustre, default, too_old) in [
        (scratch(2), "2.10", "2.9"),
        (persistent(2, 125), "2.12", "2.10"),
        (metadata("AUTOMATIC", None), "2.15", "2.12"),
    ] {
        let request = aws.create_file_system().lustre_configuration(lustre.build());
        let fs = request.clone().send().await.unwrap().file_system.unwrap();
        assert_eq!(fs.file_system_type_version(), Some(default));
        assert_eq!(fs.lustre_configuration().unwrap().mount_name().unwrap().len(), 8);
        assert_eq!(code(request.file_system_type_version(too_old).send().await), BAD);
    }
}

#[tokio::test]
async fn networks_keys_tokens_and_tags_are_checked() {
    let aws = Aws::new();
    aws.remove_network("sg-00000000");
    aws.break_kms_key("broken");
    let base = || aws.create_file_system();
    let tag = |key: &str, value: &str| Tag::builder().key(key).value(value).build();
    for (request, expected) in [
        (base().set_subnet_ids(None), BAD),
        (base().subnet_ids("subnet-00000000"), BAD),
        (base().security_group_ids(""), BAD),
        (base().security_group_ids(" sg-11111111"), BAD),
        (base().security_group_ids("sg-00000000"), "InvalidNetworkSettings"),
        (base().kms_key_id("sound"), BAD),
        (base().lustre_configuration(persistent(1, 50).build()).kms_key_id("broken"), BAD),
        (base().client_request_token("x".repeat(64)), BAD),
        (base().tags(tag("a", "1")).tags(tag("a", "2")), BAD),
        (base().tags(tag("a", "why?")), BAD),
        (base().tags(tag("aws:a", "")), BAD),
    ] {
        assert_eq!(code(request.send().await), expected);
    }
    assert_eq!(aws.file_systems_ever(), []);
    aws.restore_network("sg-00000000");
    base().security_group_ids("sg-00000000").tags(tag("é _.:/=+-@", "")).send().await.unwrap();
}
