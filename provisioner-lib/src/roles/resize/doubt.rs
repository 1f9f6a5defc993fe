//! How long a refusal says nothing about an earlier call.
//!
//! A backend's descriptions lag, so it may repeat a change that the storage has taken on. The repeat
//! can be refused because of that very change.

use std::time::Duration;

use tokio::time::Instant;

use crate::{ResizeProgress, runtime::Failure};

/// What this term knows of the calls for each half of a change.
#[derive(Clone, Copy, Default)]
pub(crate) struct Doubts {
    pub size: Doubt,
    pub class: Doubt,
}

/// By default nothing is known, as of a former leader's call or one that was cut off.
#[derive(Clone, Copy, Default)]
pub(crate) struct Doubt {
    /// When the last call ended that may have sent the change.
    last_send: Option<Instant>,
    /// The change had failed before, and descriptions may still show that failure.
    was_resent: bool,
}

impl Doubt {
    /// Takes in the failure of a call that began at `called`.
    pub(crate) fn after(self, failure: &Failure, may_resend: bool, called: Instant) -> Self {
        let may_have_sent = match failure.progress {
            Some(progress) => progress == ResizeProgress::Begun,
            None => failure.reason.may_have_made_something(),
        };
        if may_have_sent {
            Self { last_send: Some(Instant::now()), was_resent: self.was_resent || may_resend }
        } else {
            Self { last_send: self.last_send.or(Some(called)), ..self }
        }
    }

    /// How much later a call must begin for such a failure to be believed, if at all.
    pub(crate) fn left(
        self,
        failure: &Failure,
        called: Instant,
        lag: Duration,
    ) -> Option<Duration> {
        if failure.progress == Some(ResizeProgress::Failed) && !self.was_resent {
            return None;
        }
        let passed = self.last_send.map(|sent| called.saturating_duration_since(sent));
        Some(lag.saturating_sub(passed.unwrap_or_default())).filter(|left| !left.is_zero())
    }
}
