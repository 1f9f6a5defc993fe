//! Accounts, credentials and permissions.

use std::process::Command;

use aws_config::{BehaviorVersion, sts::AssumeRoleProvider};
use aws_credential_types::{Credentials, provider::ProvideCredentials};
use aws_simulator::{Account, Action, Switch};

use crate::support::*;

async fn describe_both(aws: &Aws, credentials: &Credentials) -> [String; 2] {
    let config = sdk_config(aws, credentials.clone());
    [
        code(aws_sdk_ec2::Client::new(&config).describe_volumes().send().await),
        code(aws_sdk_fsx::Client::new(&config).describe_file_systems().send().await),
    ]
}

#[tokio::test]
async fn an_assumed_role_acts_in_its_account_until_it_expires() {
    for (says_token, aws) in Aws::either_way(Switch::Ec2SaysExpiredToken) {
        let other = aws.account("222222222222");
        let role =
            AssumeRoleProvider::builder(other.role_arn("tenant")).session_length(15 * MINUTE);
        let role = role.configure(&sdk_config(&aws, keys(&aws))).build().await;
        let credentials = role.provide_credentials().await.unwrap();
        aws.advance(14 * MINUTE);
        assert_eq!(describe_both(&aws, &credentials).await, ["ok"; 2]);
        assert_eq!((aws.total().calls, other.total().calls), (1, 2));

        aws.advance(MINUTE);
        let expired =
            [if says_token { "ExpiredToken" } else { "RequestExpired" }, "ExpiredTokenException"];
        assert_eq!(describe_both(&aws, &credentials).await, expired);
        let fresh = role.provide_credentials().await.unwrap();
        assert_eq!(describe_both(&aws, &fresh).await, ["ok"; 2]);
        other.expire_credentials();
        assert_eq!(describe_both(&aws, &fresh).await, expired);

        aws.deny(Action::AssumeRole);
        assert!(
            format!("{:?}", role.provide_credentials().await.unwrap_err()).contains("AccessDenied")
        );
    }
}

#[tokio::test]
async fn unknown_keys_and_denied_actions_are_refused() {
    let aws = Aws::new();
    let stranger = Credentials::new("stranger", "secret", None, None, "test");
    assert_eq!(
        describe_both(&aws, &stranger).await,
        ["AuthFailure", "UnrecognizedClientException"]
    );
    aws.allow_only(&[Action::DescribeVolumes]);
    assert_eq!(describe_both(&aws, &keys(&aws)).await, ["ok", "AccessDeniedException"]);
    aws.deny(Action::DescribeVolumes);
    aws.allow(Action::DescribeFileSystems);
    assert_eq!(describe_both(&aws, &keys(&aws)).await, ["UnauthorizedOperation", "ok"]);
}

/// Runs itself again as the client, since the default chain reads the process's environment.
#[tokio::test]
async fn each_environment_leads_the_default_chain_to_its_account() {
    const AS_CLIENT: &str = "SIMULATOR_TEST_CLIENT";
    if std::env::var_os(AS_CLIENT).is_some() {
        let config = aws_config::load_defaults(BehaviorVersion::latest()).await;
        aws_sdk_ec2::Client::new(&config).describe_volumes().send().await.unwrap();
        return;
    }
    let aws = Aws::new();
    let token = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&token, "a token").unwrap();
    let [keys, pod, irsa] =
        ["200000000000", "300000000000", "400000000000"].map(|id| aws.account(id));
    for (account, env, source) in [
        (&keys, keys.env(), None),
        (&pod, pod.pod_identity_env(), Some(Action::ContainerCredentials)),
        (&irsa, irsa.web_identity_env(token.path()), Some(Action::AssumeRoleWithWebIdentity)),
    ] {
        let mut client = Command::new(std::env::current_exe().unwrap());
        client.arg("each_environment_leads_the_default_chain").env(AS_CLIENT, "1");
        let output = Account::isolate(&mut client, env).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        let called = Vec::from_iter(account.counts().into_keys());
        assert_eq!(called, Vec::from_iter([Action::DescribeVolumes].into_iter().chain(source)));
    }
}
