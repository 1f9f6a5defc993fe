//! The steps of docs/switching.md.

use std::{env, process::Command};

use aws_simulator::{Config, Simulator};
use serde_json::json;
use testbed::{Kind, Sandbox, until};

use crate::{
    life_cycle::{EBS, in_one_zone},
    release::{Release, chart, helm, values},
    support::{attempt, captures, read, run, write},
};

/// Those objects of the stock chart that ours can make too.
const STOCK_OBJECTS: &str = "{{ if not .Values.nodeComponentOnly }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: ebs-csi-controller-sa}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: ebs.csi.aws.com}
spec: {}
{{ end }}";

fn stock(sandbox: &Sandbox, is_node_only: bool) -> Result<String, String> {
    write(sandbox, "stock/Chart.yaml", "{apiVersion: v2, name: stock, version: 1.0.0}");
    write(sandbox, "stock/templates/objects.yaml", STOCK_OBJECTS);
    let mut command = helm(sandbox);
    command.args(["upgrade", "--install", "stock"]).arg(sandbox.folder().join("stock"));
    attempt(command.arg(format!("--set=nodeComponentOnly={is_node_only}")))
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
    let sandbox = Sandbox::alone().await;
    let aws = Simulator::start(Config::scaled(100.0)).unwrap();
    stock(&sandbox, false).unwrap();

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

    let instead =
        json!({"csiDriver": {"create": true}, "serviceAccount": {"name": "ebs-csi-controller-sa"}});
    let instead = values("ebs", instead);
    let refusal = attempt(&mut chart(&sandbox, &["install"], "ebs", &instead)).unwrap_err();
    assert!(refusal.contains("invalid ownership metadata"), "{refusal}");
    stock(&sandbox, true).unwrap();
    let release = Release::install(&sandbox, "ebs", &instead).await;
    assert!(sandbox.get(Kind::CSI_DRIVER, EBS).await.is_some());

    // Whoever has the stock name now deletes the trial's volume.
    let pod = release.start(&aws).await;
    sandbox.delete(Kind::CLAIM, "data").await;
    sandbox.gone(Kind::VOLUME, &volume).await;
    until("no volumes", async || aws.volumes().is_empty()).await;
    pod.stop().await;

    assert!(stock(&sandbox, false).unwrap_err().contains("invalid ownership metadata"));
    let journal = release.journal();
    release.uninstall();
    let kept = sandbox.get(Kind::NAMESPACE, journal.name()).await.unwrap();
    assert!(kept["metadata"]["deletionTimestamp"].is_null());
    stock(&sandbox, false).unwrap();
    Release::install(&sandbox, "ebs", &values("ebs", json!({}))).await;
}
