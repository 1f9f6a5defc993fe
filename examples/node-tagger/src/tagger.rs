//! The calls to EC2. The batcher merges them and isolates bad ids; the account paces them.

use std::{sync::Arc, time::Duration};

use aws_sdk_ec2::{Client, types::Tag};
use provisioner_lib::{
    aws::{self, Account, Class, Tags, ec2},
    cloud::{Batcher, BatcherOptions, CallError},
};

use crate::fleet::{Change, Job, Outcome};

/// Pauses double from a second up to this. They have no jitter, so that retries share a batch.
const MAX_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Tagger {
    batcher: Batcher<Change, String, (), aws::Error>,
    visibility_lag: Duration,
}

impl Tagger {
    /// `tags` must not be empty.
    pub fn new(
        account: Arc<Account>,
        tags: Tags,
        batches: BatcherOptions,
        visibility_lag: Duration,
    ) -> Self {
        let client = Client::new(account.config());
        // With its value given, DeleteTags spares a tag that someone else has since changed.
        let tags: Vec<_> =
            tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build()).collect();
        let create = client.create_tags().set_tags(Some(tags.clone()));
        let delete = client.delete_tags().set_tags(Some(tags));
        let batcher = Batcher::new(batches, move |change, ids: Vec<String>| {
            let create = create.clone().set_resources(Some(ids.clone()));
            let delete = delete.clone().set_resources(Some(ids.clone()));
            let account = account.clone();
            async move {
                let outcome = match change {
                    Change::Tag => {
                        account.call(ec2::CREATE_TAGS, || create.clone().send()).await.map(drop)
                    }
                    Change::Untag => {
                        account.call(ec2::DELETE_TAGS, || delete.clone().send()).await.map(drop)
                    }
                };
                outcome.map_err(|error| error.blame(&ids))
            }
        });
        Self { batcher, visibility_lag }
    }

    /// Makes one attempt, after the pause that earlier failures call for.
    pub async fn run(self, job: Job) -> Outcome {
        let Job { instance, change, failures, node_created } = &job;
        if let Some(doublings) = failures.checked_sub(1) {
            tokio::time::sleep(Duration::from_secs(2u64.saturating_pow(doublings)).min(MAX_PAUSE))
                .await;
        }
        let young = node_created.elapsed().unwrap_or_default() < self.visibility_lag;
        match self.batcher.submit(*change, instance.clone()).await {
            Ok(()) => tracing::info!(instance, ?change, "done"),
            Err(CallError::Rejected(error)) if !(young && error.class() == Class::NotFound) => {
                tracing::warn!(instance, ?change, %error, "giving up");
            }
            Err(error) => {
                tracing::warn!(instance, ?change, %error, "will try again");
                return Outcome::Retry(job);
            }
        }
        Outcome::Settled(job)
    }
}
