//! The tags that are the provisioner's own.

use aws_tagging::{Rules, TagFlags};
use provisioner_lib::aws::Tags;

/// Holds the PV's name, and so ties a volume to its claim before there is a PV.
pub const VOLUME_NAME: &str = "CSIVolumeName";
/// The same for a snapshot and its request.
pub const SNAPSHOT_NAME: &str = "CSIVolumeSnapshotName";
/// IAM policies go by these two.
pub const IS_MANAGED: &str = "ebs.csi.aws.com/cluster";
pub const CLUSTER_NAME: &str = "ebs.csi.aws.com/cluster-name";
/// These two tell a later resize how to rescale IOPS.
pub const IOPS_PER_GIB: &str = "ebs.csi.aws.com/IOPSPerGb";
pub const RESCALE_IOPS: &str = "ebs.csi.aws.com/AllowAutoIOPSIncreaseOnModify";

pub const RULES: Rules = Rules {
    is_reserved: |key| {
        [VOLUME_NAME, SNAPSHOT_NAME].contains(&key)
            || ["kubernetes.io", "ebs.csi.aws.com/"].iter().any(|prefix| key.starts_with(prefix))
    },
    allows: |_| true,
    alphabet: "EC2 allows any character",
};

/// What volumes and snapshots have alike. `name_tag` holds the name.
pub fn own(name_tag: &str, name: &str, flags: &TagFlags) -> Tags {
    let mut tags = flags.cluster_tags(name);
    tags.extend(flags.cluster_id().map(|id| (CLUSTER_NAME, id)));
    tags.extend([(name_tag, name), (IS_MANAGED, "true")]);
    tags
}
