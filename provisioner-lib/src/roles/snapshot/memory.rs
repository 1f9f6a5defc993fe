//! What a job knows beyond what its content says.

use std::time::Duration;

use tokio::time::Instant;

use super::content::Content;
use crate::Snapshot;

/// How long a snapshot is looked for before it is asked for again, or called missing. The
/// application may be frozen meanwhile, and a twin can be removed later.
pub(crate) const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Calls {
    /// Each has said what it made.
    Answered,
    /// One may have made a snapshot that nobody has seen, up to this time.
    InDoubt(Instant),
}

#[derive(Default)]
pub(crate) struct Memory {
    /// Of the content, which may be replaced by another of its name.
    uid: Option<String>,
    pub calls: Option<Calls>,
    /// What was cut and is yet to be recorded.
    pub cut: Vec<Snapshot>,
    /// Whether a look-up has shown all that is recorded.
    pub has_shown: bool,
    pub absent_since: Option<Instant>,
    pub is_finished: bool,
    pub is_deleted: bool,
}

impl Memory {
    pub(crate) fn turn_to(&mut self, content: &Content) {
        if self.uid != content.metadata.uid {
            *self = Self { uid: content.metadata.uid.clone(), ..Self::default() };
        }
    }

    /// Whoever began before this job has stopped by now, so no clock but ours is needed.
    pub(crate) fn calls(&mut self, content: &Content) -> Calls {
        let inherited =
            if content.may_have_begun() { Calls::InDoubt(Instant::now()) } else { Calls::Answered };
        *self.calls.get_or_insert(inherited)
    }

    pub(crate) fn doubt(&mut self) {
        self.calls = Some(Calls::InDoubt(Instant::now()));
    }

    /// Notes that a recorded snapshot does not show, and says whether it may yet.
    pub(crate) fn may_yet_show(&mut self, content: &Content, lag: Duration) -> bool {
        let patience = if content.is_younger_than(lag) { lag } else { lag.min(PATIENCE) };
        self.absent_since.get_or_insert_with(Instant::now).elapsed() < patience
    }
}
