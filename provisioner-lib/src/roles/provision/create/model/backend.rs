//! A backend's part. A gated one asks about every disk that bears the claim's name, with no checks
//! of its own, so that only the gate protects them. Any other keeps to the contract of `abandon`.

use super::{
    super::life::{Outcome, Removal},
    leader::{Luck, Work},
    world::{Entry, Id, State, World, only_if},
};

const UNANSWERED: Outcome = Outcome::Failed { may_have_made: true, is_refused: false };
const NOT_REMOVED: Outcome = Outcome::Failed { may_have_made: false, is_refused: false };

impl World {
    pub(crate) fn provision(
        &mut self,
        entry: &mut Entry,
        work: &mut Work,
        luck: Luck,
    ) -> Option<Outcome> {
        let may_have_made = entry.storage.is_some();
        self.lag_has_passed &= luck == Luck::Refused && !may_have_made;
        match luck {
            Luck::Refused => return Some(Outcome::Failed { may_have_made, is_refused: true }),
            Luck::RequestIsLost => return Some(UNANSWERED),
            _ => {}
        }
        let mut found = self.alive().find(|id| entry.storage == Some(*id)).or_else(|| {
            self.alive().find(|id| self.fits(*id, entry.request) && !self.is_held(*id))
        });
        if luck == Luck::TokenIsForgotten {
            found.take().filter(|id| entry.storage.is_none() && !self.disk(*id).is_visible)?;
        }
        let id = found.unwrap_or_else(|| self.create(entry.request));
        if luck == Luck::ReplyIsLost {
            return Some(UNANSWERED);
        }
        entry.storage = Some(id);
        self.look_at(id, work);
        if luck != Luck::Good {
            return Some(UNANSWERED);
        }
        // It waits until its own disk shows and is ready, by when the older ones are too.
        for other in self.alive() {
            self.look_at(other, work);
            self.finish_creating(other);
            if other != id {
                self.remove_or_record(other, entry, work);
            }
        }
        work.returned = Some(id);
        Some(Outcome::Made)
    }

    pub(crate) fn abandon(
        &mut self,
        entry: &mut Entry,
        work: &mut Work,
        luck: Luck,
    ) -> Option<Outcome> {
        only_if(matches!(luck, Luck::Good | Luck::RequestIsLost | Luck::ReplyIsLost))?;
        if luck == Luck::RequestIsLost {
            return Some(NOT_REMOVED);
        }
        let shown: Vec<Id> = self.alive().filter(|id| self.disk(*id).is_visible).collect();
        shown.iter().for_each(|id| self.look_at(*id, work));
        let outcome = if shown.iter().any(|id| self.disk(*id).state == State::Creating) {
            Outcome::Busy
        } else if self.rules.is_gated {
            self.abandon_by_asking(&shown, entry, work)
        } else {
            self.abandon_on_trust(&shown, entry, work)
        };
        Some(if luck == Luck::Good { outcome } else { NOT_REMOVED })
    }

    fn abandon_by_asking(&mut self, shown: &[Id], entry: &mut Entry, work: &Work) -> Outcome {
        let made: Vec<_> = shown.iter().filter(|id| self.was_made_for(**id, entry)).collect();
        if let (None, [sole]) = (entry.storage, &made[..]) {
            entry.storage = Some(**sole);
        }
        shown.iter().for_each(|id| self.remove_or_record(*id, entry, work));
        let is_kept = self.alive().any(|id| entry.storage == Some(id) && shown.contains(&id));
        if is_kept { Outcome::CannotTell } else { self.looked() }
    }

    fn abandon_on_trust(&mut self, shown: &[Id], entry: &Entry, work: &Work) -> Outcome {
        if !shown.iter().all(|id| self.was_made_for(*id, entry) && !self.is_held(*id)) {
            return Outcome::CannotTell;
        }
        if work.life.judge(self.whole_leftover(Removal::Request, entry, work)).is_err() {
            return Outcome::Busy;
        }
        shown.iter().for_each(|id| self.destroy(*id));
        self.looked()
    }

    pub(crate) fn delete_duplicate(
        &mut self,
        entry: &Entry,
        work: &Work,
        luck: Luck,
    ) -> Option<Outcome> {
        only_if(matches!(luck, Luck::Good | Luck::RequestIsLost | Luck::ReplyIsLost))?;
        if work.life.judge(self.whole_leftover(Removal::Duplicate, entry, work)).is_err() {
            return Some(Outcome::Busy);
        }
        if luck != Luck::RequestIsLost {
            self.destroy(work.returned.expect("a duplicate is storage that was returned"));
        }
        Some(if luck == Luck::Good { Outcome::NothingLeft } else { NOT_REMOVED })
    }

    fn was_made_for(&self, id: Id, entry: &Entry) -> bool {
        id >= entry.first_disk
            && self.fits(id, entry.request)
            && !self.disks[usize::from(id)].is_rivals
    }

    fn look_at(&mut self, id: Id, work: &mut Work) {
        let is_creating = self.rules.is_gated && self.disk(id).state == State::Creating;
        work.seen_creating |= u8::from(is_creating) << id;
    }

    fn remove_or_record(&mut self, id: Id, entry: &Entry, work: &Work) {
        if self.rules.is_gated && work.life.judge(self.leftover(id, entry, work)).is_ok() {
            self.destroy(id);
        } else if !self.is_held(id) {
            self.put_on_record(id);
        }
    }

    fn looked(&self) -> Outcome {
        Outcome::Looked(self.rules.visibility_lag * self.lag_has_passed.into())
    }
}
