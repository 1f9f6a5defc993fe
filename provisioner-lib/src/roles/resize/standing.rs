//! Whether a change of size or class may have reached the storage.
//!
//! One that may have is finished before the claim's owner can ask for another. Otherwise a request
//! for 1000Gi could be lowered to 11Gi once it was sent, and the quota would count only that.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use crate::{
    ResizeProgress,
    runtime::{Failure, Reason},
};

/// A change that fails can take the storage offline, or use up one of the few that a day allows.
const SHORTEST_PAUSE: SignedDuration = SignedDuration::from_mins(15);
const LONGEST_PAUSE: SignedDuration = SignedDuration::from_hours(24);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Standing {
    #[default]
    Unsent,
    MaybeSent,
    /// It was sent and failed.
    Failed {
        begun: Timestamp,
        failed: Timestamp,
    },
}

impl Standing {
    /// Where a change stands after a failed call. `begun` is when it was first tried.
    pub(crate) fn after(
        self,
        failure: &Failure,
        was_resent: bool,
        begun: Timestamp,
        now: Timestamp,
    ) -> Self {
        match (failure.progress, self) {
            (Some(ResizeProgress::Begun), _) => Self::MaybeSent,
            (Some(ResizeProgress::NotBegun), Self::Failed { .. }) => self,
            (Some(ResizeProgress::NotBegun), _) => Self::Unsent,
            (Some(ResizeProgress::Failed), Self::Failed { .. }) if !was_resent => self,
            (Some(ResizeProgress::Failed), _) => Self::Failed { begun, failed: now },
            (None, _) if failure.reason == Reason::Invalid => Self::Unsent,
            (None, _) if failure.reason.may_have_made_something() => Self::MaybeSent,
            // A fault that came between, such as a missing secret, says nothing of earlier calls.
            (None, _) => self,
        }
    }

    /// What is left of the pause after a failure. It lasts as long as the change had been tried for,
    /// so it doubles with each failure, and no count need be stored.
    pub(crate) fn pause_left(self, now: Timestamp) -> Option<Duration> {
        let Self::Failed { begun, failed } = self else { return None };
        let pause = failed.duration_since(begun).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        Some((pause - now.duration_since(failed)).try_into().unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::{Standing::*, *};
    use crate::Error;

    fn minute(minutes: i64) -> Timestamp {
        Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minutes)
    }

    #[test]
    fn only_a_refusal_or_the_backends_word_ends_a_doubt() {
        for (before, error, expected) in [
            (Unsent, Error::wait(""), Unsent),
            (Unsent, Error::retry(""), Unsent),
            (Unsent, Error::unknown(""), MaybeSent),
            (Unsent, Error::wait("").progress(ResizeProgress::Begun), MaybeSent),
            (MaybeSent, Error::wait(""), MaybeSent),
            (MaybeSent, Error::retry(""), MaybeSent),
            (MaybeSent, Error::invalid(""), Unsent),
            (MaybeSent, Error::wait("").progress(ResizeProgress::NotBegun), Unsent),
        ] {
            let after = before.after(&error.clone().into(), false, minute(0), minute(1));
            assert_eq!(after, expected, "{before:?} {error:?}");
        }
    }

    #[test]
    fn the_pause_counts_from_the_failure_and_doubles_up_to_a_day() {
        let failure = Error::retry("").progress(ResizeProgress::Failed).into();
        let (mut standing, mut now, mut pauses) = (Unsent, minute(0), Vec::new());
        for _ in 0..9 {
            now += SignedDuration::from_mins(5);
            standing = standing.after(&failure, true, minute(0), now);
            let pause = standing.pause_left(now).unwrap();
            pauses.push(pause.as_secs() / 60);
            now += pause;
            assert_eq!(standing.after(&failure, false, minute(0), now), standing);
            assert!(standing.pause_left(now).unwrap().is_zero());
        }
        assert_eq!(pauses, [15, 25, 55, 115, 235, 475, 955, 1440, 1440]);
    }
}
