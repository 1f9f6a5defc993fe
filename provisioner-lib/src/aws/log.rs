//! The debug line of each attempt at a call.

use std::time::Duration;

use tokio::time::Instant;

use super::Action;

/// It is written when dropped, so that an attempt whose caller gives up has one too. AWS's message
/// is left out, since it may quote the request.
pub(super) struct LogLine {
    action: Action,
    waited: Duration,
    pub began: Instant,
    pub request_id: Option<String>,
    pub outcome: &'static str,
    pub code: Option<String>,
}

impl LogLine {
    /// `waited` is the time that the attempt spent in the limiter.
    pub(crate) fn begin(action: Action, waited: Duration) -> Self {
        let began = Instant::now();
        Self { action, waited, began, request_id: None, outcome: "cancelled", code: None }
    }
}

impl Drop for LogLine {
    fn drop(&mut self) {
        let millis = |time: Duration| u64::try_from(time.as_millis()).unwrap_or(u64::MAX);
        tracing::debug!(
            action = self.action.name(),
            request_id = self.request_id,
            waited_ms = millis(self.waited),
            took_ms = millis(self.began.elapsed()),
            outcome = self.outcome,
            code = self.code,
            "called AWS"
        );
    }
}
