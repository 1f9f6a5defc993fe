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

async fn run_flawed(
    cluster: Cluster,
    flaw: Option<&str>,
    choose: impl FnOnce(Conformance<'_>) -> Conformance<'_>,
) -> Result<(), Violation> {
    let scratch = Scratch::new().unwrap();
    let root = scratch.path();
    let program = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_flawed"));
        command.args(["--driver", cluster.namespace(), "--root"]).arg(root);
        command.args(flaw.map(|flaw| format!("--flaw={flaw}")));
        command
    };
    let kit = Conformance::new(cluster.namespace(), program).cluster(&cluster).data(
        async |id, text| fs::write(root.join(id).join("data"), text).unwrap(),
        async |id| fs::read_to_string(root.join(id).join("data")).ok(),
    );
    let names = || fs::read_dir(root).unwrap().flat_map(|it| it.unwrap().file_name().into_string());
    choose(kit).run(async || names().collect()).await
}

async fn assert_named(flaws: &[(&str, Scenario, &str)]) {
    let missed = join_all(flaws.iter().map(async |(flaw, scenario, fault)| {
        let verdict =
            run_flawed(Cluster::shared().await, Some(flaw), |kit| kit.only(*scenario)).await;
        let verdict = verdict.map_or_else(|it| it.to_string(), |()| "passed".into());
        (!verdict.lines().next().unwrap().contains(fault)).then(|| format!("{flaw}: {verdict}\n"))
    }));
    let missed: String = missed.await.into_iter().flatten().collect();
    assert!(missed.is_empty(), "{missed}");
}

#[tokio::test]
async fn a_sound_backend_passes_with_every_role_and_no_log() {
    let run = async |cluster| run_flawed(cluster, None, |kit| kit.attribute("tier", "gold")).await;
    Cluster::shared().await.side_by_side(run).await.unwrap();
}

#[tokio::test]
async fn a_role_that_cannot_be_tested_fails_unless_it_is_skipped() {
    assert_named(&[
        ("refuses-changes", Scenario::Attach, "give a `node_id`"),
        ("refuses-changes", Scenario::Expand, "that can be doubled"),
        ("refuses-changes", Scenario::Modify, "give an `attribute`"),
    ])
    .await;
    let (cluster, it) = (Cluster::shared().await, Scenario::Attach);
    run_flawed(cluster, Some("refuses-changes"), |kit| kit.only(it).skip(it)).await.unwrap();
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
        ("ignores-namespace", Scenario::Namespaces, "in two namespaces"),
        ("joins-names-with-a-dash", Scenario::Namespaces, "in two namespaces"),
    ])
    .await;
}

/// The flaw loses storage only in a race, which the kit can fail to bring about on a busy machine.
#[tokio::test]
async fn a_backend_that_reserves_nothing_is_named_within_four_runs() {
    let verdict = async |scenario| {
        for _ in 0..4 {
            let cluster = Cluster::shared().await;
            run_flawed(cluster, Some("reserves-nothing"), |kit| kit.only(scenario)).await?;
        }
        Ok::<_, Violation>(())
    };
    let verdicts =
        tokio::join!(verdict(Scenario::SuccessorAndDelete), verdict(Scenario::SuccessorAndAbandon));
    for (verdict, method) in [(verdicts.0, "delete"), (verdicts.1, "abandon")] {
        let verdict = verdict.expect_err(method).to_string();
        assert!(verdict.contains(&format!("lost to its predecessor's `{method}`")), "{verdict}");
    }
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
        ("finds-snapshots-by-volume", Scenario::Snapshot, "and not by its volume"),
        ("deletes-all-snapshots", Scenario::Snapshot, "other snapshots alone"),
        ("snapshot-delete-fails-twice", Scenario::Snapshot, "`delete_snapshot` is not idempotent"),
    ])
    .await;
}

/// Side by side, since each waits out the patience.
#[tokio::test]
async fn a_backend_that_is_not_idempotent_fails_and_so_does_one_that_leaks() {
    let (doubling, leaking) = (Backend::start().await, Backend::start().await);
    let mut made = 0;
    doubling.script("provision", move |_| {
        made += 1;
        vec![Answer(json!({"id": format!("disk-{made}")}))]
    });
    leaking.always("abandon", &[Answer("absent".into())]);
    let (doubled, leaked) = tokio::join!(
        scripted_verdict(&doubling, Scenario::ProvisionAgain),
        scripted_verdict(&leaking, Scenario::Abandon)
    );
    assert!(
        doubled.contains("`provision` is not idempotent") && doubled.contains("disk-4"),
        "{doubled}"
    );
    assert!(leaked.starts_with("claims deleted during a crash: storage leaked"), "{leaked}");
}
