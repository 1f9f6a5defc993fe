//! Short chaos runs. They need the provisioners, so run them with `--workspace`.

use std::process::Command;

fn chaos(arguments: &[&str]) -> (bool, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_chaos")).args(arguments).output().unwrap();
    (
        output.status.success(),
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
    )
}

#[test]
fn nothing_is_lost_duplicated_or_leaked() {
    let (passed, output) = chaos(&["--claims=200", "--kills=8"]);
    assert!(passed && output.contains("8 replicas killed"), "{output}");
}

#[test]
fn the_audit_notices_a_broken_journal() {
    let (passed, output) = chaos(&["--claims=3", "--kills=0", "--break-journal"]);
    assert!(!passed && output.contains("VIOLATION: leaked"), "{output}");
}
