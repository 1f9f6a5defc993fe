//! A volume's whole life, with the real scheduler and no stock component.

use aws_simulator::Action;
use serde_json::{Value, json};
use testbed::Kind;

use crate::fixture::*;

#[tokio::test]
async fn a_pods_volume_is_created_attached_grown_moved_and_deleted() {
    let fixture = Fixture::alone().await;
    let _replica = fixture.start_as_stock(&[]).await;
    fixture.create(Kind::CSI_DRIVER, DRIVER, json!({"spec": {"attachRequired": true}})).await;
    let class = json!({"volumeBindingMode": "WaitForFirstConsumer", "allowVolumeExpansion": true});
    fixture.class("gp3", DRIVER, class).await;
    let first = fixture.worker("us-east-1b").await;
    let pv = fixture.claim("data", "gp3", json!({})).await;
    fixture.pod("app", "data", json!({})).await;
    let id = handle(&fixture.bound("data").await).to_owned();
    fixture.is_on(&id, &first).await;

    fixture.patch(Kind::CLAIM, "data", json!({"spec": sized("5Gi")})).await;
    let is_the_nodes_turn = |claim: &Value| {
        claim["status"]["allocatedResourceStatuses"]["storage"] == "NodeResizePending"
    };
    fixture.wait_for(Kind::CLAIM, "data", "the node's turn", is_the_nodes_turn).await;
    assert_eq!(fixture.bound("data").await["spec"]["capacity"]["storage"], "5Gi");
    assert_eq!(fixture.aws.volume(&id).unwrap().size_gib, 5);
    // What the kubelet writes once it has grown the file system.
    let grown = json!({"capacity": {"storage": "5Gi"}, "conditions": null, "allocatedResourceStatuses": null});
    fixture.patch(Kind::CLAIM, "data/status", json!({"status": grown})).await;

    fixture.worker("us-east-1a").await;
    let second = fixture.worker("us-east-1b").await;
    fixture.remove(Kind::POD, "app").await;
    let elsewhere =
        json!({"key": "kubernetes.io/hostname", "operator": "NotIn", "values": [first]});
    let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [elsewhere]}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}});
    fixture.pod("moved", "data", json!({"spec": {"affinity": affinity}})).await;
    fixture.is_on(&id, &second).await;

    fixture.delete(Kind::POD, "moved").await;
    fixture.delete(Kind::CLAIM, "data").await;
    fixture.gone(Kind::VOLUME, &pv).await;
    fixture.only(&[]).await;
    for (action, calls) in [
        (Action::CreateVolume, 1),
        (Action::AttachVolume, 2),
        (Action::ModifyVolume, 1),
        (Action::DetachVolume, 2),
        (Action::DeleteVolume, 1),
    ] {
        assert_eq!(fixture.aws.count(action).calls, calls, "{action:?}");
    }
    assert_eq!((fixture.aws.total().failed, fixture.warnings().await), (0, vec![]));
    assert!(fixture.list(Kind::ATTACHMENT).await.is_empty());
}
