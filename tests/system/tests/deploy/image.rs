//! The image of deploy/image.sh, run as the kubelet and EKS would run it.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
};

use aws_simulator::{Account, Action, Config, Instance, Simulator};
use serde_json::{Value, json};
use testbed::{Kind, Sandbox, Tools, built_program, until};

use crate::{
    life_cycle::{EBS, ZONE, attached, delete_all, grow, lustre, sized},
    release::{Pod, Release, values},
    support::{attempt, items, path, run, text, write},
};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const AWS_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/aws-token";

/// A container of the image, in a store of its own.
struct Container(Sandbox);

impl Container {
    const NAME: &str = "provisioners";

    fn build(sandbox: &Sandbox) -> Self {
        let container = Self(sandbox.clone());
        let archive = format!("oci-archive:{}/image.tar", sandbox.folder().display());
        let binaries = built_program("ebs-provisioner").unwrap();
        let mut script = container.command(path("deploy/image.sh"));
        run(script.arg("--binaries").arg(binaries.parent().unwrap()).arg(&archive));

        let policy = json!({"default": [{"type": "insecureAcceptAnything"}]});
        let mut from = container.buildah();
        from.args(["from", "--name", Self::NAME, "--signature-policy"]);
        from.arg(write(sandbox, "policy.json", policy));
        // buildah's own limits are above what some machines allow.
        run(from.args(["--ulimit=nofile=1024:1024", "--ulimit=nproc=4096:4096", &archive]));
        container
    }

    fn command(&self, program: impl AsRef<Path>) -> Command {
        let tools = Tools::BUILDAH.folder().unwrap_or_else(|error| panic!("{error:#}"));
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("HOME", self.0.folder()).env("TMPDIR", self.0.folder());
        command.env("PATH", format!("{}:{}", tools.display(), env::var("PATH").unwrap()));
        command.env("CONTAINERS_HELPER_BINARY_DIR", tools.join("../lib/podman"));
        command
    }

    /// Under a shell for the test bed to kill: buildah ends its container at SIGTERM, but would
    /// leave it running at SIGKILL.
    fn buildah(&self) -> Command {
        let mut command = self.command("/bin/sh");
        command.args(["-c", r#"setpriv --pdeathsig TERM buildah "$@"; exit"#, "sh"]);
        command.arg("--storage-driver=vfs").arg("--root").arg(self.0.folder().join("store"));
        command.arg("--runroot").arg(self.0.folder().join("run"));
        command
    }
}

/// A release whose pod runs in the image.
struct Workload<'a> {
    sandbox: &'a Sandbox,
    container: &'a Container,
    driver: &'static str,
    release: Release,
    /// What EKS adds to the pod's variables.
    identity: Vec<(&'static str, String)>,
}

impl Workload<'_> {
    fn mounted(&self) -> PathBuf {
        self.sandbox.folder().join(self.driver)
    }

    /// Replaces the mounted tokens, and returns the cluster's. It is valid while `secret` exists.
    async fn issue_tokens(&self, secret: &str) -> String {
        let (plane, namespace) = (self.sandbox.plane(), self.sandbox.name());
        let account = text(&self.release.pod_spec()["serviceAccountName"]);
        let mut create = plane.kubectl();
        create.args(["create", "token", account, "-n", namespace, "--bound-object-kind=Secret"]);
        let token = run(create.args(["--bound-object-name", secret])).trim().to_owned();
        let authority = fs::read_to_string(plane.folder().join("server.crt")).unwrap();
        for (name, content) in [
            ("token", token.as_str()),
            ("aws-token", secret),
            ("namespace", namespace),
            ("ca.crt", &authority),
        ] {
            let next = write(self.sandbox, &format!("{}/next", self.driver), content);
            fs::rename(next, self.mounted().join(name)).unwrap();
        }
        token
    }

    /// The container's program, with its variables and mount but no arguments.
    fn command(&self) -> Command {
        let port = self.sandbox.plane().port().to_string();
        let mut variables = vec![
            ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
            ("KUBERNETES_SERVICE_PORT", port.as_str()),
            // With this it refuses to start unless the image has certificates.
            ("AWS_CA_BUNDLE", "/etc/ssl/certs/ca-certificates.crt"),
        ];
        let identity = self.identity.iter().filter(|(name, _)| *name != "AWS_REGION");
        variables.extend(identity.map(|(name, value)| (*name, value.as_str())));
        let mut command = self.container.buildah();
        command.args(["run", "--isolation=chroot"]);
        command.arg(format!("--volume={}:{ACCOUNT}:ro", self.mounted().display()));
        for (name, value) in variables.into_iter().chain(self.release.variables()) {
            command.arg(format!("--env={name}={value}"));
        }
        command.args([Container::NAME, "--"]);
        command.args(items(&self.release.container()["command"]).iter().map(text));
        command
    }

    async fn start(&self) -> Pod {
        self.release.start_as(&mut self.command()).await
    }

    async fn renewal(&self) -> Value {
        let name = format!("{}-csi-aws-com", self.driver);
        let lease = self.sandbox.within("kube-system").get(Kind::LEASE, &name).await;
        lease.unwrap()["spec"]["renewTime"].take()
    }
}

fn pod_identity(aws: &Account) -> Vec<(&'static str, String)> {
    let token = ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", AWS_TOKEN.into());
    [aws.pod_identity_env(), vec![token]].concat()
}

#[tokio::test]
async fn it_serves_claims_with_a_pods_tokens_while_they_are_rotated() {
    let sandbox = &Sandbox::alone().await;
    let aws = Simulator::start(Config::scaled(100.0)).unwrap();
    let container = &Container::build(sandbox);
    let facts = run(container.buildah().args(["inspect", Container::NAME]));
    let config = &serde_json::from_str::<Value>(&facts).unwrap()["OCIv1"]["config"];
    assert_eq!(config["User"], "65532:65532");
    assert_eq!(config["Labels"]["org.opencontainers.image.version"], env!("CARGO_PKG_VERSION"));

    for secret in ["first", "second"] {
        sandbox.create(Kind::SECRET, secret, json!({})).await;
    }
    let (mut workloads, mut pods, mut first_tokens) = (Vec::new(), Vec::new(), Vec::new());
    let on = json!({"create": true});
    for (driver, patch, identity) in [
        (
            "ebs",
            json!({"csiDriver": on, "defaultStorageClass": on}),
            aws.web_identity_env(AWS_TOKEN.as_ref()),
        ),
        ("fsx", json!({}), pod_identity(&aws)),
    ] {
        let release = Release::install(sandbox, driver, &values(driver, patch)).await;
        let workload = Workload { sandbox, container, driver, release, identity };
        first_tokens.push(workload.issue_tokens("first").await);
        pods.push(workload.start().await);
        workloads.push(workload);
    }

    let instance = aws.add_instance(Instance::default());
    sandbox.node("node", json!({ZONE: "us-east-1a"})).await;
    sandbox.csi_node("node", EBS, &instance, &[ZONE]).await;
    sandbox.class("lustre", "fsx.csi.aws.com", lustre()).await;
    sandbox.claim("shared", "lustre", sized("1200Gi")).await;
    sandbox.claim("data", "ebs-csi-default-sc", json!({})).await;
    sandbox.pod("app", "data", json!({})).await;
    attached(sandbox, 1).await;
    sandbox.bound("shared").await;

    for workload in &workloads {
        workload.issue_tokens("second").await;
    }
    sandbox.remove(Kind::SECRET, "first").await;
    aws.expire_credentials();
    for (workload, token) in workloads.iter().zip(first_tokens) {
        let is_refused = async || {
            attempt(sandbox.plane().kubectl().args(["auth", "whoami", "--token", &token])).is_err()
        };
        until("the first token to be refused", is_refused).await;
        let last = workload.renewal().await;
        until("a renewal with the second", async || workload.renewal().await != last).await;
    }

    grow(sandbox, "data", "2Gi").await;
    grow(sandbox, "shared", "2400Gi").await;
    sandbox.remove(Kind::POD, "app").await;
    attached(sandbox, 0).await;
    for workload in &workloads {
        delete_all(sandbox, &workload.release).await;
        run(workload.command().arg("status"));
    }
    until("no storage", async || aws.volumes().is_empty() && aws.file_systems().is_empty()).await;

    let exchange = aws.requests(Action::AssumeRoleWithWebIdentity).pop().unwrap();
    assert_eq!(exchange.params.get("WebIdentityToken"), Some("second"));
    assert!(aws.requests(Action::ContainerCredentials).len() > 1);
    pods.iter().for_each(Pod::assert_nothing_was_forbidden);
}
