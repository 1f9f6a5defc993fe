use std::{fs, time::Duration};

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::{
    Backend, secret,
    server::{Fault, Server},
};

#[tokio::test]
async fn each_attempt_has_one_debug_line_with_its_request_id_and_no_secret() {
    let log = NamedTempFile::new().unwrap();
    let lines = fmt::layer().json().flatten_event(true).with_writer(log.reopen().unwrap());
    // Other tests call from other threads, which a subscriber for this thread alone would race with.
    let this_test = std::thread::current().id();
    let is_ours = tracing_subscriber::filter::dynamic_filter_fn(move |_, _| {
        std::thread::current().id() == this_test
    });
    let library = Targets::new().with_target("provisioner_lib::aws", Level::TRACE);
    tracing_subscriber::registry().with(library).with(lines.with_filter(is_ours)).init();

    let server = Server::start().await;
    let backend = Backend::new(&server.url, &["--aws-rate=GetCallerIdentity=5:1:5"]).unwrap();
    let keys = [("accessKeyId", "hush-id"), ("secretAccessKey", "hush"), ("sessionToken", "hush")];
    let sts = backend.accounts.for_secret(&secret(&keys)).await.unwrap();
    server.fail([Fault::Error(400, "Throttling", "hush")]);
    sts.who().await.unwrap();
    server.fail([Fault::Error(403, "AccessDenied", "hush"), Fault::Disconnect, Fault::Hang]);
    sts.who().await.unwrap_err();
    sts.who().await.unwrap_err();
    let is_hanging = async {
        while server.calls() < 5 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        _ = sts.who() => panic!("the call should hang"),
        () = is_hanging => {}
    }

    let text = fs::read_to_string(log.path()).unwrap();
    assert!(!text.contains("hush"), "{text}");
    let lines: Vec<Value> = text.lines().map(|line| line.parse().unwrap()).collect();
    let facts = |line: &Value| json!([line["request_id"], line["outcome"], line["code"]]);
    let expected = json!([
        ["request-1", "throttled", "Throttling"],
        ["request-2", "ok", null],
        ["request-3", "denied", "AccessDenied"],
        [null, "transient", null],
        [null, "cancelled", null],
    ]);
    assert_eq!(lines.iter().map(facts).collect::<Value>(), expected);
    for line in &lines {
        assert!(line["level"] == "DEBUG" && line["action"] == "GetCallerIdentity", "{line}");
        assert!(line["took_ms"].is_u64() && line["waited_ms"].is_u64(), "{line}");
    }
    assert!(lines[1]["waited_ms"].as_u64() > Some(0), "a throttle is followed by a wait");
}
