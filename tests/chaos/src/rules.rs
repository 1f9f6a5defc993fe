//! What must hold at the end. Storage is judged by the simulator's records alone.

use std::{collections::HashMap, time::Duration};

use serde_json::Value;
use testbed::text;

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn handle(pv: &Value) -> &str {
    text(&pv["spec"]["csi"]["volumeHandle"])
}

fn is_retained(pv: &Value) -> bool {
    pv["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
}

/// A volume or file system that has ever existed.
pub struct Storage {
    pub id: String,
    /// The name of the PV that it was made for.
    pub owner: String,
    /// When AWS took on its deletion, in simulated time.
    pub deleted_at: Option<Duration>,
}

/// Storage that a PV named, and until when it had to stay. This outlives the PV.
#[derive(Clone)]
pub struct Promise {
    volume: String,
    storage: String,
    until: Duration,
}

impl Promise {
    /// Of a PV whose claim lives until `claim_ends`.
    pub fn of(pv: &Value, claim_ends: Duration) -> Self {
        let until = if is_retained(pv) { Duration::MAX } else { claim_ends };
        Self { volume: name(pv).into(), storage: handle(pv).into(), until }
    }

    pub fn is_for_ever(&self) -> bool {
        self.until == Duration::MAX
    }
}

pub struct Records {
    pub storage: Vec<Storage>,
    pub promises: Vec<Promise>,
    /// The claims that were never deleted, each with its PV's name.
    pub live: Vec<(String, String)>,
    pub claims: Vec<Value>,
    pub pvs: Vec<Value>,
    pub entries: Vec<Value>,
}

impl Records {
    pub fn violations(&self) -> Vec<String> {
        [self.unfinished(), self.losses(), self.leaks(), self.wrongly_unresolved()].concat()
    }

    /// The violations that time may yet mend.
    pub fn unfinished(&self) -> Vec<String> {
        let mut found = Vec::new();
        for (live, volume) in &self.live {
            let claim = self.claims.iter().find(|claim| name(claim) == live);
            let is_bound = claim.is_some_and(|claim| {
                claim["status"]["phase"] == "Bound" && claim["spec"]["volumeName"] == *volume
            });
            if !is_bound || !self.has_pv(volume) {
                found.push(format!("unbound: the claim {live} is not Bound to {volume}"));
            }
        }
        for claim in self.claims.iter().map(name) {
            if !self.live.iter().any(|(live, _)| live == claim) {
                found.push(format!("stuck: the deleted claim {claim} is still there"));
            }
        }
        for pv in self.pvs.iter().filter(|pv| !self.live.iter().any(|(_, live)| live == name(pv))) {
            if !is_retained(pv) || !pv["metadata"]["deletionTimestamp"].is_null() {
                found.push(format!("stuck: the PV {} has outlived its claim", name(pv)));
            }
        }
        for entry in self.entries.iter().filter(|entry| entry["state"] != "unresolved") {
            found.push(format!("journal: it still has {entry}"));
        }
        found
    }

    /// The storage that has no PV because it is unresolved.
    pub fn unresolved_storage(&self) -> usize {
        self.without_pv().filter(|storage| self.is_reported(storage)).count()
    }

    fn losses(&self) -> Vec<String> {
        let by_id: HashMap<_, _> = self.storage.iter().map(|it| (&it.id, it)).collect();
        let is_protected = |pv: &&Value| is_retained(pv) || pv["status"]["phase"] == "Bound";
        let standing =
            self.pvs.iter().filter(is_protected).map(|pv| Promise::of(pv, Duration::MAX));
        let is_kept = |promise: &Promise| {
            by_id.get(&promise.storage).is_some_and(|storage| {
                storage.owner == promise.volume
                    && storage.deleted_at.is_none_or(|at| at >= promise.until)
            })
        };
        let broken = self.promises.iter().cloned().chain(standing).filter(|it| !is_kept(it));
        broken
            .map(|Promise { volume, storage, .. }| {
                format!("lost: the PV {volume} named {storage}, which was deleted or is another's")
            })
            .collect()
    }

    fn leaks(&self) -> Vec<String> {
        let judge = |storage: &Storage| {
            let Storage { id, owner, .. } = storage;
            if self.live.iter().any(|(_, volume)| volume == owner) && self.has_pv(owner) {
                return Some(format!("duplicated: {id} was also made for {owner}"));
            }
            (!self.is_reported(storage))
                .then(|| format!("leaked: {id}, made for {owner}, has no PV and is not unresolved"))
        };
        self.without_pv().filter_map(judge).collect()
    }

    fn wrongly_unresolved(&self) -> Vec<String> {
        self.unresolved()
            .filter(|entry| entry["request"]["class"]["reclaimPolicy"] != "Retain")
            .map(|entry| format!("unresolved, and not under Retain: {entry}"))
            .collect()
    }

    /// Apart from storage that its administrator chose to keep without a PV.
    fn without_pv(&self) -> impl Iterator<Item = &Storage> {
        self.storage.iter().filter(|storage| {
            storage.deleted_at.is_none()
                && !self.pvs.iter().any(|pv| handle(pv) == storage.id)
                && !self.promises.iter().any(|it| it.is_for_ever() && it.storage == storage.id)
        })
    }

    /// An entry that names one storage does not excuse another.
    fn is_reported(&self, storage: &Storage) -> bool {
        self.unresolved().filter(|entry| entry["volume"] == storage.owner).any(|entry| {
            entry["checkpoint"]["storageId"].as_str().is_none_or(|id| id == storage.id)
                || text(&entry["reason"]).contains(&storage.id)
        })
    }

    fn unresolved(&self) -> impl Iterator<Item = &Value> {
        self.entries.iter().filter(|entry| entry["state"] == "unresolved")
    }

    fn has_pv(&self, volume: &str) -> bool {
        self.pvs.iter().any(|pv| name(pv) == volume)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const CLAIM_ENDS: Duration = Duration::from_secs(10);
    const EARLY: Option<Duration> = Some(Duration::from_secs(9));
    const LATE: Option<Duration> = Some(Duration::from_secs(11));

    fn pv(name: &str, policy: &str, phase: &str) -> Value {
        let spec = json!({"persistentVolumeReclaimPolicy": policy, "csi": {"volumeHandle": format!("vol-{name}")}});
        json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": phase}})
    }

    fn storage(id: &str, owner: &str, deleted_at: Option<Duration>) -> Storage {
        Storage { id: format!("vol-{id}"), owner: owner.into(), deleted_at }
    }

    /// A live claim, a Retain PV, one of each policy that has gone, and unresolved storage.
    fn sound() -> Records {
        let storage =
            [("live", None), ("kept", None), ("removed", None), ("deleted", LATE), ("open", None)]
                .map(|(name, deleted_at)| storage(name, name, deleted_at));
        let gone = [pv("removed", "Retain", "Bound"), pv("deleted", "Delete", "Bound")];
        let request = json!({"class": {"reclaimPolicy": "Retain"}});
        let checkpoint = json!({"storageId": "vol-open"});
        Records {
            storage: storage.into(),
            promises: gone.map(|pv| Promise::of(&pv, CLAIM_ENDS)).into(),
            live: vec![("data".into(), "live".into())],
            claims: vec![
                json!({"metadata": {"name": "data"}, "spec": {"volumeName": "live"}, "status": {"phase": "Bound"}}),
            ],
            pvs: vec![pv("live", "Delete", "Bound"), pv("kept", "Retain", "Released")],
            entries: vec![
                json!({"state": "unresolved", "volume": "open", "request": request, "checkpoint": checkpoint}),
            ],
        }
    }

    #[test]
    fn each_rule_can_fail() {
        assert_eq!(sound().violations(), [""; 0]);
        let breaks = |expected: &str, damage: fn(&mut Records)| {
            let mut records = sound();
            damage(&mut records);
            let found = records.violations();
            assert!(found.iter().any(|it| it.starts_with(expected)), "{expected}: {found:?}");
        };
        breaks("lost: the PV live", |it| it.storage[0].deleted_at = LATE);
        breaks("lost: the PV live", |it| it.storage[0].owner = "other".into());
        breaks("lost: the PV kept", |it| it.storage[1].deleted_at = LATE);
        breaks("lost: the PV removed", |it| it.storage[2].deleted_at = LATE);
        breaks("lost: the PV deleted", |it| it.storage[3].deleted_at = EARLY);
        breaks("unbound", |it| it.claims[0]["status"]["phase"] = "Pending".into());
        breaks("unbound", |it| it.claims[0]["spec"]["volumeName"] = "kept".into());
        breaks("unbound", |it| drop(it.pvs.remove(0)));
        breaks("duplicated", |it| it.storage.push(storage("twin", "live", None)));
        breaks("leaked: vol-deleted", |it| it.storage[3].deleted_at = None);
        breaks("leaked: vol-open", |it| it.entries.clear());
        breaks("leaked: vol-twin", |it| it.storage.push(storage("twin", "open", None)));
        breaks("stuck: the PV", |it| it.pvs.push(pv("deleted", "Delete", "Released")));
        breaks("stuck: the deleted claim", |it| it.live.clear());
        breaks("unresolved", |it| {
            it.entries[0]["request"]["class"]["reclaimPolicy"] = "Delete".into()
        });
        breaks("journal", |it| it.entries.push(json!({"state": "open"})));
        breaks("journal", |it| it.entries.push(json!("unreadable")));
    }
}
