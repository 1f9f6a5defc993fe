//! Having the API server refuse the write that follows a backend call.

use std::{cell::OnceCell, time::Duration};

use serde_json::{Value, json};
use testbed::{Kind, text, until};
use tokio::time::Instant;

use crate::bench::{Bench, Outcome};

/// Time for a few retries, in case a backend's refusal is a passing one.
const SECOND_THOUGHTS: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Write<'a> {
    CreateVolume,
    /// Of its size or its attributes class.
    ChangeVolume,
    DeleteVolume,
    /// Of any entry but those with these keys.
    ClearJournal(&'a [String]),
}

impl Write<'_> {
    /// The operations, the resource, and a CEL condition that holds for this run's writes only.
    fn rule(self, class: &str, namespace: &str) -> (&'static [&'static str], &'static str, String) {
        let is_ours = |pv| format!("{pv}.spec.?storageClassName.orValue('') == '{class}'");
        match self {
            Self::CreateVolume => (&["CREATE"], "persistentvolumes", is_ours("object")),
            Self::DeleteVolume => (&["DELETE"], "persistentvolumes", is_ours("oldObject")),
            Self::ChangeVolume => {
                let changes = ["capacity", "?volumeAttributesClassName"]
                    .map(|field| format!("object.spec.{field} != oldObject.spec.{field}"));
                let condition = format!("{} && ({})", is_ours("object"), changes.join(" || "));
                (&["UPDATE"], "persistentvolumes", condition)
            }
            Self::ClearJournal(allowed) => {
                let condition = format!(
                    "request.?namespace.orValue('') == '{namespace}' && request.name.startsWith('provisioner-journal-') \
                     && has(oldObject.data) && oldObject.data.exists(key, !(key in {}) \
                     && (request.operation == 'DELETE' || !has(object.data) || !(key in object.data)))",
                    json!(allowed)
                );
                (&["UPDATE", "DELETE"], "configmaps", condition)
            }
        }
    }
}

impl Bench<'_> {
    /// Refuses one kind of write, or with `None` none.
    pub async fn block(&mut self, write: Option<Write<'_>>) {
        self.blocks += 1;
        let (cluster, name, word) = (&self.cluster, &self.name, self.block_word());
        let (operations, resource, condition) = match write {
            Some(write) => write.rule(name, cluster.name()),
            None => (&["CREATE"][..], "secrets", "false".into()),
        };
        // A Secret of the policy's name is refused too, which shows when it has taken effect.
        let allowed =
            format!("request.kind.kind == 'Secret' ? request.name != '{name}' : !({condition})");
        let rule = |operations, resource| json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": operations, "resources": [resource]});
        let policy = json!({"spec": {
            "matchConstraints": {"resourceRules": [rule(operations, resource), rule(&["CREATE"], "secrets")]},
            "validations": [{"expression": allowed, "message": word}],
        }});
        if self.blocks > 1 {
            cluster.patch(Kind::ADMISSION_POLICY, name, policy).await;
        } else {
            cluster.create(Kind::ADMISSION_POLICY, name, policy).await;
            let binding = json!({"spec": {"policyName": name, "validationActions": ["Deny"]}});
            cluster.create(Kind::ADMISSION_POLICY_BINDING, name, binding).await;
        }
        until("the admission policy", async || {
            let probe = cluster.try_create(Kind::SECRET, name, json!({})).await;
            probe.is_err_and(|error| error.to_string().contains(&word))
        })
        .await;
    }

    /// Whether the work on this object has run into the latest block.
    pub async fn is_blocked(&self, object: &str) -> bool {
        let job = self.job(object).await.unwrap_or_default();
        self.tells_of_block(&job["lastError"]) || self.tells_of_block(&job["step"])
    }

    pub fn tells_of_block(&self, message: &Value) -> bool {
        text(message).contains(&self.block_word())
    }

    pub async fn expect_blocked(&self, object: &str, rule: &str) -> Outcome {
        self.expect(rule, async || self.is_blocked(object).await).await
    }

    /// Waits until a claim's PV has run into the block, unless the backend refuses the claim or puts it off.
    pub async fn expect_blocked_or_put_off(&self, claim: &str) -> Outcome {
        let since = OnceCell::new();
        self.expect("`provision` must return a volume or an error", async || {
            let is_put_off =
                self.job(claim).await.is_some_and(|job| job["nextTrySeconds"].is_number());
            self.is_blocked(claim).await
                || is_put_off && since.get_or_init(Instant::now).elapsed() > SECOND_THOUGHTS
        })
        .await
    }

    fn block_word(&self) -> String {
        format!("blocked by the conformance kit ({})", self.blocks)
    }
}
