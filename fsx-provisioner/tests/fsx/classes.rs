//! From parameters to requests, and what is said about bad ones.

use std::collections::BTreeMap;

use aws_simulator::{Action, Fault};
use serde_json::{Value, json};
use testbed::{Kind, merged};

use crate::fixture::{Fixture, GROUP, SUBNET, both_ways, sized};

/// The fields of the create for a volume, with those of `LustreConfiguration` unprefixed.
fn sent(fixture: &Fixture, volume: &str) -> Value {
    let creates = fixture.aws.requests(Action::CreateFileSystem);
    let create = creates.iter().find(|call| call.params.mentions(volume)).unwrap();
    let fields = create.params.iter().filter(|(name, _)| !name.starts_with("Tags."));
    let fields = fields.map(|(name, value)| (name.replace("LustreConfiguration.", ""), value));
    json!(fields.collect::<BTreeMap<_, _>>())
}

#[tokio::test]
async fn every_stock_parameter_reaches_fsx_and_nothing_else_does() {
    let cases = [
        ("bare", json!({"securityGroupIds": null}), json!({"SecurityGroupIds.1": null})),
        (
            "s3",
            json!({
                "deploymentType": "SCRATCH_2",
                "s3ImportPath": "s3://Bucket/in",
                "s3ExportPath": "s3://Bucket/out",
                "autoImportPolicy": "NEW_CHANGED",
                "dataCompressionType": "LZ4",
                "weeklyMaintenanceStartTime": "7:09:00",
                "fileSystemTypeVersion": "2.12",
            }),
            json!({
                "DeploymentType": "SCRATCH_2",
                "ImportPath": "s3://Bucket/in",
                "ExportPath": "s3://Bucket/out",
                "AutoImportPolicy": "NEW_CHANGED",
                "DataCompressionType": "LZ4",
                "WeeklyMaintenanceStartTime": "7:09:00",
                "FileSystemTypeVersion": "2.12",
            }),
        ),
        (
            "hdd",
            json!({
                "deploymentType": "PERSISTENT_1",
                "storageType": "HDD",
                "driveCacheType": "READ",
                "perUnitStorageThroughput": "12",
                "kmsKeyId": "alias/Lustre",
                "automaticBackupRetentionDays": "7",
                "dailyAutomaticBackupStartTime": "00:30",
                "copyTagsToBackups": "true",
            }),
            json!({
                "StorageCapacity": "6000",
                "DeploymentType": "PERSISTENT_1",
                "StorageType": "HDD",
                "DriveCacheType": "READ",
                "PerUnitStorageThroughput": "12",
                "KmsKeyId": "alias/Lustre",
                "AutomaticBackupRetentionDays": "7",
                "DailyAutomaticBackupStartTime": "00:30",
                "CopyTagsToBackups": "true",
            }),
        ),
        (
            "efa",
            json!({
                "deploymentType": "PERSISTENT_2",
                "perUnitStorageThroughput": "1000",
                "metadataConfigurationMode": "USER_PROVISIONED",
                "metadataIops": "6000",
                "efaEnabled": "1",
            }),
            json!({
                "StorageCapacity": "4800",
                "DeploymentType": "PERSISTENT_2",
                "PerUnitStorageThroughput": "1000",
                "MetadataConfiguration.Mode": "USER_PROVISIONED",
                "MetadataConfiguration.Iops": "6000",
                "EfaEnabled": "true",
            }),
        ),
        (
            "untidy",
            json!({
                "subnetId": format!(" {SUBNET},"),
                "securityGroupIds": format!("{GROUP} , SG-0123ABCD,"),
                "deploymentType": "scratch_2 ",
                "dataCompressionType": "lz4",
                "efaEnabled": "fALSE",
                "automaticBackupRetentionDays": "0",
                "dailyAutomaticBackupStartTime": "00:30",
                "extraTags": "",
            }),
            json!({
                "SecurityGroupIds.2": "sg-0123abcd",
                "DeploymentType": "SCRATCH_2",
                "DataCompressionType": "LZ4",
            }),
        ),
    ];
    both_ways(async |fixture| {
        let _replica = fixture.start(&[]).await;
        let mut volumes = Vec::new();
        for (claim, parameters, _) in &cases {
            volumes.push(fixture.claim_with(claim, parameters.clone(), sized("1Gi")).await);
        }
        fixture.all_bound(cases.len()).await;
        for ((claim, _, fields), volume) in cases.iter().zip(volumes) {
            let common = json!({
                "ClientRequestToken": volume,
                "FileSystemType": "LUSTRE",
                "StorageCapacity": "1200",
                "SubnetIds.1": SUBNET,
                "SecurityGroupIds.1": GROUP,
            });
            assert_eq!(sent(&fixture, &volume), merged(common, fields.clone()), "{claim}");
        }
        assert_eq!(fixture.warnings().await, [""; 0]);
    })
    .await;
}

#[tokio::test]
async fn what_cannot_work_gets_a_warning_with_its_cause_and_no_call() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[]).await;
    let spec = |spec| json!({"spec": spec});
    let source = json!({"kind": "PersistentVolumeClaim", "name": "other"});
    let limit = json!({"resources": {"limits": {"storage": "1Ti"}}});
    let cases = [
        ("hdd", json!({"storageType": "HDD"}), json!({}), "HDD needs deploymentType PERSISTENT_1"),
        ("tag", json!({"extraTags": "a=b,team"}), json!({}), "extraTags: the tag \"team\""),
        ("block", json!({}), spec(json!({"volumeMode": "Block"})), "volumeMode: Block"),
        ("clone", json!({}), spec(json!({"dataSource": source})), "dataSource"),
        ("rox", json!({}), spec(json!({"accessModes": ["ReadOnlyMany"]})), "ReadOnlyMany"),
        ("limit", json!({}), spec(limit), "1200 GiB, which is over the claim's storage limit"),
        (
            "zones",
            json!({"subnetId": null, "subnetIdsByZone": format!("us-east-1a={SUBNET}")}),
            json!({}),
            "WaitForFirstConsumer",
        ),
    ];
    for (claim, parameters, patch, _) in &cases {
        fixture.claim_with(claim, parameters.clone(), patch.clone()).await;
    }
    for (claim, .., cause) in &cases {
        assert_eq!(fixture.event(claim, "ProvisioningFailed", cause).await["type"], "Warning");
    }
    assert_eq!(fixture.calls(Action::CreateFileSystem), 0);
    // These reasons are the ones that are retried slowly.
    let metrics = replica.metrics().await;
    let count = |reason| metrics.get(&format!("provisioner_failures_total{{reason=\"{reason}\"}}"));
    assert!(count("invalid") >= Some(5.0) && count("unsupported") >= Some(2.0), "{}", metrics.0);
}

#[tokio::test]
async fn an_unknown_key_gets_a_warning_and_does_not_block() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    fixture.claim_with("data", json!({"deploymenttype": "SCRATCH_2"}), sized("1Gi")).await;
    let event =
        fixture.event("data", "ParameterIgnored", r#"did you mean "deploymentType"?"#).await;
    assert_eq!(event["type"], "Warning");
    let fs = fixture.aws.file_system(&fixture.handle("data").await).unwrap();
    assert_eq!(fs.deployment_type(), Some("SCRATCH_1"));
}

#[tokio::test]
async fn a_refusal_by_aws_is_quoted_and_a_mended_class_is_tried_at_once() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&["--visibility-lag=1s"]).await;
    fixture.aws.remove_network("sg-0badbad0");
    fixture.set_class(json!({"securityGroupIds": "sg-0badbad0"})).await;
    let volume = fixture.ask("data").await;
    fixture.event("data", "ProvisioningFailed", "InvalidNetworkSettings: 'sg-0badbad0'").await;

    // The code of a reused token, which FSx also gives to some combinations.
    let incompatible = Fault::error("IncompatibleParameterError", "LZ4 will not do");
    let incompatible = fixture.aws.inject(Action::CreateFileSystem, incompatible.mentioning("LZ4"));
    fixture.set_class(json!({"dataCompressionType": "LZ4"})).await;
    fixture.event("data", "ProvisioningFailed", "LZ4 will not do").await;
    testbed::until("a try under a new token", async || incompatible.hits() >= 2).await;
    fixture.journal_emptied().await;

    fixture.aws.set_file_system_quota(Some(0), None);
    fixture.set_class(json!({})).await;
    fixture.event("data", "ProvisioningFailed", "ServiceLimitExceeded").await;
    fixture.aws.set_file_system_quota(None, None);
    fixture.binds_once(&volume).await;
}

#[tokio::test]
async fn one_class_makes_each_file_system_in_the_zone_of_its_pod() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    let subnets = "us-east-1a=subnet-aaaaaaaa, use1-az2=subnet-bbbbbbbb";
    let class = |fallback: Value| {
        let parameters = json!({"subnetId": fallback, "subnetIdsByZone": subnets});
        json!({"volumeBindingMode": "WaitForFirstConsumer", "parameters": parameters})
    };
    fixture.named_class(fixture.name(), class(Value::Null)).await;
    for (zone, id) in [("a", "use1-az1"), ("b", "use1-az2"), ("c", "use1-az3")] {
        let name = format!("us-east-1{zone}");
        let labels = json!({"topology.kubernetes.io/zone": name, "topology.k8s.aws/zone-id": id});
        fixture.node(&format!("{}-{zone}", fixture.name()), labels).await;
        fixture.ask(zone).await;
        let selector = json!({"nodeSelector": {"topology.kubernetes.io/zone": name}});
        fixture.pod(&format!("pod-{zone}"), zone, json!({"spec": selector})).await;
    }
    let subnet =
        async |claim| fixture.aws.file_system(&fixture.handle(claim).await).unwrap().subnet_ids;
    assert_eq!([subnet("a").await, subnet("b").await], [["subnet-aaaaaaaa"], ["subnet-bbbbbbbb"]]);
    assert_eq!(fixture.scheduled("pod-b").await, format!("{}-b", fixture.name()));

    fixture.event("c", "ProvisioningFailed", "no subnet for us-east-1c").await;
    fixture.remove(Kind::CLASS, fixture.name()).await;
    fixture.named_class(fixture.name(), class(SUBNET.into())).await;
    assert_eq!(subnet("c").await, [SUBNET]);
}
