//! Each rule is broken on sound records, and each of its excuses is shown to hold.

use std::time::Duration;

use serde_json::{Value, json};

use crate::{
    ledger::Claim,
    nodes::Node,
    records::{Records, Storage},
};

const SAVED: Duration = Duration::from_secs(2);
const UNDONE: Duration = Duration::from_secs(3);
const RESTORED: Duration = Duration::from_secs(4);
const EARLY: Duration = Duration::from_secs(9);
const CLAIMS_END: Duration = Duration::from_secs(10);
const LATE: Duration = Duration::from_secs(11);

/// Positions among both the storage and the ledger's claims.
const LIVE: usize = 0;
const KEPT: usize = 1;
const REMOVED: usize = 2;
const DELETED: usize = 3;
const DOUBTED: usize = 4;

fn pv(name: &str, policy: &str) -> Value {
    let csi = json!({"volumeHandle": format!("vol-{name}")});
    json!({"metadata": {"name": name}, "spec": {"persistentVolumeReclaimPolicy": policy, "csi": csi}})
}

fn unused(id: &str, owner: &str) -> Storage {
    Storage { id: format!("vol-{id}"), owner: owner.into(), ..Storage::default() }
}

fn used(name: &str) -> Storage {
    Storage { holds_data: true, last_published: Some(EARLY), ..unused(name, name) }
}

fn deleted(name: &str) -> Claim {
    Claim {
        name: name.into(),
        volume: name.into(),
        deleted_at: Some(CLAIMS_END),
        ..Claim::default()
    }
}

fn entry(volume: &str, id: Option<&str>) -> Value {
    let reason = "vol-0a1 may have been used";
    json!({"state": "unresolved", "volume": volume, "reason": reason, "checkpoint": {"storageId": id}})
}

/// An attached live claim, a Retain PV, one PV of each policy that has gone, unresolved storage, and
/// an earlier restore that changed none of them.
fn sound() -> Records {
    let mut records = Records {
        storage: vec![
            Storage { attachment: Some(("i-1".into(), EARLY)), ..used("live") },
            used("kept"),
            used("removed"),
            Storage { deleted_at: Some(LATE), ..used("deleted") },
            unused("doubted", "doubted"),
        ],
        nodes: vec![Node { name: "node".into(), zone: "a", instance: "i-1".into() }],
        claims: vec![
            json!({"metadata": {"name": "live"}, "spec": {"volumeName": "live"}, "status": {"phase": "Bound"}}),
        ],
        pvs: vec![pv("live", "Delete"), pv("kept", "Retain")],
        attachments: vec![json!({
            "metadata": {"annotations": {"csi.alpha.kubernetes.io/node-id": "i-1"}},
            "spec": {"nodeName": "node", "source": {"persistentVolumeName": "live"}},
            "status": {"attached": true},
        })],
        entries: vec![entry("doubted", Some("vol-doubted"))],
        orphans: ["vol-removed", "vol-doubted", "vol-twin"].map(String::from).into(),
        ..Records::default()
    };
    records.ledger.claims = vec![
        Claim { deleted_at: None, ..deleted("live") },
        Claim { began_retained: true, ..deleted("kept") },
        Claim { is_rescued: true, is_pv_removed: true, ..deleted("removed") },
        deleted("deleted"),
        deleted("doubted"),
    ];
    records.ledger.restore(records.ledger.save(SAVED), RESTORED);
    records
}

fn violations_after(change: impl FnOnce(&mut Records)) -> Vec<String> {
    let mut records = sound();
    change(&mut records);
    records.violations()
}

#[track_caller]
fn breaks(expected: &str, damage: impl FnOnce(&mut Records)) {
    let found = violations_after(damage);
    assert!(found.iter().any(|it| it.starts_with(expected)), "{expected}: {found:?}");
}

#[track_caller]
fn allows(change: impl FnOnce(&mut Records)) {
    assert_eq!(violations_after(change), [""; 0]);
}

fn share(records: &mut Records, claim: Claim) {
    records.ledger.claims.push(Claim { shares: Some("vol-deleted".into()), ..claim });
}

#[test]
fn data_goes_only_when_its_owners_ask() {
    allows(|_| {});
    breaks("lost: vol-live", |it| it.storage[LIVE].deleted_at = Some(LATE));
    breaks("lost: vol-removed", |it| it.storage[REMOVED].deleted_at = Some(LATE));
    breaks("lost: vol-deleted", |it| it.storage[DELETED].deleted_at = Some(EARLY));
    breaks("lost: vol-deleted", |it| share(it, Claim { began_retained: true, ..deleted("2") }));
    allows(|it| share(it, deleted("2")));
    allows(|it| it.storage[DOUBTED].deleted_at = Some(EARLY));
}

#[test]
fn a_pv_names_its_own_storage_even_if_it_was_never_bound() {
    breaks("lost: the PV live", |it| it.storage[LIVE].owner = "kept".into());
    breaks("lost: the PV live", |it| it.storage[LIVE].id = "vol-other".into());
    breaks("lost: vol-kept", |it| {
        it.storage[KEPT] = Storage { deleted_at: Some(LATE), ..unused("kept", "kept") }
    });
}

#[test]
fn storage_without_a_pv_is_reported() {
    breaks("leaked: vol-deleted", |it| it.storage[DELETED].deleted_at = None);
    breaks("leaked: vol-doubted", |it| it.entries.clear());
    breaks("leaked: vol-twin", |it| it.storage.push(unused("twin", "doubted")));
    breaks("duplicated", |it| it.storage.push(unused("twin", "live")));
    breaks("hidden: vol-doubted", |it| it.orphans.clear());
    allows(|it| {
        it.storage.push(unused("twin", "live"));
        it.entries.push(entry("live", None));
    });
}

#[test]
fn the_last_of_several_delete_pvs_takes_the_storage_with_it() {
    breaks("leaked: vol-deleted", |it| {
        share(it, deleted("2"));
        it.storage[DELETED].deleted_at = None;
        it.entries.push(entry("deleted", None));
    });
}

#[test]
fn storage_that_a_restore_made_unknown_needs_no_entry_but_must_be_kept_and_listed() {
    let twin = || Storage { created_at: UNDONE, ..unused("twin", "live") };
    allows(|it| it.storage.push(twin()));
    allows(|it| it.storage.push(Storage { last_published: Some(UNDONE), ..twin() }));
    breaks("duplicated", |it| {
        it.storage.push(Storage { last_published: Some(RESTORED), ..twin() })
    });
    breaks("hidden: vol-other", |it| it.storage.push(Storage { id: "vol-other".into(), ..twin() }));

    let forget = |records: &mut Records, deleted_at| {
        records.ledger.claims.push(Claim {
            deleted_at: None,
            is_forgotten: true,
            ..deleted("twin")
        });
        records.storage.push(Storage { deleted_at, ..used("twin") });
    };
    allows(|it| forget(it, None));
    breaks("lost: vol-twin", |it| forget(it, Some(RESTORED)));
}

#[test]
fn unresolved_entries_are_the_exception() {
    let litter = |records: &mut Records, kept: usize| {
        for n in 0..20 {
            let deleted_at = (n >= kept).then_some(LATE);
            records.storage.push(Storage { deleted_at, ..unused("doubted", "doubted") });
        }
    };
    allows(|it| litter(it, 10));
    breaks("untidy: 21 of 21", |it| litter(it, 20));
    breaks("untidy: 6 entries", |it| it.entries.extend(vec![entry("deleted", None); 5]));
}

#[test]
fn unresolved_entries_are_counted_by_cause_and_storage() {
    let mut records = sound();
    records.entries.extend([entry("deleted", None), entry("other", Some("vol-other"))]);
    let counts = [("with", 1), ("without", 2)]
        .map(|(it, count)| (format!("unresolved, {it} storage: _ may have been used"), count));
    assert_eq!(records.unresolved_by_cause(), counts.into());
}

#[test]
fn a_live_claim_is_bound_unless_its_attempts_are_spent() {
    let wait = |records: &mut Records, attempts| {
        records.claims[0]["status"]["phase"] = "Pending".into();
        records.entries.extend(vec![entry("live", None); attempts]);
    };
    breaks("unbound", |it| wait(it, 2));
    allows(|it| wait(it, 3));
    breaks("unbound", |it| it.claims[0]["spec"]["volumeName"] = "kept".into());
    breaks("unbound", |it| it.claims.clear());
    breaks("unbound", |it| drop(it.pvs.remove(0)));
}

#[test]
fn nothing_is_left_half_done() {
    breaks("stuck: the PV", |it| it.pvs.push(pv("deleted", "Delete")));
    breaks("stuck: the PV", |it| it.pvs[KEPT]["metadata"]["deletionTimestamp"] = "now".into());
    breaks("stuck: the deleted claim", |it| it.ledger.claims[LIVE] = deleted("live"));
    breaks("stuck: an attachment", |it| it.ledger.claims[LIVE] = deleted("live"));
    breaks("stuck: an attachment", |it| {
        it.attachments[0]["metadata"]["deletionTimestamp"] = "now".into()
    });
    breaks("journal", |it| it.entries.push(json!({"state": "open"})));
    breaks("journal", |it| it.entries.push(json!("unreadable")));
}

#[test]
fn attachments_say_what_is_so() {
    let detach = |records: &mut Records, time| {
        records.storage[LIVE] = Storage { detached_at: vec![time], ..used("live") };
    };
    breaks("stale", |it| it.nodes[0].instance = "i-2".into());
    breaks("stale", |it| detach(it, LATE));
    allows(|it| detach(it, UNDONE));
    allows(|it| {
        it.nodes[0].instance = "i-2".into();
        it.attachments[0]["status"]["attached"] = false.into();
    });
    breaks("stranded", |it| it.attachments.clear());
    breaks("stranded", |it| it.storage[LIVE].attachment = Some(("i-0".into(), EARLY)));
}
