//! Credentials, policies and other accounts.

use aws_simulator::{Action, Stage};
use serde_json::json;
use testbed::{Kind, until};

use crate::fixture::*;

#[tokio::test]
async fn credentials_that_expire_under_a_running_waiter_are_replaced() {
    both_ways(async |fixture| {
        let token = fixture.folder().join("token");
        std::fs::write(&token, "token").unwrap();
        for (claim, env) in [
            ("irsa", fixture.aws.web_identity_env(&token)),
            ("pod", fixture.aws.pod_identity_env()),
        ] {
            let mut replica = fixture
                .launch(fixture.command_with(env).args(["--provisioner-name", fixture.name()]))
                .await;
            fixture.aws.hold(Stage::Creating);
            fixture.created_for(&fixture.ask_plainly(claim).await).await;
            fixture.more_calls(Action::DescribeVolumes, 1).await;
            fixture.aws.expire_credentials();
            fixture.more_calls(Action::DescribeVolumes, 20).await;
            fixture.aws.release(Stage::Creating);
            assert_eq!(fixture.warnings().await, [""; 0]);
            fixture.volume_of(claim).await;
            replica.stop().await;
        }
        assert_eq!(fixture.aws.count(Action::DescribeVolumes).failed, 2);
    })
    .await;
}

#[tokio::test]
async fn a_missing_permission_is_named_and_the_claim_binds_once_it_is_granted() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    let actions = [Action::CreateVolume, Action::DescribeVolumes];
    actions.into_iter().for_each(|action| fixture.aws.deny(action));
    fixture.ask_plainly("data").await;
    for action in actions {
        fixture.event("data", FAILED, &format!("{action:?}: UnauthorizedOperation")).await;
        fixture.aws.allow(action);
    }
    let volume = fixture.volume_of("data").await;
    assert_eq!(fixture.aws.volumes_ever(), [volume]);
}

#[tokio::test]
async fn a_class_with_a_secret_uses_that_account_even_once_the_class_is_gone() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[]).await;
    fixture.aws.allow(Action::AssumeRole);
    let other = fixture.aws.account("222222222222");
    fixture
        .create(Kind::SECRET, "blue", json!({"stringData": {"roleArn": other.role_arn("volumes")}}))
        .await;
    let parameters = json!({
        "csi.storage.k8s.io/provisioner-secret-name": "blue",
        "csi.storage.k8s.io/provisioner-secret-namespace": fixture.name(),
    });
    fixture.ask("blue", parameters, json!({})).await;
    fixture.ask_plainly("own").await;
    let own = fixture.volume_of("own").await;
    assert!(other.volume(handle(&fixture.bound("blue").await)).is_some());

    fixture.remove(Kind::CLASS, &fixture.unique("blue")).await;
    fixture.delete(Kind::CLAIM, "blue").await;
    until("the other account's volume to go", async || other.volumes().is_empty()).await;
    assert_eq!(fixture.aws.volumes_ever(), [own]);
}
