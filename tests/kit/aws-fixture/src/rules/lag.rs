//! Storage that describes are slow to show.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use super::Fate;
use crate::{AwsFixture, Service};

pub async fn storage_that_shows_late_is_removed_within_20_seconds_of_showing<S: Service>() {
    let fixture = AwsFixture::<S>::new().await;
    let replica = fixture.run().await;
    let id = fixture.order_unanswered("data", json!({}), json!({})).await;
    fixture.crash(replica).await;
    S::show_from(&fixture.aws, &id, Duration::MAX);
    fixture.remove_claims().await;

    let flags = ["--visibility-lag=5m", "--retry-interval-start=1s", "--retry-interval-max=5m"];
    let _replica = fixture.start(&flags).await;
    fixture.event("data", "ProvisioningWaiting", "").await;
    assert_eq!(fixture.deletes_of(&id), 0);
    S::show_from(&fixture.aws, &id, Duration::ZERO);
    assert_eq!(timeout(Duration::from_secs(20), fixture.fate(&id)).await, Ok(Fate::Deleted));
}
