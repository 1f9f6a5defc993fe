//! `check` and `orphans`.

use aws_simulator::{Action, Lifecycle};
use serde_json::{Value, json};

use crate::fixture::*;

pub fn run(fixture: &Fixture, arguments: &[&str]) -> (i32, String) {
    let output = fixture
        .command(&[])
        .args(arguments)
        .env("KUBECONFIG", fixture.plane().kubeconfig())
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

#[tokio::test]
async fn check_says_what_a_class_would_create_or_what_is_wrong_without_calling_aws() {
    let fixture = Fixture::new().await;
    let file = fixture.folder().join("class.yaml");
    let zonal = format!("parameters: {{subnetIdsByZone: us-east-1a={SUBNET}}}");
    let p2 = format!("subnetId: {SUBNET}, deploymentType: PERSISTENT_2");
    let tiered = format!("{p2}, storageType: INTELLIGENT_TIERING");
    let linked = |path: &str| {
        let export = "s3: {autoExportPolicy: {events: [NEW]}}";
        let links = format!("[{{fileSystemPath: /a, dataRepositoryPath: '{path}', {export}}}]");
        format!(
            "parameters: {{{p2}, perUnitStorageThroughput: '125', dataRepositoryAssociations: {links:?}}}"
        )
    };
    for (rest, status, words) in [
        (format!("parameters: {{{tiered}, throughputCapacity: '4000'}}"), 0, "no fixed size"),
        (format!("parameters: {{{tiered}}}"), 1, "throughputCapacity must be"),
        (
            linked("s3://b/${pvc.namespace}/${pvc.name}"),
            0,
            "link /a/ to s3://b/default/data-app-0/",
        ),
        (linked("s3://b"), 0, "overwrite or delete each other's objects"),
        (linked("s3://b/${pvc.uid}"), 1, "dataRepositoryAssociations: link 1"),
        (
            format!("parameters: {{subnetId: {SUBNET}, deploymentType: scratch_2}}"),
            0,
            "SCRATCH_2 file system of 2400 GiB",
        ),
        (format!("parameters: {{subnetId: {SUBNET}, deploymentTyp: SCRATCH_2}}"), 0, "warning: "),
        (
            format!("parameters: {{subnetId: {SUBNET}, deploymentType: PERSISTENT_1}}"),
            1,
            "perUnitStorageThroughput",
        ),
        (format!("{zonal}\nvolumeBindingMode: WaitForFirstConsumer"), 0, "in us-east-1a"),
        (zonal, 1, "WaitForFirstConsumer"),
    ] {
        let head = format!(
            "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {{name: fast}}\nprovisioner: {}",
            fixture.name()
        );
        std::fs::write(&file, format!("{head}\n{rest}\n")).unwrap();
        let outcome = run(&fixture, &["check", "--size=1.2Ti", file.to_str().unwrap()]);
        assert!(outcome.0 == status && outcome.1.contains(words), "{rest}: {outcome:?}");
    }
    for (parameters, status, words) in
        [("extraTags: a=b", 0, "tag a=b"), ("extraTag: a=b", 1, "did you mean \"extraTags\"")]
    {
        let head = "apiVersion: snapshot.storage.k8s.io/v1\nkind: VolumeSnapshotClass\nmetadata: {name: nightly}";
        let rest = format!("driver: {}\ndeletionPolicy: Delete", fixture.name());
        std::fs::write(&file, format!("{head}\n{rest}\nparameters: {{{parameters}}}")).unwrap();
        let outcome = run(&fixture, &["check", file.to_str().unwrap()]);
        assert!(outcome.0 == status && outcome.1.contains(words), "{parameters}: {outcome:?}");
    }
    assert_eq!(fixture.aws.total().calls, 0);
}

#[tokio::test]
async fn check_tries_the_network_as_far_as_its_rights_allow_and_takes_repeated_flags() {
    let fixture = Fixture::new().await;
    fixture.set_class(json!({})).await;
    let expect = |status: i32, words: &str| {
        let repeated = [
            "--extra-tags=a=1,b=1",
            "--extra-tags=b=2",
            "--poll-interval=1s",
            "--poll-interval=2s",
        ];
        let outcome = run(&fixture, &[&repeated[..], &["check", "--cluster", "--aws"]].concat());
        assert!(outcome.0 == status && outcome.1.contains(words), "{words}: {outcome:?}");
    };
    expect(0, "tag a=1\n  tag b=2\n");
    expect(0, &format!("warning: cannot look at {SUBNET}"));
    fixture.aws.allow(Action::DescribeSubnets);
    fixture.aws.allow(Action::DescribeSecurityGroups);
    expect(0, &format!("{GROUP} is in vpc-"));
    fixture.aws.remove_network(GROUP);
    expect(1, &format!("error: {GROUP} does not exist"));
    fixture.set_class(json!({"subnetIdsByZone": format!("us-east-1b={SUBNET}")})).await;
    expect(1, "is given for us-east-1b, and is in us-east-1a");
    fixture
        .set_class(crate::links::linked("[{fileSystemPath: /, dataRepositoryPath: 's3://b'}]"))
        .await;
    expect(1, "error: DescribeDataRepositoryAssociations: AccessDenied");
    fixture.aws.deny(Action::DescribeFileSystems);
    expect(1, "error: DescribeFileSystems: AccessDenied");
    assert_eq!(fixture.aws.count(Action::CreateFileSystem).calls, 0);
}

#[tokio::test]
async fn orphans_lists_tagged_file_systems_that_no_pv_names() {
    let fixture = Fixture::new().await;
    fixture.aws.add_file_systems(60);
    let stray = fixture.seed("pvc-stray", Lifecycle::Available);
    fixture.static_volume("held", &fixture.seed("pvc-held", Lifecycle::Available), json!({})).await;
    let host = format!(
        "{}.fsx.us-east-1.amazonaws.com",
        fixture.seed("pvc-by-host", Lifecycle::Available)
    );
    let by_host = json!({"spec": {"csi": {"volumeAttributes": {"dnsname": host}}}});
    fixture.static_volume("by-host", "any-handle", by_host).await;

    let list: Value =
        serde_json::from_str(&run(&fixture, &["orphans", "--output=json"]).1).unwrap();
    let [row] = &list["orphans"].as_array().unwrap()[..] else { panic!("{list}") };
    assert_eq!(
        json!([row["storageId"], row["volumeName"], row["bytes"]]),
        json!([stray, "pvc-stray", 1200_u64 << 30])
    );
    assert!(
        row["ageSeconds"].is_u64()
            && list["caveats"][0].as_str().unwrap().contains("cannot be told apart")
    );
}

#[tokio::test]
async fn check_says_which_file_systems_an_attributes_class_suits() {
    let fixture = Fixture::new().await;
    let file = fixture.folder().join("class.yaml");
    for (parameters, status, words) in [
        ("perUnitStorageThroughput: '200'", 0, "types: PERSISTENT_1\n"),
        ("metadataIops: '6000'", 0, "types: PERSISTENT_2, INTELLIGENT_TIERING\n"),
        ("dataReadCacheSizeGiB: '200000'", 0, "types: INTELLIGENT_TIERING\n"),
        ("autoImportPolicy: NEW", 0, "types: SCRATCH, PERSISTENT_1\n"),
        ("metadataIops: '5000'", 1, "metadataIops must be"),
        (
            "throughputCapacity: '8000', perUnitStorageThroughput: '250'",
            1,
            "throughputCapacity needs",
        ),
        ("metadataIops: '6000', metadataConfigurationMode: AUTOMATIC", 1, "metadataIops: it needs"),
        ("dailyAutomaticBackupStartTime: '03:00'", 0, "types: PERSISTENT_1"),
        (
            "dailyAutomaticBackupStartTime: '03:00', automaticBackupRetentionDays: '0'",
            1,
            "needs automaticBackup",
        ),
        ("dailyAutomaticBackupStartTime: noon", 1, "HH:MM"),
        ("readCacheSizingMode: NO_CACHE", 1, "did you mean \"dataReadCacheSizingMode\""),
    ] {
        let head =
            "apiVersion: storage.k8s.io/v1\nkind: VolumeAttributesClass\nmetadata: {name: fast}";
        let class = format!("{head}\ndriverName: {DRIVER}\nparameters: {{{parameters}}}\n");
        std::fs::write(&file, class).unwrap();
        let outcome = run(&fixture, &["check", file.to_str().unwrap()]);
        assert!(outcome.0 == status && outcome.1.contains(words), "{parameters}: {outcome:?}");
    }
}
