//! What a user of the stock driver relies on.

use std::process::Command;

use aws_simulator::{Account, Action};
use serde_json::json;
use testbed::Kind;

use crate::fixture::{DRIVER, GROUP, PROGRAM, Rig, STOCK_POLICY, SUBNET, both_ways, sized};

#[tokio::test]
async fn a_stock_class_gives_the_stock_pv_under_the_stock_lease() {
    let rig = Rig::new().await;
    let mut command = rig.stock_command(&["--extra-tags=cluster=blue,team=flag"]);
    let replica = rig.launch(&mut command).await;
    let parameters = json!({
        "subnetId": SUBNET,
        "securityGroupIds": GROUP,
        "deploymentType": "SCRATCH_2",
        "extraTags": "team=class",
    });
    rig.class(rig.name(), DRIVER, json!({"parameters": parameters, "mountOptions": ["flock"]}))
        .await;
    let volume = rig.claim("data", rig.name(), sized("1.2Ti")).await;

    let pv = rig.bound("data").await;
    let [fs] = &rig.aws.file_systems_ever()[..] else { panic!("not one file system") };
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
    assert!(rig.within("kube-system").get(Kind::LEASE, "fsx-csi-aws-com").await.is_some());
    assert_eq!(rig.event("data", "CreatingFileSystem", &fs.id).await["type"], "Normal");
    rig.event("data", "CapacityRoundedUp", "1228.8 GiB, but the next size that FSx offers is 2400")
        .await;
    rig.event("data", "ProvisioningSucceeded", &volume).await;
    assert_eq!(rig.warnings().await, [""; 0]);

    rig.delete(Kind::CLAIM, "data").await;
    rig.gone(Kind::VOLUME, &volume).await;
    assert_eq!(rig.aws.file_systems(), []);
    assert_eq!((rig.listings(), rig.calls(Action::DeleteFileSystem)), (1, 1));
    replica.metric_is(r#"provisioner_aws_calls_total{action="CreateFileSystem"}"#, 1).await;
}

#[tokio::test]
async fn under_another_name_the_pv_is_still_the_stock_drivers() {
    both_ways(async |rig| {
        let _replica = rig.start(&[]).await;
        let volume = rig.plain_claim().await;
        rig.binds_once(&volume).await;
        let pv = rig.bound("data").await;
        assert_eq!(pv["spec"]["csi"]["driver"], DRIVER);
        assert_eq!(pv["spec"]["csi"]["volumeAttributes"]["mountname"], "fsx");
        assert_eq!(pv["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"], rig.name());
        rig.event("data", "ProvisioningSucceeded", &volume).await;
        assert!(rig.events("data").await.iter().all(|e| e["reason"] != "CapacityRoundedUp"));

        rig.delete(Kind::CLAIM, "data").await;
        rig.gone(Kind::VOLUME, &volume).await;
        assert_eq!(rig.aws.file_systems(), []);
    })
    .await;
}

#[tokio::test]
async fn a_provisioner_secret_puts_the_file_system_in_another_account() {
    let rig = Rig::new().await;
    let other = rig.aws.account("222222222222");
    other.allow_only(&STOCK_POLICY);
    let _replica = rig.start(&[]).await;
    rig.create(Kind::SECRET, "blue", json!({"stringData": {"accessKeyId": "half"}})).await;
    rig.set_class(json!({
        "csi.storage.k8s.io/provisioner-secret-name": "blue",
        "csi.storage.k8s.io/provisioner-secret-namespace": rig.name(),
    }))
    .await;
    let volume = rig.ask("data").await;
    rig.event("data", "ProvisioningFailed", "secretAccessKey").await;
    let keys = json!({"accessKeyId": other.access_key(), "secretAccessKey": other.secret_key()});
    rig.patch(Kind::SECRET, "blue", json!({"stringData": keys})).await;

    assert!(other.file_system(&rig.handle("data").await).is_some());
    rig.delete(Kind::CLAIM, "data").await;
    rig.gone(Kind::VOLUME, &volume).await;
    assert_eq!((other.file_systems(), rig.aws.file_systems_ever()), (vec![], vec![]));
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
        "--poll-interval=0",
        "--inventory-interval=10",
        "--aws-rate=CreateVolume=1:1",
    ] {
        let output = run(flag);
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && error.contains(flag.split('=').next().unwrap()));
    }
}
