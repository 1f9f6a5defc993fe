//! What a replica waits for before it works.

use aws_simulator::Action;
use testbed::{Kind, Link, Proxy, Replica, http_get, until};

use crate::fixture::*;

async fn is_not_ready(replica: &Replica, words: &str) {
    let says_so = |(status, page): (u16, String)| status == 503 && page.contains(words);
    until(words, async || http_get(replica.port(), "/readyz").await.is_ok_and(says_so)).await;
    assert_eq!(http_get(replica.port(), "/healthz").await.unwrap().0, 200);
}

#[tokio::test]
async fn it_neither_leads_nor_is_ready_until_aws_has_answered_once() {
    let fixture = Fixture::new().await;
    let system = fixture.within("kube-system");
    let mut env = fixture.aws.env();
    env.retain(|(name, _)| !name.contains("ACCESS_KEY"));
    let keyless =
        fixture.spawn(fixture.command_with(env).args(["--provisioner-name", fixture.name()]));
    is_not_ready(&keyless, "credentials").await;

    let actions = [Action::DescribeAvailabilityZones, Action::DescribeVolumes];
    actions.into_iter().for_each(|action| fixture.aws.deny(action));
    let replica = fixture.spawn(&mut fixture.command(&[]));
    fixture.ask_plainly("data").await;
    is_not_ready(&replica, "UnauthorizedOperation").await;
    replica.logged("taking no Lease").await;
    let port = format!("--metrics-port={}", replica.port());
    let (_, output) =
        crate::commands::run(&fixture, &["status", &port, "--metrics-address=::"], "");
    assert!(output.contains("not ready") && output.contains("UnauthorizedOperation"), "{output}");
    assert_eq!(system.get(Kind::LEASE, fixture.name()).await, None);

    // A policy without the zones' describe worked before there was this check.
    fixture.aws.allow(Action::DescribeVolumes);
    fixture.bound("data").await;

    actions.into_iter().for_each(|action| fixture.aws.deny(action));
    fixture.ask_plainly("later").await;
    fixture.event("later", FAILED, "").await;
    assert_eq!(http_get(replica.port(), "/readyz").await.unwrap().0, 200);
}

#[tokio::test]
async fn it_waits_a_while_for_the_api_server() {
    let fixture = Fixture::new().await;
    let proxy = Proxy::start(fixture.plane().port()).await;
    proxy.set(Link::Down);
    let kubeconfig = format!("--kubeconfig={}", fixture.kubeconfig(proxy.port(), None).display());
    let patient = fixture.spawn(&mut fixture.command(&[&kubeconfig]));
    let mut hasty =
        fixture.spawn(&mut fixture.command(&[&kubeconfig, "--kube-api-startup-wait=1s"]));
    assert!(!hasty.ended().await.success());
    is_not_ready(&patient, "API server").await;

    proxy.set(Link::Up);
    fixture.ask_plainly("data").await;
    fixture.bound("data").await;
}

#[tokio::test]
async fn a_proxy_that_cannot_be_read_is_not_passed_over() {
    let fixture = Fixture::new().await;
    let proxy = "http://user:hunter2@127.0.0.1:1 ";
    let mut replica = fixture.spawn(fixture.command(&[]).env("HTTP_PROXY", proxy));
    assert!(!replica.ended().await.success());
    assert!(replica.log().contains("HTTP_PROXY") && !replica.log().contains("hunter2"));
}

#[tokio::test]
async fn aws_ca_bundle_says_which_servers_to_trust() {
    let fixture = Fixture::new().await;
    // Any server with a private certificate will do to see whether the handshake passes.
    let endpoint = format!("--ec2-endpoint=https://127.0.0.1:{}", fixture.plane().port());
    let mut stranger = fixture.command(&[&endpoint]);
    is_not_ready(&fixture.spawn(&mut stranger), "certificate").await;

    let with_bundle = |file: &str| {
        let bundle = fixture.plane().folder().join(file);
        fixture.spawn(fixture.command(&[&endpoint]).env("AWS_CA_BUNDLE", bundle))
    };
    is_not_ready(&with_bundle("server.crt"), "HTTP status 40").await;
    for unusable in ["absent.pem", "accounts.pub"] {
        let mut replica = with_bundle(unusable);
        assert!(!replica.ended().await.success() && replica.log().contains("AWS_CA_BUNDLE"));
    }
}
