//! Short chaos runs. They need the provisioners, so run them with `--workspace`.

use std::{fs, process::Command};

use testbed::Scratch;

fn chaos(arguments: &[&str]) -> (bool, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_chaos")).args(arguments).output().unwrap();
    (
        output.status.success(),
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
    )
}

#[test]
fn nothing_is_lost_duplicated_or_leaked() {
    // Enough claims that the churn outlasts one long fault of each kind.
    let (passed, output) = chaos(&["--claims=600", "--kills=8"]);
    assert!(passed && output.contains(" 8 replicas killed"), "{output}");
    for what in [
        "volumes made",
        "file systems made",
        "calls for a link to S3",
        "Intelligent-Tiering file systems",
        "backups asked for",
        "claims relabelled",
        "changes of attributes class",
        "replicas frozen",
        "links to the API server cut",
        "API server restarts",
        "AWS replies lost",
        "AWS replies delayed",
        "AWS calls throttled",
        "long freezes",
        "long cuts",
        "etcd restores under running replicas",
        "etcd restores with the replicas stopped",
        "journal entries open at a snapshot",
        "restores after which a selected node was deleted",
        "spells with another account's keys",
        "spells with another account in a class's secret",
        "storage made in the other account",
        "second PVs",
        "groups asked for",
        "snapshots cut",
        "snapshots and groups deleted",
        "instances replaced",
        "storage that held data",
    ] {
        let line = output.lines().find(|line| line.contains(what));
        assert!(line.is_some_and(|line| !line.trim().starts_with('0')), "no {what}:\n{output}");
    }
}

#[test]
fn the_audit_notices_a_broken_journal_and_keeps_the_logs() {
    let logs = Scratch::new().unwrap();
    let flag = format!("--logs={}", logs.path().display());
    let (passed, output) =
        chaos(&["--claims=3", "--kills=0", "--faults=aws", "--break-journal", &flag]);
    assert!(!passed && output.contains("VIOLATION: leaked"), "{output}");
    let mut kept = fs::read_dir(logs.path())
        .unwrap()
        .map(|log| fs::read_to_string(log.unwrap().path()).unwrap());
    assert!(kept.any(|log| log.contains("leading")));
}
