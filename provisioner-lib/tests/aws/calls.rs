use std::future::ready;

use futures::future::join_all;
use provisioner_lib::{
    ErrorKind,
    aws::Class,
    cloud::{Batcher, BatcherOptions},
};
use tokio::net::TcpSocket;

use crate::{
    Backend, WHO_AM_I,
    server::{Fault, Server},
};

const THROTTLE: Fault = Fault::Error(503, "RequestLimitExceeded", "Request limit exceeded.");

async fn start(flags: &[&str]) -> (Server, Backend) {
    let server = Server::start().await;
    let backend = Backend::new(&server.url, flags).unwrap();
    (server, backend)
}

#[tokio::test]
async fn a_throttle_is_a_wait_and_every_attempt_is_counted() {
    let (server, backend) = start(&[]).await;
    server.fail([THROTTLE; 18]);
    server.fail([Fault::Error(400, "ThrottlingException", ""), Fault::Garbage(429)]);
    let sts = backend.accounts.default_account();
    assert_eq!(tokio::spawn(async move { sts.who().await }).await.unwrap().unwrap(), "DEFAULT");
    assert_eq!(server.calls(), 21);
    for sample in [
        r#"provisioner_aws_calls_total{action="GetCallerIdentity"} 21"#,
        r#"provisioner_aws_throttles_total{action="GetCallerIdentity"} 20"#,
        r#"provisioner_aws_call_duration_seconds_count{action="GetCallerIdentity"} 21"#,
        r#"provisioner_cloud_calls_total{helper="limiter",name="GetCallerIdentity",outcome="throttled"} 20"#,
    ] {
        backend.assert_metric(sample);
    }
}

#[tokio::test]
async fn a_request_that_aws_quotes_back_is_left_out_with_its_session_token() {
    let (server, backend) = start(&[]).await;
    let message = "The signature does not match.\n\nThe Canonical String for this request should \
                   have been\n'POST\n/\n\nx-amz-security-token:SESSION\n'";
    server.fail([Fault::Error(400, "InvalidSignatureException", message)]);
    assert_eq!(backend.who().await.unwrap_err().message(), "The signature does not match.");
}

#[tokio::test]
async fn an_error_has_its_class_and_the_words_of_aws_and_is_not_retried() {
    let (server, backend) = start(&[]).await;
    let cases = [
        (500, "InternalError", Class::Transient),
        (400, "InternalServerError", Class::Transient),
        (400, "RequestTimeout", Class::Transient),
        (503, "SomethingNew", Class::Transient),
        (400, "VolumeInUse", Class::Busy),
        (400, "VolumeModificationRateExceeded", Class::Busy),
        (400, "VolumeLimitExceeded", Class::Quota),
        (400, "ServiceLimitExceeded", Class::Quota),
        (500, "InsufficientVolumeCapacity", Class::Capacity),
        (400, "InvalidVolume.NotFound", Class::NotFound),
        (400, "FileSystemNotFound", Class::NotFound),
        (400, "IdempotentParameterMismatch", Class::TokenMismatch),
        (400, "IncompatibleParameterError", Class::TokenMismatch),
        (403, "UnauthorizedOperation", Class::Denied),
        (400, "AccessDeniedException", Class::Denied),
        (400, "InvalidZone.NotFound", Class::Invalid),
        (400, "TagLimitExceeded", Class::Invalid),
        (400, "BadRequest", Class::Invalid),
    ];
    for (status, code, class) in cases {
        server.fail([Fault::Error(status, code, "Because.")]);
        let error = backend.who().await.unwrap_err();
        assert_eq!(error.to_string(), format!("GetCallerIdentity: {code}: Because."));
        assert_eq!((error.code(), error.class()), (Some(code), class));
        assert_eq!(error.may_have_taken_effect(), class == Class::Transient);
    }
    assert_eq!(server.calls(), cases.len());
    backend.assert_metric(
        r#"provisioner_aws_errors_total{action="GetCallerIdentity",class="busy",code="VolumeInUse"} 1"#,
    );
}

#[tokio::test]
async fn a_backend_error_is_unknown_whenever_something_may_exist() {
    let (server, backend) = start(&[]).await;
    for (fault, kind) in [
        (Fault::Disconnect, ErrorKind::Unknown),
        (Fault::Error(400, "IdempotentParameterMismatch", ""), ErrorKind::Unknown),
        (Fault::Error(500, "InsufficientVolumeCapacity", ""), ErrorKind::Reschedule),
        (Fault::Error(400, "InvalidParameterValue", ""), ErrorKind::Invalid),
        (Fault::Error(403, "UnauthorizedOperation", ""), ErrorKind::Retry),
    ] {
        server.fail([fault]);
        assert_eq!(backend.who().await.unwrap_err().into_backend_error().kind(), kind);
    }
}

#[tokio::test]
async fn a_lost_or_unreadable_reply_may_have_taken_effect() {
    for (fault, timeout, cause) in [
        (Fault::Disconnect, "1m", "connection closed"),
        (Fault::Garbage(200), "1m", "status 200"),
        (Fault::Garbage(403), "1m", "status 403"),
        (Fault::Hang, "200ms", "timeout"),
    ] {
        let (server, backend) = start(&["--aws-attempt-timeout", timeout]).await;
        server.fail([fault]);
        let error = backend.who().await.unwrap_err();
        assert!(error.class() == Class::Transient && error.may_have_taken_effect(), "{error:?}");
        assert!(error.message().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_refused_connection_has_had_no_effect() {
    let not_listening = TcpSocket::new_v4().unwrap();
    not_listening.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", not_listening.local_addr().unwrap());
    let error = Backend::new(&url, &[]).unwrap().who().await.unwrap_err();
    assert!(error.class() == Class::Transient && !error.may_have_taken_effect(), "{error:?}");
    assert!(error.message().contains("refused"), "{error}");
}

#[tokio::test]
async fn the_check_precedes_every_attempt_and_can_stop_the_call() {
    let (server, backend) = start(&[]).await;
    let sts = backend.accounts.default_account();
    server.fail([THROTTLE; 2]);
    let mut sent_before_check = Vec::new();
    let check = || {
        sent_before_check.push(server.calls());
        ready(if server.calls() < 2 { Ok(()) } else { Err("lease lost") })
    };
    let send = || sts.client.get_caller_identity().send();
    assert_eq!(sts.account.call_checked(WHO_AM_I, check, send).await.unwrap_err(), "lease lost");
    assert_eq!((sent_before_check, server.calls()), (vec![0, 1, 2], 2));
}

#[tokio::test]
async fn only_a_bad_id_splits_a_batch() {
    for (code, message, sent, failed) in [
        ("InvalidVolume.NotFound", "The volume 'vol-11' does not exist.", "vol-1 vol-2|vol-11", 0),
        ("InvalidID", "An id is not valid.", "vol-1|vol-11 vol-2", 0),
        ("TagLimitExceeded", "There are too many tags.", "vol-1|vol-11 vol-2", 0),
        ("UnauthorizedOperation", "Not on vol-11.", "", 3),
    ] {
        let (server, backend) = start(&[]).await;
        server.fail([Fault::Error(400, code, message)]);
        let sts = backend.accounts.default_account();
        let batcher = Batcher::new(BatcherOptions::new(3), move |(), ids: Vec<&str>| {
            let sts = sts.clone();
            async move { sts.who().await.map(|_| ids.join(" ")).map_err(|error| error.blame(&ids)) }
        });
        let replies = join_all(["vol-1", "vol-11", "vol-2"].map(|id| batcher.submit((), id))).await;
        let batches: Vec<_> = replies[..2].iter().flatten().cloned().collect();
        assert_eq!(batches.join("|"), sent);
        assert_eq!(replies.iter().filter(|reply| reply.is_err()).count(), failed);
    }
}
