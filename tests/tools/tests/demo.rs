//! The demo as its user runs it. It needs the provisioners, so run it with `--workspace`.

use std::{net::TcpStream, path::Path, process::Command};

use testbed::{Process, Scratch, eventually, until};

const DEMO: &str = env!("CARGO_BIN_EXE_demo");

fn output_of(arguments: &[&str]) -> String {
    let output = Command::new(DEMO).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn each_aws_form_binds_its_claims_and_counts_its_calls() {
    for (form, action) in [("ebs", "CreateVolume"), ("fsx", "CreateFileSystem")] {
        let output = output_of(&[form, "--claims=3"]);
        let calls = output.lines().find(|line| line.starts_with(action)).unwrap();
        assert!(
            calls.ends_with(" 3 calls made, 0 throttled") && output.contains("Claims bound: 3"),
            "{output}"
        );
        assert_eq!(
            output.contains("Snapshot ready: snap-") && output.contains("DeleteSnapshot"),
            form == "ebs",
            "{output}"
        );
    }
}

#[tokio::test]
async fn a_kept_cluster_can_be_reached_and_even_kill_9_leaves_nothing_of_it() {
    let scratch = Scratch::new().unwrap();
    let mut demo =
        Process::start(Command::new(DEMO).arg("--keep"), scratch.path().join("log")).unwrap();
    let output = eventually("the instructions", async || {
        Some(demo.log()).filter(|log| log.contains("curl "))
    })
    .await;
    for shown in [
        "Bound",
        "It holds: written before the snapshot",
        "volumes: 1",
        "volumes: 0",
        r#"provision_total{class="demo",source=""} 1"#,
    ] {
        assert!(output.contains(shown), "{output}");
    }
    let instructions: Vec<_> =
        output.lines().skip_while(|line| !line.starts_with("export ")).take(2).collect();
    let reached = Command::new("sh")
        .arg("-c")
        .arg(instructions.join("\n"))
        .env("HOME", scratch.path())
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&reached.stdout).contains("example.com/hostpath"),
        "{reached:?}"
    );

    let kubeconfig = Path::new(instructions[0].split_once('=').unwrap().1);
    let config: serde_json::Value =
        serde_json::from_slice(&std::fs::read(kubeconfig).unwrap()).unwrap();
    let server =
        config["clusters"][0]["cluster"]["server"].as_str().unwrap().replace("https://", "");
    demo.kill();
    until("the cluster to go", async || {
        TcpStream::connect(&server).is_err() && !kubeconfig.exists()
    })
    .await;
}

#[test]
fn without_the_programs_or_an_installer_it_says_what_to_install() {
    let empty = Scratch::new().unwrap();
    let output = Command::new(DEMO)
        .env_clear()
        .env("PATH", empty.path())
        .env("XDG_CACHE_HOME", empty.path())
        .output()
        .unwrap();
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(
        !output.status.success()
            && error.contains("no micromamba")
            && error.contains("TESTBED_BIN"),
        "{error}"
    );
}
