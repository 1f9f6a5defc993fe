//! Credentials, policies and other accounts.

use aws_simulator::{Action, Stage};
use serde_json::json;
use testbed::{Kind, until};

use crate::fixture::*;

#[tokio::test]
async fn credentials_that_expire_under_a_running_waiter_are_replaced() {
    both_ways(async |rig| {
        let token = rig.folder().join("token");
        std::fs::write(&token, "token").unwrap();
        for (claim, env) in
            [("irsa", rig.aws.web_identity_env(&token)), ("pod", rig.aws.pod_identity_env())]
        {
            let mut replica =
                rig.launch(rig.command(env).args(["--provisioner-name", rig.name()])).await;
            rig.aws.hold(Stage::Creating);
            rig.created_for(&rig.ask_plainly(claim).await).await;
            rig.more_calls(Action::DescribeVolumes, 1).await;
            rig.aws.expire_credentials();
            rig.more_calls(Action::DescribeVolumes, 20).await;
            rig.aws.release(Stage::Creating);
            assert_eq!(rig.warnings().await, [""; 0]);
            rig.volume_of(claim).await;
            replica.stop().await;
        }
        assert_eq!(rig.aws.count(Action::DescribeVolumes).failed, 2);
    })
    .await;
}

#[tokio::test]
async fn a_missing_permission_is_named_and_the_claim_binds_once_it_is_granted() {
    let rig = Rig::new().await;
    let _replica = rig.start(&[]).await;
    let actions = [Action::CreateVolume, Action::DescribeVolumes];
    actions.into_iter().for_each(|action| rig.aws.deny(action));
    rig.ask_plainly("data").await;
    for action in actions {
        rig.event("data", FAILED, &format!("{action:?}: UnauthorizedOperation")).await;
        rig.aws.allow(action);
    }
    let volume = rig.volume_of("data").await;
    assert_eq!(rig.aws.volumes_ever(), [volume]);
}

#[tokio::test]
async fn a_class_with_a_secret_uses_that_account_even_once_the_class_is_gone() {
    let rig = Rig::new().await;
    let _replica = rig.start(&[]).await;
    rig.aws.allow(Action::AssumeRole);
    let other = rig.aws.account("222222222222");
    rig.create(Kind::SECRET, "blue", json!({"stringData": {"roleArn": other.role_arn("volumes")}}))
        .await;
    let parameters = json!({
        "csi.storage.k8s.io/provisioner-secret-name": "blue",
        "csi.storage.k8s.io/provisioner-secret-namespace": rig.name(),
    });
    rig.ask("blue", parameters, json!({})).await;
    rig.ask_plainly("own").await;
    let own = rig.volume_of("own").await;
    assert!(other.volume(handle(&rig.bound("blue").await)).is_some());

    rig.remove(Kind::CLASS, &rig.unique("blue")).await;
    rig.delete(Kind::CLAIM, "blue").await;
    until("the other account's volume to go", async || other.volumes().is_empty()).await;
    assert_eq!(rig.aws.volumes_ever(), [own]);
}
