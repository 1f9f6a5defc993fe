//! A provisioner as a process.

use std::{
    ops::{Deref, DerefMut},
    path::PathBuf,
    process::{Command, ExitStatus},
};

use serde_json::Value;

use crate::{Metrics, Process, Sandbox, eventually, free_port, http_get, until};

/// Retries are quick, and a busy machine cannot make a leader lose its Lease.
const TEST_FLAGS: [(&str, &str); 5] = [
    ("--metrics-address", "127.0.0.1"),
    ("--retry-interval-start", "100ms"),
    ("--leader-election-lease-duration", "60s"),
    ("--leader-election-renew-deadline", "50s"),
    ("--leader-election-retry-period", "500ms"),
];

/// What the provisioner logs when its sweep finds work that a change should have started.
const MISSED_WAKEUP: &str = "nothing had woken";

/// A running provisioner. Its log is printed if the test fails.
///
/// Dropping it fails the test if it has missed a wake-up, which its sweep would otherwise hide.
pub struct Replica {
    process: Process,
    port: u16,
    /// Keeps the log until it has been read.
    _sandbox: Sandbox,
}

impl Sandbox {
    /// Writes a kubeconfig for this namespace, through `port` and as `user` if one is given.
    pub fn kubeconfig(&self, port: u16, user: Option<&str>) -> PathBuf {
        let path = self.folder().join(format!("kubeconfig-{:08x}", fastrand::u32(..)));
        self.plane()
            .write_kubeconfig(&path, port, self.name(), user)
            .expect("a written kubeconfig");
        path
    }

    /// Starts a provisioner and waits until it is ready.
    ///
    /// Flags that the command lacks are added: a kubeconfig, a metrics port, this namespace for
    /// the journal, and timings that suit tests.
    pub async fn launch(&self, command: &mut Command) -> Replica {
        let mut replica = self.spawn(command);
        until("the provisioner to be ready", async || {
            assert_eq!(replica.status(), None, "the provisioner has ended");
            http_get(replica.port, "/readyz").await.is_ok_and(|(status, _)| status == 200)
        })
        .await;
        replica
    }

    /// Like [`launch`](Self::launch), without waiting.
    pub fn spawn(&self, command: &mut Command) -> Replica {
        let port = free_port();
        let kubeconfig = self.kubeconfig(self.plane().port(), None);
        let own = [
            ("--kubeconfig", &*kubeconfig.to_string_lossy()),
            ("--metrics-port", &port.to_string()),
            ("--journal-namespace", self.name()),
        ]
        .map(|(flag, value)| (flag, value.to_owned()));
        for (flag, value) in
            own.into_iter().chain(TEST_FLAGS.map(|(flag, value)| (flag, value.to_owned())))
        {
            if !command
                .get_args()
                .any(|given| given.to_string_lossy().split('=').next() == Some(flag))
            {
                command.arg(format!("{flag}={value}"));
            }
        }
        for proxy in ["HTTPS_PROXY", "https_proxy"] {
            command.env_remove(proxy);
        }
        // Tests may themselves run in a pod, whose namespace would otherwise be the default.
        command.env("POD_NAMESPACE", self.name());
        self.spawn_as_given(command, port)
    }

    /// Starts a provisioner whose command is complete, and has it serve its metrics on `port`.
    pub fn spawn_as_given(&self, command: &mut Command, port: u16) -> Replica {
        let log = self.folder().join(format!("provisioner-{port}.log"));
        let process = Process::start(command, log).expect("a started provisioner");
        Replica { process, port, _sandbox: self.clone() }
    }
}

impl Replica {
    /// The port of its metrics server.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Scrapes its metrics.
    pub async fn metrics(&self) -> Metrics {
        Metrics(http_get(self.port, "/metrics").await.expect("a metrics page").1)
    }

    /// Waits until the series that a [selector](Metrics::get) matches add up to `value`.
    pub async fn metric_is(&self, selector: &str, value: u32) {
        let what = format!("{selector} to be {value}");
        until(&what, async || self.metrics().await.get(selector) == Some(value.into())).await;
    }

    /// Its answer to `GET /status`.
    pub async fn unfinished(&self) -> Value {
        let (code, page) = http_get(self.port, "/status").await.expect("a status page");
        assert_eq!(code, 200, "{page}");
        serde_json::from_str(&page).expect("JSON")
    }

    /// Waits until its log contains `words`.
    pub async fn logged(&self, words: &str) {
        until(&format!("{words:?} in the log"), async || self.log().contains(words)).await;
    }

    /// Waits until it has ended.
    pub async fn ended(&mut self) -> ExitStatus {
        eventually("the provisioner to end", async || self.status()).await
    }

    /// Sends SIGTERM, and waits for a clean end.
    pub async fn stop(&mut self) {
        self.signal("TERM");
        assert!(self.ended().await.success());
    }
}

impl Deref for Replica {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl DerefMut for Replica {
    fn deref_mut(&mut self) -> &mut Process {
        &mut self.process
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the log of provisioner {} ends:\n{}", self.id(), self.log_tail());
        } else if let Some(line) = self.log().lines().find(|line| line.contains(MISSED_WAKEUP)) {
            panic!("the provisioner missed a wake-up: {line}");
        }
    }
}
