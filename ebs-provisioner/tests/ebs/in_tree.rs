//! Classes, PVs and inline volumes of `kubernetes.io/aws-ebs`.

use aws_simulator::Volume;
use serde_json::{Value, json};
use testbed::{Kind, until};

use crate::fixture::*;

const PLUGIN: &str = "kubernetes.io/aws-ebs";

async fn volume_of(fixture: &Fixture, claim: &str) -> (Value, Volume) {
    let pv = fixture.bound(claim).await;
    let volume =
        fixture.aws.volume(pv["spec"]["awsElasticBlockStore"]["volumeID"].as_str().unwrap());
    (pv, volume.unwrap())
}

#[tokio::test]
async fn in_tree_volumes_are_served_from_creation_to_deletion() {
    let fixture = Fixture::alone().await;
    let _replica = fixture.start_as_stock(&[]).await;
    let node = fixture.worker("us-east-1a").await;
    // The kubelet's word that it has handed the plugin's volumes to the CSI driver.
    let migrated = json!({"storage.alpha.kubernetes.io/migrated-plugins": PLUGIN});
    fixture.patch(Kind::CSI_NODE, &node, json!({"metadata": {"annotations": migrated}})).await;
    tokio::join!(
        the_gp2_class_of_eks(&fixture, &node),
        an_old_pv(&fixture, &node),
        an_inline_volume(&fixture, &node),
        the_plugins_own_parameters(&fixture),
        an_attributes_class_is_refused_before_anything_is_made(&fixture),
    );
}

async fn the_gp2_class_of_eks(fixture: &Fixture, node: &str) {
    let parameters = json!({"type": "gp2", "fsType": "ext4"});
    let class = json!({"parameters": parameters, "volumeBindingMode": "WaitForFirstConsumer"});
    fixture.class("gp2", PLUGIN, class).await;
    let name = fixture.claim("data", "gp2", json!({})).await;
    fixture.pod("app", "data", json!({})).await;
    let (pv, volume) = volume_of(fixture, "data").await;
    let place = json!({ZONE: "us-east-1a", "topology.kubernetes.io/region": "us-east-1"});
    assert_eq!((&affinity(&pv), &pv["metadata"]["labels"]), (&place, &place));
    assert_eq!(
        pv["spec"]["awsElasticBlockStore"],
        json!({"volumeID": volume.id, "fsType": "ext4"})
    );
    assert_eq!(pv["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"], PLUGIN);
    assert_eq!(volume.volume_type, "gp2");
    fixture.is_on(&volume.id, node).await;
    delete_all(fixture, "app", "data", &name, &volume.id).await;
}

async fn an_old_pv(fixture: &Fixture, node: &str) {
    let id = fixture.aws.add_volume(Volume::default());
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "persistentVolumeReclaimPolicy": "Delete",
        "awsElasticBlockStore": {"volumeID": format!("aws://us-east-1a/{id}")},
    });
    let metadata = json!({"annotations": {"pv.kubernetes.io/provisioned-by": PLUGIN}});
    fixture.create(Kind::VOLUME, "old", json!({"metadata": metadata, "spec": spec})).await;
    fixture.claim("old", "", json!({"spec": {"volumeName": "old"}})).await;
    fixture.bound("old").await;
    fixture.pod("old", "old", json!({})).await;
    fixture.is_on(&id, node).await;
    delete_all(fixture, "old", "old", "old", &id).await;
}

async fn delete_all(fixture: &Fixture, pod: &str, claim: &str, pv: &str, volume: &str) {
    fixture.delete(Kind::POD, pod).await;
    fixture.delete(Kind::CLAIM, claim).await;
    fixture.gone(Kind::VOLUME, pv).await;
    until("the volume to go", async || fixture.aws.volume(volume).is_none()).await;
}

async fn an_inline_volume(fixture: &Fixture, node: &str) {
    let id = fixture.aws.add_volume(Volume::default());
    let volumes = json!([{"name": "data", "awsElasticBlockStore": {"volumeID": id}}]);
    fixture.pod("inline", "", json!({"spec": {"volumes": volumes}})).await;
    fixture.is_on(&id, node).await;
    fixture.delete(Kind::POD, "inline").await;
    until("the detach", async || fixture.attachments(&id).is_empty()).await;
}

async fn an_attributes_class_is_refused_before_anything_is_made(fixture: &Fixture) {
    let class = json!({"driverName": DRIVER, "parameters": {"type": "gp3"}});
    fixture.create(Kind::ATTRIBUTES_CLASS, "fast", class).await;
    fixture.class("plain", PLUGIN, confined_to(ZONE, "us-east-1a")).await;
    let spec = json!({"spec": {"volumeAttributesClassName": "fast"}});
    let pv = fixture.claim("tuned", "plain", spec).await;
    fixture.event("tuned", FAILED, "volumeAttributesClassName").await;
    assert!(fixture.aws.volumes_ever().iter().all(|it| it.tag("CSIVolumeName") != Some(&pv)));
}

async fn the_plugins_own_parameters(fixture: &Fixture) {
    let parameters = json!({"type": "io1", "iopsPerGB": "10", "zones": "us-east-1c, us-east-1d"});
    fixture.class("zones", PLUGIN, json!({"parameters": parameters})).await;
    let mut zones = Vec::new();
    for claim in ["data-db-0", "data-db-1"] {
        fixture.claim(claim, "zones", json!({"spec": sized("4Gi")})).await;
        let (_, volume) = volume_of(fixture, claim).await;
        assert_eq!(volume.iops, Some(100));
        zones.push(volume.zone);
    }
    zones.sort();
    assert_eq!(zones, ["us-east-1c", "us-east-1d"]);

    let mut beta = confined_to("failure-domain.beta.kubernetes.io/zone", "us-east-1b");
    fixture.class("beta", PLUGIN, beta.clone()).await;
    fixture.claim("beta", "beta", json!({})).await;
    assert_eq!(volume_of(fixture, "beta").await.1.zone, "us-east-1b");

    beta["parameters"] = json!({"zone": "us-east-1b"});
    fixture.class("both", PLUGIN, beta).await;
    fixture.claim("both", "both", json!({})).await;
    fixture.event("both", FAILED, "keep one").await;

    let late =
        json!({"parameters": {"zone": "us-east-1b"}, "volumeBindingMode": "WaitForFirstConsumer"});
    fixture.class("late", PLUGIN, late).await;
    fixture.claim("late", "late", json!({})).await;
    fixture.pod("late", "late", json!({})).await;
    fixture.event("late", FAILED, "is in us-east-1a, outside").await;
}
