//! A cluster, an account and the program between them.

use std::{path::PathBuf, process::Command, sync::Arc};

use aws_simulator::{Account, Action, Config, Instance, Simulator};
use serde_json::{Value, json};
use testbed::{Kind, Process, Sandbox, free_port, http_get, until};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
    sync::Notify,
};

pub struct Fixture {
    pub sandbox: Sandbox,
    pub aws: Simulator,
}

impl Fixture {
    pub async fn new() -> Self {
        Self::with(Config::default()).await
    }

    pub async fn with(config: Config) -> Self {
        let aws = Simulator::start(config).unwrap();
        aws.allow_only(&[Action::CreateTags, Action::DeleteTags]);
        Self { sandbox: Sandbox::shared().await, aws }
    }

    /// Starts the program on this sandbox's Nodes. Flags that `flags` lacks are added.
    pub fn spawn(&self, flags: &[&str]) -> Process {
        let kubeconfig = self.sandbox.kubeconfig(self.sandbox.plane().port(), None);
        let defaults = [
            "--tags=team=red,empty=".to_owned(),
            "--metrics-address=127.0.0.1".to_owned(),
            format!("--kubeconfig={}", kubeconfig.display()),
            format!("--node-selector=sandbox={}", self.sandbox.name()),
        ];
        let is_given =
            |it: &String| flags.iter().any(|flag| flag.split('=').next() == it.split('=').next());
        let mut command = Command::new(env!("CARGO_BIN_EXE_node-tagger"));
        command.args(flags).args(defaults.iter().filter(|it| !is_given(it)));
        Account::isolate(&mut command, self.aws.env())
            .env_remove("HTTPS_PROXY")
            .env_remove("https_proxy");
        let log = self.sandbox.folder().join(format!("tagger-{}.log", free_port()));
        Process::start(&mut command, log).unwrap()
    }

    /// Starts the program and waits until it is ready. Also returns its metrics port.
    pub async fn launch(&self, flags: &[&str]) -> (Process, u16) {
        let port = free_port();
        let mut tagger = self.spawn(&[flags, &[&format!("--metrics-port={port}")]].concat());
        until("the tagger to be ready", async || {
            assert_eq!(tagger.status(), None, "{}", tagger.log());
            http_get(port, "/readyz").await.is_ok_and(|(status, _)| status == 200)
        })
        .await;
        (tagger, port)
    }

    pub fn name(&self, node: &str) -> String {
        format!("{}-{node}", self.sandbox.name())
    }

    pub async fn node(&self, node: &str, provider_id: &str) {
        let labels = json!({"sandbox": self.sandbox.name()});
        let body = json!({"metadata": {"labels": labels}, "spec": {"providerID": provider_id}});
        self.sandbox.create(Kind::NODE, &self.name(node), body).await;
    }

    /// Adds an instance with a Node that is named after it, and returns its id.
    pub async fn join(&self, instance: Instance) -> String {
        let id = self.aws.add_instance(instance);
        self.node(&id, &format!("aws:///us-east-1a/{id}")).await;
        id
    }

    pub async fn join_many(&self, count: usize) -> Vec<String> {
        futures::future::join_all((0..count).map(|_| self.join(Instance::default()))).await
    }

    pub async fn leave(&self, node: &str) {
        self.sandbox.remove(Kind::NODE, &self.name(node)).await;
    }

    /// An instance's tags, as `key=value,...`.
    pub fn tags(&self, id: &str) -> String {
        let instance = self.aws.instances().into_iter().find(|it| it.id == id).unwrap();
        instance
            .tags
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect::<Vec<_>>()
            .join(",")
    }

    pub async fn tags_become(&self, ids: &[impl AsRef<str>], tags: &str) {
        let all_do = async || ids.iter().all(|id| self.tags(id.as_ref()) == tags);
        until(&format!("the tags to be {tags:?}"), all_do).await;
    }

    /// How many instances each call named.
    pub fn batches(&self, action: Action) -> Vec<usize> {
        self.aws.requests(action).iter().map(|call| call.params.list("ResourceId").len()).collect()
    }

    /// A kubeconfig for a front to the API server that passes lists on, but whose watches show
    /// nothing and expire on demand. The real server keeps its history for minutes.
    pub async fn expiring_watches(&self) -> (PathBuf, Arc<Notify>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = format!("http://{}", listener.local_addr().unwrap());
        let (sandbox, expire) = (self.sandbox.clone(), Arc::new(Notify::new()));
        let expired = expire.clone();
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let (mut head, mut reader) = (String::new(), BufReader::new(&mut stream));
                while reader.read_line(&mut head).await.unwrap() > "\r\n".len() {}
                let body: Value = if head.contains("watch=true") {
                    expired.notified().await;
                    json!({"type": "ERROR", "object": {"status": "Failure", "reason": "Expired", "code": 410}})
                } else {
                    let query = format!("labelSelector=sandbox={}", sandbox.name());
                    json!({"metadata": {"resourceVersion": "1"}, "items": sandbox.select(Kind::NODE, &query).await})
                };
                let reply = format!("HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n{body}\n");
                stream.write_all(reply.as_bytes()).await.unwrap();
            }
        });
        let config = json!({
            "current-context": "front",
            "contexts": [{"name": "front", "context": {"cluster": "front"}}],
            "clusters": [{"name": "front", "cluster": {"server": server}}],
        });
        let path = self.sandbox.folder().join("front");
        std::fs::write(&path, config.to_string()).unwrap();
        (path, expire)
    }
}

pub async fn logged(process: &Process, words: &str, times: usize) {
    let what = format!("{words:?} in the log {times} times");
    until(&what, async || process.log().matches(words).count() >= times).await;
}
