//! What the cluster's users have asked for, which says when storage may be destroyed.
//!
//! An etcd restore takes back what was asked since its snapshot, but not what AWS has done since.
//! So a deletion is judged by the claims as they stood when it happened.

use std::{fmt, ops::Range, time::Duration};

/// A claim and its PV. Times are simulated ones.
#[derive(Clone, Default)]
pub struct Claim {
    pub name: String,
    /// The name that its PV has, or will have.
    pub volume: String,
    /// If its PV is a second one, made by hand: the id of the storage that it names.
    pub shares: Option<String>,
    /// Whether its class, or its hand-made PV, had the policy Retain from the start.
    pub began_retained: bool,
    /// Whether its PV was changed to Retain.
    pub is_rescued: bool,
    /// Whether its PV was deleted under Retain, along with the claim.
    pub is_pv_removed: bool,
    pub deleted_at: Option<Duration>,
    /// Whether the cluster was restored to a time before it.
    pub is_forgotten: bool,
}

impl Claim {
    pub fn is_live(&self) -> bool {
        self.deleted_at.is_none() && !self.is_forgotten
    }

    pub fn is_retained(&self) -> bool {
        self.began_retained || self.is_rescued
    }

    /// Whether it has a say over the storage of this id, which was made for the PV `owner`.
    pub fn uses(&self, id: &str, owner: &str) -> bool {
        self.volume == owner || self.shares.as_deref() == Some(id)
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let policy = if self.is_retained() { "Retain" } else { "Delete" };
        write!(out, "{} under {policy}", self.name)?;
        if let Some(time) = self.deleted_at {
            write!(out, ", deleted at {time:.0?}")?;
        }
        out.write_str(if self.is_forgotten { ", forgotten" } else { "" })
    }
}

/// The claims when etcd was saved.
pub struct Saved {
    at: Duration,
    claims: Vec<Claim>,
}

#[derive(Clone)]
struct Restore {
    /// From the snapshot until the provisioners were working from the restored cluster.
    undone: Range<Duration>,
    at: Duration,
    claims_before: Vec<Claim>,
}

#[derive(Clone, Default)]
pub struct Ledger {
    /// Every claim that there has been, oldest first.
    pub claims: Vec<Claim>,
    restores: Vec<Restore>,
}

impl Ledger {
    /// The positions of the live claims, oldest first.
    pub fn live_positions(&self) -> Vec<usize> {
        (0..self.claims.len()).filter(|&position| self.claims[position].is_live()).collect()
    }

    pub fn live(&self) -> impl Iterator<Item = &Claim> {
        self.claims.iter().filter(|claim| claim.is_live())
    }

    pub fn save(&self, at: Duration) -> Saved {
        Saved { at, claims: self.claims.clone() }
    }

    /// Later claims stay as forgotten ones, since their owners did or did not ask for a deletion.
    /// Later changes of policy and second PVs leave no trace that a provisioner could honour.
    pub fn restore(&mut self, saved: Saved, at: Duration) {
        let claims_before = std::mem::replace(&mut self.claims, saved.claims);
        let later = claims_before[self.claims.len()..].iter().filter(|it| it.shares.is_none());
        self.claims.extend(later.map(|claim| Claim {
            is_forgotten: true,
            is_rescued: false,
            is_pv_removed: false,
            ..claim.clone()
        }));
        self.restores.push(Restore { undone: saved.at..at, at, claims_before });
    }

    /// Until a replica notices the last restore, it works from records that have been undone.
    pub fn restore_was_noticed(&mut self, at: Duration) {
        self.restores.last_mut().expect("a restore").undone.end = at;
    }

    /// Whether the cluster has lost its records of what happened at this time.
    pub fn is_undone(&self, time: Duration) -> bool {
        self.restores.iter().any(|restore| restore.undone.contains(&time))
    }

    /// The claims as they stood at this time, though with the deletions up to the next restore.
    pub fn claims_at(&self, time: Duration) -> &[Claim] {
        let next_restore = self.restores.iter().find(|restore| time < restore.at);
        next_restore.map_or(&self.claims, |restore| &restore.claims_before)
    }

    /// Whether by then one of its claims had been deleted under Delete, and every other had let go.
    pub fn allowed_deletion(&self, id: &str, owner: &str, time: Duration) -> bool {
        let users = || self.claims_at(time).iter().filter(|claim| claim.uses(id, owner));
        let has_let_go = |claim: &Claim| {
            claim.deleted_at.is_some_and(|at| at <= time)
                && (!claim.is_retained() || claim.is_pv_removed)
        };
        users().all(has_let_go) && users().any(|claim| !claim.is_retained())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn first(deleted_at: Option<u64>) -> Claim {
        Claim { volume: "pv".into(), deleted_at: deleted_at.map(at), ..Claim::default() }
    }

    fn second(deleted_at: Option<u64>) -> Claim {
        Claim { volume: "second".into(), shares: Some("vol".into()), ..first(deleted_at) }
    }

    fn ledger(claims: &[Claim]) -> Ledger {
        Ledger { claims: claims.into(), ..Ledger::default() }
    }

    /// Saved at 10 with some claims, and restored at 20 when they had become others.
    fn restored(saved: &[Claim], later: &[Claim]) -> Ledger {
        let mut restored = ledger(later);
        restored.restore(ledger(saved).save(at(10)), at(20));
        restored
    }

    fn allows(ledger: &Ledger, time: u64) -> bool {
        ledger.allowed_deletion("vol", "pv", at(time))
    }

    #[test]
    fn only_a_claim_deleted_under_delete_lets_its_storage_go() {
        let deleted = first(Some(5));
        assert!(allows(&ledger(&[first(Some(5))]), 6));
        assert!(!allows(&ledger(&[first(Some(5))]), 4));
        assert!(!allows(&ledger(&[]), 6));
        for claim in [
            first(None),
            Claim { began_retained: true, ..deleted.clone() },
            Claim { is_rescued: true, ..deleted.clone() },
            Claim { is_rescued: true, is_pv_removed: true, ..deleted },
        ] {
            assert!(!allows(&ledger(&[claim]), 6));
        }
    }

    #[test]
    fn a_second_pv_keeps_the_storage_until_it_lets_go() {
        let retained = Claim { began_retained: true, ..second(Some(7)) };
        let removed = Claim { is_pv_removed: true, ..retained.clone() };
        for (other, is_allowed) in
            [(second(None), false), (second(Some(7)), true), (retained, false), (removed, true)]
        {
            let ledger = ledger(&[first(Some(5)), other]);
            assert_eq!([allows(&ledger, 6), allows(&ledger, 8)], [false, is_allowed]);
        }
    }

    #[test]
    fn a_claim_that_comes_back_protects_its_storage_from_then_on() {
        let ledger = restored(&[first(None)], &[first(Some(15))]);
        assert_eq!([14, 16, 21].map(|time| allows(&ledger, time)), [false, true, false]);
        assert_eq!(ledger.live().count(), 1);
    }

    #[test]
    fn a_forgotten_claim_is_not_a_deleted_one() {
        let ledger = restored(&[], &[first(None)]);
        assert!(!allows(&ledger, 21) && ledger.live().count() == 0);
        assert!(allows(&restored(&[], &[first(Some(15))]), 21));
    }

    #[test]
    fn a_rescue_or_second_pv_counts_only_until_it_is_undone() {
        let rescued = Claim { is_rescued: true, ..first(Some(15)) };
        for later in [&[rescued][..], &[first(Some(15)), second(None)]] {
            let ledger = restored(&[], later);
            assert_eq!([allows(&ledger, 16), allows(&ledger, 21)], [false, true]);
        }
    }

    #[test]
    fn a_restore_undoes_all_from_its_snapshot_until_it_is_noticed() {
        let mut ledger = restored(&[], &[]);
        ledger.restore_was_noticed(at(25));
        let undone = [9, 10, 24, 25].map(|time| ledger.is_undone(at(time)));
        assert_eq!(undone, [false, true, true, false]);
    }
}
