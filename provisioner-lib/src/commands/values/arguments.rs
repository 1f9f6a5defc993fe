//! The flags of the driver and its sidecars.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Container;
use serde_json::json;

use super::{
    draft::{Draft, NEEDLESS, UNKNOWN},
    stock::{Stock, is_replaced},
};
use crate::aws::Tags;

/// Plumbing between the containers, and what is always on here.
const NEEDLESS_FLAGS: &[&str] = &[
    "batching",
    "csi-address",
    "enable-node-local-volumes",
    "endpoint",
    "extra-create-metadata",
    "extra-modify-metadata",
    "handle-volume-inuse-error",
    "health-port",
    "http-endpoint",
    "leader-election",
    "leader-election-namespace",
    "logtostderr",
    "metrics-address",
    "mode",
    "probe-timeout",
    "user-agent-extra",
    "v",
];
/// What these turn on is always on here.
const NEEDLESS_GATES: &[&str] = &[
    "AnnotateFsResize",
    "CSIVolumeGroupSnapshot",
    "HonorPVReclaimPolicy",
    "MutableCSINodeAllocatableCount",
    "RecoverVolumeExpansionFailure",
    "ReleaseLeaderElectionOnExit",
    "Topology",
    "VolumeAttributesClass",
];
const TUNING_FLAGS: &[&str] = &[
    "kube-api-burst",
    "kube-api-qps",
    "leader-election-lease-duration",
    "leader-election-renew-deadline",
    "leader-election-retry-period",
    "modify-timeout",
    "resize-timeout",
    "retry-interval-max",
    "retry-interval-start",
    "timeout",
    "worker-threads",
    "workers",
];
const TUNING: &str = "left out, since it tunes a sidecar and our defaults differ (see extraArgs)";

pub(super) fn carry(driver: &str, stock: &mut Stock, draft: &mut Draft) {
    let (mut tags, mut extra) = (BTreeMap::new(), Vec::new());
    let is_ebs = driver == "ebs";
    let sidecars = stock.pod.containers.iter_mut().filter(|it| is_replaced(it));
    for container in [&mut stock.plugin].into_iter().chain(sidecars) {
        let flags = take_flags(container);
        let owner = container.name.as_str();
        let is_plugin = owner.ends_with("-plugin");
        let election = flags.iter().rfind(|(name, _)| name == "leader-election");
        if owner.starts_with("csi-") && !election.is_some_and(|(_, value)| is_true(value)) {
            draft.note(format!(
                "{owner} holds no Lease, so ours would NOT stand by: scale the stock controller to 0 before you install"
            ));
        }
        for (name, value) in flags {
            let whole = format!("--{name}={value}");
            match name.as_str() {
                "extra-tags" | "extra-volume-tags" => match value.parse::<Tags>() {
                    Ok(more) if is_ebs => tags.extend(more),
                    // The stock FSx driver goes by the last.
                    Ok(all) => tags = all.into_iter().collect(),
                    Err(_) if value.contains("$(") => extra.push(format!("--extra-tags={value}")),
                    Err(error) => draft.note(format!("--{name} is NOT carried over: {error}")),
                },
                "k8s-tag-cluster-id" if is_ebs => draft.set("clusterId", value),
                "default-fstype" if is_ebs && !value.is_empty() => extra.push(whole),
                "warn-on-invalid-tag" if is_ebs => {
                    extra.push(format!("--{name}={}", is_true(&value)))
                }
                "logging-format" if is_plugin && value == "json" => extra.push(whole),
                "logging-format" => draft.omit(NEEDLESS, format!("--{name}")),
                "leader-election-namespace" if !value.is_empty() && value != stock.namespace => {
                    draft.set("leaderElection", json!({"namespace": value}));
                    draft.note(format!(
                        "{owner} has its Lease in {value}; ours stands by only if every sidecar's is there"
                    ));
                }
                "http-endpoint" if is_plugin && !value.is_empty() => {
                    draft.set("metrics", json!({"stock": true}));
                    draft.note(
                        "all metrics are on port 8080 now; serviceMonitor.enabled has them scraped",
                    );
                }
                "feature-gates" => {
                    for (gate, is_on) in value.split(',').filter_map(|it| it.trim().split_once('='))
                    {
                        match is_true(is_on) && !NEEDLESS_GATES.contains(&gate) {
                            true => {
                                draft.omit(UNKNOWN, format!("the feature gate {gate} of {owner}"))
                            }
                            false => draft.omit(NEEDLESS, "--feature-gates"),
                        }
                    }
                }
                name if NEEDLESS_FLAGS.contains(&name) => draft.omit(NEEDLESS, format!("--{name}")),
                name if TUNING_FLAGS.contains(&name) => draft.omit(TUNING, format!("--{name}")),
                name => draft.omit(UNKNOWN, format!("--{name} of {owner}")),
            }
        }
    }
    if is_ebs {
        match stock.plugin.image.as_deref().and_then(release) {
            Some(version) => extra.push(format!("--stock-version={version}")),
            None => draft.note(
                "the driver's image names no version; add --stock-version=VERSION to extraArgs",
            ),
        }
    }
    draft.set("extraTags", tags);
    draft.set("extraArgs", extra);
}

/// The major and minor version in an image's tag, as in `driver:v1.69.0-eksbuild.1@sha256:…`.
fn release(image: &str) -> Option<String> {
    let (_, tag) = image.rsplit('/').next()?.split_once(':')?;
    let rest = tag.trim_start_matches('v').strip_prefix("1.")?;
    let minor: u32 = rest.split(['.', '-', '@']).next()?.parse().ok()?;
    Some(format!("v1.{minor}"))
}

/// Reads `--name=value`, `--name value` and `--name`, with one dash or two.
fn take_flags(container: &mut Container) -> Vec<(String, String)> {
    let words = [container.command.take(), container.args.take()].into_iter().flatten().flatten();
    let mut words = words.peekable();
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix('-').map(|flag| flag.trim_start_matches('-')) else {
            continue;
        };
        let (name, value) = match flag.split_once('=') {
            Some((name, value)) => (name, Some(value.to_owned())),
            // What follows one of these is the driver's mode.
            None if ["warn-on-invalid-tag", "leader-election"].contains(&flag) => (flag, None),
            None => (flag, words.next_if(|next| !next.starts_with('-'))),
        };
        flags.push((name.to_owned(), value.unwrap_or_else(|| "true".into())));
    }
    flags
}

/// As Go reads a boolean.
fn is_true(value: &str) -> bool {
    ["1", "t", "true"].contains(&value.to_lowercase().as_str())
}
