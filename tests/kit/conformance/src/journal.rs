//! Reading and rewinding the program's journal.

use serde_json::{Value, json};
use testbed::Kind;

use crate::{
    bench::{Bench, Outcome},
    pv::name,
};

impl Bench<'_> {
    /// Its ConfigMaps.
    pub async fn journal(&self) -> Vec<Value> {
        self.cluster.select(Kind::CONFIG_MAP, "labelSelector=provisioner-lib/journal").await
    }

    pub async fn journal_keys(&self) -> Vec<String> {
        let segments = self.journal().await;
        let entries = segments.iter().filter_map(|segment| segment["data"].as_object());
        entries.flat_map(|entries| entries.keys().cloned()).collect()
    }

    /// Puts these in its place. With none, that dismisses what is unresolved.
    pub async fn set_journal(&self, segments: &[Value]) {
        for segment in self.journal().await {
            self.cluster.delete(Kind::CONFIG_MAP, name(&segment)).await;
        }
        for segment in segments {
            let copy = json!({"metadata": {"labels": segment["metadata"]["labels"]}, "data": segment["data"]});
            self.cluster.create(Kind::CONFIG_MAP, name(segment), copy).await;
        }
    }

    pub async fn expect_no_entries(&self, rule: &str) -> Outcome {
        self.expect(rule, async || self.cluster.journal().await.is_empty()).await
    }

    /// Waits until each entry has gone or is left to an operator.
    pub async fn expect_no_open_entries(&self) -> Outcome {
        let is_settled = |entry: &Value| entry["state"] == "unresolved";
        self.expect("`abandon` must finish", async || {
            self.cluster.journal().await.iter().all(is_settled)
        })
        .await
    }
}
