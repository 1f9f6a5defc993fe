//! The driver's part: takes in the model the step that the real `decide` names.

use std::time::Duration;

use super::{
    super::life::{Fact, Leftover, Life, Outcome, Phase, Pv, Removal, Step, Wish, advance, decide},
    world::{Claim, Cluster, Entry, Id, World, only_if},
};
use crate::{
    Provenance,
    provisioner::Whereabouts,
    runtime::gate::{Condition, Evidence, Ground},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Work {
    pub life: Life,
    /// What `provision` returned.
    pub returned: Option<Id>,
    /// A bit for each disk that was seen while it was still being made.
    pub seen_creating: u8,
}

/// How a call to the cloud or to the API server goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Luck {
    Good,
    Refused,
    RequestIsLost,
    ReplyIsLost,
    /// A create is answered, but the wait for its disk is cut short. A PV is saved later.
    ItHangs,
    /// A replay makes a second disk if the first has yet to show, and then hangs.
    TokenIsForgotten,
}

impl Luck {
    pub(crate) const BAD: [Self; 5] = [
        Self::Refused,
        Self::RequestIsLost,
        Self::ReplyIsLost,
        Self::ItHangs,
        Self::TokenIsForgotten,
    ];
}

impl World {
    pub(crate) fn next_step(&self) -> String {
        match (self.cluster.entry, self.work) {
            (None, _) => "journal a request".into(),
            (Some(_), None) => "inherit the entry".into(),
            (Some(_), Some(work)) => format!("{:?}", decide(&work.life)),
        }
    }

    pub(crate) fn lead(&mut self, luck: Luck) -> Option<()> {
        let (Some(mut entry), Some(mut work)) = (self.cluster.entry, self.work) else {
            return only_if(luck == Luck::Good).and_then(|()| self.take_up());
        };
        let step = decide(&work.life);
        let outcome = match step {
            Step::Call => self.provision(&mut entry, &mut work, luck)?,
            Step::Publish => self.publish(&entry, &work, luck)?,
            Step::Abandon(_) => self.abandon(&mut entry, &mut work, luck)?,
            Step::DeleteDuplicate(_) => self.delete_duplicate(&entry, &work, luck)?,
            _ if luck != Luck::Good => return None,
            Step::Read(fact) => {
                self.read(fact, &entry, &mut work);
                self.work = Some(work);
                return Some(());
            }
            Step::Choose(by) => {
                (entry.storage, entry.removal) = (work.returned.or(entry.storage), Some(by));
                Outcome::Chosen(by)
            }
            Step::Wait(_) => Outcome::Woken,
            Step::Finish | Step::Clear | Step::Keep(_) => {
                // `orphans` shows an unresolved request with all the storage that bears its name.
                if matches!(step, Step::Keep(_)) {
                    self.alive().for_each(|id| self.put_on_record(id));
                }
                (self.cluster.entry, self.work) = (None, None);
                return Some(());
            }
            Step::Stall | Step::Leave => unreachable!("the model has one place and one instance"),
        };
        // The clock stands still but for `lag_has_passed`, and waits are not counted, so that the
        // states are finite.
        work.life = advance(work.life, outcome, Duration::ZERO);
        if let Phase::Removing { waits, .. } = &mut work.life.phase {
            *waits = 0;
        }
        (self.cluster.entry, self.work) = (Some(entry), Some(work));
        Some(())
    }

    fn take_up(&mut self) -> Option<()> {
        let Cluster { claim, demand: request, pv, entry, .. } = self.cluster;
        let life = match entry {
            Some(entry) => Life::inherited(self.rules, entry.same_era, entry.removal),
            None => {
                only_if(claim == Claim::Waiting && pv.is_none())?;
                let (first_disk, same_era) = (self.disk_count, true);
                self.cluster.entry =
                    Some(Entry { request, first_disk, storage: None, removal: None, same_era });
                Life::written(self.rules)
            }
        };
        self.lag_has_passed &= !life.is_inherited();
        self.work = Some(Work { life, returned: None, seen_creating: 0 });
        Some(())
    }

    fn read(&self, fact: Fact, entry: &Entry, work: &mut Work) {
        let Cluster { claim, demand, .. } = self.cluster;
        let mut seen = work.life.seen;
        match fact {
            Fact::IsServed => seen.is_served = Some(true),
            Fact::Whereabouts => seen.whereabouts = Some(Whereabouts::Here),
            Fact::Pv => seen.pv = Some(self.read_pv(entry, work)),
            Fact::Wish if claim != Claim::Waiting => seen.wish = Some(Wish::Nothing),
            Fact::Wish if demand.node != entry.request.node => seen.wish = Some(Wish::OtherNode),
            Fact::Wish => seen.wish = Some(Wish::Same),
            Fact::IsClassReplaced => {
                seen.is_class_replaced = Some(demand.class != entry.request.class)
            }
            Fact::IsReachable => seen.is_reachable = Some(demand.zone == entry.request.zone),
            Fact::Leftover(by) => seen.leftover = Some(self.whole_leftover(by, entry, work)),
        }
        work.life.seen = seen;
    }

    fn read_pv(&self, entry: &Entry, work: &Work) -> Pv {
        let Some(pv) = self.cluster.pv else { return Pv::Absent };
        match work.returned.or(entry.storage) {
            Some(id) if id == pv.disk => Pv::Ours,
            Some(_) if work.returned.is_some() => Pv::Apart,
            None if pv.is_by_us => Pv::Ours,
            _ => Pv::Unclear,
        }
    }

    pub(crate) fn leftover(&self, id: Id, entry: &Entry, work: &Work) -> Leftover {
        let provenance = if work.seen_creating >> id & 1 == 1 {
            Some(Provenance::NeverUsable)
        } else {
            (id >= entry.first_disk).then_some(Provenance::Made)
        };
        Leftover {
            provenance,
            is_named: entry.storage == Some(id),
            is_held: self.is_held(id),
            is_attached: self.cluster.attachment == Some(id),
            claim_is_gone: self.cluster.claim == Claim::Gone,
        }
    }

    /// What the framework knows by itself, when no backend asks about a disk.
    pub(crate) fn whole_leftover(&self, by: Removal, entry: &Entry, work: &Work) -> Leftover {
        let id = work.returned.or(entry.storage);
        match id.map(|id| self.leftover(id, entry, work)) {
            Some(vouched) if self.rules.is_gated => Leftover { is_named: true, ..vouched },
            known => Leftover {
                provenance: Some(Provenance::Made),
                is_named: true,
                is_held: known.is_some_and(|known| known.is_held),
                is_attached: by == Removal::Request && self.cluster.attachment.is_some(),
                claim_is_gone: self.cluster.claim == Claim::Gone,
            },
        }
    }

    fn publish(&mut self, entry: &Entry, work: &Work, luck: Luck) -> Option<Outcome> {
        let disk = work.returned.expect("only returned storage is published");
        if self.cluster.pv.is_some() {
            return (luck == Luck::Good).then(|| Outcome::NameTaken(self.read_pv(entry, work)));
        }
        match luck {
            Luck::Good | Luck::ReplyIsLost => self.save_pv(disk, true),
            Luck::ItHangs => self.pv_in_flight = Some(disk),
            Luck::Refused | Luck::RequestIsLost => {}
            Luck::TokenIsForgotten => return None,
        }
        let unsaved = Outcome::NotSaved { is_refused: luck == Luck::Refused };
        Some(if luck == Luck::Good { Outcome::Saved } else { unsaved })
    }

    /// Tried on any PV, as a stale cache could have it.
    pub(crate) fn reclaim(&mut self) -> Option<()> {
        let Cluster { claim, pv, policy_deletes, second_pv, attachment, entry, .. } = self.cluster;
        let disk = pv.filter(|_| entry.is_none())?.disk;
        let evidence = Evidence::default()
            .with(Condition::Released, claim == Claim::Gone)
            .with(Condition::PolicyDeletes, policy_deletes)
            .with(Condition::Unattached, attachment != Some(disk))
            .with(Condition::Unshared, second_pv != Some(disk));
        match evidence.judge(Ground::Released) {
            Ok(_) => self.destroy(disk),
            Err(doubt) => only_if(doubt == Condition::Unshared)?,
        }
        self.cluster.pv = None;
        Some(())
    }
}
