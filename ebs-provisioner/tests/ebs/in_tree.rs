//! Classes, PVs and inline volumes of `kubernetes.io/aws-ebs`.

use aws_simulator::Volume;
use serde_json::{Value, json};
use testbed::{Kind, until};

use crate::fixture::*;

const PLUGIN: &str = "kubernetes.io/aws-ebs";

async fn volume_of(rig: &Rig, claim: &str) -> (Value, Volume) {
    let pv = rig.bound(claim).await;
    let volume = rig.aws.volume(pv["spec"]["awsElasticBlockStore"]["volumeID"].as_str().unwrap());
    (pv, volume.unwrap())
}

#[tokio::test]
async fn in_tree_volumes_are_served_from_creation_to_deletion() {
    let rig = Rig::alone().await;
    let _replica = rig.start_as_stock(&[]).await;
    let node = rig.worker("us-east-1a").await;
    // The kubelet's word that it has handed the plugin's volumes to the CSI driver.
    let migrated = json!({"storage.alpha.kubernetes.io/migrated-plugins": PLUGIN});
    rig.patch(Kind::CSI_NODE, &node, json!({"metadata": {"annotations": migrated}})).await;
    tokio::join!(
        the_gp2_class_of_eks(&rig, &node),
        an_old_pv(&rig, &node),
        an_inline_volume(&rig, &node),
        the_plugins_own_parameters(&rig),
        an_attributes_class_is_refused_before_anything_is_made(&rig),
    );
}

async fn the_gp2_class_of_eks(rig: &Rig, node: &str) {
    let parameters = json!({"type": "gp2", "fsType": "ext4"});
    let class = json!({"parameters": parameters, "volumeBindingMode": "WaitForFirstConsumer"});
    rig.class("gp2", PLUGIN, class).await;
    let name = rig.claim("data", "gp2", json!({})).await;
    rig.pod("app", "data", json!({})).await;
    let (pv, volume) = volume_of(rig, "data").await;
    let place = json!({ZONE: "us-east-1a", "topology.kubernetes.io/region": "us-east-1"});
    assert_eq!((&affinity(&pv), &pv["metadata"]["labels"]), (&place, &place));
    assert_eq!(
        pv["spec"]["awsElasticBlockStore"],
        json!({"volumeID": volume.id, "fsType": "ext4"})
    );
    assert_eq!(pv["metadata"]["annotations"]["pv.kubernetes.io/provisioned-by"], PLUGIN);
    assert_eq!(volume.volume_type, "gp2");
    rig.is_on(&volume.id, node).await;
    delete_all(rig, "app", "data", &name, &volume.id).await;
}

async fn an_old_pv(rig: &Rig, node: &str) {
    let id = rig.aws.add_volume(Volume::default());
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "persistentVolumeReclaimPolicy": "Delete",
        "awsElasticBlockStore": {"volumeID": format!("aws://us-east-1a/{id}")},
    });
    let metadata = json!({"annotations": {"pv.kubernetes.io/provisioned-by": PLUGIN}});
    rig.create(Kind::VOLUME, "old", json!({"metadata": metadata, "spec": spec})).await;
    rig.claim("old", "", json!({"spec": {"volumeName": "old"}})).await;
    rig.bound("old").await;
    rig.pod("old", "old", json!({})).await;
    rig.is_on(&id, node).await;
    delete_all(rig, "old", "old", "old", &id).await;
}

async fn delete_all(rig: &Rig, pod: &str, claim: &str, pv: &str, volume: &str) {
    rig.delete(Kind::POD, pod).await;
    rig.delete(Kind::CLAIM, claim).await;
    rig.gone(Kind::VOLUME, pv).await;
    until("the volume to go", async || rig.aws.volume(volume).is_none()).await;
}

async fn an_inline_volume(rig: &Rig, node: &str) {
    let id = rig.aws.add_volume(Volume::default());
    let volumes = json!([{"name": "data", "awsElasticBlockStore": {"volumeID": id}}]);
    rig.pod("inline", "", json!({"spec": {"volumes": volumes}})).await;
    rig.is_on(&id, node).await;
    rig.delete(Kind::POD, "inline").await;
    until("the detach", async || rig.attachments(&id).is_empty()).await;
}

async fn an_attributes_class_is_refused_before_anything_is_made(rig: &Rig) {
    let class = json!({"driverName": DRIVER, "parameters": {"type": "gp3"}});
    rig.create(Kind::ATTRIBUTES_CLASS, "fast", class).await;
    rig.class("plain", PLUGIN, confined_to(ZONE, "us-east-1a")).await;
    let spec = json!({"spec": {"volumeAttributesClassName": "fast"}});
    let pv = rig.claim("tuned", "plain", spec).await;
    rig.event("tuned", FAILED, "volumeAttributesClassName").await;
    assert!(rig.aws.volumes_ever().iter().all(|it| it.tag("CSIVolumeName") != Some(&pv)));
}

async fn the_plugins_own_parameters(rig: &Rig) {
    let parameters = json!({"type": "io1", "iopsPerGB": "10", "zones": "us-east-1c, us-east-1d"});
    rig.class("zones", PLUGIN, json!({"parameters": parameters})).await;
    let mut zones = Vec::new();
    for claim in ["data-db-0", "data-db-1"] {
        rig.claim(claim, "zones", json!({"spec": sized("4Gi")})).await;
        let (_, volume) = volume_of(rig, claim).await;
        assert_eq!(volume.iops, Some(100));
        zones.push(volume.zone);
    }
    zones.sort();
    assert_eq!(zones, ["us-east-1c", "us-east-1d"]);

    let mut beta = confined_to("failure-domain.beta.kubernetes.io/zone", "us-east-1b");
    rig.class("beta", PLUGIN, beta.clone()).await;
    rig.claim("beta", "beta", json!({})).await;
    assert_eq!(volume_of(rig, "beta").await.1.zone, "us-east-1b");

    beta["parameters"] = json!({"zone": "us-east-1b"});
    rig.class("both", PLUGIN, beta).await;
    rig.claim("both", "both", json!({})).await;
    rig.event("both", FAILED, "keep one").await;

    let late =
        json!({"parameters": {"zone": "us-east-1b"}, "volumeBindingMode": "WaitForFirstConsumer"});
    rig.class("late", PLUGIN, late).await;
    rig.claim("late", "late", json!({})).await;
    rig.pod("late", "late", json!({})).await;
    rig.event("late", FAILED, "is in us-east-1a, outside").await;
}
