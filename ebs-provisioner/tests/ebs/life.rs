//! A volume's whole life, with the real scheduler and no stock component.

use aws_simulator::Action;
use serde_json::{Value, json};
use testbed::Kind;

use crate::fixture::*;

#[tokio::test]
async fn a_pods_volume_is_created_attached_grown_moved_and_deleted() {
    let rig = Rig::alone().await;
    let _replica = rig.start_as_stock(&[]).await;
    rig.create(Kind::CSI_DRIVER, DRIVER, json!({"spec": {"attachRequired": true}})).await;
    let class = json!({"volumeBindingMode": "WaitForFirstConsumer", "allowVolumeExpansion": true});
    rig.class("gp3", DRIVER, class).await;
    let first = rig.worker("us-east-1b").await;
    let pv = rig.claim("data", "gp3", json!({})).await;
    rig.pod("app", "data", json!({})).await;
    let id = handle(&rig.bound("data").await).to_owned();
    rig.is_on(&id, &first).await;

    rig.patch(Kind::CLAIM, "data", json!({"spec": sized("5Gi")})).await;
    let is_the_nodes_turn = |claim: &Value| {
        claim["status"]["allocatedResourceStatuses"]["storage"] == "NodeResizePending"
    };
    rig.wait_for(Kind::CLAIM, "data", "the node's turn", is_the_nodes_turn).await;
    assert_eq!(rig.bound("data").await["spec"]["capacity"]["storage"], "5Gi");
    assert_eq!(rig.aws.volume(&id).unwrap().size_gib, 5);
    // What the kubelet writes once it has grown the file system.
    let grown = json!({"capacity": {"storage": "5Gi"}, "conditions": null, "allocatedResourceStatuses": null});
    rig.patch(Kind::CLAIM, "data/status", json!({"status": grown})).await;

    rig.worker("us-east-1a").await;
    let second = rig.worker("us-east-1b").await;
    rig.remove(Kind::POD, "app").await;
    let elsewhere =
        json!({"key": "kubernetes.io/hostname", "operator": "NotIn", "values": [first]});
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [elsewhere]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    rig.pod("moved", "data", json!({"spec": {"affinity": affinity}})).await;
    rig.is_on(&id, &second).await;

    rig.delete(Kind::POD, "moved").await;
    rig.delete(Kind::CLAIM, "data").await;
    rig.gone(Kind::VOLUME, &pv).await;
    rig.only(&[]).await;
    for (action, calls) in [
        (Action::CreateVolume, 1),
        (Action::AttachVolume, 2),
        (Action::ModifyVolume, 1),
        (Action::DetachVolume, 2),
        (Action::DeleteVolume, 1),
    ] {
        assert_eq!(rig.aws.count(action).calls, calls, "{action:?}");
    }
    assert_eq!((rig.aws.total().failed, rig.warnings().await), (0, vec![]));
    assert!(rig.list(Kind::ATTACHMENT).await.is_empty());
}
