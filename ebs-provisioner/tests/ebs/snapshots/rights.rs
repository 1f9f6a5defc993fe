//! A cluster that gives the role what it needs bit by bit.

use std::fs;

use super::*;
use crate::fixture::{ZONE, confined_to};

#[tokio::test]
async fn the_role_waits_quietly_to_watch_contents_and_follows_classes_that_come_later() {
    const USER: &str = "provisioner";
    let fixture = Fixture::on(Sandbox::alone().await, quick());
    for kind in [Kind::SNAPSHOT, CONTENT] {
        fixture.define(kind).await;
    }
    let grant = |verbs: &[&str]| {
        let (group, version) = ("rbac.authorization.k8s.io", "rbac.authorization.k8s.io/v1");
        let others = ["", "storage.k8s.io", "coordination.k8s.io", "events.k8s.io"];
        let rules = json!([
            {"apiGroups": others, "resources": ["*"], "verbs": ["*"]},
            {"apiGroups": ["snapshot.storage.k8s.io"], "resources": ["*"], "verbs": verbs},
        ]);
        let role = json!({"apiVersion": version, "kind": "ClusterRole", "metadata": {"name": USER}, "rules": rules});
        let binding = json!({
            "apiVersion": version,
            "kind": "ClusterRoleBinding",
            "metadata": {"name": USER},
            "roleRef": {"apiGroup": group, "kind": "ClusterRole", "name": USER},
            "subjects": [{"apiGroup": group, "kind": "User", "name": USER}],
        });
        let file = fixture.folder().join("rbac.json");
        fs::write(&file, format!("{role}\n{binding}")).unwrap();
        let output = fixture.plane().kubectl().args(["apply", "-f"]).arg(file).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };

    // As the stock provisioner's role has it.
    grant(&["get", "list", "patch"]);
    let mut command = fixture.stock_command(&["--retry-interval-max=1h"]);
    command.arg("--kubeconfig").arg(fixture.kubeconfig(fixture.plane().port(), Some(USER)));
    let replica = fixture.launch(&mut command).await;
    replica.logged("snapshots are off for now, as this process may not list and watch").await;
    fixture.class("disk", DRIVER, confined_to(ZONE, "us-east-1a")).await;
    fixture.claim("data", "disk", json!({})).await;
    fixture.bound("data").await;
    assert_eq!(replica.log().matches("off for now").count(), 1, "{}", replica.log());

    grant(&["*"]);
    replica.metric_is(r#"provisioner_leader{role="snapshot"}"#, 1).await;
    fixture.define_snapshots().await;
    let cluster = Snapshots { _controller: fixture.snapshot_controller(), fixture };
    cluster.snapshot_class("late", DRIVER, json!({"parameters": {"typo": "1"}})).await;
    cluster.request("a", "late", json!({})).await;
    cluster.fails("a", "typo").await;
    cluster.patch(Kind::SNAPSHOT_CLASS, "late", json!({"parameters": null})).await;
    cluster.ready("a").await;
}
