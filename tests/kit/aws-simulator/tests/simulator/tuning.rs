//! Changing a file system's settings and tags.

use aws_sdk_fsx::types::{
    Tag, UpdateFileSystemLustreConfiguration as Lustre,
    UpdateFileSystemLustreMetadataConfiguration as Metadata,
    builders::UpdateFileSystemLustreConfigurationBuilder as Settings,
};
use aws_simulator::{DEFAULT_ACCOUNT, FileSystem, REGION, Switch};
use serde_json::json;

use crate::support::*;

fn persistent() -> FileSystem {
    let metadata = json!({"Mode": "USER_PROVISIONED", "Iops": 3000});
    let lustre = json!({"DeploymentType": "PERSISTENT_2", "PerUnitStorageThroughput": 125, "MetadataConfiguration": metadata});
    FileSystem { lustre: Some(lustre), ..FileSystem::default() }
}

fn iops(iops: i32) -> Settings {
    let metadata = Metadata::builder().mode("USER_PROVISIONED".into()).iops(iops);
    Lustre::builder().metadata_configuration(metadata.build())
}

fn throughput(throughput: i32) -> Settings {
    Lustre::builder().per_unit_storage_throughput(throughput)
}

async fn update(aws: &Aws, id: &str, gib: Option<i32>, settings: Option<Settings>) -> String {
    let call = aws.fsx.update_file_system().file_system_id(id).set_storage_capacity(gib);
    code(call.set_lustre_configuration(settings.map(Settings::build)).send().await)
}

#[tokio::test]
async fn metadata_goes_up_only_and_before_growth() {
    let aws = Aws::new();
    let id = aws.add_file_system(persistent());
    for (gib, settings) in [
        (Some(4800), None),
        (Some(4800), Some(iops(6000))),
        (None, Some(iops(1500))),
        (None, Some(iops(6000).per_unit_storage_throughput(250))),
        (None, Some(Lustre::builder().throughput_capacity(8000))),
        (None, Some(Lustre::builder().auto_import_policy("NEW".into()))),
    ] {
        assert_eq!(update(&aws, &id, gib, settings.clone()).await, "BadRequest", "{settings:?}");
    }
    assert_eq!(update(&aws, &id, None, Some(iops(6000))).await, "ok");
    aws.advance(10 * MINUTE);
    assert_eq!(update(&aws, &id, Some(4800), None).await, "ok");
}

#[tokio::test]
async fn a_cool_down_holds_up_its_own_kind_or_all() {
    for (is_shared, aws) in Aws::either_way(Switch::FsxSharedCoolDown) {
        let other = if is_shared { "BadRequest" } else { "ok" };
        let id = aws.add_file_system(persistent());
        assert_eq!(update(&aws, &id, None, Some(throughput(250))).await, "ok");
        aws.advance(120 * MINUTE);
        assert_eq!(aws.file_system(&id).unwrap().lustre.unwrap()["PerUnitStorageThroughput"], 250);
        assert_eq!(update(&aws, &id, None, Some(throughput(125))).await, "BadRequest");
        assert_eq!(update(&aws, &id, None, Some(iops(6000))).await, other);
        aws.advance(240 * MINUTE);
        assert_eq!(update(&aws, &id, None, Some(throughput(125))).await, "ok");
    }
}

#[tokio::test]
async fn a_file_system_is_tagged_by_its_arn_up_to_the_limit() {
    let aws = Aws::new();
    let tags = (1..50).map(|n| (n.to_string(), String::new())).collect();
    let id = aws.add_file_system(FileSystem { tags, ..FileSystem::default() });
    let arn = |account| format!("arn:aws:fsx:{REGION}:{account}:file-system/{id}");
    let tag = async |account, key| {
        let tag = Tag::builder().key(key).value("v").build();
        code(aws.fsx.tag_resource().resource_arn(arn(account)).tags(tag).send().await)
    };
    assert_eq!(tag("222222222222", "a").await, "ResourceNotFound");
    assert_eq!(tag(DEFAULT_ACCOUNT, "a").await, "ok");
    assert_eq!(tag(DEFAULT_ACCOUNT, "b").await, "BadRequest");
    aws.fsx.untag_resource().resource_arn(arn(DEFAULT_ACCOUNT)).tag_keys("a").send().await.unwrap();
    assert_eq!(tag(DEFAULT_ACCOUNT, "b").await, "ok");
}
