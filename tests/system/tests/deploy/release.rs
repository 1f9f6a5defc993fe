//! Installs the chart with Helm, and does the kubelet's part.

use std::{ops::Deref, path::PathBuf, process::Command};

use aws_simulator::{Account, REGION};
use serde_json::{Value, json};
use testbed::{Kind, Replica, Sandbox, Tools, free_port, http_get, merged, until};

use crate::support::{attempt, items, path, read, run, text, tool, write};

/// Polls and retries are quick, and a busy machine cannot cost the Lease.
const TIMINGS: [&str; 5] = [
    "--poll-interval=100ms",
    "--retry-interval-start=100ms",
    "--leader-election-lease-duration=60s",
    "--leader-election-renew-deadline=50s",
    "--leader-election-retry-period=500ms",
];

/// Helm, in the sandbox's namespace.
pub fn helm(sandbox: &Sandbox) -> Command {
    let mut command = tool(Tools::HELM, "helm");
    command.env("HOME", sandbox.folder()).env("KUBECONFIG", sandbox.plane().kubeconfig());
    command.args(["--namespace", sandbox.name()]);
    command
}

/// The values that a test needs, with a patch. Its `extraArgs` are added to the test's.
pub fn values(driver: &str, patch: Value) -> Value {
    let arguments = [&TIMINGS.map(Value::from), items(&patch["extraArgs"])].concat();
    let base = json!({
        "driver": driver,
        "region": REGION,
        "image": {"repository": "example.com/provisioners"},
        "metrics": {"address": "127.0.0.1", "port": free_port()},
    });
    merged(merged(base, patch), json!({"extraArgs": arguments}))
}

/// Helm's `verb`, such as `template`, for a release of our chart.
pub fn chart(sandbox: &Sandbox, verb: &[&str], name: &str, values: &Value) -> Command {
    let mut command = helm(sandbox);
    command.args(verb).arg(name).arg(path("deploy/chart"));
    command.arg("--values").arg(write(sandbox, "values.json", values));
    command
}

pub struct Release {
    sandbox: Sandbox,
    name: String,
    pub deployment: Value,
}

impl Release {
    /// Installs or upgrades a release, and waits until its roles have taken effect.
    pub async fn install(sandbox: &Sandbox, name: &str, values: &Value) -> Self {
        run(&mut chart(sandbox, &["upgrade", "--install"], name, values));
        let query = format!("labelSelector=app.kubernetes.io/instance={name}");
        let deployment = sandbox.select(Kind::DEPLOYMENT, &query).await.remove(0);
        let release = Self { sandbox: sandbox.clone(), name: name.into(), deployment };
        for (what, namespace) in [
            ("persistentvolumes", sandbox.name()),
            ("configmaps", release.flag("--journal-namespace")),
            ("leases", release.flag("--leader-election-namespace")),
        ] {
            until("a role to take effect", async || release.may("create", what, namespace)).await;
        }
        release
    }

    pub fn uninstall(self) {
        run(helm(&self.sandbox).args(["uninstall", &self.name]));
    }

    pub fn pod_spec(&self) -> &Value {
        &self.deployment["spec"]["template"]["spec"]
    }

    pub fn container(&self) -> &Value {
        &self.pod_spec()["containers"][0]
    }

    /// The container's variables.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        items(&self.container()["env"]).iter().map(|it| (text(&it["name"]), text(&it["value"])))
    }

    fn flag(&self, name: &str) -> &str {
        let mut arguments = items(&self.container()["args"]).iter();
        arguments.find_map(|it| text(it).strip_prefix(name)?.strip_prefix('=')).expect(name)
    }

    /// A view of the journal's namespace.
    pub fn journal(&self) -> Sandbox {
        self.sandbox.within(self.flag("--journal-namespace"))
    }

    /// Whether its ServiceAccount has a permission.
    pub fn may(&self, verb: &str, what: &str, namespace: &str) -> bool {
        let account = text(&self.pod_spec()["serviceAccountName"]);
        let user = format!("system:serviceaccount:{}:{account}", self.sandbox.name());
        let question = ["auth", "can-i", verb, what, "-n", namespace, "--as", &user];
        attempt(self.sandbox.plane().kubectl().args(question)).is_ok()
    }

    /// The container's program with its environment and a token of its ServiceAccount.
    pub fn container_command(&self, aws: &Account) -> Command {
        let mut command = Command::new(program(text(&self.container()["command"][0])));
        command.env_clear().envs(aws.env()).env_remove("AWS_REGION").envs(self.variables());
        command.env("KUBECONFIG", self.kubeconfig()).env("POD_NAMESPACE", self.sandbox.name());
        command
    }

    pub async fn start(&self, aws: &Account) -> Pod {
        self.start_as(&mut self.container_command(aws)).await
    }

    /// Runs a command with the container's arguments, and waits until both probes pass.
    pub async fn start_as(&self, command: &mut Command) -> Pod {
        let container = self.container();
        command.args(items(&container["args"]).iter().map(text));

        let listener = &container["ports"][0];
        let port = serde_json::from_value(listener["containerPort"].clone()).unwrap();
        let mut pod = Pod(self.sandbox.spawn_as_given(command, port));
        for probe in ["livenessProbe", "readinessProbe"] {
            let request = &container[probe]["httpGet"];
            assert_eq!(request["port"], listener["name"]);
            until(probe, async || {
                assert_eq!(pod.0.status(), None, "the provisioner has ended");
                http_get(port, text(&request["path"])).await.is_ok_and(|(status, _)| status == 200)
            })
            .await;
        }
        pod
    }

    fn kubeconfig(&self) -> PathBuf {
        let (plane, account) = (self.sandbox.plane(), text(&self.pod_spec()["serviceAccountName"]));
        let token =
            run(plane.kubectl().args(["create", "token", account, "-n", self.sandbox.name()]));
        let admin = std::fs::read_to_string(plane.kubeconfig()).unwrap();
        let mut config: Value = serde_json::from_str(&admin).unwrap();
        config["users"][0]["user"] = json!({"token": token.trim()});
        write(&self.sandbox, &format!("{}.kubeconfig", self.name), config)
    }
}

/// A provisioner that the image has, as built beside this test.
fn program(name: &str) -> PathBuf {
    assert!(read("deploy/Dockerfile").contains(&format!("/release/{name} ")));
    testbed::built_program(name).unwrap()
}

/// A replica that runs as the chart has it.
pub struct Pod(Replica);

impl Pod {
    /// Ends it as the kubelet would.
    pub async fn stop(mut self) {
        self.0.stop().await;
        self.assert_nothing_was_forbidden();
    }

    pub fn assert_nothing_was_forbidden(&self) {
        let log = self.log().to_lowercase();
        assert_eq!(log.lines().find(|line| line.contains("forbidden")), None);
    }
}

impl Deref for Pod {
    type Target = Replica;

    fn deref(&self) -> &Replica {
        &self.0
    }
}
