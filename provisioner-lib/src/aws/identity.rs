//! Remembering which account a set of credentials belongs to.

use std::time::Duration;

use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{Error, signing_key::NotingCache};
use crate::backoff::Backoff;

/// Work waits for the answer, and a private network may have no route to STS at all.
const PATIENCE: Duration = Duration::from_secs(3);
/// Only a call refreshes the credentials, and work that waits for another account makes none.
const LIFETIME: Duration = Duration::from_mins(5);
const RETRIES: Backoff = Backoff { start: Duration::from_secs(1), max: Duration::from_mins(1) };

pub(super) struct Identity {
    all_calls: NotingCache,
    /// Another call may refresh the credentials while STS is answering for the old ones.
    sts_calls: NotingCache,
    /// Held while STS is asked, so that callers share one call.
    answer: Mutex<Answer>,
}

#[derive(Default)]
struct Answer {
    /// The access key that it holds for. The next one may be another account's.
    key: Option<String>,
    account_id: Option<String>,
    good_until: Option<Instant>,
    failures: u32,
}

impl Identity {
    pub(super) fn new(all_calls: NotingCache, sts_calls: NotingCache) -> Self {
        Self { all_calls, sts_calls, answer: Mutex::default() }
    }

    /// `ask` is the call to STS. It is made only if the last answer has run out, or is for another
    /// key than the latest call's.
    pub(super) async fn account_id(
        &self,
        ask: impl Future<Output = Result<Option<String>, Error>>,
    ) -> Option<String> {
        let mut answer = self.answer.lock().await;
        let has_run_out = answer.good_until.is_none_or(|until| until <= Instant::now());
        if has_run_out || answer.key != self.all_calls.last_key() {
            let reply = match timeout(PATIENCE, ask).await {
                Ok(reply) => reply.map_err(|error| error.to_string()),
                Err(_) => Err(format!("no answer from STS in {PATIENCE:?}")),
            };
            let lifetime = match reply {
                Ok(id) => {
                    (answer.account_id, answer.failures) = (id, 0);
                    answer.key = self.sts_calls.last_key();
                    LIFETIME
                }
                Err(error) => {
                    let key = self.all_calls.last_key();
                    if key != answer.key {
                        (answer.key, answer.account_id) = (key, None);
                    }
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
