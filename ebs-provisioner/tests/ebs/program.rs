//! The program as an operator meets it.

use aws_simulator::Action;
use serde_json::json;
use sha2::{Digest, Sha256};
use testbed::{Kind, Sandbox};

use crate::fixture::*;

#[tokio::test]
async fn it_takes_the_stock_controllers_place_with_the_same_lease_pv_tags_and_token() {
    let fixture = Fixture::on(Sandbox::alone().await, config());
    let system = fixture.within("kube-system");
    system.take_lease("ebs-csi-aws-com", "stock", 3600).await;
    let replica = fixture
        .launch(fixture.stock_command(&[]).args(["--k8s-tag-cluster-id=prod", "--stock-metrics"]))
        .await;
    fixture.node("node", json!({ZONE: "us-east-1b"})).await;
    fixture.csi_node("node", DRIVER, "i-1", &[ZONE]).await;
    fixture.class("gp3", DRIVER, json!({})).await;
    let name = fixture.claim("data", "gp3", json!({"spec": sized("1500Mi")})).await;
    fixture.event("data", "ExternalProvisioning", DRIVER).await;
    assert_eq!(fixture.ec2_calls(), []);

    system.patch(Kind::LEASE, "ebs-csi-aws-com", json!({"spec": {"holderIdentity": ""}})).await;
    let (pv, volume) = (fixture.bound("data").await, fixture.volume_of("data").await);
    assert_eq!(pv["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"], DRIVER);
    assert_eq!(pv["spec"]["capacity"]["storage"], "2Gi");
    assert_eq!(
        (&pv["spec"]["csi"]["driver"], &pv["spec"]["csi"]["fsType"]),
        (&json!(DRIVER), &json!("ext4"))
    );
    assert_eq!(affinity(&pv), json!({ZONE: "us-east-1b"}));
    assert_eq!((&*volume.volume_type, volume.size_gib, &*volume.zone), ("gp3", 2, "us-east-1b"));
    assert_eq!(volume.client_token, Some(hex::encode(Sha256::digest(&name))));
    let tags = json!({
        "CSIVolumeName": name,
        "KubernetesCluster": "prod",
        "Name": format!("prod-dynamic-{name}"),
        "ebs.csi.aws.com/cluster": "true",
        "ebs.csi.aws.com/cluster-name": "prod",
        "kubernetes.io/cluster/prod": "owned",
        "kubernetes.io/created-for/pv/name": name,
        "kubernetes.io/created-for/pvc/name": "data",
        "kubernetes.io/created-for/pvc/namespace": fixture.name(),
    });
    assert_eq!(json!(volume.tags), tags);
    assert_eq!(fixture.ec2_calls()[0], Action::CreateVolume, "no look-up comes first");

    fixture.delete(Kind::CLAIM, "data").await;
    fixture.gone(Kind::VOLUME, &name).await;
    fixture.only(&[]).await;
    for action in ["CreateVolume", "DeleteVolume"] {
        for series in [
            format!("provisioner_aws_calls_total{{action=\"{action}\"}}"),
            format!("aws_ebs_csi_api_request_duration_seconds_count{{request=\"{action}\"}}"),
            format!(
                "csi_sidecar_operations_seconds_count{{method_name=\"/csi.v1.Controller/{action}\"}}"
            ),
        ] {
            replica.metric_is(&series, 1).await;
        }
    }
    assert_eq!((fixture.aws.total().failed, fixture.warnings().await), (0, vec![]));
}

#[tokio::test]
async fn help_shows_the_defaults_and_a_bad_flag_is_named() {
    let fixture = Fixture::new().await;
    let run = |flag: &str| {
        let output =
            fixture.stock_command(&[]).args(["--kubeconfig=/dev/null", flag]).output().unwrap();
        (
            output.status.success(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };
    let (_, help) = run("--help");
    assert!(help.starts_with("Provisions Amazon EBS volumes"), "{help}");
    assert!(help.contains("[default: ebs.csi.aws.com]") && help.contains("[default: kube-system]"));
    for flag in [
        "--poll-batch-size=201",
        "--poll-batch-size=0",
        "--poll-interval=0",
        "--extra-tags=team",
        "--extra-tags=CSIVolumeName=mine",
        "--extra-tags=team={{ .Team }}",
        &format!("--k8s-tag-cluster-id={}", "x".repeat(200)),
        "--aws-rate=CreateVolumes=1:1",
    ] {
        let (succeeded, message) = run(flag);
        assert!(
            !succeeded && message.contains(flag.split('=').next().unwrap()),
            "{flag}: {message}"
        );
    }
}
