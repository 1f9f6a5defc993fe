//! The calls that the simulator answers.

use clap::ValueEnum;
use serde::Serialize;

/// An API action, under AWS's name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, ValueEnum)]
#[value(rename_all = "verbatim")]
#[allow(missing_docs)]
pub enum Action {
    AttachVolume,
    CopyVolumes,
    CreateSnapshot,
    CreateSnapshots,
    CreateTags,
    CreateVolume,
    DeleteSnapshot,
    DeleteTags,
    DeleteVolume,
    DescribeAvailabilityZones,
    DescribeInstanceTypes,
    DescribeInstances,
    DescribeSecurityGroups,
    DescribeSnapshots,
    DescribeSubnets,
    DescribeVolumeStatus,
    DescribeVolumes,
    DescribeVolumesModifications,
    DetachVolume,
    EnableFastSnapshotRestores,
    LockSnapshot,
    ModifyVolume,

    CreateFileSystem,
    DeleteFileSystem,
    DescribeFileSystems,
    UpdateFileSystem,
    TagResource,
    UntagResource,

    CreateDataRepositoryAssociation,
    DeleteDataRepositoryAssociation,
    DescribeDataRepositoryAssociations,

    CreateBackup,
    CreateFileSystemFromBackup,
    DeleteBackup,
    DescribeBackups,

    DescribeKey,

    AssumeRole,
    AssumeRoleWithWebIdentity,
    GetCallerIdentity,

    /// A read of the container-credentials endpoint, as under EKS Pod Identity.
    ContainerCredentials,
    /// Any action that is not simulated. It is refused, but counted and logged.
    Unsupported,
}

impl Action {
    pub(crate) fn named(name: &str) -> Self {
        Self::from_str(name, false).unwrap_or(Self::Unsupported)
    }
}

/// Who a request is addressed to, which decides its protocol and the names of common errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    Ec2,
    Fsx,
    Kms,
    Sts,
    Container,
}
