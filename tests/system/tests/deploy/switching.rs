//! The steps of docs/switching.md.

use std::{env, process::Command};

use aws_simulator::{Config, Simulator};
use serde_json::{Value, json};
use testbed::{Kind, Sandbox, merged, until};

use crate::{
    life_cycle::{EBS, in_one_zone},
    release::{Release, helm, values},
    stock_values::{stock_file, values_command},
    support::{captures, read, run, text, write},
};

/// Those objects of the stock chart that ours can make too.
const SHARED_OBJECTS: &str = "
apiVersion: v1
kind: ServiceAccount
metadata: {name: ebs-csi-controller-sa, annotations: {eks.amazonaws.com/role-arn: stocks}}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: ebs.csi.aws.com}
spec: {fsGroupPolicy: File}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: ebs-csi-default-sc}
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
---
";
const SHARED: [(Kind, &str); 3] = [
    (Kind::SERVICE_ACCOUNT, "ebs-csi-controller-sa"),
    (Kind::CSI_DRIVER, EBS),
    (Kind::CLASS, "ebs-csi-default-sc"),
];
const LEASE: &str = "ebs-csi-aws-com";

fn stock(sandbox: &Sandbox, is_node_only: bool) {
    let objects = [SHARED_OBJECTS, &stock_file("add-on")].concat();
    let template = ["{{ if not .Values.nodeComponentOnly }}", &objects, "{{ end }}"].concat();
    write(sandbox, "stock/Chart.yaml", "{apiVersion: v2, name: stock, version: 1.0.0}");
    write(sandbox, "stock/templates/objects.yaml", template);
    let mut command = helm(sandbox);
    command.args(["upgrade", "--install", "stock"]).arg(sandbox.folder().join("stock"));
    run(command.arg(format!("--set=nodeComponentOnly={is_node_only}")));
}

/// An object that is deleted and made again has another.
async fn shared_uids(sandbox: &Sandbox) -> Vec<Value> {
    let mut uids = Vec::new();
    for (kind, name) in SHARED {
        uids.push(sandbox.get(kind, name).await.expect(name)["metadata"]["uid"].take());
    }
    uids
}

/// Runs the guide's one script that contains `words`.
fn follow_guide(sandbox: &Sandbox, words: &str) {
    let mut scripts: Vec<_> = captures(r"(?s)```sh\n(.*?)```", &read("docs/switching.md"));
    scripts.retain(|script| script.contains(words));
    assert_eq!(scripts.len(), 1, "{words}");
    let kubectl = sandbox.plane().kubectl_path();
    let path = format!("{}:{}", kubectl.parent().unwrap().display(), env::var("PATH").unwrap());
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().env("PATH", path).env("HOME", sandbox.folder());
    run(shell.env("KUBECONFIG", sandbox.plane().kubeconfig()).arg("-ec").arg(&scripts[0]));
}

#[tokio::test]
async fn a_trial_is_handed_back_and_the_switch_goes_both_ways() {
    let sandbox = Sandbox::alone().await.within("kube-system");
    let aws = Simulator::start(Config::scaled(100.0)).unwrap();
    stock(&sandbox, false);
    let uids = shared_uids(&sandbox).await;

    let borrowed = json!({"create": false, "name": "ebs-csi-controller-sa"});
    let beside = json!({"provisionerName": "ebs.example.com", "serviceAccount": borrowed});
    let trial = Release::install(&sandbox, "ebs-trial", &values("ebs", beside)).await;
    let pod = trial.start(&aws).await;
    sandbox.class("trial", "ebs.example.com", in_one_zone()).await;
    let volume = sandbox.claim("data", "trial", json!({})).await;
    sandbox.bound("data").await;
    let foreign = json!({
        "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": "example.com/nfs"}},
        "spec": {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "hostPath": {"path": "/none"}},
    });
    let foreign = sandbox.create(Kind::VOLUME, "foreign", foreign).await;
    trial.journal().journal_emptied().await;
    pod.stop().await;
    trial.uninstall();
    follow_guide(&sandbox, "kubectl annotate pv");
    let after = sandbox.get(Kind::VOLUME, "foreign").await.unwrap();
    assert_eq!(after["metadata"]["annotations"], foreign["metadata"]["annotations"]);

    // Ours is Ready while the stock controller still has its Lease.
    sandbox.node("node", json!({"topology.kubernetes.io/region": "us-east-1"})).await;
    let kubeconfig = sandbox.plane().kubeconfig();
    let printed = run(values_command("ebs").arg("--cluster").env("KUBECONFIG", kubeconfig));
    let carried: Value = serde_saphyr::from_str(&printed).unwrap();
    assert_eq!(carried["region"], "us-east-1");
    assert_eq!(carried["serviceAccount"]["annotations"]["eks.amazonaws.com/role-arn"], "stocks");
    assert!(!printed.contains("NOT"), "{printed}");
    sandbox.take_lease(LEASE, "stock", 3600).await;
    let release = Release::install(&sandbox, "ebs", &values("ebs", carried)).await;
    let pod = release.start(&aws).await;
    pod.metric_is(r#"provisioner_lease_foreign_holder{role="provision"}"#, 1).await;
    run(release.container_command(&aws).args(["check", "--cluster", "--aws"]));
    follow_guide(&sandbox, "--replicas=0");
    sandbox.shorten_lease(LEASE).await;

    // Whoever has the stock name now deletes the trial's volume.
    sandbox.delete(Kind::CLAIM, "data").await;
    sandbox.gone(Kind::VOLUME, &volume).await;
    until("no volumes", async || aws.volumes().is_empty()).await;

    follow_guide(&sandbox, "resource-policy=keep");
    stock(&sandbox, true);
    sandbox.class("switched", EBS, in_one_zone()).await;
    sandbox.claim("later", "switched", json!({})).await;
    let volume = sandbox.bound("later").await["spec"]["csi"].take();
    assert_eq!(volume["fsType"], "xfs");
    let made = aws.volume(text(&volume["volumeHandle"])).unwrap();
    assert_eq!(made.tag("KubernetesCluster"), Some("prod"));
    pod.stop().await;

    stock(&sandbox, false);
    let journal = release.journal();
    release.uninstall();
    let kept = sandbox.get(Kind::NAMESPACE, journal.name()).await.unwrap();
    assert!(kept["metadata"]["deletionTimestamp"].is_null());
    assert_eq!(shared_uids(&sandbox).await, uids);

    no_order_of_going_back_deletes_what_both_charts_make(&sandbox).await;
}

/// Here our release has made the objects itself, as in a cluster that began with the node plugin only.
async fn no_order_of_going_back_deletes_what_both_charts_make(sandbox: &Sandbox) {
    let on = json!({"create": true});
    let account = json!({"serviceAccount": {"name": "ebs-csi-controller-sa"}});
    let owner = values("ebs", merged(account, json!({"csiDriver": on, "defaultStorageClass": on})));
    let (rollback, uninstall): (&[_], &[_]) = (&["rollback", "stock", "1"], &["uninstall", "ebs"]);
    for order in [[rollback, uninstall], [uninstall, rollback]] {
        stock(sandbox, true);
        for (kind, name) in SHARED {
            if sandbox.get(kind, name).await.is_some() {
                sandbox.remove(kind, name).await;
            }
        }
        Release::install(sandbox, "ebs", &owner).await;
        let uids = shared_uids(sandbox).await;
        for command in order {
            run(helm(sandbox).args(command));
            assert_eq!(shared_uids(sandbox).await, uids, "{order:?}");
        }
    }
}
