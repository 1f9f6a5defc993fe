//! What `check` and `orphans` need to know of EBS.

use provisioner_lib::{
    Error, ProvisionRequest,
    aws::{self, Accounts},
    commands::{Inspector, Listing, Storage},
    prometheus::Registry,
};

use crate::{
    ec2::{self, Api},
    flags::Flags,
    model::{GIB, Order, tags},
    plan::{DRIVER, Spec, in_tree},
};

/// Volumes that the in-tree plugin made have only the second.
const NAME_TAGS: [&str; 2] = [tags::VOLUME_NAME, "kubernetes.io/created-for/pv/name"];
const CLUSTER_TAG_PREFIX: &str = "kubernetes.io/cluster/";

impl Inspector for Flags {
    fn default_name(&self) -> &str {
        DRIVER
    }

    fn additional_names(&self) -> &[&str] {
        &[in_tree::PLUGIN]
    }

    fn preview(&self, request: &ProvisionRequest) -> Result<Vec<String>, Error> {
        let spec = Spec::new(request, &self.volumes)?;
        spec.report(request);
        refusal(&spec.order).map_or(Ok(()), Err)?;
        let wanted = &spec.order;
        let encryption = match (&wanted.kms_key, wanted.encrypted) {
            (Some(key), _) => format!("encrypted with {key}"),
            (None, true) => "encrypted with the account's default key".into(),
            (None, false) => "not encrypted, unless the account encrypts by default".into(),
        };
        let facts = [
            Some(format!("a {} volume of {} GiB", wanted.volume_type, wanted.gib)),
            wanted.iops.map(|iops| format!("{iops} IOPS")),
            wanted.throughput.map(|throughput| format!("{throughput} MiB/s")),
            Some(encryption),
            spec.fs_type.as_ref().map(|fs_type| format!("file system {fs_type}")),
        ];
        let attributes =
            spec.volume_attributes.iter().map(|(key, value)| format!("attribute {key}={value}"));
        let tags = wanted.tags.iter().map(|(key, value)| format!("tag {key}={value}"));
        Ok(facts.into_iter().flatten().chain(attributes).chain(tags).collect())
    }

    async fn list(&self) -> Result<Listing, Error> {
        let (metrics, endpoint) =
            (aws::Metrics::register(&Registry::new())?, self.ec2.ec2_endpoint.clone());
        let connect = move |account| Api::new(account, endpoint.as_deref());
        let api =
            Accounts::load(&self.aws, ec2::ACTIONS, &metrics, connect).await?.default_account();
        let cluster =
            self.volumes.k8s_tag_cluster_id.as_deref().map(str::trim).filter(|id| !id.is_empty());

        let mut listing = Listing::default();
        let mut unlabelled = 0;
        for volume in api.volumes_tagged(&NAME_TAGS).await? {
            let tags = || volume.tags.iter();
            let owners: Vec<_> =
                tags().filter_map(|(key, _)| key.strip_prefix(CLUSTER_TAG_PREFIX)).collect();
            if cluster.is_some_and(|ours| !owners.contains(&ours)) {
                unlabelled += usize::from(owners.is_empty());
                continue;
            }
            let mut storage = Storage::default();
            storage.volume_name =
                tags().find(|(key, _)| NAME_TAGS.contains(key)).map(|(_, name)| name.into());
            storage.bytes = u64::try_from(volume.gib).ok().map(|gib| gib * GIB);
            (storage.id, storage.created, storage.is_attached) =
                (volume.id, volume.created, volume.is_attached);
            listing.storage.push(storage);
        }
        if cluster.is_none() {
            listing.caveats.push("without --k8s-tag-cluster-id clusters cannot be told apart, so any of these volumes may be another cluster's, and in use".into());
        } else if unlabelled > 0 {
            listing.caveats.push(format!("{unlabelled} volume(s) that name no cluster cannot be told apart, and were left out; leave out --k8s-tag-cluster-id to see them"));
        }
        Ok(listing)
    }
}

/// The controller lets EC2 judge these. With no EC2 to ask, `check` knows its plainest rules.
fn refusal(order: &Order) -> Option<String> {
    let (kind, known) = (order.volume_type.as_str(), ec2::VOLUME_TYPES);
    let (is_gp3, is_io) = (kind.starts_with("gp3"), kind.starts_with("io"));
    Some(if !known.contains(&kind) {
        format!("parameter type is {kind:?}, and the known types are {}", known.join(", "))
    } else if is_io && order.iops.is_none() {
        format!("EC2 refuses type {kind} without the parameter iops or iopsPerGB")
    } else if !is_io && !is_gp3 && order.iops.is_some() {
        format!("EC2 refuses the parameters iops and iopsPerGB for type {kind}")
    } else if !is_gp3 && order.throughput.is_some() {
        format!("EC2 refuses the parameter throughput for type {kind}")
    } else {
        return None;
    })
}
