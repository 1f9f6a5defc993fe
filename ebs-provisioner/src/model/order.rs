//! What a create call asks for.

use provisioner_lib::aws::Tags;

use super::{Place, Source, Volume};

pub struct Order {
    pub gib: i32,
    pub volume_type: String,
    pub iops: Option<i32>,
    pub throughput: Option<i32>,
    pub multi_attach: bool,
    /// `None` if the class does not say.
    pub encrypted: Option<bool>,
    /// See [`StockVersion::relays_encryption`](super::StockVersion::relays_encryption).
    pub relays_encryption: bool,
    pub kms_key: Option<String>,
    pub source: Source,
    pub initialization_rate: Option<i32>,
    pub tags: Tags,
}

impl Order {
    pub fn is_encrypted(&self) -> bool {
        self.encrypted == Some(true)
    }

    /// The field `Encrypted` of a CreateVolume call.
    pub fn encryption_of_new(&self) -> Option<bool> {
        if self.relays_encryption { self.encrypted } else { Some(self.is_encrypted()) }
    }

    /// The fields `Encrypted` and `KmsKeyId` of a CopyVolumes call. A copy inherits its source's
    /// encryption, and cannot shed it.
    pub fn encryption_of_copy(&self, source: &Volume) -> (Option<bool>, Option<String>) {
        if self.relays_encryption {
            return (self.encrypted.filter(|it| *it || !source.encrypted), self.kms_key.clone());
        }
        let key = self.kms_key.clone().filter(|key| source.kms_key.as_ref() != Some(key));
        let encrypts = key.is_some() || self.is_encrypted() && !source.encrypted;
        (encrypts.then_some(true), key)
    }
}

/// What decides where a new volume goes.
pub enum Origin {
    Place(Place),
    CopyOf(Box<Volume>),
}
