//! The flags that shape a volume, beside its class and claim.

use clap::Args;
use provisioner_lib::{BooleanFlag, aws};

#[derive(Args, Clone)]
#[command(next_help_heading = "Volumes")]
pub struct VolumeFlags {
    /// Tags for every new volume; they win over a class's, and values may be templates. Repeatable
    #[arg(long, value_name = "KEY=VALUE,...", alias = "extra-volume-tags")]
    pub extra_tags: Vec<aws::Tags>,

    /// Cluster id for the tags Name, KubernetesCluster, kubernetes.io/cluster/ID and
    /// ebs.csi.aws.com/cluster-name
    #[arg(long, value_name = "ID")]
    pub k8s_tag_cluster_id: Option<String>,

    /// Leave out an invalid tag, with a Warning, instead of refusing the claim
    #[arg(long, boolean = false)]
    pub warn_on_invalid_tag: bool,

    /// Bring changes of --extra-tags to existing volumes; needs ec2:CreateTags and ec2:DeleteTags
    #[arg(long, boolean = false)]
    pub sync_tags: bool,

    /// Under Immediate binding, make a volume in a zone of its class even if no node is there, as for node groups that scale from zero
    #[arg(long, boolean = false)]
    pub allow_empty_zones: bool,

    /// File system of volumes whose class names none
    #[arg(long, value_name = "TYPE", default_value = "ext4")]
    pub default_fstype: String,
}
