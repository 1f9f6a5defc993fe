//! The example with an instance on each node, as its user runs it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use provisioner_conformance::{Cluster, Conformance, Violation};
use serde_json::json;
use testbed::{Kind, Replica, Sandbox, Scratch, text, until};

const ACCOUNT: &str = "system:serviceaccount:node-local:node-local";

fn program(node: &str, root: &Path, budget: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_node-local-provisioner"));
    command.args(["--node", node, "--budget", budget, "--root"]).arg(root);
    command
}

fn directories(root: &Path) -> Vec<String> {
    fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path().display().to_string()).collect()
}

/// The namespace of deploy.yaml.
struct Deployed(Sandbox);

impl Deployed {
    async fn new() -> Self {
        let sandbox = Sandbox::shared().await.within("node-local");
        let succeeds = |words: &[&str]| {
            sandbox.plane().kubectl().args(words).output().unwrap().status.success()
        };
        assert!(succeeds(&["apply", "-f", concat!(env!("CARGO_MANIFEST_DIR"), "/deploy.yaml")]));
        let question =
            ["auth", "can-i", "create", "configmaps", "-n", "node-local", "--as", ACCOUNT];
        until("the role to take effect", async || succeeds(&question)).await;
        Self(sandbox)
    }

    fn root(&self, node: &str) -> PathBuf {
        self.0.folder().join(node)
    }

    async fn start(&self, node: &str, budget: &str) -> Replica {
        fs::create_dir_all(self.root(node)).unwrap();
        let kubeconfig = self.0.kubeconfig(self.0.plane().port(), Some(ACCOUNT));
        self.0
            .launch(program(node, &self.root(node), budget).arg("--kubeconfig").arg(kubeconfig))
            .await
    }

    /// Returns the name that its PV will have.
    async fn claim(&self, name: &str, size: &str) -> String {
        let spec = json!({"resources": {"requests": {"storage": size}}});
        self.0.claim(name, "node-local", json!({"spec": spec})).await
    }

    async fn remove(&self, name: &str) {
        self.0.remove(Kind::POD, name).await;
        self.0.remove(Kind::CLAIM, name).await;
    }

    async fn has_free(&self, node: &str, size: &str) {
        until(&format!("{size} on {node}"), async || {
            let all = self.0.list(Kind::STORAGE_CAPACITY).await;
            let is_its = |name: &str| name.starts_with(&format!("{node}."));
            all.iter().any(|it| is_its(text(&it["metadata"]["name"])) && it["capacity"] == size)
        })
        .await;
    }
}

#[tokio::test]
async fn two_nodes_keep_their_budgets_and_their_own_volumes_through_kills() {
    let deployed = Deployed::new().await;
    let cluster = &deployed.0;
    let count = |node| directories(&deployed.root(node)).len();
    for node in ["a", "b"] {
        cluster.node(node, json!({})).await;
    }
    let (a, b) = (deployed.start("a", "2Gi").await, deployed.start("b", "3Gi").await);
    deployed.has_free("a", "2Gi").await;
    deployed.has_free("b", "3Gi").await;

    // The scheduler knows where there is room, so no instance has to turn the claim away.
    let big = deployed.claim("big", "3Gi").await;
    cluster.pod("big", "big", json!({})).await;
    assert_eq!(cluster.scheduled("big").await, "b");
    let terms =
        cluster.bound("big").await["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].take();
    let only_b = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["b"]});
    assert_eq!(terms, json!([{"matchExpressions": [only_b]}]));
    assert_eq!((count("a"), count("b"), cluster.warnings().await), (0, 1, vec![]));
    deployed.has_free("b", "0").await;

    // A directory that never got its PV goes after a kill, and its share of the budget comes back.
    cluster.refuse_volume(&deployed.claim("lost", "1Gi").await).await;
    cluster.pod("lost", "lost", json!({})).await;
    deployed.has_free("a", "1Gi").await;
    drop(a);
    deployed.remove("lost").await;
    let _a = deployed.start("a", "2Gi").await;
    deployed.has_free("a", "2Gi").await;
    cluster.journal_emptied().await;

    // Of three claims at once, two fit. Meanwhile a leaves the PV of the dead b alone.
    drop(b);
    deployed.remove("big").await;
    let small = ["one", "two", "three"];
    for name in small {
        deployed.claim(name, "1Gi").await;
    }
    for name in small {
        cluster.pod(name, name, json!({})).await;
    }
    until("two bound claims", async || {
        cluster.list(Kind::CLAIM).await.iter().filter(|it| it["status"]["phase"] == "Bound").count()
            == 2
    })
    .await;
    assert_eq!(cluster.get(Kind::VOLUME, &big).await.unwrap()["status"]["phase"], "Released");

    let _b = deployed.start("b", "3Gi").await;
    cluster.gone(Kind::VOLUME, &big).await;
    cluster.all_bound(3).await;
    assert_eq!((count("a"), count("b")), (2, 1));
    assert!(cluster.list(Kind::LEASE).await.is_empty());
}

#[tokio::test]
async fn what_cannot_work_on_a_node_is_named() {
    let sandbox = Sandbox::shared().await;
    let name = sandbox.name();
    let command = || {
        let mut command = program(name, sandbox.folder(), "1Gi");
        command.args(["--provisioner-name", name]);
        command
    };
    let mut lost = sandbox.spawn(&mut command());
    assert!(!lost.ended().await.success());
    assert!(lost.log().contains(&format!("node {name:?} does not exist")), "{}", lost.log());

    sandbox.node(name, json!({})).await;
    let _replica = sandbox.launch(&mut command()).await;
    sandbox.class(name, name, json!({})).await;
    sandbox.claim("early", name, json!({})).await;
    sandbox.event("early", "ProvisioningFailed", "WaitForFirstConsumer").await;

    let class = format!("{name}-late");
    sandbox.class(&class, name, json!({"volumeBindingMode": "WaitForFirstConsumer"})).await;
    sandbox
        .claim("huge", &class, json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}))
        .await;
    sandbox.pod("huge", "huge", json!({})).await;
    sandbox.event("huge", "ProvisioningFailed", "the scheduler will choose a node again").await;

    let stray = sandbox.folder().join("pvc-stray_5");
    fs::create_dir(&stray).unwrap();
    let kubeconfig = sandbox.kubeconfig(sandbox.plane().port(), None);
    let orphans = command().args(["orphans", "--kubeconfig"]).arg(kubeconfig).output().unwrap();
    assert!(String::from_utf8_lossy(&orphans.stdout).contains("pvc-stray_5"), "{orphans:?}");
}

#[tokio::test]
async fn it_passes_the_conformance_kit() {
    Cluster::shared().await.side_by_side(conforms).await.unwrap();
}

async fn conforms(cluster: Cluster) -> Result<(), Violation> {
    let root = Scratch::new().unwrap();
    let program = || {
        let mut command = program(cluster.node(), root.path(), "100Gi");
        command.args(["--provisioner-name", cluster.namespace()]);
        command
    };
    let kit = Conformance::new(cluster.namespace(), program).cluster(&cluster).data(
        async |id, text| fs::write(Path::new(id).join("data"), text).unwrap(),
        async |id| fs::read_to_string(Path::new(id).join("data")).ok(),
    );
    kit.run(async || directories(root.path())).await
}
