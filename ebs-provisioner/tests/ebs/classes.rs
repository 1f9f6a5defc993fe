//! Parameters and tags.

use aws_simulator::Action;
use serde_json::json;
use testbed::{Kind, merged};

use crate::fixture::*;

#[tokio::test]
async fn every_parameter_reaches_the_volume_or_the_pv() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&["--default-fstype=xfs"]).await;
    let parameters = json!({
        "csi.storage.k8s.io/fstype": "ext4", "type": " GP3", "IOPS": "4000 ", "throughput": "250",
        "encrypted": "True", "blockExpress": "true", "allowAutoIOPSIncreaseOnModify": "true",
        "blockSize": "4096", "inodeSize": "512", "bytesPerInode": "8192", "numberOfInodes": "100",
        "ext4BigAlloc": "true", "ext4ClusterSize": "16384", "ext4EncryptionSupport": "true",
        "blockAttachUntilInitialized": "true", "volumeInitializationRate": "200",
    });
    fixture.ask("all", parameters, sized("10Gi")).await;
    let parameters = json!({"type": "io1", "iopsPerGB": "10", "allowAutoIOPSPerGBIncrease": "true", "kmsKeyId": "alias/team"});
    // As with the stock controller, a limit does not stop the rounding up to 4 GiB.
    let limited =
        json!({"resources": {"requests": {"storage": "4G"}, "limits": {"storage": "4G"}}});
    fixture.ask("raised", parameters, limited).await;
    let shared = json!({"volumeMode": "Block", "accessModes": ["ReadWriteMany"]});
    fixture
        .ask("shared", json!({"type": "io2", "iops": "9000"}), merged(shared, sized("4Gi")))
        .await;
    let fast = fixture.unique("fast");
    let parameters = json!({"type": "gp3", "iops": "3500", "tagSpecification_1": "tier=fast"});
    fixture
        .create(
            Kind::ATTRIBUTES_CLASS,
            &fast,
            json!({"driverName": DRIVER, "parameters": parameters}),
        )
        .await;
    let parameters = json!({"type": "gp2", "fsType": "ext3", "tagSpecification_1": "tier=slow"});
    fixture
        .ask("tuned", parameters, merged(json!({"volumeAttributesClassName": fast}), sized("8Gi")))
        .await;

    let (all, mut pv) = (fixture.volume_of("all").await, fixture.bound("all").await);
    assert_eq!((&*all.volume_type, all.iops, all.throughput), ("gp3", Some(4000), Some(250)));
    assert_eq!(all.kms_key_arn, Some(fixture.aws.kms_key_arn("alias/aws/ebs")));
    assert_eq!(all.tag("ebs.csi.aws.com/AllowAutoIOPSIncreaseOnModify"), Some("true"));
    assert_eq!(pv["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"], fixture.name());
    pv["spec"]["csi"]["volumeAttributes"]["storage.kubernetes.io/csiProvisionerIdentity"] =
        json!("");
    let attributes = json!({
        "blocksize": "4096", "inodesize": "512", "bytesperinode": "8192", "numberofinodes": "100",
        "ext4bigalloc": "true", "ext4clustersize": "16384", "ext4encryptionsupport": "true",
        "blockattachuntilinitialized": "true", "storage.kubernetes.io/csiProvisionerIdentity": "",
    });
    let csi = json!({"driver": DRIVER, "volumeHandle": all.id, "fsType": "ext4", "volumeAttributes": attributes});
    assert_eq!(pv["spec"]["csi"], csi);

    let raised = fixture.volume_of("raised").await;
    assert_eq!((raised.iops, raised.tag("ebs.csi.aws.com/IOPSPerGb")), (Some(100), Some("10")));
    assert_eq!(raised.kms_key_arn, Some(fixture.aws.kms_key_arn("alias/team")));
    let shared = fixture.volume_of("shared").await;
    assert_eq!((shared.multi_attach, shared.iops), (true, Some(4000)));
    fixture.event("shared", "IOPSAdjusted", "cannot have 9000 IOPS, so it gets 4000").await;
    let tuned = fixture.volume_of("tuned").await;
    assert_eq!(
        (&*tuned.volume_type, tuned.iops, tuned.tag("tier")),
        ("gp3", Some(3500), Some("fast"))
    );
    for (claim, fs_type) in
        [("raised", json!("xfs")), ("shared", json!(null)), ("tuned", json!("ext3"))]
    {
        assert_eq!(fixture.bound(claim).await["spec"]["csi"]["fsType"], fs_type, "{claim}");
    }
    assert_eq!(
        (fixture.aws.count(Action::CreateVolume).calls, fixture.warnings().await),
        (4, vec![])
    );
}

#[tokio::test]
async fn a_mistake_gets_a_warning_with_the_remedy_and_no_volume() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    let plain = || json!({});
    let many = |mode: &str| json!({"accessModes": ["ReadWriteMany"], "volumeMode": mode});
    let cases = [
        (json!({"encrpyted": "true"}), plain(), r#"did you mean "encrypted"?"#),
        (json!({"encrypted": "yes please"}), plain(), r#"encrypted: "yes please" is neither true"#),
        (json!({"iops": "99999999999"}), plain(), "iops: \"99999999999\" is not a whole number"),
        (
            json!({"fstype": "xfs", "bytesPerInode": "1"}),
            plain(),
            "bytesPerInode does not apply to xfs",
        ),
        (
            json!({"blockSize": "4096"}),
            json!({"volumeMode": "Block"}),
            "blockSize does not apply to volumeMode",
        ),
        (
            json!({"tagSpecification_1": "kubernetes.io/a=b"}),
            plain(),
            "tagSpecification_1: the tag \"kubernetes.io/a\" is reserved",
        ),
        (
            json!({"tagSpecification_2": "a={{ .Nope }}"}),
            plain(),
            "tagSpecification_2: mend the template",
        ),
        (plain(), sized("4Ei"), "lower the claim's resources.requests.storage"),
        (plain(), many("Filesystem"), "ReadWriteMany needs volumeMode: Block"),
        (plain(), json!({"accessModes": ["ReadOnlyMany"]}), "use ReadWriteOnce"),
        // EC2 is the judge of the rest.
        (plain(), many("Block"), "needs the parameter type: io2"),
        (
            json!({"type": "gp9"}),
            plain(),
            "CreateVolume: UnknownVolumeType: Unsupported volume type 'gp9'. Asked for 1 GiB of gp9: change the parameter type",
        ),
        (
            json!({"type": "st1"}),
            plain(),
            "minimum is 125GiB. Asked for 1 GiB of st1: change the claim's resources.requests.storage",
        ),
        (json!({"type": "io2"}), sized("4Gi"), "set the parameter iops or iopsPerGB"),
        (json!({"type": "io1", "iopsPerGB": "1"}), sized("4Gi"), "allowAutoIOPSPerGBIncrease"),
        (json!({"throughput": "1000"}), plain(), "remove the parameter throughput"),
    ];
    for (n, (parameters, spec, _)) in cases.iter().enumerate() {
        fixture.ask(&format!("claim-{n}"), parameters.clone(), spec.clone()).await;
    }
    for (n, (.., words)) in cases.iter().enumerate() {
        assert_eq!(fixture.event(&format!("claim-{n}"), FAILED, words).await["type"], "Warning");
    }
    assert_eq!(fixture.aws.volumes_ever(), []);
    fixture.remove_claims().await;
    fixture.journal_emptied().await;
    assert_eq!(
        fixture.aws.count(Action::DescribeVolumes).calls,
        0,
        "a refusal leaves nothing to look for"
    );
}

#[tokio::test]
async fn tags_are_templates_and_the_flags_win() {
    let fixture = Fixture::new().await;
    let flags = [
        "--extra-tags=team=storage, pv={{ .PVName }}",
        "--extra-tags=aws:no=1",
        "--warn-on-invalid-tag",
        "--k8s-tag-cluster-id=prod",
    ];
    let _replica = fixture.start(&flags).await;
    let parameters = json!({
        "tagSpecification_1": "team=class",
        "tagSpecification_2": r#"Name={{ .PVCName | field "." 1 | toUpper }}"#,
        "tagSpecification_3": "odd=a=b, <&*?>",
        "tagSpecification_4": "empty=",
        "tagSpecification_5": r#"bad={{ field "." 9 .PVCName }}"#,
        "tagSpecification_6": "CSIVolumeName=another",
    });
    let class = fixture.class_with("tags", json!({"parameters": parameters})).await;
    let pv = fixture.claim("my.data", &class, json!({})).await;
    let volume = fixture.volume_of("my.data").await;
    let tags =
        ["team", "pv", "Name", "odd", "empty", "CSIVolumeName"].map(|key| volume.tag(key).unwrap());
    assert_eq!(tags, ["storage", &pv, "DATA", "a=b, <&*?>", "", &pv]);
    assert_eq!((volume.tag("bad"), volume.tag("aws:no")), (None, None));
    for origin in ["tagSpecification_5", "tagSpecification_6", "--extra-tags"] {
        fixture.event("my.data", "InvalidTag", origin).await;
    }
}
