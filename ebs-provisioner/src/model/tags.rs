//! The tags that the provisioner reads back, and a change to a volume's tags.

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

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TagChange {
    Set(Tags),
    /// Spares a tag whose value is another.
    Remove(Tags),
}

impl TagChange {
    /// The calls that have anything to do. Removal comes first, as it makes room.
    pub fn steps(remove: Tags, set: Tags) -> Vec<Self> {
        let remove = (!remove.is_empty()).then_some(Self::Remove(remove));
        remove.into_iter().chain((!set.is_empty()).then_some(Self::Set(set))).collect()
    }
}
