//! The conformance kit, on backends that are flawed on purpose.

use std::{process::Command, time::Duration};

use provisioner_conformance::Conformance;
use serde_json::json;

use crate::backend::{Backend, Step::*};

async fn verdict(backend: &Backend) -> String {
    let program = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_scripted"));
        command.args(["--test-port", &backend.port.to_string(), "--driver=scripted"]);
        command
    };
    let kit = Conformance::new("scripted", program).patience(Duration::from_secs(45));
    kit.run(async || backend.disks()).await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_backend_that_is_not_idempotent_fails() {
    let backend = Backend::start().await;
    let mut made = 0;
    backend.script("provision", move |_| {
        made += 1;
        vec![Answer(json!({"id": format!("disk-{made}")}))]
    });
    let verdict = verdict(&backend).await;
    assert!(
        verdict.contains("`provision` is not idempotent") && verdict.contains("disk-6"),
        "{verdict}"
    );
}

#[tokio::test]
async fn a_backend_that_leaks_fails() {
    let backend = Backend::start().await;
    backend.always("abandon", &[Answer("absent".into())]);
    let verdict = verdict(&backend).await;
    assert!(verdict.starts_with("claims deleted during a crash: storage leaked"), "{verdict}");
}
