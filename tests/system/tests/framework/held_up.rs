//! Every wait says why: in an event, on the status page and in the metrics.

use std::{process::Command, time::Duration};

use serde_json::{Value, json};
use testbed::{Kind, Link, Proxy, Replica, Sandbox, eventually, text, until};

use crate::{
    attaching::{ABLE, attached, pv, register, request},
    backend::Step::*,
    fixture::*,
};

const PASSWORD: &str = "hunter2";

/// A job that is held up.
struct Job {
    object: String,
    role: &'static str,
    reason: &'static str,
}

/// Leaves one job of each operation in a call that hangs. The claims are named after them.
async fn hold_one_of_each(fixture: &Fixture) -> (Replica, Vec<Job>) {
    let mut replica = fixture.start(&[ABLE, "--revision=1"]).await;
    let refreshed = fixture.provisioned("refresh").await;
    replica.stop().await;
    for method in ["refresh", "delete", "detach", "resize"] {
        fixture.backend.always(method, &[Hold]);
    }
    let replica = fixture.start(&[ABLE, "--revision=2", "--retry-interval-max=10s"]).await;

    let deleted = fixture.provisioned("delete").await;
    fixture.delete(Kind::CLAIM, "delete").await;
    let attach = async |name| {
        register(fixture, name).await;
        request(fixture, name, pv(&fixture.provisioned(name).await)).await
    };
    let detaching = attach("detach").await;
    attached(fixture, &detaching).await;
    fixture.delete(Kind::ATTACHMENT, &detaching).await;
    fixture.backend.always("attach", &[Hold]);
    let attaching = attach("attach").await;
    let tier = json!({"driverName": fixture.name(), "parameters": {"tier": "gold"}});
    fixture.create(Kind::ATTRIBUTES_CLASS, fixture.name(), tier).await;
    for (claim, spec) in [
        ("resize", json!({"resources": {"requests": {"storage": "2Gi"}}})),
        ("modify", json!({"volumeAttributesClassName": fixture.name()})),
    ] {
        fixture.provisioned(claim).await;
        fixture.patch(Kind::CLAIM, claim, json!({"spec": spec})).await;
    }
    fixture.backend.next("provision", &[&[Fail("retry")], &[Hold]]);
    fixture.ask("provision", json!({})).await;

    let jobs = [
        (refreshed, "provision", "VolumeRefreshWaiting"),
        (deleted, "provision", "VolumeDeleteWaiting"),
        (detaching, "attach", "VolumeDetachWaiting"),
        (attaching, "attach", "VolumeAttachWaiting"),
        ("resize".into(), "resize", "VolumeResizeWaiting"),
        ("modify".into(), "resize", "VolumeModifyWaiting"),
        ("provision".into(), "provision", "ProvisioningWaiting"),
    ];
    fixture.backend.holding(jobs.len()).await;
    (replica, jobs.map(|(object, role, reason)| Job { object, role, reason }).into())
}

/// How often an object has been told that it waits.
async fn times_told(fixture: &Fixture, job: &Job) -> u64 {
    let events = fixture.events(&job.object).await;
    let waits = events.iter().filter(|event| event["reason"] == job.reason);
    waits.map(|event| event["count"].as_u64().unwrap_or(1)).sum()
}

fn listed<'a>(status: &'a Value, name: &str) -> &'a Value {
    let found = status["jobs"].as_array().unwrap().iter().find(|job| job["name"] == name);
    found.unwrap_or_else(|| panic!("{name} is not in {status}"))
}

async fn the_status_page_lists_them(fixture: &Fixture, replica: &Replica, jobs: &[Job]) {
    let status = replica.unfinished().await;
    assert_eq!(status["provisioner"], fixture.name());
    assert_eq!(
        (&status["total"], status["leading"].as_array().unwrap().len()),
        (&json!(jobs.len()), 3),
        "{status}"
    );
    for job in jobs {
        let listed = listed(&status, &job.object);
        assert_eq!(listed["role"], job.role, "{listed}");
        assert!(listed["ageSeconds"].as_u64() >= Some(29), "{listed}");
        assert!(
            !text(&listed["step"]).is_empty() && listed["nextTrySeconds"].is_null(),
            "{listed}"
        );
    }
    let claim = listed(&status, "provision");
    assert_eq!(
        json!([claim["kind"], claim["namespace"], claim["operation"], claim["attempts"]]),
        json!(["PersistentVolumeClaim", fixture.name(), "provision", 2])
    );
    assert!(text(&claim["lastError"]).contains("the script says retry"), "{claim}");
    let ages = status["jobs"].as_array().unwrap().iter().map(|job| job["ageSeconds"].as_u64());
    assert!(ages.rev().is_sorted(), "{status}");
    assert!(!status.to_string().contains(PASSWORD));
}

/// Each operation's series, and how many of the jobs it counts.
const PENDING: [(&str, u32); 4] = [("attach", 1), ("detach", 1), ("resize", 2), ("delete", 1)];

fn pending(operation: &str) -> [String; 2] {
    ["pending_operations", "oldest_pending_operation_age_seconds"]
        .map(|name| format!(r#"provisioner_{name}{{operation="{operation}"}}"#))
}

/// One test, since the first events take 30 seconds and their renewal 60 more.
#[tokio::test]
async fn every_operation_that_is_held_up_says_so_until_it_is_done() {
    let parameters = json!({
        "csi.storage.k8s.io/provisioner-secret-name": "key",
        "csi.storage.k8s.io/provisioner-secret-namespace": "${pvc.namespace}",
    });
    let fixture =
        Fixture::with_class(json!({"allowVolumeExpansion": true, "parameters": parameters})).await;
    fixture.create(Kind::SECRET, "key", json!({"stringData": {"password": PASSWORD}})).await;
    let (leader, jobs) = hold_one_of_each(&fixture).await;
    let standby = fixture.start(&[ABLE, "--revision=2"]).await;

    for job in &jobs {
        let event = fixture.held_up(&job.object, job.reason).await;
        assert_eq!(event["type"], "Normal", "{event}");
    }
    the_status_page_lists_them(&fixture, &leader, &jobs).await;
    let idle = standby.unfinished().await;
    assert_eq!(json!([idle["leading"], idle["total"], idle["jobs"]]), json!([[], 0, []]));
    for replica in [&leader, &standby] {
        for (operation, count) in PENDING {
            let [number, age] = pending(operation);
            replica.metric_is(&number, count).await;
            until(&age, async || replica.metrics().await.get(&age) >= Some(20.0)).await;
        }
    }

    let youngest = jobs.last().unwrap();
    until("a renewal", async || times_told(&fixture, youngest).await > 1).await;
    let age = listed(&leader.unfinished().await, &youngest.object)["ageSeconds"].as_u64();
    assert!(age >= Some(59), "renewed at the age of {age:?}");

    fixture.backend.release();
    until("the work to end", async || leader.unfinished().await["total"] == 0).await;
    for replica in [&leader, &standby] {
        for series in PENDING.into_iter().flat_map(|(operation, _)| pending(operation)) {
            replica.metric_is(&series, 0).await;
        }
    }
    leader.metric_is("provisioner_missed_wakeups_total", 0).await;
}

#[tokio::test]
async fn a_wait_for_the_journal_or_the_api_server_is_a_warning() {
    tokio::join!(a_checkpoint_is_refused(), the_api_server_falls_silent());
}

async fn a_checkpoint_is_refused() {
    let fixture = Fixture::new().await;
    let is_ours = format!("request.namespace == '{}'", fixture.name());
    fixture.refuse(fixture.name(), &["UPDATE"], Kind::CONFIG_MAP, &is_ours).await;
    let _replica = fixture.start(&[]).await;
    fixture.backend.always("provision", &[Checkpoint]);
    fixture.ask("data", json!({})).await;
    let event = fixture.held_up("data", "ProvisioningWaiting").await;
    let names_cause =
        ["journal", "ValidatingAdmissionPolicy"].map(|it| text(&event["message"]).contains(it));
    assert!(event["type"] == "Warning" && names_cause == [true; 2], "{event}");

    fixture.remove(Kind::ADMISSION_POLICY_BINDING, fixture.name()).await;
    fixture.bound("data").await;
}

/// No event can be sent then, so this reads the log.
async fn the_api_server_falls_silent() {
    let fixture = Fixture::new().await;
    let proxy = Proxy::start(fixture.plane().port()).await;
    let flags = ["--leader-election=false", "--kube-api-timeout=10m"];
    let replica = fixture.start_behind(&proxy, &flags).await;
    fixture.backend.always("provision", &[Hold]);
    fixture.ask("data", json!({})).await;
    fixture.backend.holding(1).await;
    proxy.set(Link::Silent);
    fixture.backend.release();
    let line = eventually("a word about the API server", async || {
        let is_it = |line: &&str| line.contains("Waiting since") && line.contains("API server");
        replica.log().lines().find(is_it).map(str::to_owned)
    })
    .await;
    assert!(line.contains("WARN") && line.contains("ProvisioningWaiting"), "{line}");
}

#[tokio::test]
async fn a_job_in_backoff_is_listed_with_its_error_and_its_next_try() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&NO_TIMED_RETRY).await;
    fixture.backend.always("provision", &[Fail("retry")]);
    fixture.ask("data", json!({})).await;
    let job = eventually("a job in backoff", async || {
        let job = replica.unfinished().await["jobs"].get(0).cloned();
        job.filter(|job| job["nextTrySeconds"].as_u64() > Some(600))
    })
    .await;
    assert_eq!(job["attempts"], fixture.backend.calls("provision").len());
    assert!(text(&job["lastError"]).contains("the script says retry"), "{job}");

    fixture.remove_claims().await;
    until("the job to go", async || replica.unfinished().await["total"] == 0).await;
}

#[tokio::test]
#[should_panic(expected = "missed a wake-up")]
async fn a_missed_wake_up_fails_any_test() {
    let sandbox = Sandbox::shared().await;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", "echo the sweep found work that nothing had woken", "sh"]);
    sandbox.spawn(&mut command).ended().await;
}

#[tokio::test]
async fn a_job_that_waits_for_a_place_or_a_volume_goes_with_its_object() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&[ABLE, "--worker-threads=2"]).await;
    let volume = fixture.provisioned("data").await;
    fixture.backend.always("provision", &[Hold]);
    fixture.backend.always("attach", &[Hold]);
    fixture.claims(2, fixture.name(), json!({})).await;
    register(&fixture, "a").await;
    request(&fixture, "a", pv(&volume)).await;
    fixture.backend.holding(3).await;
    fixture.ask("in-line", json!({})).await;
    let blocked = request(&fixture, "b", pv(&volume)).await;
    until("both to wait", async || replica.unfinished().await["total"] == 5).await;

    fixture.remove(Kind::CLAIM, "in-line").await;
    fixture.remove(Kind::ATTACHMENT, &blocked).await;
    until("both to go", async || replica.unfinished().await["total"] == 3).await;
}

#[tokio::test]
async fn a_wait_that_is_polled_by_slow_calls_is_told_again() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&[ABLE]).await;
    fixture.backend.always("attach", &[Hold, Fail("cool-down")]);
    register(&fixture, "a").await;
    let attachment = request(&fixture, "a", pv(&fixture.provisioned("data").await)).await;
    let answer_slowly = async {
        loop {
            tokio::time::sleep(Duration::from_millis(7300)).await;
            fixture.backend.release();
        }
    };
    let event = tokio::select! {
        event = fixture.held_up(&attachment, "VolumeAttachWaiting") => event,
        never = answer_slowly => never,
    };
    assert!(text(&event["message"]).contains("the script says cool-down"), "{event}");
}

#[tokio::test]
async fn a_claims_own_text_can_neither_flood_nor_forge_the_log() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&["--log-level=debug"]).await;
    let node = format!("a\nforged{}", "x".repeat(100_000));
    fixture.ask("data", fixture.forged_handoff(Some(&node))).await;
    fixture.event("data", "ProvisioningFailed", "forged").await;
    let log = replica.log();
    assert!(log.lines().all(|line| line.len() < 5000 && !line.starts_with("forged")));
}
