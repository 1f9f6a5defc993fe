//! `status`, against a real replica and against servers that say what each test needs.

use std::process::Output;

use aws_simulator::{Action, Fault};
use serde_json::{Value, json};
use testbed::until;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpSocket},
    process::Command,
};

use crate::fixture::*;

/// The exit status, and all that was printed.
async fn status(port: u16, flags: &[&str]) -> (i32, String) {
    let mut command = Command::new(PROGRAM);
    command.env_clear().args(["status", "--metrics-port", &port.to_string()]).args(flags);
    let Output { status, stdout, stderr } = command.output().await.unwrap();
    (status.code().unwrap(), String::from_utf8([stdout, stderr].concat()).unwrap())
}

async fn listen() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

async fn answered_with(reply: &str, flags: &[&str]) -> (i32, String) {
    let (listener, port) = listen().await;
    let serve = async {
        let mut lines = BufReader::new(listener.accept().await.unwrap().0).lines();
        assert_eq!(lines.next_line().await.unwrap().unwrap(), "GET /status HTTP/1.1");
        while lines.next_line().await.unwrap().is_some_and(|line| !line.is_empty()) {}
        lines.get_mut().write_all(reply.as_bytes()).await.unwrap();
    };
    tokio::join!(status(port, flags), serve).0
}

fn ok(body: &Value) -> String {
    format!("HTTP/1.1 200 OK\r\n\r\n{body}")
}

#[tokio::test]
async fn a_leader_lists_a_throttled_claim_until_it_is_bound() {
    let fixture = Fixture::new().await;
    let throttle = fixture.aws.inject(Action::CreateVolume, Fault::throttle());
    let leader = fixture.start(&[]).await;
    let says = async |port, words: &[&str]| {
        until(&format!("a status with {words:?}"), async || {
            let (code, output) = status(port, &[]).await;
            code == 0 && words.iter().all(|words| output.contains(words))
        })
        .await;
    };
    fixture.ask_plainly("data").await;
    says(leader.port(), &[&format!("{}/data", fixture.name()), "CreateVolume", "1 unfinished"])
        .await;
    let standby = fixture.start(&[]).await;
    says(standby.port(), &["is a standby"]).await;
    throttle.clear();
    says(leader.port(), &["nothing is unfinished"]).await;
}

#[tokio::test]
async fn jobs_are_a_table_of_plain_text_or_json_as_it_came() {
    let jobs = json!([
        {
            "kind": "PersistentVolumeClaim", "namespace": "shop", "name": "data",
            "role": "provision", "step": "backing off", "ageSeconds": 960, "attempts": 7,
            "lastError": "no\n\u{1b}[2J\u{202e}quota", "nextTrySeconds": 40,
        },
        {"kind": "VolumeAttachment", "name": "csi-1", "role": "attach", "step": "calling", "attempts": 1},
    ]);
    let leading = ["provision", "attach"];
    let answer =
        json!({"provisioner": DRIVER, "leading": leading, "total": 900, "jobs": jobs, "new": 1});
    let table = "\
OBJECT                           ROLE       STEP         AGE  ATTEMPTS  LAST ERROR     NEXT TRY
PersistentVolumeClaim shop/data  provision  backing off  16m  7         no  [2J quota  in 40s
VolumeAttachment csi-1           attach     calling      0s   1         -              -
900 unfinished, of which the oldest 2 are listed; this replica of ebs.csi.aws.com leads provision, attach
";
    assert_eq!(answered_with(&ok(&answer), &[]).await, (0, table.into()));
    let (code, json) = answered_with(&ok(&answer), &["--output=json"]).await;
    assert_eq!((code, json.parse::<Value>().unwrap()), (0, answer));
}

#[tokio::test]
async fn every_other_answer_is_put_into_words() {
    let leader =
        |jobs: Value| ok(&json!({"provisioner": DRIVER, "leading": ["attach"], "jobs": jobs}));
    for (reply, expected, words) in [
        (ok(&json!({"provisioner": DRIVER})), 0, "is a standby"),
        (leader(json!([])), 0, "nothing is unfinished"),
        (leader(json!([{"step": "long".repeat(20_000)}])), 0, "1 unfinished"),
        ("HTTP/1.1 404 Not Found\r\n\r\n".into(), 2, "an older release"),
        ("HTTP/1.1 502 Bad Gateway\r\n\r\n".into(), 2, "not a provisioner (HTTP 502"),
        ("HTTP/1.1 200 OK\r\n\r\n<html>".into(), 2, "not a provisioner"),
        (ok(&json!({"status": "up"})), 2, "not a provisioner"),
        ("SSH-2.0\r\n".into(), 2, "not a provisioner"),
    ] {
        let (code, output) = answered_with(&reply, &[]).await;
        assert!(code == expected && output.contains(words), "{words}: {code} {output}");
    }
}

#[tokio::test]
async fn so_is_the_lack_of_one() {
    let (_silent, silent_port) = listen().await;
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    for (port, words) in [
        (0, "give the running provisioner's --metrics-port"),
        (closed.local_addr().unwrap().port(), "cannot connect to 127.0.0.1:"),
        (silent_port, "did not answer within 5s"),
    ] {
        let (code, output) = status(port, &[]).await;
        assert!(code == 2 && output.contains(words), "{words}: {code} {output}");
    }
}
