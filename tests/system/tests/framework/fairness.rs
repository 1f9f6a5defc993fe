//! No class or volume holds up another.

use serde_json::{Value, json};
use testbed::{Kind, Sandbox, text, until};

use crate::{
    attaching::{ABLE, attached, pv, register, request},
    backend::Step::*,
    fixture::*,
};

const WORKERS: usize = 2;
const BAD_CLAIMS: usize = 4;

/// Has every call of `method` for the class `bad` hang until it has all its places, and checks
/// that the default class is served meanwhile.
async fn is_passed(
    fixture: &Fixture,
    method: &'static str,
    bad_work: impl AsyncFn(usize),
    healthy_work: impl Future,
) {
    let bad = fixture.unique("bad");
    fixture
        .backend
        .script(method, move |call| if call["class"]["name"] == bad { vec![Hold] } else { vec![] });
    for index in 0..BAD_CLAIMS {
        bad_work(index).await;
    }
    fixture.backend.holding(WORKERS).await;
    healthy_work.await;
    assert_eq!(fixture.backend.calls(method).len(), WORKERS + 1, "{method}");

    fixture.backend.always(method, &[]);
    fixture.backend.release();
    fixture.backend.called(method, BAD_CLAIMS + 1).await;
}

#[tokio::test]
async fn a_class_whose_calls_hang_holds_up_no_other_in_any_role() {
    let class = json!({"allowVolumeExpansion": true});
    let fixture = &Fixture::with_class(class.clone()).await;
    fixture.class(&fixture.unique("bad"), fixture.name(), class).await;
    let _replica = fixture.start(&[ABLE, &format!("--worker-threads={WORKERS}")]).await;
    let bad = |index| format!("bad-{index}");

    let ask =
        async |index| drop(fixture.claim(&bad(index), &fixture.unique("bad"), json!({})).await);
    is_passed(fixture, "provision", ask, fixture.provisioned("healthy")).await;

    // Each claim has a node of its own name.
    let attach = async |claim: &str| {
        register(fixture, claim).await;
        request(fixture, claim, pv(text(&fixture.bound(claim).await["metadata"]["name"]))).await
    };
    let healthy = async { attached(fixture, &attach("healthy").await).await };
    is_passed(fixture, "attach", async |index| drop(attach(&bad(index)).await), healthy).await;

    let grow = async |claim: &str| {
        let spec = json!({"resources": {"requests": {"storage": "2Gi"}}});
        fixture.patch(Kind::CLAIM, claim, json!({"spec": spec})).await;
    };
    let healthy = async {
        grow("healthy").await;
        let has_grown = |claim: &Value| claim["status"]["capacity"]["storage"] == "2Gi";
        fixture.wait_for(Kind::CLAIM, "healthy", "2Gi", has_grown).await
    };
    is_passed(fixture, "resize", async |index| grow(&bad(index)).await, healthy).await;

    let detach = async |index| fixture.delete(Kind::ATTACHMENT, &fixture.unique(&bad(index))).await;
    let attachment = fixture.unique("healthy");
    is_passed(fixture, "detach", detach, fixture.remove(Kind::ATTACHMENT, &attachment)).await;

    let volume = fixture.bound("healthy").await;
    let healthy = async {
        fixture.delete(Kind::CLAIM, "healthy").await;
        fixture.gone(Kind::VOLUME, text(&volume["metadata"]["name"])).await;
    };
    let delete = async |index| fixture.delete(Kind::CLAIM, &bad(index)).await;
    is_passed(fixture, "delete", delete, healthy).await;
}

#[tokio::test]
async fn an_account_whose_calls_hang_holds_up_no_other_of_its_class() {
    let parameters = json!({
        "csi.storage.k8s.io/provisioner-secret-name": "key",
        "csi.storage.k8s.io/provisioner-secret-namespace": "${pvc.namespace}",
    });
    let fixture = Fixture::with_class(json!({"parameters": parameters})).await;
    let other = Sandbox::on(fixture.plane().clone()).await;
    for (tenant, account) in [(&*fixture, "good"), (&other, "bad")] {
        tenant.create(Kind::SECRET, "key", json!({"stringData": {"account": account}})).await;
    }
    let _replica = fixture.start(&["--worker-threads=1"]).await;
    other.claim("old", fixture.name(), json!({})).await;
    other.bound("old").await;
    for method in ["provision", "delete"] {
        fixture.backend.script(method, |call| {
            if call["secret"]["account"] == "bad" { vec![Hold] } else { vec![] }
        });
    }
    other.claim("new", fixture.name(), json!({})).await;
    other.delete(Kind::CLAIM, "old").await;
    fixture.backend.holding(2).await;

    let volume = fixture.provisioned("data").await;
    fixture.delete(Kind::CLAIM, "data").await;
    fixture.gone(Kind::VOLUME, &volume).await;
}

fn claims_called(fixture: &Fixture) -> Vec<String> {
    let calls = fixture.backend.calls("provision");
    calls.iter().map(|call| text(&call["claim"]["name"]).into()).collect()
}

#[tokio::test]
async fn classes_take_turns_through_a_backlog() {
    let fixture = Fixture::new().await;
    fixture.class(&fixture.unique("busy"), fixture.name(), json!({})).await;
    let handed_over = fixture.forged_handoff(None);
    fixture.claims(40, &fixture.unique("busy"), handed_over.clone()).await;
    // Last by age and by name.
    let late = ["late-0", "late-1", "late-2"];
    for claim in late {
        fixture.ask(claim, handed_over.clone()).await;
    }

    let _replica = fixture.start(&["--worker-threads=1"]).await;
    for claim in late {
        fixture.bound(claim).await;
    }
    let called = claims_called(&fixture);
    let last = called.iter().rposition(|claim| claim.starts_with("late")).unwrap();
    assert!(last < 3 * late.len(), "{called:?}");
}

#[tokio::test]
async fn fresh_claims_go_ahead_of_retries_which_keep_a_share() {
    const OLD: usize = 6;
    const FRESH: usize = 12;
    let fixture = Fixture::new().await;
    let replica = fixture.start(&["--worker-threads=1", "--retry-interval-max=200ms"]).await;
    fixture.backend.script("provision", |call| {
        if call["claim"]["name"] == "gate" { vec![Hold] } else { vec![Fail("retry")] }
    });
    for index in 0..OLD {
        fixture.ask(&format!("old-{index}"), json!({})).await;
        fixture.event(&format!("old-{index}"), "ProvisioningFailed", "retry").await;
    }
    // This takes the class's one place, so the retries line up first and the fresh claims after.
    fixture.ask("gate", json!({})).await;
    fixture.backend.holding(1).await;
    fixture.claims(FRESH, fixture.name(), json!({})).await;
    until("every claim to be in line", async || {
        let status = replica.unfinished().await;
        let jobs = status["jobs"].as_array().unwrap();
        jobs.iter().filter(|job| job["nextTrySeconds"].is_null()).count() == OLD + 1 + FRESH
    })
    .await;

    let before = claims_called(&fixture).len();
    fixture.backend.always("provision", &[]);
    fixture.backend.release();
    fixture.all_bound(OLD + 1 + FRESH).await;
    let order = claims_called(&fixture).split_off(before);
    let retries = order[..8].iter().filter(|claim| claim.starts_with("old")).count();
    assert!((1..=3).contains(&retries), "{order:?}");
}

/// Leaves a ReadWriteMany volume's detach from the node `a` hanging, and asks for it on `b`.
async fn attach_beside_a_stuck_detach(fixture: &Fixture) -> String {
    let volume = fixture.ask("data", json!({"spec": {"accessModes": ["ReadWriteMany"]}})).await;
    fixture.bound("data").await;
    register(fixture, "a").await;
    register(fixture, "b").await;
    let stuck = request(fixture, "a", pv(&volume)).await;
    attached(fixture, &stuck).await;
    fixture.backend.next("detach", &[&[Hold]]);
    fixture.delete(Kind::ATTACHMENT, &stuck).await;
    fixture.backend.holding(1).await;
    request(fixture, "b", pv(&volume)).await
}

#[tokio::test]
async fn a_stuck_detach_holds_up_no_other_node_of_a_shared_volume() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&["--able=attach,parallel"]).await;
    let other = attach_beside_a_stuck_detach(&fixture).await;
    attached(&fixture, &other).await;
    fixture.remove(Kind::ATTACHMENT, &other).await;

    fixture.backend.holding(1).await;
    fixture.backend.release();
    fixture.gone(Kind::ATTACHMENT, &fixture.unique("a")).await;
    assert_eq!(["attach", "detach"].map(|method| fixture.backend.calls(method).len()), [2, 2]);
}

#[tokio::test]
async fn a_backend_that_has_not_opted_in_gets_one_call_at_a_time_for_a_shared_volume() {
    let fixture = Fixture::new().await;
    let replica = fixture.start(&["--able=attach"]).await;
    let other = attach_beside_a_stuck_detach(&fixture).await;
    let is_blocked = |job: &Value| job["name"] == other && text(&job["step"]).contains("detach");
    until("the attach to wait for the detach", async || {
        replica.unfinished().await["jobs"].as_array().unwrap().iter().any(is_blocked)
    })
    .await;
    assert_eq!(fixture.backend.calls("attach").len(), 1);
    fixture.backend.release();
    attached(&fixture, &other).await;
}
