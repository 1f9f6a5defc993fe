//! The tags that say which cluster storage belongs to.

use provisioner_lib::aws::Tags;

const OWNER_PREFIX: &str = "kubernetes.io/cluster/";

pub(crate) fn tags(id: &str, name: &str) -> Tags {
    Tags::from_iter([
        (format!("{OWNER_PREFIX}{id}"), "owned".into()),
        ("Name".into(), format!("{id}-dynamic-{name}")),
        ("KubernetesCluster".into(), id.to_owned()),
    ])
}

/// Picks this cluster's storage out of an account's.
pub struct Ownership<'a> {
    cluster: Option<&'a str>,
    unlabelled: usize,
}

impl<'a> Ownership<'a> {
    /// With no cluster id, everything may be ours.
    pub fn new(cluster: Option<&'a str>) -> Self {
        Self { cluster, unlabelled: 0 }
    }

    /// Whether to list the resource that has these tags.
    pub fn admits(&mut self, tags: &Tags) -> bool {
        let Some(ours) = self.cluster else { return true };
        let owners =
            Vec::from_iter(tags.iter().filter_map(|(key, _)| key.strip_prefix(OWNER_PREFIX)));
        self.unlabelled += usize::from(owners.is_empty());
        owners.contains(&ours)
    }

    /// What the reader of the list must know. `kinds` says what was counted, as in "volume(s)".
    pub fn caveat(&self, kinds: &str) -> Option<String> {
        match (self.cluster, self.unlabelled) {
            (None, _) => Some(
                "without --k8s-tag-cluster-id clusters cannot be told apart, so any of these \
                 volumes may be another cluster's, and in use"
                    .into(),
            ),
            (_, 0) => None,
            (_, count) => Some(format!(
                "{count} {kinds} that name no cluster cannot be told apart, and were left out; \
                 leave out --k8s-tag-cluster-id to see them"
            )),
        }
    }
}
