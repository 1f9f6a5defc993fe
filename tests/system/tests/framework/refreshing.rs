//! Bringing existing volumes up to a new revision.

use serde_json::{Value, json};
use testbed::Kind;

use crate::{
    attaching::{ABLE, attached, pv, register, request},
    backend::Step::*,
    fixture::*,
};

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

#[tokio::test]
async fn a_refresh_gives_way_to_an_attach_and_is_tried_again() {
    let fixture = Fixture::new().await;
    let mut replica = fixture.start(&["--revision=1"]).await;
    let volume = fixture.provisioned("data").await;
    replica.stop().await;

    fixture.backend.next("refresh", &[&[Hold]]);
    let _replica = fixture.start(&["--revision=2", ABLE]).await;
    fixture.backend.holding(1).await;
    register(&fixture, "a").await;
    attached(&fixture, &request(&fixture, "a", pv(&volume)).await).await;
    fixture.backend.holding(0).await;

    let is_refreshed = |pv: &Value| pv["metadata"]["annotations"][REVISION] == "2";
    fixture.wait_for(Kind::VOLUME, &volume, "revision 2", is_refreshed).await;
    let events = fixture.events(&volume).await;
    assert!(events.iter().all(|event| event["type"] == "Normal"), "{events:?}");
}
