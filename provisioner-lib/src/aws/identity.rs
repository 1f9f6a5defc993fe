//! Remembering which account a set of credentials belongs to.

use std::time::Duration;

use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::Error;
use crate::backoff::Backoff;

/// Work waits for the answer, and a private network may have no route to STS at all.
const PATIENCE: Duration = Duration::from_secs(3);
/// The source of credentials can be pointed at another account under a running process.
const LIFETIME: Duration = Duration::from_mins(5);
const RETRIES: Backoff = Backoff { start: Duration::from_secs(1), max: Duration::from_mins(1) };

#[derive(Default)]
pub(super) struct Identity {
    /// Held while STS is asked, so that callers share one call.
    answer: Mutex<Answer>,
}

#[derive(Default)]
struct Answer {
    account_id: Option<String>,
    good_until: Option<Instant>,
    failures: u32,
}

impl Identity {
    /// `ask` is the call to STS. It is made only if the last answer has run out.
    pub(super) async fn account_id(
        &self,
        ask: impl Future<Output = Result<Option<String>, Error>>,
    ) -> Option<String> {
        let mut answer = self.answer.lock().await;
        if answer.good_until.is_none_or(|until| until <= Instant::now()) {
            let reply = match timeout(PATIENCE, ask).await {
                Ok(reply) => reply.map_err(|error| error.to_string()),
                Err(_) => Err(format!("no answer from STS in {PATIENCE:?}")),
            };
            let lifetime = match reply {
                Ok(id) => {
                    (answer.account_id, answer.failures) = (id, 0);
                    LIFETIME
                }
                Err(error) => {
                    if answer.failures == 0 {
                        tracing::warn!(
                            error,
                            "cannot learn the AWS account's id; going on without it"
                        );
                    }
                    let delay = RETRIES.delay(answer.failures);
                    answer.failures = answer.failures.saturating_add(1);
                    delay
                }
            };
            answer.good_until = Some(Instant::now() + lifetime);
        }
        answer.account_id.clone()
    }
}
