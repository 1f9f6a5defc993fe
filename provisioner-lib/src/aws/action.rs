//! API actions and the quotas that their limiters start from.

use crate::cloud::Quota;

/// An API action. AWS meters each one separately, per account and region.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Action {
    name: &'static str,
    quota: Quota,
}

impl Action {
    /// `name` is AWS's, and appears in flags, errors and metrics. `quota` is the default one.
    pub const fn new(name: &'static str, quota: Quota) -> Self {
        Self { name, quota }
    }

    /// AWS's name for the action.
    pub const fn name(self) -> &'static str {
        self.name
    }

    pub(super) const fn quota(self) -> Quota {
        self.quota
    }
}

macro_rules! actions {
    ($($constant:ident = $name:literal, $rate:literal : $burst:literal;)*) => {
        $(
            #[doc = concat!("`", $name, "`: ", $rate, " a second after a burst of ", $burst, ".")]
            pub const $constant: super::Action =
                super::Action::new($name, super::Quota::per_second($rate, $burst));
        )*
        /// All the actions of this module.
        pub const ACTIONS: &[super::Action] = &[$($constant),*];
    };
}

/// EC2's actions on volumes and snapshots, with their documented quotas.
///
/// The describes have the quota of calls that use a filter or paging; others get half of it.
pub mod ec2 {
    actions! {
        ATTACH_VOLUME = "AttachVolume", 5:50;
        COPY_VOLUMES = "CopyVolumes", 5:50;
        CREATE_SNAPSHOT = "CreateSnapshot", 5:100;
        CREATE_SNAPSHOTS = "CreateSnapshots", 5:50;
        CREATE_TAGS = "CreateTags", 10:100;
        CREATE_VOLUME = "CreateVolume", 5:100;
        DELETE_SNAPSHOT = "DeleteSnapshot", 5:100;
        DELETE_TAGS = "DeleteTags", 10:100;
        DELETE_VOLUME = "DeleteVolume", 5:100;
        DESCRIBE_AVAILABILITY_ZONES = "DescribeAvailabilityZones", 20:100;
        DESCRIBE_INSTANCES = "DescribeInstances", 20:100;
        DESCRIBE_INSTANCE_TYPES = "DescribeInstanceTypes", 20:100;
        DESCRIBE_SNAPSHOTS = "DescribeSnapshots", 20:100;
        DESCRIBE_VOLUMES = "DescribeVolumes", 20:100;
        DESCRIBE_VOLUMES_MODIFICATIONS = "DescribeVolumesModifications", 20:100;
        DESCRIBE_VOLUME_STATUS = "DescribeVolumeStatus", 20:100;
        DETACH_VOLUME = "DetachVolume", 5:50;
        ENABLE_FAST_SNAPSHOT_RESTORES = "EnableFastSnapshotRestores", 5:50;
        LOCK_SNAPSHOT = "LockSnapshot", 5:50;
        MODIFY_VOLUME = "ModifyVolume", 5:50;
    }
}

/// FSx's actions on file systems, their links and backups. We know of no published quotas, so these are cautious guesses.
pub mod fsx {
    actions! {
        CREATE_BACKUP = "CreateBackup", 2:10;
        CREATE_DATA_REPOSITORY_ASSOCIATION = "CreateDataRepositoryAssociation", 2:10;
        CREATE_FILE_SYSTEM = "CreateFileSystem", 2:10;
        CREATE_FILE_SYSTEM_FROM_BACKUP = "CreateFileSystemFromBackup", 2:10;
        DELETE_BACKUP = "DeleteBackup", 2:10;
        DELETE_DATA_REPOSITORY_ASSOCIATION = "DeleteDataRepositoryAssociation", 2:10;
        DELETE_FILE_SYSTEM = "DeleteFileSystem", 2:10;
        DESCRIBE_BACKUPS = "DescribeBackups", 5:20;
        DESCRIBE_DATA_REPOSITORY_ASSOCIATIONS = "DescribeDataRepositoryAssociations", 5:20;
        DESCRIBE_FILE_SYSTEMS = "DescribeFileSystems", 5:20;
        TAG_RESOURCE = "TagResource", 2:10;
        UNTAG_RESOURCE = "UntagResource", 2:10;
        UPDATE_FILE_SYSTEM = "UpdateFileSystem", 2:10;
    }
}
