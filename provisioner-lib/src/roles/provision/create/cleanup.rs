//! Ending a request that will never have a PV: removing its storage, or leaving it on record.

use std::time::Duration;

use super::{
    callbacks::{Errand, Target, backend_request},
    driver::Driver,
    life::{Doubt, MAX_FAILURES, MAX_WAITS, Outcome, Removal, Step},
};
use crate::{
    Abandoned, ProvisionedVolume,
    cluster::{Severity, Subject},
    provisioner::Whereabouts,
    queue::Next,
    runtime::{Failure, Operation, Reason, gate::Pass},
};

const ABANDON: &Operation =
    &Operation::new("abandon", "ProvisioningCleanupFailed", "ProvisioningWaiting");
/// The most that a backend's `retry_after` puts a clean-up off, so that its waits have an end.
const LONGEST_WAIT: Duration = Duration::from_secs(60);

impl Driver<'_, '_> {
    fn storage(&self) -> Option<String> {
        // Once the choice is journaled, the backend may move the checkpoint on to further storage.
        let returned = self.work.returned_storage().filter(|_| !self.entry.abandoning);
        returned.or_else(|| self.entry.checkpoint.storage_id.clone())
    }

    pub(super) fn target(&self, by: Removal) -> Target {
        match by {
            Removal::Request => Target::Request(self.storage()),
            Removal::Duplicate => Target::Duplicate(self.storage().unwrap_or_default()),
        }
    }

    pub(super) async fn choose(&mut self, by: Removal) -> Outcome {
        self.entry.checkpoint.storage_id = self.storage();
        (self.entry.abandoning, self.entry.duplicate) = (true, by == Removal::Duplicate);
        let journal = &self.run.handles.journal;
        let choice = journal.amend(&self.work.address, |stored| stored.clone_from(&self.entry));
        self.await_journal(choice).await;
        Outcome::Chosen(by)
    }

    pub(super) async fn abandon(&mut self, pass: Option<Pass>) -> Outcome {
        let errand = pass.map_or(Errand::Ask, |_| Errand::Remove(self.target(Removal::Request)));
        let request = backend_request(self.callbacks(errand), &self.entry);
        let began = self.work.now();
        let answer = self.run.runtime.backend.abandon(&request, pass).await;
        self.entry.checkpoint = request.checkpoint();
        self.work.has_removed |= matches!(answer, Ok(Abandoned::Removed | Abandoned::NothingLeft));
        let outcome = answer.and_then(|answer| match answer {
            Abandoned::CannotTell(reason) => Ok(self.cannot_tell(reason)),
            Abandoned::Removed => Ok(Outcome::Looked(began)),
            Abandoned::Absent => {
                Ok(self.places.check_absence().map(|()| Outcome::Looked(began))?)
            }
            Abandoned::NothingLeft => Ok(Outcome::NothingLeft),
        });
        outcome.unwrap_or_else(|failure| self.cleanup_failed(&failure))
    }

    pub(super) async fn delete_duplicate(&mut self, pass: Pass) -> Outcome {
        let backend = &self.run.runtime.backend;
        let volume = ProvisionedVolume {
            pv: self.work.unsaved.as_deref().cloned().unwrap_or_default(),
            class: Some(self.entry.request.class.clone()),
            attributes_class: None,
            claim: None,
            secret: self.secret.clone(),
            places: self.places.clone(),
            is_cleared: false,
            callbacks: self.callbacks(Errand::Remove(self.target(Removal::Duplicate))),
        };
        let outcome = match backend.should_delete(&volume).await {
            Ok(true) => backend.delete(volume, pass).await.map(|()| Outcome::NothingLeft),
            Ok(false) => {
                Ok(self.cannot_tell("it is a duplicate that the backend declines to delete".into()))
            }
            Err(failure) => Err(failure),
        };
        outcome.unwrap_or_else(|failure| self.cleanup_failed(&failure))
    }

    fn cannot_tell(&mut self, reason: String) -> Outcome {
        self.cleanup_trouble = Some((Next::Done, reason));
        Outcome::CannotTell
    }

    fn cleanup_failed(&mut self, failure: &Failure) -> Outcome {
        self.report_cleanup(failure);
        match failure.reason {
            Reason::NotMine if self.work.life.is_inherited() => Outcome::Disowned,
            Reason::Waiting => Outcome::Busy,
            Reason::Elsewhere => {
                self.set_tenure(Step::Stall);
                Outcome::Interrupted
            }
            _ => Outcome::Failed { may_have_made: false, is_refused: false },
        }
    }

    pub(super) fn report_cleanup(&mut self, failure: &Failure) -> Next {
        let next = match (self.run.job.report_as(ABANDON, failure), failure.reason) {
            (Next::After(delay), Reason::Waiting) => Next::After(delay.min(LONGEST_WAIT)),
            (next, Reason::Waiting) => next,
            _ => Next::Backoff,
        };
        self.cleanup_trouble = Some((next, failure.message.clone()));
        next
    }

    pub(super) fn tell_of_absence(&self) {
        tracing::info!("nothing is left of an unfinished provision");
        let current = &self.places.current;
        if self.places.whereabouts() == Whereabouts::Unrecorded && !self.work.has_removed {
            let message = format!(
                "An earlier attempt's storage was not found in {current}, and is taken to be gone. \
                 The journal does not record where it was made: if that was elsewhere, it is still there"
            );
            let subject = Subject::volume(self.run.volume, None);
            self.run.runtime.reporter.announce(
                &subject,
                Severity::Warning,
                "StorageNotFound",
                &message,
            );
        }
    }

    pub(super) async fn keep(&mut self, doubt: Doubt) {
        let (handles, volume) = (self.run.handles, self.run.volume);
        let last = self.cleanup_trouble.take().map(|(_, words)| words).unwrap_or_default();
        let reason = match doubt {
            Doubt::Gate(condition) => condition.to_string(),
            Doubt::NameTaken => "another controller made the PV, perhaps for other storage".into(),
            Doubt::InheritedDuplicate => {
                "it is a duplicate, and may have been used before this leader began".into()
            }
            Doubt::Backend => last,
            Doubt::Failures => {
                format!("cleaning up failed {MAX_FAILURES} times, last with: {last}")
            }
            Doubt::Waits => format!("cleaning up was put off {MAX_WAITS} times, last with: {last}"),
        };
        let (address, reason) = (&self.work.address, crate::text::truncate(&reason, 1024));
        self.await_journal(handles.journal.give_up(address, reason.into(), self.storage())).await;
        // The claim's namespace may be gone, and an event on the PV's name does not need it.
        for subject in [&self.run.job.subject(), &Subject::volume(volume, None)] {
            handles.announce_unresolved(subject, volume, address, reason);
        }
    }
}
