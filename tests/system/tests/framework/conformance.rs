//! The conformance kit, on backends that are flawed on purpose.

use std::{fs, process::Command, time::Duration};

use futures::future::join_all;
use provisioner_conformance::{Cluster, Conformance, Scenario, Violation};
use serde_json::json;
use testbed::Scratch;

use crate::backend::{Backend, Step::*};

/// The scripted backend's flaws show only as a step that never ends.
const PATIENCE: Duration = Duration::from_secs(45);

async fn scripted_verdict(backend: &Backend, scenario: Scenario) -> String {
    let cluster = Cluster::shared().await;
    let program = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_scripted"));
        command.args(["--test-port", &backend.port.to_string(), "--driver", cluster.namespace()]);
        command
    };
    let kit = Conformance::new(cluster.namespace(), program).cluster(&cluster).patience(PATIENCE);
    kit.only(scenario).run(async || backend.disks()).await.unwrap_err().to_string()
}

async fn run_flawed(flaw: Option<(&str, Scenario)>) -> Result<(), Violation> {
    let (cluster, scratch) = (Cluster::shared().await, Scratch::new().unwrap());
    let root = scratch.path();
    let program = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_flawed"));
        command.args(["--driver", cluster.namespace(), "--root"]).arg(root);
        command.args(flaw.map(|(flaw, _)| format!("--flaw={flaw}")));
        command
    };
    let mut kit = Conformance::new(cluster.namespace(), program)
        .cluster(&cluster)
        .attribute("tier", "gold")
        .data(
            async |id, text| fs::write(root.join(id).join("data"), text).unwrap(),
            async |id| fs::read_to_string(root.join(id).join("data")).ok(),
        );
    if let Some((_, scenario)) = flaw {
        kit = kit.only(scenario);
    }
    let names = || fs::read_dir(root).unwrap().flat_map(|it| it.unwrap().file_name().into_string());
    kit.run(async || names().collect()).await
}

async fn assert_named(flaws: &[(&str, Scenario, &str)]) {
    let missed = join_all(flaws.iter().map(async |(flaw, scenario, fault)| {
        let verdict = run_flawed(Some((flaw, *scenario))).await;
        let verdict = verdict.map_or_else(|it| it.to_string(), |()| "passed".into());
        (!verdict.lines().next().unwrap().contains(fault)).then(|| format!("{flaw}: {verdict}\n"))
    }));
    let missed: String = missed.await.into_iter().flatten().collect();
    assert!(missed.is_empty(), "{missed}");
}

#[tokio::test]
async fn a_sound_backend_passes_with_every_role_and_no_log() {
    run_flawed(None).await.unwrap();
}

#[tokio::test]
async fn a_backend_may_refuse_a_made_up_machine_or_a_volume_that_cannot_grow() {
    let runs =
        [Scenario::Attach, Scenario::Expand].map(|it| run_flawed(Some(("refuses-changes", it))));
    join_all(runs).await.into_iter().for_each(Result::unwrap);
}

#[tokio::test]
async fn each_flaw_in_provisioning_is_named() {
    assert_named(&[
        ("retry-after-making", Scenario::Errors, "promises that it made nothing"),
        ("shares-one-path", Scenario::LifeCycle, "two PVs share shared"),
        ("unreachable", Scenario::LifeCycle, "node affinity must match"),
        ("replay-wipes", Scenario::ProvisionAgain, "first was lost: `provision` is not idempotent"),
        ("abandons-held", Scenario::AbandonHeld, "must not remove what a PV holds"),
        ("abandons-found", Scenario::AbandonFound, "must not remove what was there before"),
    ])
    .await;
}

#[tokio::test]
async fn each_flaw_in_another_role_is_named() {
    assert_named(&[
        ("attach-panics", Scenario::Attach, "`attach` panicked"),
        ("attaches-twice", Scenario::Attach, "`attach` is not idempotent"),
        ("detach-fails-twice", Scenario::Attach, "`detach` is not idempotent"),
        ("resize-panics", Scenario::Expand, "`resize` panicked"),
        ("grows-twice", Scenario::Expand, "`resize` is not idempotent"),
        ("snapshot-panics", Scenario::Snapshot, "snapshot` panicked"),
        ("finds-no-snapshot", Scenario::Snapshot, "`find_snapshots` must find"),
        ("snapshot-delete-fails-twice", Scenario::Snapshot, "`delete_snapshot` is not idempotent"),
    ])
    .await;
}

#[tokio::test]
async fn a_backend_that_is_not_idempotent_fails() {
    let backend = Backend::start().await;
    let mut made = 0;
    backend.script("provision", move |_| {
        made += 1;
        vec![Answer(json!({"id": format!("disk-{made}")}))]
    });
    let verdict = scripted_verdict(&backend, Scenario::ProvisionAgain).await;
    assert!(
        verdict.contains("`provision` is not idempotent") && verdict.contains("disk-4"),
        "{verdict}"
    );
}

#[tokio::test]
async fn a_backend_that_leaks_fails() {
    let backend = Backend::start().await;
    backend.always("abandon", &[Answer("absent".into())]);
    let verdict = scripted_verdict(&backend, Scenario::Abandon).await;
    assert!(verdict.starts_with("claims deleted during a crash: storage leaked"), "{verdict}");
}
