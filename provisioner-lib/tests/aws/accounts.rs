use std::{collections::HashMap, future::pending, sync::Arc, time::Duration};

use futures::FutureExt;
use provisioner_lib::{
    aws::{self, Class},
    cloud::{Waiter, WaiterOptions},
};
use tokio::time::sleep;

use crate::{
    Backend, ROLE, Sts, secret,
    server::{Fault, Server},
};

async fn with_secret(pairs: &[(&str, &str)]) -> (Server, Arc<Sts>) {
    let server = Server::start().await;
    let backend = Backend::new(&server.url, &[]).unwrap();
    (server, backend.accounts.for_secret(&secret(pairs)).await.unwrap())
}

#[tokio::test]
async fn keys_are_read_as_people_write_them_and_equal_secrets_share_an_account() {
    let server = Server::start().await;
    let accounts = Backend::new(&server.url, &[]).unwrap().accounts;
    let first = secret(&[("accessKeyId", "TENANT"), ("secretAccessKey", "dummy")]);
    let first = accounts.for_secret(&first).await.unwrap();
    assert_eq!(first.who().await.unwrap(), "TENANT");
    assert_eq!(accounts.default_account().who().await.unwrap(), "DEFAULT");
    for pairs in [
        [("AWS_ACCESS_KEY_ID", "TENANT\n"), ("AWS_SECRET_ACCESS_KEY", " dummy"), ("roleArn", "")],
        [("key_id", "TENANT"), ("access_key", "dummy"), ("access-key-id", "TENANT")],
    ] {
        assert!(Arc::ptr_eq(&first, &accounts.for_secret(&secret(&pairs)).await.unwrap()));
    }
    assert!(!format!("{accounts:?} {:?}", first.account).contains("TENANT"));
}

#[tokio::test]
async fn a_role_is_assumed_once_with_our_credentials_or_the_secrets_keys() {
    let role = [("roleArn", ROLE), ("externalId", "blue")];
    let keys = [("accessKeyId", "TENANT"), ("secretAccessKey", "dummy")];
    for (pairs, signer) in [(role.to_vec(), "DEFAULT"), ([role, keys].concat(), "TENANT")] {
        let (server, sts) = with_secret(&pairs).await;
        assert_eq!([sts.who().await.unwrap(), sts.who().await.unwrap()], ["SESSION1"; 2]);
        let call = &server.state().calls[0];
        assert_eq!(
            [&call.key, &call.form["RoleArn"], &call.form["ExternalId"]],
            [signer, ROLE, "blue"]
        );
    }
}

#[tokio::test]
async fn a_role_that_cannot_be_assumed_says_why_and_sends_nothing() {
    for (fault, class, cause) in [
        (
            Fault::Error(403, "AccessDenied", "Not you."),
            Class::Denied,
            "credentials: AccessDenied: Not you.",
        ),
        (Fault::Error(400, "Throttling", "Slow down."), Class::Transient, "Slow down."),
        (Fault::Disconnect, Class::Transient, "connection closed"),
    ] {
        let (server, sts) = with_secret(&[("roleArn", ROLE)]).await;
        server.fail([fault; 10]);
        let error = sts.who().await.unwrap_err();
        assert!(error.class() == class && !error.may_have_taken_effect(), "{error:?}");
        assert!(error.message().contains(cause), "{error}");
        assert!(server.state().calls.iter().all(|call| call.form["Action"] == "AssumeRole"));
    }
}

#[tokio::test]
async fn credentials_that_aws_calls_expired_are_replaced_under_a_running_waiter() {
    let (server, sts) = with_secret(&[("roleArn", ROLE)]).await;
    let options = WaiterOptions::new(Duration::from_millis(1)).patience(1);
    let waiter: Waiter<(), String, aws::Error> = Waiter::batched(options, move |_| {
        let sts = sts.clone();
        async move { Ok(HashMap::from([((), sts.who().await?)])) }
    });
    let third_session = waiter.watch(()).until(|key| {
        server.state().expired.insert(key?.clone());
        (key? == "SESSION3").then_some(())
    });
    third_session.await.unwrap();
}

#[tokio::test]
async fn credentials_are_replaced_before_they_expire() {
    let (server, sts) = with_secret(&[("roleArn", ROLE)]).await;
    server.state().lifetime = Some(50);
    assert_eq!([sts.who().await.unwrap(), sts.who().await.unwrap()], ["SESSION1", "SESSION2"]);
}

#[tokio::test]
async fn expired_keys_that_cannot_be_replaced_are_reported() {
    let keys = [("accessKeyId", "OLD"), ("secretAccessKey", "dummy"), ("sessionToken", "dummy")];
    let (server, sts) = with_secret(&keys).await;
    server.state().expired.insert("OLD".into());
    let error = sts.who().await.unwrap_err();
    assert_eq!((error.class(), error.code()), (Class::Denied, Some("ExpiredToken")));
    assert_eq!(server.calls(), 3);
}

#[tokio::test]
async fn one_account_is_not_paced_by_another() {
    let server = Server::start().await;
    let backend = Backend::new(&server.url, &["--aws-rate", "getcalleridentity=0.0001:1"]).unwrap();
    backend.who().await.unwrap();
    let mut queued = Box::pin(backend.who());
    assert!((&mut queued).now_or_never().is_none());
    let other = backend.accounts.for_secret(&secret(&[("roleArn", ROLE)])).await.unwrap();
    assert_eq!(other.who().await.unwrap(), "SESSION1");
    backend.assert_metric(
        r#"provisioner_cloud_waiting_callers{helper="limiter",name="GetCallerIdentity"} 1"#,
    );
}

#[tokio::test]
async fn a_bad_secret_names_the_fault_and_no_value() {
    let accounts = Backend::new(&Server::start().await.url, &[]).unwrap().accounts;
    let cases: [(&[_], _); 10] = [
        (&[], "needs roleArn, or accessKeyId and secretAccessKey"),
        (&[("roleArn", " ")], "needs roleArn, or"),
        (&[("rolArn", "hush")], r#"unknown key "rolArn": did you mean "roleArn"?"#),
        (&[("password", "hush")], "expected one of roleArn, externalId"),
        (&[("accessKeyId", "hush")], "has accessKeyId but no secretAccessKey"),
        (&[("secretAccessKey", "hush")], "has secretAccessKey but no accessKeyId"),
        (&[("externalId", "hush")], "has externalId but no roleArn"),
        (&[("roleArn", "hush")], "needs a roleArn like arn:"),
        (&[("key_id", "hush\nhush")], r#"outside ASCII in "key_id""#),
        (&[("key_id", "hush"), ("accessKeyId", "hush2")], "two different values for accessKeyId"),
    ];
    for (pairs, cause) in cases {
        let error = accounts.for_secret(&secret(pairs)).await.unwrap_err().to_string();
        assert!(error.contains(cause) && !error.contains("hush"), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn each_account_gets_a_task_and_an_unused_one_is_dropped_with_it() {
    let accounts = Arc::new(Backend::new(&Server::start().await.url, &[]).unwrap().accounts);
    let keys = |id| secret(&[("accessKeyId", id), ("secretAccessKey", "dummy")]);
    let rotated = Arc::downgrade(&accounts.for_secret(&keys("OLD")).await.unwrap());

    let marker = Arc::new(());
    let (runner, unused) = (accounts.clone(), Arc::downgrade(&marker));
    let task = move |_: &Sts| {
        let running = unused.upgrade();
        pending::<()>().map(|()| drop(running))
    };
    tokio::spawn(async move { runner.run_each(task).await });
    let tasks = || Arc::strong_count(&marker) - 1;
    sleep(Duration::from_secs(1)).await;
    assert_eq!(tasks(), 2);

    let held = accounts.for_secret(&keys("NEW")).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    assert_eq!(tasks(), 3);

    sleep(Duration::from_secs(2 * 3600)).await;
    assert_eq!((tasks(), rotated.strong_count()), (2, 0));
    assert!(Arc::ptr_eq(&held, &accounts.for_secret(&keys("NEW")).await.unwrap()));
}
