//! The flags that shape a volume, beside its class and claim.

use aws_tagging::TagFlags;
use clap::Args;
use provisioner_lib::BooleanFlag;

use crate::model::StockVersion;

#[derive(Args, Clone)]
#[command(next_help_heading = "Volumes")]
pub struct VolumeFlags {
    /// Under Immediate binding, make a volume in a zone of its class even if no node is there, as for node groups that scale from zero
    #[arg(long, boolean = false)]
    pub allow_empty_zones: bool,

    /// File system of volumes whose class names none
    #[arg(long, value_name = "TYPE", default_value = "ext4")]
    pub default_fstype: String,

    /// Version of your stock driver, such as v1.69.0; with it, either controller can finish a create that the other began
    #[arg(long, value_name = "VERSION")]
    pub stock_version: Option<StockVersion>,

    #[command(flatten)]
    pub tags: TagFlags,
}

impl VolumeFlags {
    pub(super) fn relays_encryption(&self) -> bool {
        self.stock_version.is_some_and(StockVersion::relays_encryption)
    }
}
