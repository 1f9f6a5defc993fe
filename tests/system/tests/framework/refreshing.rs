//! Bringing existing volumes up to a new revision.

use serde_json::json;
use testbed::Kind;

use crate::{backend::Step::*, fixture::*};

const REVISION: &str = "provisioner-lib/revision";

#[tokio::test]
async fn a_volume_is_refreshed_once_per_revision_and_only_success_is_recorded() {
    let scene = Scene::new().await;
    let mut replica = scene.start(&["--revision=1"]).await;
    let volume = scene.provisioned("data").await;
    scene.volume(scene.name(), "theirs", json!({"spec": {"csi": {"driver": "other"}}})).await;
    replica.stop().await;
    assert!(scene.backend.calls("refresh").is_empty());

    scene.backend.next("refresh", &[&[Fail("retry")], &[Hold]]);
    let replica = scene.start(&["--revision=2"]).await;
    scene.event(&volume, "VolumeRefreshFailed", "retry").await;
    scene.backend.holding(1).await;
    scene.crash(replica).await;
    assert_eq!(scene.bound("data").await["metadata"]["annotations"][REVISION], "1");

    let mut replica = scene.start(&["--revision=2"]).await;
    let pv = scene
        .wait_for(Kind::VOLUME, &volume, "revision 2", |pv| {
            pv["metadata"]["annotations"][REVISION] == "2"
        })
        .await;
    assert_eq!(pv["metadata"]["annotations"]["example.com/refreshed"], "yes");
    replica.stop().await;

    let _replica = scene.start(&["--revision=2"]).await;
    scene.provisioned("later").await;
    assert_eq!(scene.backend.calls("refresh").len(), 3);
}
