//! What must hold at the end. Storage is judged by the simulator's records alone.

#[cfg(test)]
mod tests;

use serde_json::Value;

use crate::{
    ledger::Claim,
    records::{Records, Storage, attached_pv, handle, is_retained, name, recorded_instance},
};

/// After this many unresolved attempts, a claim gets no other.
const ATTEMPTS: usize = 3;
/// Keeps the bounds on unresolved entries from failing a short run by chance.
const SLACK: usize = 5;

impl Records {
    pub fn violations(&self) -> Vec<String> {
        [self.losses(), self.leaks(), self.needless_doubt(), self.unfinished()].concat()
    }

    /// The violations that time may yet mend.
    pub fn unfinished(&self) -> Vec<String> {
        [self.unbound(), self.stuck(), self.false_attachments()].concat()
    }

    fn losses(&self) -> Vec<String> {
        let mut found = Vec::new();
        for storage @ Storage { id, owner, .. } in &self.storage {
            if let Some(time) = storage.deleted_at
                && (storage.holds_data || self.has_pv(storage))
                && !self.ledger.allowed_deletion(id, owner, time)
            {
                found.push(format!("lost: {} was still wanted", self.story(storage)));
            }
        }
        for pv in &self.pvs {
            let is_its_own = |it| self.users(it).any(|claim| claim.volume == name(pv));
            if !self.storage_of(pv).is_some_and(is_its_own) {
                found.push(format!("lost: the PV {} names {}, not its own", name(pv), handle(pv)));
            }
        }
        found
    }

    fn leaks(&self) -> Vec<String> {
        let mut found = Vec::new();
        for storage @ Storage { id, owner, .. } in self.without_pv() {
            let (users, story) = (|| self.users(storage), self.story(storage));
            let is_kept_on_purpose = users().any(|claim| claim.is_pv_removed);
            let was_shared_under_delete =
                users().count() > 1 && users().all(|claim| !claim.is_retained());
            if was_shared_under_delete {
                found.push(format!("leaked: {story} has outlived all the PVs that shared it"));
            } else if is_kept_on_purpose
                || self.is_unresolved(storage)
                || self.is_forgotten(storage)
            {
                if !self.orphans.contains(id) {
                    found.push(format!("hidden: {story} has no PV, and orphans does not list it"));
                }
            } else if self.pv(owner).is_some() {
                found.push(format!("duplicated: {story} is not the one that its PV names"));
            } else {
                found.push(format!("leaked: {story} has no PV and no entry"));
            }
        }
        found
    }

    /// Keeping everything as unresolved would satisfy every other rule.
    fn needless_doubt(&self) -> Vec<String> {
        let mut found = Vec::new();
        let is_litter = |storage: &&Storage| {
            storage.last_published.is_none()
                && !self.is_forgotten(storage)
                && !self.users(storage).any(Claim::is_retained)
        };
        let litter: Vec<_> = self.storage.iter().filter(is_litter).collect();
        let (kept, all) =
            (litter.iter().filter(|it| it.deleted_at.is_none()).count(), litter.len());
        if kept > SLACK + all / 2 {
            found.push(format!("untidy: {kept} of {all} volumes that never had a PV were kept"));
        }
        let (entries, claims) = (self.unresolved().count(), self.ledger.claims.len());
        if entries > SLACK + claims / 10 {
            found.push(format!("untidy: {entries} entries are unresolved, for {claims} claims"));
        }
        found
    }

    fn unbound(&self) -> Vec<String> {
        let is_settled = |live: &Claim| {
            let Some(claim) = self.claims.iter().find(|claim| name(claim) == live.name) else {
                return false;
            };
            if claim["status"]["phase"] == "Bound" {
                claim["spec"]["volumeName"] == live.volume && self.pv(&live.volume).is_some()
            } else {
                self.unresolved().filter(|it| it["volume"] == live.volume).count() >= ATTEMPTS
            }
        };
        let unsettled = self.ledger.live().filter(|claim| !is_settled(claim));
        unsettled.map(|it| format!("unbound: {} is not Bound to {}", it.name, it.volume)).collect()
    }

    fn stuck(&self) -> Vec<String> {
        let mut found = Vec::new();
        let is_live = |volume: &str| self.ledger.live().any(|claim| claim.volume == volume);
        let is_going = |object: &Value| !object["metadata"]["deletionTimestamp"].is_null();
        for claim in self.claims.iter().map(name) {
            if !self.ledger.live().any(|live| live.name == claim) {
                found.push(format!("stuck: the deleted claim {claim} is still there"));
            }
        }
        for pv in &self.pvs {
            if !is_live(name(pv)) && (!is_retained(pv) || is_going(pv)) {
                found.push(format!("stuck: the PV {} has outlived its claim", name(pv)));
            }
        }
        for attachment in &self.attachments {
            let volume = attached_pv(attachment);
            if is_going(attachment) || !is_live(volume) {
                found.push(format!("stuck: an attachment of {volume} does not go"));
            }
        }
        for entry in self.entries.iter().filter(|entry| entry["state"] != "unresolved") {
            found.push(format!("journal: it still has {entry}"));
        }
        found
    }

    fn false_attachments(&self) -> Vec<String> {
        let mut found = Vec::new();
        for attachment in self.attachments.iter().filter(|it| it["status"]["attached"] == true) {
            let (volume, instance) = (attached_pv(attachment), recorded_instance(attachment));
            // A restore brings back the record of an attachment, but not the attachment.
            let is_borne_out = |storage: &Storage| {
                storage.attachment.as_ref().is_some_and(|(holder, _)| holder == instance)
                    || storage.detached_at.iter().any(|time| self.ledger.is_undone(*time))
            };
            if self.present_instance(attachment) != Some(instance) {
                found.push(format!(
                    "stale: {volume} is said to be on {instance}, no longer its node"
                ));
            } else if !self.pv(volume).and_then(|pv| self.storage_of(pv)).is_some_and(is_borne_out)
            {
                found.push(format!("stale: {volume} is said to be on {instance}, and is not"));
            }
        }
        for (storage, _) in self.attached_unrecorded() {
            found.push(format!("stranded: {} is attached, with no record", self.story(storage)));
        }
        found
    }
}
