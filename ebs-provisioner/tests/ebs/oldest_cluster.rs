//! The oldest release of Kubernetes that is supported, by emulation.

use serde_json::{Value, json};
use testbed::{ControlPlane, Kind, Sandbox};

use crate::{commands::run, fixture::*};

#[tokio::test]
async fn a_claim_lives_its_whole_life_with_beta_attribute_classes() {
    let plane = ControlPlane::emulating("1.31").await.unwrap();
    let fixture = Fixture::on(Sandbox::on(plane).await, config());
    let beta = Kind::BETA_ATTRIBUTES_CLASS;
    for iops in ["3500", "4000"] {
        let class = json!({"driverName": DRIVER, "parameters": {"iops": iops}});
        assert!(fixture.try_create(Kind::ATTRIBUTES_CLASS, iops, class.clone()).await.is_err());
        fixture.create(beta, iops, class).await;
    }
    let class = json!({"volumeBindingMode": "WaitForFirstConsumer", "allowVolumeExpansion": true});
    fixture.class("gp3", DRIVER, class).await;
    let (status, output) = run(&fixture, &["check", "--cluster"], "");
    assert!(status == 0 && output.contains("4000 IOPS"), "{output}");

    let _replica = fixture.start_as_stock(&[]).await;
    let node = fixture.worker("us-east-1b").await;
    let spec =
        json!({"volumeAttributesClassName": "3500", "resources": sized("10Gi")["resources"]});
    let pv = fixture.claim("data", "gp3", json!({"spec": spec})).await;
    fixture.pod("app", "data", json!({})).await;
    let id = handle(&fixture.bound("data").await).to_owned();
    assert_eq!(fixture.aws.volume(&id).unwrap().iops, Some(3500));
    fixture.is_on(&id, &node).await;

    let spec =
        json!({"volumeAttributesClassName": "4000", "resources": sized("20Gi")["resources"]});
    fixture.patch(Kind::CLAIM, "data", json!({"spec": spec})).await;
    let is_the_nodes_turn = |claim: &Value| {
        claim["status"]["currentVolumeAttributesClassName"] == "4000"
            && claim["status"]["conditions"].to_string().contains("FileSystemResizePending")
    };
    fixture.wait_for(Kind::CLAIM, "data", "the node's turn", is_the_nodes_turn).await;
    let volume = fixture.aws.volume(&id).unwrap();
    assert_eq!((volume.size_gib, volume.iops), (20, Some(4000)));

    fixture.remove(Kind::POD, "app").await;
    fixture.delete(Kind::CLAIM, "data").await;
    fixture.gone(Kind::VOLUME, &pv).await;
    fixture.only(&[]).await;
}
