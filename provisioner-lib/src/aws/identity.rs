//! Asking STS which account a set of credentials belongs to.

use std::time::Duration;

use aws_config::SdkConfig;
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use super::{Account, Action};
use crate::{backoff::Backoff, cloud::Quota};

const GET_CALLER_IDENTITY: Action = Action::new("GetCallerIdentity", Quota::per_second(5, 10));
/// Work waits for the answer, and a private network may have no route to STS at all.
const PATIENCE: Duration = Duration::from_secs(3);
/// The source of credentials can be pointed at another account under a running process.
const LIFETIME: Duration = Duration::from_mins(5);
const RETRIES: Backoff = Backoff { start: Duration::from_secs(1), max: Duration::from_mins(1) };

pub(super) struct Identity {
    client: aws_sdk_sts::Client,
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
    pub(super) fn new(config: &SdkConfig) -> Self {
        Self { client: aws_sdk_sts::Client::new(config), answer: Mutex::default() }
    }

    pub(super) async fn account_id(&self, account: &Account) -> Option<String> {
        let mut answer = self.answer.lock().await;
        if answer.good_until.is_none_or(|until| until <= Instant::now()) {
            let lifetime = match self.ask(account).await {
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

    async fn ask(&self, account: &Account) -> Result<Option<String>, String> {
        let call = account.call(GET_CALLER_IDENTITY, || self.client.get_caller_identity().send());
        let reply = timeout(PATIENCE, call)
            .await
            .map_err(|_| format!("no answer from STS in {PATIENCE:?}"))?;
        Ok(reply.map_err(|error| error.to_string())?.account)
    }
}
