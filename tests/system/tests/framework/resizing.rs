//! Expansion and modification.

use serde_json::{Value, json};
use testbed::{Kind, Replica, until};

use crate::{backend::Step::*, fixture::*};

const PRE_RESIZE: &str = "volume.alpha.kubernetes.io/pre-resize-capacity";

/// A Bound claim called `data`, and the attribute classes `gold` and `tin`.
async fn with_bound_claim(flags: &[&str]) -> (Fixture, Replica) {
    let fixture = Fixture::with_class(json!({"allowVolumeExpansion": true})).await;
    let replica = fixture.start(&[flags, &["--able=resize"]].concat()).await;
    for tier in ["gold", "tin"] {
        fixture
            .create(
                Kind::ATTRIBUTES_CLASS,
                &fixture.unique(tier),
                json!({"driverName": fixture.name(), "parameters": {"tier": tier}}),
            )
            .await;
    }
    fixture.provisioned("data").await;
    (fixture, replica)
}

async fn change(fixture: &Fixture, size: Option<&str>, class: Option<&str>) {
    let mut spec = json!({});
    size.inspect(|size| spec["resources"] = json!({"requests": {"storage": size}}));
    class.inspect(|class| spec["volumeAttributesClassName"] = fixture.unique(class).into());
    fixture.patch(Kind::CLAIM, "data", json!({"spec": spec})).await;
}

/// Waits until the field of the claim's status at `pointer` has a value, and returns the claim.
async fn status_is(fixture: &Fixture, pointer: &str, value: &str) -> Value {
    let has_value =
        |claim: &Value| claim["status"].pointer(pointer).is_some_and(|field| field == value);
    fixture.wait_for(Kind::CLAIM, "data", &format!("{pointer} = {value}"), has_value).await
}

fn conditions(claim: &Value) -> Vec<&str> {
    claim["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|condition| condition["type"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn an_expansion_without_a_node_step_is_finished_here() {
    let (fixture, _replica) = with_bound_claim(&[]).await;
    fixture.backend.always("resize", &[Hold, Answer(json!({"bytes": 3_u64 << 30}))]);
    change(&fixture, Some("2Gi"), None).await;
    fixture.backend.holding(1).await;
    let claim =
        status_is(&fixture, "/allocatedResourceStatuses/storage", "ControllerResizeInProgress")
            .await;
    assert_eq!(
        (conditions(&claim), &claim["status"]["allocatedResources"]["storage"]),
        (vec!["Resizing"], &json!("2Gi"))
    );
    fixture.backend.release();

    let claim = status_is(&fixture, "/capacity/storage", "3Gi").await;
    assert!(
        conditions(&claim).is_empty() && claim["status"]["allocatedResourceStatuses"].is_null()
    );
    assert_eq!(
        claim["metadata"]["annotations"]["volume.kubernetes.io/node-expansion-not-required"],
        "true"
    );
    assert_eq!(fixture.bound("data").await["spec"]["capacity"]["storage"], "3Gi");
    fixture.event("data", "Resizing", "2Gi").await;
    fixture.event("data", "VolumeResizeSuccessful", "3Gi").await;
    assert_eq!(fixture.backend.calls("resize").len(), 1);
}

#[tokio::test]
async fn a_node_step_is_handed_over_and_a_further_request_waits_for_it() {
    let (fixture, _replica) = with_bound_claim(&NO_TIMED_RETRY).await;
    fixture.backend.always("resize", &[Answer(json!({"needsNode": true}))]);
    change(&fixture, Some("2Gi"), None).await;
    let claim =
        status_is(&fixture, "/allocatedResourceStatuses/storage", "NodeResizePending").await;
    assert_eq!(
        (conditions(&claim), &claim["status"]["capacity"]["storage"]),
        (vec!["Resizing", "FileSystemResizePending"], &json!("1Gi"))
    );
    let pv = fixture.bound("data").await;
    assert_eq!(
        json!([pv["spec"]["capacity"]["storage"], pv["metadata"]["annotations"][PRE_RESIZE]]),
        json!(["2Gi", "1Gi"])
    );
    fixture.event("data", "FileSystemResizeRequired", "").await;
    change(&fixture, Some("3Gi"), None).await;
    fixture.provisioned("later").await;
    assert_eq!(fixture.backend.calls("resize").len(), 1);

    let kubelet_grows = async |size: &str| {
        let status = json!({"capacity": {"storage": size}, "conditions": null, "allocatedResourceStatuses": null});
        fixture.patch(Kind::CLAIM, "data/status", json!({"status": status})).await;
    };
    kubelet_grows("2Gi").await;
    status_is(&fixture, "/allocatedResourceStatuses/storage", "NodeResizePending").await;
    assert_eq!(fixture.bound("data").await["metadata"]["annotations"][PRE_RESIZE], "2Gi");
    kubelet_grows("3Gi").await;
    let name = pv["metadata"]["name"].as_str().unwrap();
    fixture
        .wait_for(Kind::VOLUME, name, "no old size", |pv| {
            pv["metadata"]["annotations"][PRE_RESIZE].is_null()
        })
        .await;
}

#[tokio::test]
async fn a_size_that_was_too_large_can_be_lowered() {
    let (fixture, replica) = with_bound_claim(&NO_TIMED_RETRY).await;
    fixture.backend.next("resize", &[&[Fail("invalid")]]);
    change(&fixture, Some("900Ti"), None).await;
    let claim =
        status_is(&fixture, "/allocatedResourceStatuses/storage", "ControllerResizeInfeasible")
            .await;
    assert_eq!(conditions(&claim), ["Resizing", "ControllerResizeError"]);
    fixture.event("data", "VolumeResizeFailed", "invalid").await;

    change(&fixture, Some("9Gi"), None).await;
    assert!(conditions(&status_is(&fixture, "/capacity/storage", "9Gi").await).is_empty());
    assert_eq!(fixture.backend.calls("resize").len(), 2);
    replica.metric_is(r#"provisioner_failures_total{operation="resize"}"#, 1).await;
}

#[tokio::test]
async fn after_kill_9_the_change_under_way_is_finished_before_a_newer_one() {
    let (fixture, replica) = with_bound_claim(&[]).await;
    fixture.backend.next("resize", &[&[Hold]]);
    change(&fixture, Some("5Gi"), Some("tin")).await;
    fixture.backend.holding(1).await;
    fixture.crash(replica).await;
    change(&fixture, Some("4Gi"), Some("gold")).await;
    let _replica = fixture.start(&["--able=resize"]).await;

    let claim =
        status_is(&fixture, "/currentVolumeAttributesClassName", &fixture.unique("gold")).await;
    assert_eq!(claim["status"]["capacity"]["storage"], "5Gi");
    let wishes: Vec<_> = fixture
        .backend
        .calls("resize")
        .iter()
        .map(|call| json!([call["wish"]["bytes"], call["wish"]["class"]["parameters"]["tier"]]))
        .collect();
    assert_eq!(
        wishes,
        [json!([5_u64 << 30, "tin"]), json!([5_u64 << 30, "tin"]), json!([null, "gold"])]
    );
}

#[tokio::test]
async fn a_size_and_a_class_changed_together_make_one_call() {
    let (fixture, _replica) = with_bound_claim(&[]).await;
    change(&fixture, Some("2Gi"), Some("gold")).await;
    let claim =
        status_is(&fixture, "/currentVolumeAttributesClassName", &fixture.unique("gold")).await;
    assert!(conditions(&claim).is_empty() && claim["status"]["modifyVolumeStatus"].is_null());
    assert_eq!(claim["status"]["capacity"]["storage"], "2Gi");
    assert_eq!(
        fixture.bound("data").await["spec"]["volumeAttributesClassName"],
        fixture.unique("gold")
    );
    fixture.event("data", "VolumeModify", "gold").await;
    fixture.event("data", "VolumeModifySuccessful", "gold").await;
    assert_eq!(fixture.backend.calls("resize").len(), 1);
}

#[tokio::test]
async fn an_infeasible_class_does_not_hold_up_the_size_and_can_be_withdrawn() {
    let (fixture, _replica) = with_bound_claim(&NO_TIMED_RETRY).await;
    fixture.backend.script("resize", |call| {
        if call["wish"]["class"].is_null() { vec![] } else { vec![Fail("invalid")] }
    });
    change(&fixture, Some("2Gi"), Some("tin")).await;
    let claim = status_is(&fixture, "/modifyVolumeStatus/status", "Infeasible").await;
    assert_eq!(
        (conditions(&claim), &claim["status"]["capacity"]["storage"]),
        (vec!["ModifyingVolume", "ModifyVolumeError"], &json!("2Gi"))
    );
    assert_eq!(claim["status"]["conditions"][1]["reason"], "InvalidArgument");
    fixture.event("data", "VolumeModifyFailed", "invalid").await;

    fixture.provisioned("later").await;
    fixture.patch(Kind::CLAIM, "data", json!({"spec": {"volumeAttributesClassName": null}})).await;
    fixture.event("data", "VolumeModifyCanceled", "").await;
    assert_eq!(conditions(&fixture.get(Kind::CLAIM, "data").await.unwrap()), ["ModifyVolumeError"]);
}

#[tokio::test]
async fn a_missing_class_is_pending_until_it_appears() {
    let (fixture, _replica) = with_bound_claim(&[]).await;
    change(&fixture, None, Some("new")).await;
    status_is(&fixture, "/modifyVolumeStatus/status", "Pending").await;
    fixture.event("data", "VolumeModifyFailed", "does not exist").await;
    fixture
        .create(
            Kind::ATTRIBUTES_CLASS,
            &fixture.unique("new"),
            json!({"driverName": fixture.name(), "parameters": {"tier": "new"}}),
        )
        .await;
    status_is(&fixture, "/currentVolumeAttributesClassName", &fixture.unique("new")).await;
}

#[tokio::test]
async fn a_cool_down_is_reported_once_and_waited_out() {
    let (fixture, replica) = with_bound_claim(&NO_TIMED_RETRY).await;
    fixture.backend.next("resize", &[&[Fail("cool-down")][..]; 5]);
    change(&fixture, Some("2Gi"), None).await;
    fixture.event("data", "VolumeResizeSuccessful", "").await;
    for reason in ["VolumeResizeWaiting", "Resizing"] {
        assert_eq!(fixture.event("data", reason, "").await["count"], 1);
    }
    assert_eq!(replica.metrics().await.get("provisioner_failures_total"), None);
}

#[tokio::test]
async fn another_drivers_volume_is_not_ours_whatever_its_claim_says() {
    let (fixture, _replica) = with_bound_claim(&[]).await;
    let class = fixture.unique("static");
    fixture.class(&class, "other", json!({"allowVolumeExpansion": true})).await;
    fixture.volume(fixture.name(), "theirs", json!({"spec": {"csi": {"driver": "other"}}})).await;
    fixture.claim("theirs", &class, json!({"metadata": {"annotations": {"volume.kubernetes.io/storage-resizer": fixture.name()}}})).await;
    fixture.bound("theirs").await;
    fixture
        .patch(
            Kind::CLAIM,
            "theirs",
            json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}),
        )
        .await;
    change(&fixture, Some("2Gi"), None).await;
    status_is(&fixture, "/capacity/storage", "2Gi").await;
    assert_eq!(fixture.backend.calls("resize").len(), 1);
}

#[tokio::test]
async fn a_modifier_sidecars_annotation_gets_a_warning() {
    let (fixture, _replica) = with_bound_claim(&[]).await;
    fixture
        .patch(Kind::CLAIM, "data", json!({"metadata": {"annotations": {"example.com/iops": "9"}}}))
        .await;
    fixture.event("data", "VolumeModifyFailed", "VolumeAttributesClass").await;
    assert!(fixture.backend.calls("resize").is_empty());
}

#[tokio::test]
async fn a_volume_that_is_not_csi_can_grow_but_cannot_take_a_class() {
    let fixture = Fixture::new().await;
    let _replica = fixture.start(&["--able=resize"]).await;
    let class = fixture.unique("static");
    fixture.class(&class, "other", json!({"allowVolumeExpansion": true})).await;
    let metadata = json!({"annotations": {"pv.kubernetes.io/provisioned-by": fixture.name()}});
    let spec = json!({"csi": null, "nfs": {"server": "filer", "path": "/data"}});
    fixture.volume(fixture.name(), "folder", json!({"metadata": metadata, "spec": spec})).await;
    fixture.claim("data", &class, json!({})).await;
    fixture.bound("data").await;

    change(&fixture, Some("2Gi"), Some("gold")).await;
    status_is(&fixture, "/modifyVolumeStatus/status", "Infeasible").await;
    status_is(&fixture, "/capacity/storage", "2Gi").await;
    assert!(fixture.backend.calls("resize").iter().all(|call| call["wish"]["class"].is_null()));
}

/// The GiB and the tier of each call, without repeats.
fn wishes(fixture: &Fixture) -> Value {
    let wish = |call: &Value| {
        let gib = call["wish"]["bytes"].as_u64().map(|bytes| bytes >> 30);
        json!([gib, call["wish"]["class"]["parameters"]["tier"]])
    };
    let mut wishes: Vec<_> = fixture.backend.calls("resize").iter().map(wish).collect();
    wishes.dedup();
    wishes.into()
}

async fn two_more_calls(fixture: &Fixture) {
    fixture.backend.called("resize", fixture.backend.calls("resize").len() + 2).await;
}

#[tokio::test]
async fn a_later_fault_does_not_settle_a_call_whose_outcome_is_unknown() {
    let (fixture, _replica) = with_bound_claim(&[]).await;
    let mut is_first = true;
    fixture.backend.script("resize", move |_| {
        vec![Fail(if std::mem::take(&mut is_first) { "unknown" } else { "retry" })]
    });
    change(&fixture, Some("1000Gi"), Some("tin")).await;
    fixture.event("data", "VolumeResizeFailed", "retry").await;
    change(&fixture, Some("11Gi"), Some("gold")).await;
    two_more_calls(&fixture).await;
    fixture.backend.always("resize", &[]);
    status_is(&fixture, "/currentVolumeAttributesClassName", &fixture.unique("gold")).await;
    assert_eq!(wishes(&fixture), json!([[1000, "tin"], [null, "gold"]]));
}

#[tokio::test]
async fn a_refusal_settles_a_call_whose_outcome_is_unknown_once_the_lag_has_passed() {
    let (fixture, _replica) = with_bound_claim(&[]).await;
    let mut is_first = true;
    fixture.backend.script("resize", move |_| {
        vec![Fail(if std::mem::take(&mut is_first) { "unknown" } else { "invalid" })]
    });
    change(&fixture, Some("1000Gi"), None).await;
    status_is(&fixture, "/allocatedResourceStatuses/storage", "ControllerResizeInfeasible").await;
}

#[tokio::test]
async fn a_retry_that_is_cut_off_by_kill_9_may_have_been_sent() {
    let (fixture, replica) = with_bound_claim(&[]).await;
    fixture.backend.next("resize", &[&[Fail("cool-down")], &[Hold]]);
    change(&fixture, Some("1000Gi"), None).await;
    fixture.backend.holding(1).await;
    fixture.crash(replica).await;
    change(&fixture, Some("11Gi"), None).await;
    let _replica = fixture.start(&["--able=resize"]).await;
    fixture.event("data", "VolumeResizeSuccessful", "").await;
    assert_eq!(wishes(&fixture), json!([[1000, null]]));
}

#[tokio::test]
async fn what_only_waited_for_a_cool_down_can_be_corrected_across_a_restart() {
    let (fixture, mut replica) = with_bound_claim(&NO_TIMED_RETRY).await;
    fixture.backend.always("resize", &[Fail("wait")]);
    change(&fixture, Some("1000Gi"), Some("tin")).await;
    fixture.event("data", "VolumeModifyWaiting", "").await;
    replica.stop().await;
    fixture.backend.always("resize", &[]);
    change(&fixture, Some("11Gi"), Some("gold")).await;
    let _replica = fixture.start(&["--able=resize"]).await;
    status_is(&fixture, "/currentVolumeAttributesClassName", &fixture.unique("gold")).await;
    assert_eq!(wishes(&fixture), json!([[1000, "tin"], [11, "gold"]]));
}

#[tokio::test]
async fn a_volume_that_turns_out_larger_than_asked_counts_in_full() {
    let (fixture, _replica) = with_bound_claim(&NO_TIMED_RETRY).await;
    let larger = Answer(json!({"bytes": 1000_u64 << 30, "needsNode": true}));
    fixture.backend.next("resize", &[&[Fail("retry")], &[larger]]);
    change(&fixture, Some("1000Gi"), None).await;
    fixture.event("data", "VolumeResizeFailed", "retry").await;
    change(&fixture, Some("11Gi"), None).await;
    let claim =
        status_is(&fixture, "/allocatedResourceStatuses/storage", "NodeResizePending").await;
    assert_eq!(claim["status"]["allocatedResources"]["storage"], "1000Gi");
}

#[tokio::test]
async fn a_quota_that_has_no_room_for_the_real_size_holds_nothing_up() {
    let (fixture, _replica) = with_bound_claim(&[]).await;
    // Not every Kubernetes release holds a claim's status to the quota, so a policy stands in.
    let rule = |operation, resource| json!({"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": [resource]});
    let fits = "object.kind != 'Secret' && object.status.allocatedResources.storage != '20Gi'";
    let policy = json!({
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": fixture.name()}},
            "resourceRules": [rule("UPDATE", "persistentvolumeclaims/status"), rule("CREATE", "secrets")],
        },
        "validations": [{"expression": fits, "reason": "Forbidden", "message": "exceeded quota"}],
    });
    fixture.create(Kind::ADMISSION_POLICY, fixture.name(), json!({"spec": policy})).await;
    let binding = json!({"policyName": fixture.name(), "validationActions": ["Deny"]});
    fixture.create(Kind::ADMISSION_POLICY_BINDING, fixture.name(), json!({"spec": binding})).await;
    until("the policy", async || {
        let probe = fixture.try_create(Kind::SECRET, "probe", json!({})).await;
        probe.is_err_and(|error| error.to_string().contains("exceeded quota"))
    })
    .await;

    fixture.backend.always("resize", &[Answer(json!({"bytes": 20_u64 << 30}))]);
    change(&fixture, Some("11Gi"), None).await;
    status_is(&fixture, "/capacity/storage", "20Gi").await;
    fixture.event("data", "VolumeOverQuota", "20Gi").await;
}

#[tokio::test]
async fn a_slow_change_shows_no_error_and_binds_until_the_backend_says_otherwise() {
    let (fixture, _replica) = with_bound_claim(&NO_TIMED_RETRY).await;
    fixture.backend.always("resize", &[Fail("begun")]);
    change(&fixture, Some("1000Gi"), Some("tin")).await;
    fixture.event("data", "VolumeModifyWaiting", "begun").await;
    fixture.provisioned("later").await;
    let claim = fixture.get(Kind::CLAIM, "data").await.unwrap();
    assert_eq!(conditions(&claim), ["Resizing", "ModifyingVolume"]);
    change(&fixture, Some("11Gi"), Some("gold")).await;
    fixture.backend.called("resize", 2).await;
    fixture.backend.script("resize", |call| {
        if call["wish"]["bytes"] == 1000_u64 << 30 { vec![Fail("not begun")] } else { vec![] }
    });
    status_is(&fixture, "/currentVolumeAttributesClassName", &fixture.unique("gold")).await;
    assert_eq!(wishes(&fixture), json!([[1000, "tin"], [11, "gold"]]));
}

#[tokio::test]
async fn a_class_that_waited_for_a_return_to_the_current_one_is_applied() {
    let (fixture, _replica) = with_bound_claim(&NO_TIMED_RETRY).await;
    fixture.backend.next("resize", &[&[], &[Fail("invalid")], &[Fail("unknown")]]);
    change(&fixture, None, Some("gold")).await;
    status_is(&fixture, "/currentVolumeAttributesClassName", &fixture.unique("gold")).await;
    change(&fixture, None, Some("tin")).await;
    status_is(&fixture, "/modifyVolumeStatus/status", "Infeasible").await;
    change(&fixture, None, Some("gold")).await;
    fixture.event("data", "VolumeModifyFailed", "unknown").await;

    change(&fixture, None, Some("tin")).await;
    status_is(&fixture, "/currentVolumeAttributesClassName", &fixture.unique("tin")).await;
}

#[tokio::test]
async fn a_hand_made_pv_that_gets_its_claim_back_grows() {
    let (fixture, mut replica) = with_bound_claim(&[]).await;
    let pv = fixture.bound("data").await;
    let name = pv["metadata"]["name"].as_str().unwrap();
    let by_hand = json!({"metadata": {"annotations": {"pv.kubernetes.io/provisioned-by": null}}});
    fixture.patch(Kind::VOLUME, name, by_hand).await;
    replica.stop().await;
    change(&fixture, Some("2Gi"), None).await;
    fixture.event("data", "ExternalExpanding", "").await;
    // The claim stays Bound, and Kubernetes mends the PV within 15 seconds.
    fixture.patch(Kind::VOLUME, name, json!({"spec": {"claimRef": null}})).await;
    let _replica = fixture.start(&["--able=resize"]).await;
    status_is(&fixture, "/capacity/storage", "2Gi").await;
}
