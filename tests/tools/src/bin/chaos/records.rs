//! All that the [rules](crate::rules) judge, and what can be read from it.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use testbed::text;

use crate::{
    ledger::{Claim, Ledger},
    nodes::Node,
};

const NODE_ID: &str = "csi.alpha.kubernetes.io/node-id";

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn handle(pv: &Value) -> &str {
    text(&pv["spec"]["csi"]["volumeHandle"])
}

pub fn is_retained(pv: &Value) -> bool {
    pv["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
}

pub fn attached_pv(attachment: &Value) -> &str {
    text(&attachment["spec"]["source"]["persistentVolumeName"])
}

/// The instance that a VolumeAttachment speaks of.
pub fn recorded_instance(attachment: &Value) -> &str {
    text(&attachment["metadata"]["annotations"][NODE_ID])
}

/// A volume or file system that has ever existed, in either account. Times are simulated ones.
#[derive(Default)]
pub struct Storage {
    pub id: String,
    /// The name of the PV that it was made for.
    pub owner: String,
    pub holds_data: bool,
    pub created_at: Duration,
    /// When a PV that names it was last seen.
    pub last_published: Option<Duration>,
    /// When AWS took on its deletion.
    pub deleted_at: Option<Duration>,
    /// The instance that has it, and since when.
    pub attachment: Option<(String, Duration)>,
    /// When each request to detach it arrived.
    pub detached_at: Vec<Duration>,
}

#[derive(Default)]
pub struct Records {
    pub storage: Vec<Storage>,
    pub ledger: Ledger,
    pub nodes: Vec<Node>,
    pub claims: Vec<Value>,
    pub pvs: Vec<Value>,
    pub attachments: Vec<Value>,
    pub entries: Vec<Value>,
    /// The storage ids that the `orphans` subcommands list.
    pub orphans: Vec<String>,
}

impl Records {
    pub fn pv(&self, volume: &str) -> Option<&Value> {
        self.pvs.iter().find(|pv| name(pv) == volume)
    }

    pub fn storage_of(&self, pv: &Value) -> Option<&Storage> {
        self.storage.iter().find(|storage| storage.id == handle(pv))
    }

    pub fn users<'a>(&'a self, storage: &'a Storage) -> impl Iterator<Item = &'a Claim> {
        self.ledger.claims.iter().filter(|claim| claim.uses(&storage.id, &storage.owner))
    }

    /// What became of it and of its claims, for whoever looks into a violation.
    pub fn story(&self, storage: &Storage) -> String {
        let Storage { id, owner, created_at, deleted_at, .. } = storage;
        let end = deleted_at.map(|time| format!(", deleted at {time:.0?}")).unwrap_or_default();
        let claims = self.ledger.claims_at(deleted_at.unwrap_or(Duration::MAX)).iter();
        let users = claims.filter(|claim| claim.uses(id, owner)).map(|claim| format!("; {claim}"));
        format!("{id} (made for {owner} at {created_at:.0?}{end}{})", String::from_iter(users))
    }

    pub fn has_pv(&self, storage: &Storage) -> bool {
        self.pvs.iter().any(|pv| handle(pv) == storage.id)
    }

    /// The storage that exists, and that no PV names.
    pub fn without_pv(&self) -> impl Iterator<Item = &Storage> {
        self.storage.iter().filter(|it| it.deleted_at.is_none() && !self.has_pv(it))
    }

    /// Whether a restore took away all record of it, and it has not been found again.
    pub fn is_forgotten(&self, storage: &Storage) -> bool {
        let is_undone = |time| self.ledger.is_undone(time);
        self.users(storage).any(|claim| claim.is_forgotten)
            || (is_undone(storage.created_at) && storage.last_published.is_none_or(is_undone))
    }

    pub fn unresolved(&self) -> impl Iterator<Item = &Value> {
        self.entries.iter().filter(|entry| entry["state"] == "unresolved")
    }

    pub fn is_unresolved(&self, storage: &Storage) -> bool {
        self.unresolved().any(|entry| reports(entry, storage))
    }

    /// The instance that a VolumeAttachment's node now is.
    pub fn present_instance(&self, attachment: &Value) -> Option<&str> {
        let node = self.nodes.iter().find(|node| attachment["spec"]["nodeName"] == node.name)?;
        Some(&node.instance)
    }

    /// Each volume that an instance has though no VolumeAttachment leads there, and since when.
    pub fn attached_unrecorded(&self) -> impl Iterator<Item = (&Storage, Duration)> {
        self.storage.iter().filter_map(|storage| {
            let (instance, since) = storage.attachment.as_ref()?;
            let leads_there = |attachment: &Value| {
                self.pv(attached_pv(attachment)).is_some_and(|pv| handle(pv) == storage.id)
                    && recorded_instance(attachment) == instance
            };
            (!self.attachments.iter().any(leads_there)).then_some((storage, *since))
        })
    }

    /// The number of unresolved entries, by whether their storage exists and by their cause.
    pub fn unresolved_by_cause(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for entry in self.unresolved() {
            let mut existing = self.storage.iter().filter(|it| it.deleted_at.is_none());
            let storage = if existing.any(|it| reports(entry, it)) { "with" } else { "without" };
            // Ids and names would make each a cause of its own.
            let words = text(&entry["reason"]).split(' ').map(|word| {
                if word.contains('-') && word.contains(char::is_numeric) { "_" } else { word }
            });
            let cause = Vec::from_iter(words).join(" ");
            *counts.entry(format!("unresolved, {storage} storage: {cause}")).or_default() += 1;
        }
        counts
    }
}

/// An entry that names one storage does not speak for another.
fn reports(entry: &Value, storage: &Storage) -> bool {
    match entry["checkpoint"]["storageId"].as_str() {
        Some(id) => id == storage.id || text(&entry["reason"]).contains(&storage.id),
        None => entry["volume"] == storage.owner,
    }
}
