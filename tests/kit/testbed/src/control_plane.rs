//! etcd and the Kubernetes control plane as child processes.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use kube::{Client, Config, config::Kubeconfig};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{Process, Scratch, Tools, free_port};

const START_TIMEOUT: Duration = Duration::from_secs(120);
const CONTROLLERS: &str = "persistentvolume-binder,pvc-protection,pv-protection,attachdetach,\
                           persistentvolume-expander,volumeattributesclass-protection-controller";
/// With its default of 20 a second, the controller manager would be what every test measures.
const API_RATE: [&str; 2] = ["--kube-api-qps=5000", "--kube-api-burst=5000"];

/// A second administrator, whose requests the API server logs.
const AUDITED: &str = "audited";

/// A running control plane. It listens on loopback only and reads no kubeconfig of the user's.
pub struct ControlPlane {
    processes: Mutex<BTreeMap<&'static str, Process>>,
    scratch: Scratch,
    tools: PathBuf,
    port: u16,
    etcd_port: u16,
    etcd_peer_port: u16,
    token: String,
    /// The older release that it emulates.
    release: Option<&'static str>,
}

/// The cluster's state at one moment, for [`ControlPlane::restore_etcd`].
pub struct EtcdSnapshot(String);

impl ControlPlane {
    /// Starts one, installing its programs if need be.
    pub async fn start() -> Result<Arc<Self>> {
        Self::start_as(None).await
    }

    /// Starts one that behaves as a release from 1.31 to 1.33, with the beta of
    /// VolumeAttributesClass turned on, as it is on EKS.
    pub async fn emulating(release: &'static str) -> Result<Arc<Self>> {
        Self::start_as(Some(release)).await
    }

    async fn start_as(release: Option<&'static str>) -> Result<Arc<Self>> {
        let tools = tokio::task::spawn_blocking(|| Tools::CONTROL_PLANE.folder()).await??;
        let token = std::iter::repeat_with(fastrand::alphanumeric).take(32).collect();
        let plane = Self {
            processes: Mutex::default(),
            etcd_port: free_port(),
            etcd_peer_port: free_port(),
            scratch: Scratch::new()?,
            tools,
            port: free_port(),
            token,
            release,
        };
        plane.write_credentials()?;
        plane.start_all().await?;
        Ok(Arc::new(plane))
    }

    /// The one that this process's tests share. It ends with the last of its users.
    pub async fn shared() -> Result<Arc<Self>> {
        static SHARED: tokio::sync::Mutex<Weak<ControlPlane>> =
            tokio::sync::Mutex::const_new(Weak::new());
        let mut shared = SHARED.lock().await;
        let plane = match shared.upgrade() {
            Some(plane) => plane,
            None => Self::start().await?,
        };
        *shared = Arc::downgrade(&plane);
        Ok(plane)
    }

    /// Kills the API server and starts it again. Watches cannot resume across that, so their
    /// clients must list afresh.
    pub async fn restart_api_server(&self) -> Result<()> {
        self.processes.lock().remove("kube-apiserver");
        self.start_api_server()?;
        self.wait_until_ready().await
    }

    /// Saves a snapshot of etcd, as a backup job would.
    pub fn save_etcd(&self) -> Result<EtcdSnapshot> {
        let file = format!("snapshot-{:08x}.db", fastrand::u32(..));
        let endpoint = format!("--endpoints=http://127.0.0.1:{}", self.etcd_port);
        self.etcdctl(&[&endpoint, "snapshot", "save", &file])?;
        Ok(EtcdSnapshot(file))
    }

    /// Stops every program, takes etcd back to a snapshot, and starts them again on the same ports.
    pub async fn restore_etcd(&self, snapshot: &EtcdSnapshot) -> Result<()> {
        self.processes.lock().clear();
        fs::remove_dir_all(self.scratch.path().join("etcd"))?;
        let [data, peers, cluster] = self.etcd_member();
        self.etcdctl(&["snapshot", "restore", &snapshot.0, &data, &peers, &cluster])?;
        self.start_all().await
    }

    /// Ends the controller manager and the scheduler, for work that needs only the API server.
    pub fn stop_controllers(&self) {
        self.processes.lock().retain(|program, _| ["etcd", "kube-apiserver"].contains(program));
    }

    /// Starts them, as they are at first.
    pub fn start_controllers(&self) -> Result<()> {
        let common = [
            "--kubeconfig=kubeconfig",
            "--secure-port=0",
            "--leader-elect=false",
            API_RATE[0],
            API_RATE[1],
        ];
        let manager = [&format!("--controllers={CONTROLLERS}"), "--flex-volume-plugin-dir=plugins"];
        self.spawn("kube-controller-manager", &[&common[..], &manager].concat())?;
        self.spawn("kube-scheduler", &common)
    }

    /// The folder that holds its programs' logs.
    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// The API server's port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// etcd's port on 127.0.0.1.
    pub fn etcd_port(&self) -> u16 {
        self.etcd_port
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.scratch.path().join("kubeconfig")
    }

    /// The kubeconfig of an administrator whose requests are in the [`audit_log`](Self::audit_log).
    pub fn audited_kubeconfig(&self) -> PathBuf {
        self.scratch.path().join(AUDITED)
    }

    /// The API server's record of that user's requests: a watch once it has begun, any other once it has ended.
    pub fn audit_log(&self) -> Result<Vec<Value>> {
        let log = fs::read_to_string(self.scratch.path().join("audit.log"))?;
        // The last line may be half written.
        let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        let mut requests: Vec<Value> = lines.map(serde_json::from_str).collect::<Result<_, _>>()?;
        requests.retain(|it| (it["verb"] == "watch") == (it["stage"] == "ResponseStarted"));
        Ok(requests)
    }

    /// Writes a kubeconfig that reaches the API server through `port`, as `user` if one is given.
    pub fn write_kubeconfig(
        &self,
        path: &Path,
        port: u16,
        namespace: &str,
        user: Option<&str>,
    ) -> Result<()> {
        let user = crate::merged(json!({"token": self.token}), json!({"as": user}));
        Ok(fs::write(path, self.kubeconfig_text(port, namespace, &user))?)
    }

    fn kubeconfig_text(&self, port: u16, namespace: &str, user: &Value) -> String {
        let authority = self.scratch.path().join("server.crt");
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "admin", "namespace": namespace}}],
            "clusters": [{"name": "testbed", "cluster": {"server": format!("https://127.0.0.1:{port}"), "certificate-authority": authority}}],
            "users": [{"name": "admin", "user": user}],
        });
        config.to_string()
    }

    /// An administrator's client configuration.
    pub async fn config(&self) -> Result<Config> {
        let mut config = Config::from_custom_kubeconfig(
            Kubeconfig::read_from(self.kubeconfig())?,
            &Default::default(),
        )
        .await?;
        config.proxy_url = None;
        Ok(config)
    }

    /// The path of `kubectl`.
    pub fn kubectl_path(&self) -> PathBuf {
        self.tools.join("kubectl")
    }

    /// `kubectl`, as the administrator.
    pub fn kubectl(&self) -> Command {
        self.command("kubectl")
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.tools.join(program));
        command.env_clear().env("HOME", self.scratch.path()).env("KUBECONFIG", self.kubeconfig());
        command
    }

    fn spawn(&self, program: &'static str, arguments: &[&str]) -> Result<()> {
        let log = self.scratch.path().join(format!("{program}.log"));
        let mut command = self.command(program);
        // Collecting garbage less often saves a good part of the CPU time of a short test.
        command.current_dir(self.scratch.path()).args(arguments).env("GOGC", "300");
        if let Some(release) = self.release.filter(|_| program != "etcd") {
            command.args([
                "--emulated-version",
                release,
                "--feature-gates=VolumeAttributesClass=true",
            ]);
            command.args(
                (program == "kube-apiserver")
                    .then_some("--runtime-config=storage.k8s.io/v1beta1=true"),
            );
        }
        let process = Process::start(&mut command, log)?;
        self.processes.lock().insert(program, process);
        Ok(())
    }

    fn write_credentials(&self) -> Result<()> {
        let folder = self.scratch.path();
        let server = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        fs::write(folder.join("server.crt"), server.cert.pem())?;
        fs::write(folder.join("server.key"), server.signing_key.serialize_pem())?;
        let accounts = rcgen::KeyPair::generate()?;
        fs::write(folder.join("accounts.key"), accounts.serialize_pem())?;
        fs::write(folder.join("accounts.pub"), accounts.public_key_pem())?;
        let audited_token = format!("{AUDITED}-{}", self.token);
        let users = [(&self.token, "admin"), (&audited_token, AUDITED)]
            .map(|(token, user)| format!("{token},{user},{user},system:masters\n"));
        fs::write(folder.join("tokens.csv"), users.concat())?;
        let policy = json!({
            "apiVersion": "audit.k8s.io/v1",
            "kind": "Policy",
            "omitStages": ["RequestReceived"],
            "rules": [{"level": "Metadata", "users": [AUDITED]}],
        });
        fs::write(folder.join("audit.json"), policy.to_string())?;
        let audited = self.kubeconfig_text(self.port, "default", &json!({"token": audited_token}));
        fs::write(self.audited_kubeconfig(), audited)?;
        self.write_kubeconfig(&self.kubeconfig(), self.port, "default", None)
    }

    async fn start_all(&self) -> Result<()> {
        self.start_etcd()?;
        self.start_api_server()?;
        self.wait_until_ready().await?;
        self.start_controllers()
    }

    /// The flags that etcd and a restore of it must agree on.
    fn etcd_member(&self) -> [String; 3] {
        let peer = format!("http://127.0.0.1:{}", self.etcd_peer_port);
        [
            "--data-dir=etcd".into(),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
        ]
    }

    fn etcdctl(&self, arguments: &[&str]) -> Result<()> {
        let mut command = self.command("etcdctl");
        command.env("ETCDCTL_API", "3").current_dir(self.scratch.path()).args(arguments);
        let output = command.output().context("cannot run etcdctl")?;
        ensure!(output.status.success(), "etcdctl: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    fn start_etcd(&self) -> Result<()> {
        let [client, peer] =
            [self.etcd_port, self.etcd_peer_port].map(|port| format!("http://127.0.0.1:{port}"));
        let [data, peers, cluster] = self.etcd_member();
        self.spawn(
            "etcd",
            &[
                &data,
                "--unsafe-no-fsync",
                // An API server that keeps being restarted never gets round to compacting.
                "--quota-backend-bytes=8589934592",
                &format!("--listen-client-urls={client}"),
                &format!("--advertise-client-urls={client}"),
                &format!("--listen-peer-urls={peer}"),
                &peers,
                &cluster,
            ],
        )
    }

    fn start_api_server(&self) -> Result<()> {
        self.spawn(
            "kube-apiserver",
            &[
                &format!("--etcd-servers=http://127.0.0.1:{}", self.etcd_port),
                &format!("--secure-port={}", self.port),
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--service-cluster-ip-range=10.0.0.0/24",
                "--tls-cert-file=server.crt",
                "--tls-private-key-file=server.key",
                "--token-auth-file=tokens.csv",
                "--authorization-mode=RBAC",
                "--audit-policy-file=audit.json",
                "--audit-log-path=audit.log",
                "--audit-log-maxsize=10000",
                "--service-account-issuer=https://127.0.0.1",
                "--service-account-key-file=accounts.pub",
                "--service-account-signing-key-file=accounts.key",
                // No controller here would make default service accounts or untaint nodes.
                "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            ],
        )
    }

    async fn wait_until_ready(&self) -> Result<()> {
        let mut config = self.config().await?;
        config.default_retry = false;
        let client = Client::try_from(config)?;
        let start = Instant::now();
        loop {
            let request = http::Request::get("/readyz").body(Vec::new())?;
            let answer =
                tokio::time::timeout(Duration::from_secs(5), client.request_text(request)).await;
            if matches!(answer, Ok(Ok(_))) {
                return Ok(());
            }
            for (program, process) in &mut *self.processes.lock() {
                if let Some(status) = process.status() {
                    bail!("{program} ended with {status}:\n{}", process.log_tail());
                }
            }
            ensure!(
                start.elapsed() < START_TIMEOUT,
                "the API server did not become ready: {answer:?}"
            );
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
