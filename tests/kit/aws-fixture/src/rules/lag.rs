//! Storage that describes are slow to show.

use std::time::Duration;

use serde_json::json;
use tokio::time::timeout;

use super::Fate;
use crate::{fixture::Rig, service};

#[tokio::test]
async fn storage_that_shows_late_is_removed_within_20_seconds_of_showing() {
    let rig = Rig::new().await;
    let replica = rig.run().await;
    let id = rig.order_unanswered("data", json!({}), json!({})).await;
    rig.halt(replica).await;
    service::show_from(&rig.aws, &id, Duration::MAX);
    rig.remove_claims().await;

    let flags = ["--visibility-lag=5m", "--retry-interval-start=1s", "--retry-interval-max=5m"];
    let _replica = rig.launch(&mut rig.program(&flags)).await;
    rig.event("data", "ProvisioningWaiting", "").await;
    assert_eq!(rig.deletes_of(&id), 0);
    service::show_from(&rig.aws, &id, Duration::ZERO);
    assert_eq!(timeout(Duration::from_secs(20), rig.fate(&id)).await, Ok(Fate::Deleted));
}
