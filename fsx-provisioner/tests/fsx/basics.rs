//! What a user of the stock driver relies on.

use std::process::Command;

use aws_simulator::{Account, Action};
use serde_json::json;
use testbed::Kind;

use crate::fixture::{DRIVER, Fixture, GROUP, PROGRAM, STOCK_POLICY, SUBNET, both_ways, sized};

#[tokio::test]
async fn a_stock_class_gives_the_stock_pv_under_the_stock_lease() {
    let fixture = Fixture::new().await;
    let mut command = fixture.stock_command(&["--extra-tags=cluster=blue,team=flag"]);
    let replica = fixture.launch(&mut command).await;
    let parameters = json!({
        "subnetId": SUBNET,
        "securityGroupIds": GROUP,
        "deploymentType": "SCRATCH_2",
        "extraTags": "team=class",
    });
    fixture
        .class(fixture.name(), DRIVER, json!({"parameters": parameters, "mountOptions": ["flock"]}))
        .await;
    let volume = fixture.claim("data", fixture.name(), sized("1.2Ti")).await;

    let pv = fixture.bound("data").await;
    let [fs] = &fixture.aws.file_systems_ever()[..] else { panic!("not one file system") };
    let identity = "storage.kubernetes.io/csiProvisionerIdentity";
    let attributes = json!({
        "dnsname": fs.dns_name(),
        "mountname": fs.mount_name(),
        identity: pv["spec"]["csi"]["volumeAttributes"][identity].as_str().unwrap(),
    });
    assert_eq!(
        pv["spec"]["csi"],
        json!({"driver": DRIVER, "volumeHandle": fs.id, "volumeAttributes": attributes})
    );
    assert_eq!(pv["spec"]["capacity"]["storage"], "2400Gi");
    assert_eq!(pv["spec"]["mountOptions"], json!(["flock"]));
    assert_eq!(pv["spec"]["nodeAffinity"], json!(null));
    assert_eq!(pv["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"], DRIVER);
    assert_eq!(fs.client_token.as_ref(), Some(&volume));
    assert_eq!(
        json!(fs.tags),
        json!({"CSIVolumeName": volume, "cluster": "blue", "team": "class"})
    );
    assert!(fixture.within("kube-system").get(Kind::LEASE, "fsx-csi-aws-com").await.is_some());
    assert_eq!(fixture.event("data", "CreatingFileSystem", &fs.id).await["type"], "Normal");
    fixture
        .event("data", "CapacityRoundedUp", "1228.8 GiB, but the next size that FSx offers is 2400")
        .await;
    fixture.event("data", "ProvisioningSucceeded", &volume).await;
    assert_eq!(fixture.warnings().await, [""; 0]);

    fixture.delete(Kind::CLAIM, "data").await;
    fixture.gone(Kind::VOLUME, &volume).await;
    assert_eq!(fixture.aws.file_systems(), []);
    assert_eq!((fixture.listings(), fixture.calls(Action::DeleteFileSystem)), (1, 1));
    replica.metric_is(r#"provisioner_aws_calls_total{action="CreateFileSystem"}"#, 1).await;
}

#[tokio::test]
async fn under_another_name_the_pv_is_still_the_stock_drivers() {
    both_ways(async |fixture| {
        let _replica = fixture.start(&[]).await;
        let volume = fixture.plain_claim().await;
        fixture.binds_once(&volume).await;
        let pv = fixture.bound("data").await;
        assert_eq!(pv["spec"]["csi"]["driver"], DRIVER);
        assert_eq!(pv["spec"]["csi"]["volumeAttributes"]["mountname"], "fsx");
        assert_eq!(
            pv["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"],
            fixture.name()
        );
        fixture.event("data", "ProvisioningSucceeded", &volume).await;
        assert!(fixture.events("data").await.iter().all(|e| e["reason"] != "CapacityRoundedUp"));

        fixture.delete(Kind::CLAIM, "data").await;
        fixture.gone(Kind::VOLUME, &volume).await;
        assert_eq!(fixture.aws.file_systems(), []);
    })
    .await;
}

#[tokio::test]
async fn a_provisioner_secret_puts_the_file_system_in_another_account() {
    let fixture = Fixture::new().await;
    let other = fixture.aws.account("222222222222");
    other.allow_only(&STOCK_POLICY);
    let _replica = fixture.start(&[]).await;
    fixture.create(Kind::SECRET, "blue", json!({"stringData": {"accessKeyId": "half"}})).await;
    fixture
        .set_class(json!({
            "csi.storage.k8s.io/provisioner-secret-name": "blue",
            "csi.storage.k8s.io/provisioner-secret-namespace": fixture.name(),
        }))
        .await;
    let volume = fixture.ask("data").await;
    fixture.event("data", "ProvisioningFailed", "secretAccessKey").await;
    let keys = json!({"accessKeyId": other.access_key(), "secretAccessKey": other.secret_key()});
    fixture.patch(Kind::SECRET, "blue", json!({"stringData": keys})).await;

    assert!(other.file_system(&fixture.handle("data").await).is_some());
    fixture.delete(Kind::CLAIM, "data").await;
    fixture.gone(Kind::VOLUME, &volume).await;
    assert_eq!((other.file_systems(), fixture.aws.file_systems_ever()), (vec![], vec![]));
}

#[test]
fn help_shows_the_defaults_and_a_bad_flag_is_named() {
    let aws = aws_simulator::Simulator::start(Default::default()).unwrap();
    let run = |flag| {
        let mut command = Command::new(PROGRAM);
        Account::isolate(&mut command, aws.env()).args(["--kubeconfig=/absent", flag]);
        command.output().unwrap()
    };
    let help = String::from_utf8(run("--help").stdout).unwrap();
    assert!(help.starts_with("Provisions an Amazon FSx"), "{help}");
    for default in [DRIVER, "kube-system", "15s", "10m"] {
        assert!(help.contains(&format!("[default: {default}]")), "{default}: {help}");
    }
    for flag in [
        "--extra-tags=team",
        "--extra-tags=CSIVolumeName=a",
        "--tags-from-labels=team*",
        "--tags-from-annotations=a=provisioner-lib/volume-name",
        "--k8s-tag-cluster-id=a&b",
        "--poll-interval=0",
        "--inventory-interval=10",
        "--aws-rate=CreateVolume=1:1",
    ] {
        let output = run(flag);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && error.contains(flag.split('=').next().unwrap()));
    }
}
