//! The cluster, the program and its storage, as the scenarios handle them.

use std::{collections::BTreeSet, time::Duration};

use serde_json::{Value, json};
use testbed::{Kind, Metrics, Replica, Sandbox, http_get, text};
use tokio::time::{Instant, sleep};

use crate::{Cluster, Conformance, Violation, pv, storage::List};

pub type Outcome<T = ()> = Result<T, Violation>;

pub const BINDS: &str = "`provision` must return a volume that binds";
pub const DELETES: &str = "`delete` must remove the PV's storage and succeed";

/// About 13 seconds' worth of retries.
const MAX_FAILURES: f64 = 8.0;

/// A bound claim's PV, and the id that the test lists its storage by.
pub struct Bound {
    pub pv: Value,
    pub storage: String,
}

pub struct Bench<'a> {
    pub settings: &'a Conformance<'a>,
    pub cluster: Sandbox,
    /// Of the class, the node and the admission policy.
    pub name: String,
    pub scenario: &'static str,
    /// How often the admission policy has been written.
    pub blocks: u32,
    /// In place of the program's own.
    provisioner_name: Option<&'a str>,
    /// The program's first `/status`.
    introduction: Value,
    list: &'a dyn List,
    /// What existed before we began.
    bystanders: BTreeSet<String>,
    replica: Option<Replica>,
}

impl<'a> Bench<'a> {
    pub async fn new(
        settings: &'a Conformance<'a>,
        cluster: &'a Cluster,
        list: &'a dyn List,
    ) -> Self {
        let provisioner_name = cluster.provisioner_name().filter(|it| *it != settings.provisioner);
        let (cluster, name) = (cluster.sandbox.clone(), cluster.name.clone());
        cluster.node(&name, json!(settings.node_labels)).await;
        let (blocks, introduction, bystanders, replica) = Default::default();
        let mut bench = Self {
            settings,
            cluster,
            name,
            scenario: "the program",
            blocks,
            provisioner_name,
            introduction,
            list,
            bystanders,
            replica,
        };
        bench.start().await;
        bench.introduction = bench.status().await;
        bench.bystanders = list.ids().await.into_iter().collect();

        let class = json!({
            "parameters": settings.parameters,
            "volumeBindingMode": "WaitForFirstConsumer",
            "allowVolumeExpansion": bench.does("expand"),
        });
        bench
            .cluster
            .class(&bench.name, provisioner_name.unwrap_or(&settings.provisioner), class)
            .await;
        let attacher = bench.does("attach").then(|| bench.driver());
        if let Some(driver) = settings.csi_driver.as_deref().or(attacher) {
            let keys: Vec<_> = settings.node_labels.keys().map(String::as_str).collect();
            bench.cluster.csi_node(&bench.name, driver, bench.node_id(), &keys).await;
        }
        bench
    }

    pub fn does(&self, operation: &str) -> bool {
        self.introduction["operations"]
            .as_array()
            .is_some_and(|all| all.contains(&operation.into()))
    }

    pub fn driver(&self) -> &str {
        text(&self.introduction["driver"])
    }

    pub fn node_id(&self) -> &str {
        self.settings.node_id.as_deref().unwrap_or(&self.name)
    }

    pub async fn start(&mut self) {
        let mut command = (self.settings.program)();
        command.args(["--leader-election-namespace", self.cluster.name()]);
        if let Some(name) = self.provisioner_name {
            command.args(["--provisioner-name", name]);
        }
        self.replica = Some(self.cluster.launch(&mut command).await);
    }

    pub async fn kill(&mut self) {
        self.replica = None;
        for lease in self.cluster.list(Kind::LEASE).await {
            self.cluster.shorten_lease(pv::name(&lease)).await;
        }
    }

    /// Returns the name that the claim's PV will have.
    pub async fn claim(&self, name: &str) -> String {
        self.claim_in(&self.cluster, name).await
    }

    pub async fn claim_in(&self, namespace: &Sandbox, name: &str) -> String {
        let claim = json!({
            "metadata": {"annotations": {"volume.kubernetes.io/selected-node": self.name}},
            "spec": {"resources": {"requests": {"storage": self.settings.size}}},
        });
        namespace.claim(name, &self.name, claim).await
    }

    /// Makes a claim, and checks its PV against the node and the other PVs.
    pub async fn provision(&self, claim: &str) -> Outcome<Bound> {
        let (before, others) = (self.storage().await, self.volumes().await);
        let volume = self.claim(claim).await;
        self.expect_bound(others.len() + 1, BINDS).await?;
        let pv = self.cluster.get(Kind::VOLUME, &volume).await.unwrap_or_default();
        let node = self.cluster.get(Kind::NODE, &self.name).await.unwrap_or_default();
        let rule = format!(
            "the PV's node affinity must match the selected node, or no pod can use it: {} against the labels {}",
            pv["spec"]["nodeAffinity"], node["metadata"]["labels"]
        );
        self.ensure(pv::fits(&pv, &node), &rule).await?;
        let rule =
            format!("two PVs share {}: each must name storage of its own", pv::storage_id(&pv));
        self.ensure(!others.iter().any(|other| pv::overlap(&pv, other)), &rule).await?;
        self.expect_storage(
            before.len() + 1,
            "each claim must get one piece of storage, of its own",
        )
        .await?;
        let storage = self.storage().await.difference(&before).next().cloned().unwrap_or_default();
        Ok(Bound { pv, storage })
    }

    pub async fn volumes(&self) -> Vec<Value> {
        let mut volumes = self.cluster.list(Kind::VOLUME).await;
        volumes.retain(|pv| pv["spec"]["storageClassName"] == self.name);
        volumes
    }

    pub async fn set_policy(&self, pv: &Value, policy: &str) {
        let patch = json!({"spec": {"persistentVolumeReclaimPolicy": policy}});
        self.cluster.patch(Kind::VOLUME, pv::name(pv), patch).await;
    }

    /// The storage that has come to exist since we began.
    pub async fn storage(&self) -> BTreeSet<String> {
        self.list.ids().await.into_iter().filter(|id| !self.bystanders.contains(id)).collect()
    }

    /// Puts the storage's own id in it, if the test has a way to.
    pub async fn write(&self, storage: &str) {
        if let Some(data) = &self.settings.data {
            data.write(storage, storage).await;
        }
    }

    /// Fails unless the storage exists, with what [`write`](Self::write) put in it.
    pub async fn ensure_intact(&self, storage: &str, rule: &str) -> Outcome {
        self.ensure_exists(storage, rule).await?;
        let Some(data) = &self.settings.data else { return Ok(()) };
        let is_intact = data.read(storage).await.as_deref() == Some(storage);
        self.ensure(is_intact, &format!("the data in {storage} was lost: {rule}")).await
    }

    pub async fn ensure_exists(&self, storage: &str, rule: &str) -> Outcome {
        self.ensure(self.storage().await.contains(storage), &format!("{storage} was lost: {rule}"))
            .await
    }

    pub async fn expect_storage(&self, count: usize, rule: &str) -> Outcome {
        let rule = format!("{rule} (expected storage: {count})");
        self.expect(&rule, async || self.storage().await.len() == count).await
    }

    pub async fn expect_bound(&self, count: usize, rule: &str) -> Outcome {
        let is_bound = |claim: &&Value| claim["status"]["phase"] == "Bound";
        self.expect(rule, async || {
            self.cluster.list(Kind::CLAIM).await.iter().filter(is_bound).count() == count
        })
        .await
    }

    pub async fn expect_gone(&self, kind: Kind, name: &str, rule: &str) -> Outcome {
        self.expect(rule, async || self.cluster.get(kind, name).await.is_none()).await
    }

    /// The same when the `operation` has nothing left to do, and so no excuse to keep failing.
    pub async fn expect_gone_again(
        &self,
        kind: Kind,
        name: &str,
        operation: &str,
        rule: &str,
    ) -> Outcome {
        self.expect_of(operation, rule, async || {
            self.cluster.get(kind, name).await.is_none().then_some(())
        })
        .await
    }

    /// Waits for what an operation brings about. The program retries a passing error, so this gives up
    /// only once the operation keeps failing, or is refused for good.
    pub async fn expect_of<T>(
        &self,
        operation: &str,
        rule: &str,
        probe: impl AsyncFn() -> Option<T>,
    ) -> Outcome<T> {
        let verdict = async || {
            if let Some(found) = probe().await {
                return Some(Some(found));
            }
            let metrics = Metrics(self.page("/metrics").await);
            let failures = |labels: &str| {
                metrics.get(&format!(
                    r#"provisioner_failures_total{{operation="{operation}"{labels}}}"#
                ))
            };
            (failures(r#",reason="invalid""#).is_some() || failures("")? >= MAX_FAILURES)
                .then_some(None)
        };
        match self.wait(rule, verdict).await? {
            Some(found) => Ok(found),
            None => Err(self.violation(rule).await),
        }
    }

    /// Waits until an object meets a condition, and returns it.
    pub async fn expect_object(
        &self,
        kind: Kind,
        name: &str,
        rule: &str,
        condition: impl Fn(&Value) -> bool,
    ) -> Outcome<Value> {
        self.wait(rule, async || self.cluster.get(kind, name).await.filter(&condition)).await
    }

    /// Deletes every claim, and expects the world to be as it was at the start.
    pub async fn finish(&self, rule: &str) -> Outcome {
        self.cluster.remove_claims().await;
        self.expect(rule, async || self.volumes().await.is_empty()).await?;
        self.expect_storage(0, rule).await?;
        let is_untouched = self.bystanders.is_subset(&self.list.ids().await.into_iter().collect());
        self.ensure(is_untouched, "storage that was not made for a claim must be left alone").await
    }

    pub async fn expect(&self, rule: &str, condition: impl AsyncFn() -> bool) -> Outcome {
        self.wait(rule, async || condition().await.then_some(())).await
    }

    /// A panic fails it at once, even if a retry would get past it.
    pub async fn wait<T>(&self, rule: &str, probe: impl AsyncFn() -> Option<T>) -> Outcome<T> {
        let start = Instant::now();
        loop {
            let found = probe().await;
            if let Some(operation) = self.panicked().await {
                return Err(self.violation(&format!("`{operation}` panicked")).await);
            }
            match found {
                Some(value) => return Ok(value),
                None => self.ensure(start.elapsed() < self.settings.patience, rule).await?,
            }
            sleep(Duration::from_millis(150)).await;
        }
    }

    pub async fn ensure(&self, holds: bool, rule: &str) -> Outcome {
        if holds { Ok(()) } else { Err(self.violation(rule).await) }
    }

    /// The program's unfinished work on an object.
    pub async fn job(&self, object: &str) -> Option<Value> {
        self.status().await["jobs"].as_array()?.iter().find(|job| job["name"] == object).cloned()
    }

    async fn violation(&self, rule: &str) -> Violation {
        let (scenario, storage, status) =
            (self.scenario, self.storage().await, self.status().await);
        let log = self.replica.as_ref().map(|replica| replica.log_tail()).unwrap_or_default();
        Violation(format!(
            "{scenario}: {rule}\nThe storage is {storage:?}.\nUnfinished work: {}\nThe log ends:\n{log}",
            status["jobs"]
        ))
    }

    async fn panicked(&self) -> Option<String> {
        let page = self.page("/metrics").await;
        let mut failures =
            page.lines().filter(|line| line.starts_with("provisioner_failures_total"));
        let series = failures.find(|line| line.contains(r#"reason="panic""#))?;
        Some(series.split_once(r#"operation=""#)?.1.split('"').next()?.into())
    }

    async fn status(&self) -> Value {
        serde_json::from_str(&self.page("/status").await).unwrap_or_default()
    }

    /// Empty while the program is dead.
    async fn page(&self, path: &str) -> String {
        let Some(replica) = &self.replica else { return String::new() };
        http_get(replica.port(), path).await.unwrap_or_default().1
    }
}
