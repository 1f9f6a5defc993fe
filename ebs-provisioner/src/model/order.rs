//! What a create call asks for.

use provisioner_lib::aws::Tags;

use super::{Place, Source, Volume};

pub struct Order {
    pub gib: i32,
    pub volume_type: String,
    pub iops: Option<i32>,
    pub throughput: Option<i32>,
    pub multi_attach: bool,
    pub encrypted: bool,
    pub kms_key: Option<String>,
    pub source: Source,
    pub initialization_rate: Option<i32>,
    pub tags: Tags,
}

/// What decides where a new volume goes.
pub enum Origin {
    Place(Place),
    CopyOf(Box<Volume>),
}
