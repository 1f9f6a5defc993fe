//! The example provisioner, as its user runs it.

use std::{
    fs,
    net::TcpListener,
    os::unix::fs::{PermissionsExt, symlink},
    path::PathBuf,
    process::Command,
};

use provisioner_conformance::{Cluster, Conformance, Violation};
use serde_json::json;
use testbed::{Kind, Replica, Sandbox, free_port};

const PROGRAM: &str = env!("CARGO_BIN_EXE_hostpath-provisioner");

fn root(sandbox: &Sandbox) -> PathBuf {
    sandbox.folder().canonicalize().unwrap().join("root")
}

fn hostpath(sandbox: &Sandbox) -> Command {
    let mut command = Command::new(PROGRAM);
    command.arg("--root").arg(root(sandbox));
    command
}

/// Named after the sandbox, so that tests can share a control plane.
fn named(sandbox: &Sandbox) -> Command {
    let mut command = hostpath(sandbox);
    command.args(["--provisioner-name", sandbox.name()]);
    command
}

async fn refusal(mut replica: Replica) -> String {
    assert!(!replica.ended().await.success());
    let log = replica.log();
    log.lines().find(|line| line.starts_with("error: ")).unwrap_or_else(|| panic!("{log}")).into()
}

#[tokio::test]
async fn a_claim_applied_with_kubectl_gets_a_directory_that_goes_with_it() {
    let sandbox = Sandbox::shared().await;
    let replica = sandbox.launch(&mut hostpath(&sandbox)).await;
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/claim.yaml");
    let applied = sandbox
        .plane()
        .kubectl()
        .args(["apply", "-n", sandbox.name(), "-f", manifest])
        .output()
        .unwrap();
    assert!(applied.status.success(), "{applied:?}");

    let pv = sandbox.bound("data").await;
    let name = pv["metadata"]["name"].as_str().unwrap();
    let directory = root(&sandbox).join(name);
    assert_eq!(pv["spec"]["hostPath"]["path"], directory.to_str().unwrap());
    assert_eq!(directory.metadata().unwrap().permissions().mode() & 0o777, 0o777);
    assert!(sandbox.get(Kind::LEASE, "example.com-hostpath").await.is_some());
    fs::write(directory.join("file"), "data").unwrap();

    sandbox.delete(Kind::CLAIM, "data").await;
    sandbox.gone(Kind::VOLUME, name).await;
    assert!(!directory.exists());
    replica
        .metric_is(
            r#"controller_persistentvolumeclaim_provision_total{class="hostpath",source=""}"#,
            1,
        )
        .await;
    replica.metric_is(r#"controller_persistentvolume_delete_total{class="hostpath"}"#, 1).await;
}

#[tokio::test]
async fn nothing_outside_the_root_is_removed() {
    let sandbox = Sandbox::shared().await;
    let _replica = sandbox.launch(&mut named(&sandbox)).await;
    let (root, outside) = (root(&sandbox), root(&sandbox).with_file_name("root-2"));
    fs::create_dir_all(outside.join("precious")).unwrap();
    symlink(&outside, root.join("link")).unwrap();
    let released = async |name: &str, path: PathBuf| {
        let name = format!("{}-{name}", sandbox.name());
        let pv = json!({
            "metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": sandbox.name()}},
            "spec": {
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "1Gi"},
                "claimRef": {"namespace": sandbox.name(), "name": "gone", "uid": "1"},
                "hostPath": {"path": path},
                "persistentVolumeReclaimPolicy": "Delete",
            },
        });
        sandbox.create(Kind::VOLUME, &name, pv).await;
        name
    };

    for (name, path) in [
        ("beside", outside.clone()),
        ("through", root.join("link/precious")),
        ("root", root.join(".")),
    ] {
        sandbox.event(&released(name, path).await, "VolumeFailedDelete", "is not in").await;
    }
    sandbox.gone(Kind::VOLUME, &released("link", root.join("link")).await).await;
    assert!(outside.join("precious").exists() && root.exists());
}

#[tokio::test]
async fn by_default_it_opens_no_socket_and_follows_kubeconfig() {
    let sandbox = Sandbox::shared().await;
    let mut command = named(&sandbox);
    command
        .env("KUBECONFIG", sandbox.kubeconfig(sandbox.plane().port(), None))
        .arg("--logging-format=json");
    let process = testbed::Process::start(&mut command, sandbox.folder().join("log")).unwrap();
    sandbox.class(sandbox.name(), sandbox.name(), json!({})).await;
    sandbox.claim("data", sandbox.name(), json!({})).await;
    sandbox.bound("data").await;

    assert!(process.log().lines().count() > 1);
    for line in process.log().lines() {
        assert!(serde_json::from_str::<serde_json::Value>(line).unwrap()["message"].is_string());
    }
    #[cfg(target_os = "linux")]
    assert_eq!(
        (
            listening_sockets(process.id()),
            listening_sockets(sandbox.launch(&mut named(&sandbox)).await.id())
        ),
        (0, 1)
    );
}

#[cfg(target_os = "linux")]
fn listening_sockets(process: u32) -> usize {
    let descriptors = fs::read_dir(format!("/proc/{process}/fd")).unwrap();
    let open: Vec<_> =
        descriptors.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect();
    let tables = ["tcp", "tcp6"]
        .map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default())
        .concat();
    let rows = tables.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
    rows.filter(|row| row[3] == "0A" && open.contains(&format!("socket:[{}]", row[9]).into()))
        .count()
}

#[tokio::test]
async fn what_stops_it_from_starting_is_named() {
    let sandbox = Sandbox::shared().await;
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let taken = taken.local_addr().unwrap().port();
    let dead = free_port();
    let garbled = sandbox.folder().join("garbled");
    fs::write(&garbled, "users:\n- user: {token: hunter2\nclusters: [").unwrap();
    for (flag, expected) in [
        (
            format!("--metrics-port={taken}"),
            format!("--metrics-port {taken}: Address already in use"),
        ),
        ("--retry-interval-max=5".into(), "--retry-interval-max".into()),
        ("--provisioner-name=a b".into(), "--provisioner-name".into()),
        ("--provisioner-name=Upper".into(), "--leader-election-lease-name".into()),
        ("--kubeconfig=/absent".into(), "--kubeconfig /absent".into()),
        (format!("--kubeconfig={}", garbled.display()), "--kubeconfig".into()),
        (
            format!("--kubeconfig={}", sandbox.kubeconfig(dead, None).display()),
            format!("127.0.0.1:{dead}"),
        ),
    ] {
        let line = refusal(sandbox.spawn(hostpath(&sandbox).arg(&flag))).await;
        assert!(line.contains(&expected) && !line.contains("hunter2"), "{flag}: {line}");
    }
}

#[tokio::test]
async fn its_role_is_enough_and_a_missing_permission_is_named() {
    let sandbox = Sandbox::alone().await;
    let account = "system:serviceaccount:hostpath-provisioner:hostpath-provisioner";
    let command = || {
        let mut command = hostpath(&sandbox);
        command.arg("--kubeconfig").arg(sandbox.kubeconfig(sandbox.plane().port(), Some(account)));
        command.args([
            "--journal-namespace=hostpath-provisioner",
            "--leader-election-namespace=hostpath-provisioner",
        ]);
        command
    };
    let line = refusal(sandbox.spawn(&mut command())).await;
    assert!(
        line.contains("create persistentvolumes")
            && line.contains("update configmaps in namespace hostpath-provisioner"),
        "{line}"
    );

    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/rbac.yaml");
    assert!(
        sandbox
            .plane()
            .kubectl()
            .args(["apply", "-f", manifest])
            .output()
            .unwrap()
            .status
            .success()
    );
    testbed::until("the role to take effect", async || {
        let question =
            ["auth", "can-i", "create", "leases", "-n", "hostpath-provisioner", "--as", account];
        sandbox.plane().kubectl().args(question).output().unwrap().status.success()
    })
    .await;
    let mut replica = sandbox.launch(&mut command()).await;
    sandbox.class("hostpath", "example.com/hostpath", json!({})).await;
    let volume = sandbox.claim("data", "hostpath", json!({})).await;
    sandbox.bound("data").await;
    sandbox.delete(Kind::CLAIM, "data").await;
    sandbox.gone(Kind::VOLUME, &volume).await;
    replica.stop().await;
    assert!(!replica.log().contains("WARN"));
}

#[tokio::test]
async fn without_the_rights_to_snapshots_it_provisions_and_with_them_it_takes_and_restores_one() {
    const DRIVER: &str = "example.com/hostpath";
    let account = "system:serviceaccount:hostpath-provisioner:hostpath-provisioner";
    let sandbox = Sandbox::alone().await;
    sandbox.define_snapshots().await;
    let apply = |rbac: &str| {
        let file = sandbox.folder().join("rbac.yaml");
        fs::write(&file, rbac).unwrap();
        assert!(
            sandbox
                .plane()
                .kubectl()
                .args(["apply", "-f"])
                .arg(file)
                .output()
                .unwrap()
                .status
                .success()
        );
    };
    let rbac = include_str!("../rbac.yaml");
    let (common, rest) = rbac.split_once("  # The rest are for snapshots.").unwrap();
    apply(&format!("{common}---{}", rest.split_once("---").unwrap().1));
    testbed::until("the role to take effect", async || {
        let question =
            ["auth", "can-i", "create", "leases", "-n", "hostpath-provisioner", "--as", account];
        sandbox.plane().kubectl().args(question).output().unwrap().status.success()
    })
    .await;
    let mut command = hostpath(&sandbox);
    command.arg("--kubeconfig").arg(sandbox.kubeconfig(sandbox.plane().port(), Some(account)));
    let replica = sandbox.within("hostpath-provisioner").launch(&mut command).await;
    sandbox.class("hostpath", DRIVER, json!({})).await;
    let volume = root(&sandbox).join(sandbox.claim("data", "hostpath", json!({})).await);
    sandbox.bound("data").await;
    fs::write(volume.join("file"), "before").unwrap();
    let complaint = "snapshots are off for now, as this process may not list and watch volumesnap";
    replica.logged(complaint).await;

    apply(rbac);
    let take = async |name: &str, handle: &str, outcome: &str| {
        let owner = json!({"namespace": sandbox.name(), "name": "none"});
        let spec = json!({"driver": DRIVER, "deletionPolicy": "Delete", "source": {"volumeHandle": handle}, "volumeSnapshotRef": owner});
        sandbox.create(Kind::SNAPSHOT_CONTENT, name, json!({"spec": spec})).await;
        sandbox
            .wait_for(Kind::SNAPSHOT_CONTENT, name, outcome, |it| {
                it["status"].to_string().contains(outcome)
            })
            .await
    };
    take("outside", "../..", "is not in").await;
    let taken = take("taken", volume.to_str().unwrap(), r#""readyToUse":true"#).await;
    let handle = testbed::text(&taken["status"]["snapshotHandle"]);
    fs::write(volume.join("file"), "after").unwrap();
    sandbox.snapshot("backup", DRIVER, handle, "1Gi").await;
    let copy =
        root(&sandbox).join(sandbox.claim("copy", "hostpath", testbed::restore_of("backup")).await);
    sandbox.bound("copy").await;
    assert_eq!(fs::read_to_string(copy.join("file")).unwrap(), "before");

    sandbox.remove(Kind::SNAPSHOT_CONTENT, &format!("{}-backup", sandbox.name())).await;
    sandbox.remove(Kind::SNAPSHOT_CONTENT, "taken").await;
    assert!(!root(&sandbox).join(handle).exists());
    assert_eq!(replica.log().matches(complaint).count(), 1);
}

#[tokio::test]
async fn it_passes_the_conformance_kit() {
    Cluster::start().await.side_by_side(conforms).await.unwrap();
}

async fn conforms(cluster: Cluster) -> Result<(), Violation> {
    let root = testbed::Scratch::new().unwrap();
    fs::create_dir(root.path().join("bystander")).unwrap();
    let program = || {
        let mut command = Command::new(PROGRAM);
        command.arg("--root").arg(root.path());
        command
    };
    let storage = async || {
        fs::read_dir(root.path())
            .unwrap()
            .map(|entry| entry.unwrap().path().display().to_string())
            .collect()
    };
    Conformance::new("example.com/hostpath", program)
        .cluster(&cluster)
        .data(
            async |id, text| fs::write(format!("{id}/data"), text).unwrap(),
            async |id| fs::read_to_string(format!("{id}/data")).ok(),
        )
        .run(storage)
        .await
}
