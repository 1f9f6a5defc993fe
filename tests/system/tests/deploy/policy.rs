//! The IAM policies, held against what the simulator saw.

use std::collections::BTreeSet;

use aws_simulator::{Account, Action};
use clap::ValueEnum;
use serde_json::Value;

use crate::support::{items, read_json, text};

pub struct Policy {
    statements: Vec<Value>,
}

impl Policy {
    /// These files of `deploy/iam` together.
    pub fn of(files: &[&str]) -> Self {
        let statements =
            |file| items(&read_json(&format!("deploy/iam/{file}.json"))["Statement"]).to_vec();
        Self { statements: files.iter().flat_map(statements).collect() }
    }

    /// The actions that may be called in their own right. The rest are what a create implies, such
    /// as tagging.
    fn calls(&self) -> BTreeSet<Action> {
        let is_direct = |it: &&Value| it["Condition"]["StringEquals"]["ec2:CreateAction"].is_null();
        let names = self.statements.iter().filter(is_direct).flat_map(|it| items(&it["Action"]));
        let mut calls: BTreeSet<_> = names
            .filter_map(|name| Action::from_str(text(name).split_once(':')?.1, false).ok())
            .collect();
        // FSx has no such condition, so a policy for retagging is known by its other half.
        if !calls.contains(&Action::UntagResource) {
            calls.remove(&Action::TagResource);
        }
        calls
    }

    /// Makes the account refuse every other call.
    pub fn enforce(&self, aws: &Account) {
        aws.allow_only(&Vec::from_iter(self.calls()));
    }

    /// Checks that it allows the calls that were made and no others, and that volumes and snapshots
    /// have the tags that its conditions ask for.
    pub fn assert_fits(&self, aws: &Account) {
        let needs_leave = |action: &Action| *action != Action::GetCallerIdentity;
        let called = aws.counts().into_keys().filter(needs_leave).collect();
        assert_eq!(self.calls(), called, "allowed, and called");
        let conditions = self.statements.iter().map(|it| &it["Condition"]["StringEquals"]);
        for (key, value) in conditions.filter_map(Value::as_object).flatten() {
            let Some((_, tag)) = key.split_once("Tag/") else { continue };
            for volume in aws.volumes_ever() {
                assert_eq!(volume.tag(tag), value.as_str(), "{key}");
            }
            for snapshot in aws.snapshots() {
                assert_eq!(snapshot.tag(tag), value.as_str(), "{key}");
            }
        }
    }
}

#[test]
fn the_optional_policies_add_no_call_of_ec2_or_fsx() {
    let policy = Policy::of(&["ebs-kms", "fsx-s3"]);
    assert_eq!((policy.statements.len(), policy.calls()), (4, [Action::DescribeKey].into()));
}
