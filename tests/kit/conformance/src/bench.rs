//! The cluster, the program and its storage, as the scenarios handle them.

use std::{collections::BTreeSet, time::Duration};

use serde_json::json;
use testbed::{Kind, Replica, Sandbox, until};
use tokio::time::{Instant, sleep};

use crate::{Conformance, Violation};

const CLASS: &str = "conformance";
const NODE: &str = "conformance";
const BLOCKED: &str = "blocked by the conformance kit";

/// A write that follows a backend call.
#[derive(Clone, Copy)]
pub enum Write {
    CreateVolume,
    DeleteVolume,
    ClearJournal,
}

pub struct Bench<'a, List> {
    settings: &'a Conformance<'a>,
    pub cluster: Sandbox,
    list: List,
    /// What existed before we began.
    bystanders: BTreeSet<String>,
    replica: Option<Replica>,
    pub scenario: &'static str,
}

impl<'a, List: AsyncFn() -> Vec<String>> Bench<'a, List> {
    pub async fn new(settings: &'a Conformance<'a>, list: List) -> Self {
        let cluster = Sandbox::alone().await;
        let class =
            json!({"parameters": settings.parameters, "volumeBindingMode": "WaitForFirstConsumer"});
        cluster.class(CLASS, &settings.provisioner, class).await;
        cluster.node(NODE, json!(settings.node_labels)).await;
        if let Some(driver) = &settings.csi_driver {
            let keys: Vec<_> = settings.node_labels.keys().map(String::as_str).collect();
            cluster.csi_node(NODE, driver, NODE, &keys).await;
        }
        let mut bench = Self {
            settings,
            cluster,
            list,
            bystanders: BTreeSet::new(),
            replica: None,
            scenario: "",
        };
        bench.start().await;
        bench.bystanders = (bench.list)().await.into_iter().collect();
        bench
    }

    pub async fn start(&mut self) {
        let mut command = (self.settings.program)();
        command.args(["--leader-election-namespace", self.cluster.name()]);
        self.replica = Some(self.cluster.launch(&mut command).await);
    }

    pub async fn kill(&mut self) {
        self.replica = None;
        for lease in self.cluster.list(Kind::LEASE).await {
            self.cluster
                .shorten_lease(lease["metadata"]["name"].as_str().unwrap_or_default())
                .await;
        }
    }

    /// Returns the name that the claim's PV will have.
    pub async fn claim(&self, name: &str) -> String {
        let claim = json!({
            "metadata": {"annotations": {"volume.kubernetes.io/selected-node": NODE}},
            "spec": {"resources": {"requests": {"storage": self.settings.size}}},
        });
        self.cluster.claim(name, CLASS, claim).await
    }

    /// Has the API server refuse one kind of write, or with `None` none.
    pub async fn block(&self, write: Option<Write>) {
        let (operation, resource) = match write {
            Some(Write::CreateVolume) => ("CREATE", "persistentvolumes"),
            Some(Write::DeleteVolume) => ("DELETE", "persistentvolumes"),
            Some(Write::ClearJournal) => ("DELETE", "configmaps"),
            None => ("CONNECT", "configmaps"),
        };
        // The policy also refuses Secrets with a fresh word, which shows when it has taken effect.
        let word = format!("{BLOCKED} ({:?})", Instant::now());
        let rule = |operation, resource| json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]});
        let policy = json!({"spec": {
            "matchConstraints": {"resourceRules": [rule(operation, resource), rule("CREATE", "secrets")]},
            "validations": [{"expression": "false", "message": word}],
        }});
        let cluster = &self.cluster;
        if cluster.get(Kind::ADMISSION_POLICY, CLASS).await.is_some() {
            cluster.patch(Kind::ADMISSION_POLICY, CLASS, policy).await;
        } else {
            cluster.create(Kind::ADMISSION_POLICY, CLASS, policy).await;
            let binding = json!({"spec": {"policyName": CLASS, "validationActions": ["Deny"]}});
            cluster.create(Kind::ADMISSION_POLICY_BINDING, CLASS, binding).await;
        }
        until("the admission policy", async || {
            cluster
                .try_create(Kind::SECRET, "probe", json!({}))
                .await
                .is_err_and(|error| error.to_string().contains(&word))
        })
        .await;
    }

    /// Waits until the program has run into the block for each of these objects.
    pub async fn blocked(&self, objects: &[String], rule: &str) -> Result<(), Violation> {
        let has_hit = |log: &str, object: &String| {
            log.lines().any(|line| line.contains(BLOCKED) && line.contains(object))
        };
        self.expect(rule, async || objects.iter().all(|object| has_hit(&self.log(), object))).await
    }

    /// The storage that has come to exist since we began.
    pub async fn storage(&self) -> BTreeSet<String> {
        (self.list)().await.into_iter().filter(|id| !self.bystanders.contains(id)).collect()
    }

    pub async fn expect_storage(&self, count: usize, rule: &str) -> Result<(), Violation> {
        self.expect(&format!("{rule} (expected storage: {count})"), async || {
            self.storage().await.len() == count
        })
        .await
    }

    pub async fn expect_bound(&self, count: usize, rule: &str) -> Result<(), Violation> {
        let is_bound = |claim: &&serde_json::Value| claim["status"]["phase"] == "Bound";
        self.expect(rule, async || {
            self.cluster.list(Kind::CLAIM).await.iter().filter(is_bound).count() == count
        })
        .await
    }

    pub async fn expect_no_entries(&self, rule: &str) -> Result<(), Violation> {
        self.expect(rule, async || self.cluster.journal().await.is_empty()).await
    }

    /// Deletes every claim, and expects the world to be as it was at the start.
    pub async fn finish(&self, rule: &str) -> Result<(), Violation> {
        self.cluster.remove_claims().await;
        self.expect(rule, async || self.cluster.list(Kind::VOLUME).await.is_empty()).await?;
        self.expect_storage(0, rule).await?;
        let is_untouched =
            async || self.bystanders.is_subset(&(self.list)().await.into_iter().collect());
        self.expect("storage that was not made for a claim must be left alone", is_untouched).await
    }

    pub async fn expect(
        &self,
        rule: &str,
        condition: impl AsyncFn() -> bool,
    ) -> Result<(), Violation> {
        let start = Instant::now();
        while !condition().await {
            if start.elapsed() > self.settings.patience {
                let (scenario, storage) = (self.scenario, self.storage().await);
                let log =
                    self.replica.as_ref().map(|replica| replica.log_tail()).unwrap_or_default();
                return Err(Violation(format!(
                    "{scenario}: {rule}\nThe storage is {storage:?}. The log ends:\n{log}"
                )));
            }
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    fn log(&self) -> String {
        self.replica.as_ref().map(|replica| replica.log()).unwrap_or_default()
    }
}
