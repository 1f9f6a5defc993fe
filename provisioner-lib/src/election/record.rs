//! What is written in the Lease.
//!
//! Beside client-go's fields, one annotation lets a leader tell whether another implementation
//! has held the Lease. It changes in the same write as the holder, so a leader that dies at any
//! moment leaves no gap in the record.

use jiff::Timestamp;
use k8s_openapi::{api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::{JournalRecord, Settings};
use crate::cluster::annotation;

const STAMP: &str = "provisioner-lib/leader";

/// The annotation's value, a stored format.
#[derive(Serialize, Deserialize)]
struct Stamp {
    /// Our last holder, and the transition count at which it took the Lease.
    holder: String,
    transitions: i32,
    /// The transition count since which every holder was ours.
    since: i32,
    journal: JournalRecord,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the Lease {lease} records a journal in namespace {namespace} with scope {scope}; give these as \
     --journal-namespace and --journal-scope or, once that journal is empty, remove the Lease's {STAMP} annotation"
)]
pub(crate) struct JournalMismatch {
    lease: String,
    namespace: String,
    scope: String,
}

impl JournalRecord {
    /// Refuses a Lease whose earlier holders kept their journal where we would not find it.
    pub(super) fn check(&self, lease: &Lease) -> Result<(), JournalMismatch> {
        match recorded_journal(lease) {
            Some(JournalRecord { namespace, scope, .. })
                if namespace != self.namespace || scope != self.scope =>
            {
                let lease =
                    format!("{}/{}", lease.namespace().unwrap_or_default(), lease.name_any());
                Err(JournalMismatch { lease, namespace, scope })
            }
            _ => Ok(()),
        }
    }
}

pub(crate) fn recorded_journal(lease: &Lease) -> Option<JournalRecord> {
    stamp(lease).map(|stamp| stamp.journal)
}

pub(crate) fn go_library_lease_name(provisioner: &str) -> String {
    provisioner.replace('/', "-")
}

pub(crate) fn sidecar_lease_name(provisioner: &str) -> String {
    let name = provisioner.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    if name.ends_with('-') { name + "X" } else { name }
}

pub(super) fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

pub(super) fn has_foreign_holder(lease: &Lease) -> bool {
    holder(lease).is_some() && current_stamp(lease).is_none()
}

/// Identifies a run of holders that were all ours.
pub(super) fn era(lease: &Lease) -> String {
    let since = current_stamp(lease).map_or(-1, |stamp| stamp.since);
    format!("{}/{since}", lease.uid().unwrap_or_default())
}

pub(super) fn taken(mut lease: Lease, settings: &Settings) -> Lease {
    // A release that keeps another format could not read our entries, so it counts as foreign.
    let ours = current_stamp(&lease).filter(|stamp| stamp.journal == settings.journal);
    let is_same_holder = ours.is_some() && holder(&lease) == Some(&settings.identity);
    let is_new = lease.metadata.resource_version.is_none();
    let transitions = transitions(&lease).wrapping_add(i32::from(!is_same_holder && !is_new));
    let stamp = Stamp {
        holder: settings.identity.clone(),
        transitions,
        since: ours.map_or(transitions, |stamp| stamp.since),
        journal: settings.journal.clone(),
    };
    lease.annotations_mut().insert(STAMP.into(), serde_json::json!(stamp).to_string());
    let spec = lease.spec.get_or_insert_default();
    spec.holder_identity = Some(stamp.holder);
    spec.lease_transitions = Some(transitions);
    spec.lease_duration_seconds = Some(settings.lease_duration.as_secs_f64().ceil() as i32);
    spec.acquire_time = Some(MicroTime(Timestamp::now()));
    renewed(lease)
}

pub(super) fn renewed(mut lease: Lease) -> Lease {
    lease.spec.get_or_insert_default().renew_time = Some(MicroTime(Timestamp::now()));
    lease
}

pub(super) fn released(mut lease: Lease) -> Lease {
    let spec = lease.spec.get_or_insert_default();
    spec.holder_identity = Some(String::new());
    spec.lease_duration_seconds = Some(1);
    renewed(lease)
}

fn transitions(lease: &Lease) -> i32 {
    lease.spec.as_ref().and_then(|spec| spec.lease_transitions).unwrap_or(0)
}

fn stamp(lease: &Lease) -> Option<Stamp> {
    serde_json::from_str(annotation(&lease.metadata, STAMP)?).ok()
}

/// The stamp, if nobody has taken the Lease since it was written.
fn current_stamp(lease: &Lease) -> Option<Stamp> {
    stamp(lease).filter(|stamp| {
        stamp.transitions == transitions(lease)
            && holder(lease).is_none_or(|holder| holder == stamp.holder)
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn take(lease: Lease, identity: &str) -> Lease {
        let settings = Settings {
            namespace: "system".into(),
            name: "lease".into(),
            identity: identity.into(),
            journal: JournalRecord {
                namespace: "journal".into(),
                scope: "scope".into(),
                format: 1,
            },
            keeps_journal: true,
            lease_duration: Duration::from_millis(1500),
            renew_deadline: Duration::ZERO,
            retry_period: Duration::ZERO,
        };
        let mut lease = taken(lease, &settings);
        lease.metadata.resource_version = Some("1".into());
        lease
    }

    fn take_as_client_go(mut lease: Lease) -> Lease {
        let spec = lease.spec.as_mut().unwrap();
        spec.holder_identity = Some("go".into());
        *spec.lease_transitions.as_mut().unwrap() += 1;
        lease
    }

    #[test]
    fn an_era_lasts_through_our_own_leaders() {
        let first = take(Lease::default(), "a");
        let last = take(released(take(take(first.clone(), "a"), "b")), "c");
        assert_eq!(era(&last), era(&first));
        assert_eq!(transitions(&last), 2);
        assert!(!has_foreign_holder(&last));
    }

    #[test]
    fn a_foreign_holder_ends_the_era_even_after_it_has_let_go() {
        let ours = take(Lease::default(), "a");
        let theirs = take_as_client_go(ours.clone());
        assert!(has_foreign_holder(&theirs));
        assert_ne!(era(&take(theirs.clone(), "a")), era(&ours));
        assert_ne!(era(&take(released(theirs), "a")), era(&ours));
    }

    #[test]
    fn the_stamp_keeps_its_stored_form() {
        let lease = take(Lease::default(), "a");
        let stored: serde_json::Value = serde_json::from_str(&lease.annotations()[STAMP]).unwrap();
        let journal = serde_json::json!({"namespace": "journal", "scope": "scope", "format": 1});
        assert_eq!(
            stored,
            serde_json::json!({"holder": "a", "transitions": 0, "since": 0, "journal": journal})
        );
        assert_eq!(lease.spec.unwrap().lease_duration_seconds, Some(2));
    }

    #[test]
    fn lease_names_match_the_go_projects() {
        assert_eq!(go_library_lease_name("rancher.io/local-path"), "rancher.io-local-path");
        assert_eq!(sidecar_lease_name("ebs.csi.aws.com"), "ebs-csi-aws-com");
    }
}
