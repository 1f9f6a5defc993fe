//! Injected faults, and the log of requests.

use std::time::Instant;

use aws_simulator::{Action, Fault, Rate};

use crate::support::*;

#[tokio::test]
async fn each_fault_has_its_reply_and_its_effect() {
    for (fault, expected, made) in [
        (Fault::lose_reply(), "no reply", 1),
        (Fault::lose_request(), "no reply", 0),
        (Fault::error("Unavailable", "Try later."), "Unavailable", 0),
        (Fault::error_after_effect("InternalError", "Oops."), "InternalError", 1),
        (Fault::throttle(), "RequestLimitExceeded", 0),
    ] {
        let aws = Aws::new();
        aws.inject(Action::CreateVolume, fault.times(1));
        let request = aws.create_volume().client_token("t");
        assert_eq!(code(request.clone().send().await), expected);
        assert_eq!(aws.volumes().len(), made);
        request.send().await.unwrap();
        assert_eq!(aws.volumes().len(), 1);
    }
}

#[tokio::test]
async fn a_fault_hits_only_the_calls_that_it_names() {
    let aws = Aws::new();
    let fault =
        aws.inject(Action::CreateVolume, Fault::error("Boom", "").mentioning("13").after(1));
    aws.set_rate(Action::CreateVolume, Rate::new(4, 1.0));
    let mut codes = Vec::new();
    for size in [13, 12, 13, 13, 13] {
        codes.push(code(aws.create_volume().size(size).send().await));
    }
    assert_eq!(codes, ["ok", "ok", "Boom", "Boom", "RequestLimitExceeded"]);
    assert_eq!(fault.hits(), 2);
    fault.clear();
    aws.advance(SECOND);
    aws.create_volume().size(13).send().await.unwrap();
}

#[tokio::test]
async fn a_held_reply_comes_after_its_effect() {
    let aws = Aws::new();
    let fault = aws.inject(Action::CreateVolume, Fault::hold_reply().times(1));
    let held = tokio::spawn(aws.create_volume().send());
    until(|| fault.hits() == 1).await;
    assert_eq!(aws.volumes().len(), 1);
    aws.create_volume().send().await.unwrap();
    assert!(!held.is_finished());
    aws.clear_faults();
    assert_eq!(code(held.await.unwrap()), "ok");
}

#[tokio::test]
async fn a_held_request_takes_effect_after_its_caller_has_gone() {
    let aws = Aws::new();
    let fault = aws.inject(Action::CreateVolume, Fault::hold_request());
    let held = tokio::spawn(aws.create_volume().send());
    until(|| fault.hits() == 1).await;
    held.abort();
    assert!(held.await.unwrap_err().is_cancelled());
    assert_eq!(aws.ec2.describe_volumes().send().await.unwrap().volumes(), []);
    assert_eq!(aws.volumes(), []);
    fault.clear();
    until(|| aws.volumes().len() == 1).await;
}

#[tokio::test]
async fn a_delayed_reply_comes_no_sooner() {
    let aws = Aws::new();
    aws.inject(Action::DescribeVolumes, Fault::delay_reply(SECOND));
    let sent = Instant::now();
    aws.ec2.describe_volumes().send().await.unwrap();
    assert!(sent.elapsed() >= SECOND);
}

#[tokio::test]
async fn a_later_page_can_fail() {
    let aws = Aws::new();
    aws.add_file_systems(60);
    aws.inject(
        Action::DescribeFileSystems,
        Fault::error("InternalServerError", "Oops.").on_later_pages(),
    );
    let token = aws.fsx.describe_file_systems().send().await.unwrap().next_token;
    let second = aws.fsx.describe_file_systems().set_next_token(token).send().await;
    assert!(second.unwrap_err().into_service_error().is_internal_server_error());
}

#[tokio::test]
async fn the_log_has_parameters_times_and_outcomes() {
    let aws = Aws::new();
    aws.create_volume().tag_specifications(volume_tags([tag("a", "b c")])).send().await.unwrap();
    aws.advance(MINUTE);
    aws.create_file_system().storage_capacity(1).send().await.unwrap_err();
    assert_eq!(code(aws.ec2.describe_vpcs().send().await), "InvalidAction");

    let [volume, fs, unsupported] = &aws.log()[..] else { panic!("expected three requests") };
    assert_eq!((volume.params.get("Size"), &*volume.params.tags()["a"]), (Some("10"), "b c"));
    assert_eq!((fs.at, fs.error.as_deref()), (MINUTE, Some("BadRequest")));
    assert_eq!(fs.params.list("SubnetIds"), [SUBNET]);
    assert_eq!(unsupported.action, Action::Unsupported);
    assert_eq!(aws.total().failed, 2);
}
