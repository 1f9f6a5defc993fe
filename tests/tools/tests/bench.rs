//! That the benchmark runs, and counts what happened. Its speeds are not judged here.

use std::process::{Command, Output};

use serde_json::Value;
use testbed::Scratch;

fn bench(folder: &Scratch, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bench"));
    command.env_remove("PEERS_BIN").current_dir(folder.path());
    command.args(arguments.split(' ')).output().unwrap()
}

/// The figures of one run at a hundredth of the size.
fn small(scenario: &str) -> impl Fn(&str) -> f64 {
    let folder = Scratch::new().unwrap();
    let output = bench(&folder, &format!("{scenario} --percent=1 --runs=1 --record=runs"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let again = bench(&folder, "--percent=1 --runs=0 --record=runs --chart=chart.svg");
    assert_eq!(again.stdout, output.stdout);
    assert!(std::fs::read_to_string(folder.path().join("chart.svg")).unwrap().contains(">ours<"));
    let run = std::fs::read_to_string(folder.path().join("runs")).unwrap();
    let run: Value = serde_json::from_str(&run).unwrap();
    move |measure| run["figures"][measure].as_f64().unwrap()
}

#[test]
fn a_burst_is_timed_and_its_requests_are_counted() {
    let figure = small("slow");
    assert!(figure("seconds") > 5.0 && figure("peak-mib") > 1.0);
    assert!(figure("writes") >= 10.0);
}

#[test]
fn a_settled_cluster_is_listed_three_times() {
    assert!(small("settled")("reads") >= 6.0);
}

#[test]
fn each_pod_costs_four_calls_and_some_describes() {
    let figure = small("ebs-pods");
    assert!(figure("calls") > 40.0 && figure("seconds") > figure("seconds-up"));
}

#[test]
fn a_claim_behind_another_class_is_timed_beside_one_on_an_idle_controller() {
    let folder = Scratch::new().unwrap();
    let output = bench(&folder, "ebs-behind-creating --percent=1 --runs=1");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let table = String::from_utf8(output.stdout).unwrap();
    for row in ["Time, s", "Time on an idle controller, s", "CreateVolume calls that went ahead"] {
        assert!(table.contains(&format!("| {row} |")), "{table}");
    }
}

#[test]
fn calls_while_idle_are_counted_apart() {
    let figure = small("fsx");
    assert!(figure("calls") >= 3.0);
    assert_eq!(figure("idle-calls"), 0.0);
}

#[test]
fn snapshots_are_timed_from_their_completion() {
    let figure = small("ebs-snapshots");
    assert!(figure("calls") > 5.0 && figure("seconds-late") > 0.0);
    // At this size they are pending for 6 s.
    assert!(figure("seconds") > 6.0 + figure("seconds-latest"));
}

#[test]
fn a_missing_peer_is_named_before_anything_runs() {
    let output = bench(&Scratch::new().unwrap(), "ebs-burst --peers=.");
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("there is no aws-ebs-csi-driver"));
}
