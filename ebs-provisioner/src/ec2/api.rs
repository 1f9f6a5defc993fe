//! The SDK's client for one account. The calls themselves are in the files beside this one.

use std::collections::HashMap;

use aws_sdk_ec2::{
    Client,
    operation::{
        attach_volume::AttachVolumeError, copy_volumes::CopyVolumesError,
        create_snapshot::CreateSnapshotError, create_snapshots::CreateSnapshotsError,
        create_tags::CreateTagsError, create_volume::CreateVolumeError,
        delete_snapshot::DeleteSnapshotError, delete_tags::DeleteTagsError,
        delete_volume::DeleteVolumeError,
        describe_availability_zones::DescribeAvailabilityZonesError,
        describe_instance_types::DescribeInstanceTypesError,
        describe_instances::DescribeInstancesError, describe_snapshots::DescribeSnapshotsError,
        describe_volume_status::DescribeVolumeStatusError, describe_volumes::DescribeVolumesError,
        describe_volumes_modifications::DescribeVolumesModificationsError,
        detach_volume::DetachVolumeError,
        enable_fast_snapshot_restores::EnableFastSnapshotRestoresError,
        lock_snapshot::LockSnapshotError, modify_volume::ModifyVolumeError,
    },
    types::{Filter, ResourceType, Tag, TagSpecification},
};
use provisioner_lib::{
    aws::{self, Account, Action, Tags, ec2::*, refresh_on_expiry},
    cloud::{BatchError, Waiter, WaiterOptions},
};

/// All that we call. Only the stock driver's newer IAM policies allow the tag calls, and none
/// allows CreateSnapshots.
pub const ACTIONS: &[Action] = &[
    ATTACH_VOLUME,
    COPY_VOLUMES,
    CREATE_SNAPSHOT,
    CREATE_SNAPSHOTS,
    CREATE_TAGS,
    CREATE_VOLUME,
    DELETE_SNAPSHOT,
    DELETE_TAGS,
    DELETE_VOLUME,
    DESCRIBE_AVAILABILITY_ZONES,
    DESCRIBE_INSTANCES,
    DESCRIBE_INSTANCE_TYPES,
    DESCRIBE_SNAPSHOTS,
    DESCRIBE_VOLUMES,
    DESCRIBE_VOLUMES_MODIFICATIONS,
    DESCRIBE_VOLUME_STATUS,
    DETACH_VOLUME,
    ENABLE_FAST_SNAPSHOT_RESTORES,
    LOCK_SNAPSHOT,
    MODIFY_VOLUME,
];

/// What became of a call that passed its last check and was sent.
pub enum Answer<T = ()> {
    Done(T),
    Failed(aws::Error),
}

impl<T> From<Result<T, aws::Error>> for Answer<T> {
    fn from(outcome: Result<T, aws::Error>) -> Self {
        outcome.map_or_else(Self::Failed, Self::Done)
    }
}

/// Those of a batch that exist.
pub(super) type Described<V> = Result<HashMap<String, V>, BatchError<String, aws::Error>>;

#[derive(Clone)]
pub struct Api {
    pub account: Account,
    pub(super) client: Client,
}

impl Api {
    pub fn new(account: Account, endpoint: Option<&str>) -> Self {
        let mut config = aws_sdk_ec2::config::Builder::from(account.config())
            .interceptor(refresh_on_expiry::<AttachVolumeError>())
            .interceptor(refresh_on_expiry::<DetachVolumeError>())
            .interceptor(refresh_on_expiry::<DescribeInstancesError>())
            .interceptor(refresh_on_expiry::<DescribeInstanceTypesError>())
            .interceptor(refresh_on_expiry::<DescribeVolumeStatusError>())
            .interceptor(refresh_on_expiry::<CopyVolumesError>())
            .interceptor(refresh_on_expiry::<CreateTagsError>())
            .interceptor(refresh_on_expiry::<CreateVolumeError>())
            .interceptor(refresh_on_expiry::<DeleteTagsError>())
            .interceptor(refresh_on_expiry::<DescribeVolumesModificationsError>())
            .interceptor(refresh_on_expiry::<ModifyVolumeError>())
            .interceptor(refresh_on_expiry::<DeleteVolumeError>())
            .interceptor(refresh_on_expiry::<DescribeAvailabilityZonesError>())
            .interceptor(refresh_on_expiry::<CreateSnapshotError>())
            .interceptor(refresh_on_expiry::<CreateSnapshotsError>())
            .interceptor(refresh_on_expiry::<DeleteSnapshotError>())
            .interceptor(refresh_on_expiry::<DescribeSnapshotsError>())
            .interceptor(refresh_on_expiry::<EnableFastSnapshotRestoresError>())
            .interceptor(refresh_on_expiry::<LockSnapshotError>())
            .interceptor(refresh_on_expiry::<DescribeVolumesError>());
        if let Some(url) = endpoint.filter(|url| !url.is_empty()) {
            config = config.endpoint_url(url);
        }
        Self { client: Client::from_conf(config.build()), account }
    }

    pub(super) fn waiter<
        V: Send + Sync + 'static,
        F: Future<Output = Described<V>> + Send + 'static,
    >(
        &self,
        options: WaiterOptions,
        describe: fn(Self, Vec<String>) -> F,
    ) -> Waiter<String, V, aws::Error> {
        let api = self.clone();
        Waiter::batched(options, move |batch| describe(api.clone(), batch))
    }
}

pub(super) fn tag_specification(kind: ResourceType, tags: &Tags) -> TagSpecification {
    let tags = tags.iter().map(|(key, value)| Tag::builder().key(key).value(value).build());
    TagSpecification::builder().resource_type(kind).set_tags(Some(tags.collect())).build()
}

/// Matches any of the values, each to the letter.
pub(super) fn filter(name: &str, values: &[impl AsRef<str>]) -> Filter {
    let values = values.iter().map(|value| literal(value.as_ref())).collect();
    Filter::builder().name(name).set_values(Some(values)).build()
}

/// Keeps a filter's value from acting as a wildcard.
fn literal(value: &str) -> String {
    value.replace('\\', r"\\").replace('*', r"\*").replace('?', r"\?")
}

#[cfg(test)]
mod tests {
    #[test]
    fn wildcards_are_escaped() {
        assert_eq!(super::literal(r"vol-*?\"), r"vol-\*\?\\");
    }
}
