//! The parts of `check --aws` that every service has.

use aws_sdk_kms::types::{KeySpec, KeyState};

use super::{Account, Action, Class};
use crate::{cloud::Quota, finding::Finding};

const DESCRIBE_KEY: Action = Action::new("DescribeKey", Quota::per_second(10, 10));

impl Account {
    /// Says who the credentials belong to, and in which region calls go.
    pub async fn probe_identity(&self) -> Finding {
        let region = self.region().unwrap_or_default();
        match self.caller().await {
            Ok(caller) => {
                let arn = caller.arn.unwrap_or_default();
                Finding::Sound(format!("calls go to {region}, as {arn}"))
            }
            // A private network may have no route to STS, and the provisioner works without it.
            Err(error) if error.class() == Class::Transient => {
                Finding::Doubt(format!("calls go to {region}, and STS cannot say as whom: {error}"))
            }
            Err(error) => {
                Finding::Fault(format!("the credentials do not work in {region}: {error}"))
            }
        }
    }

    /// Says whether a KMS key, given by id, alias or ARN, can encrypt storage.
    pub async fn probe_key(&self, key: &str) -> Finding {
        let kms = aws_sdk_kms::Client::new(self.config());
        let reply = self.call(DESCRIBE_KEY, || kms.describe_key().key_id(key).send()).await;
        match reply.map(|reply| reply.key_metadata.map(|it| (it.key_state, it.key_spec))) {
            Ok(Some((Some(state), _))) if state != KeyState::Enabled => {
                Finding::Fault(format!("the key {key} is in the state {state}"))
            }
            Ok(Some((_, Some(spec)))) if spec != KeySpec::SymmetricDefault => Finding::Fault(
                format!("the key {key} is {spec}, and storage needs a symmetric one"),
            ),
            Ok(_) => Finding::Sound(format!(
                "the key {key} is enabled; KMS does not say whether its policy lets us use it"
            )),
            Err(error) if error.code() == Some("NotFoundException") => {
                Finding::Fault(format!("the key {key} does not exist: {error}"))
            }
            Err(error) => Finding::Doubt(format!("cannot look at the key {key}: {error}")),
        }
    }
}
