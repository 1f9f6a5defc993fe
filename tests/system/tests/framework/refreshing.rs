//! Bringing existing volumes up to a new revision.

use serde_json::json;
use testbed::Kind;

use crate::{backend::Step::*, fixture::*};

const REVISION: &str = "provisioner-lib/revision";

#[tokio::test]
async fn a_volume_is_refreshed_once_per_revision_and_only_success_is_recorded() {
    let fixture = Fixture::new().await;
    let mut replica = fixture.start(&["--revision=1"]).await;
    let volume = fixture.provisioned("data").await;
    fixture.volume(fixture.name(), "theirs", json!({"spec": {"csi": {"driver": "other"}}})).await;
    replica.stop().await;
    assert!(fixture.backend.calls("refresh").is_empty());

    fixture.backend.next("refresh", &[&[Fail("retry")], &[Hold]]);
    let replica = fixture.start(&["--revision=2"]).await;
    fixture.event(&volume, "VolumeRefreshFailed", "retry").await;
    fixture.backend.holding(1).await;
    fixture.crash(replica).await;
    assert_eq!(fixture.bound("data").await["metadata"]["annotations"][REVISION], "1");

    let mut replica = fixture.start(&["--revision=2"]).await;
    let pv = fixture
        .wait_for(Kind::VOLUME, &volume, "revision 2", |pv| {
            pv["metadata"]["annotations"][REVISION] == "2"
        })
        .await;
    assert_eq!(pv["metadata"]["annotations"]["example.com/refreshed"], "yes");
    replica.stop().await;

    let _replica = fixture.start(&["--revision=2"]).await;
    fixture.provisioned("later").await;
    assert_eq!(fixture.backend.calls("refresh").len(), 3);
}
